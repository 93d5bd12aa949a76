"""Write the review sheet that a steward fills in, and read it back as overrides."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import as_text
from stream_fusion.formats.files.typed_values import typed_value
from stream_fusion.formats.messages.cell_text import parse_flag, parse_list
from stream_fusion.formats.messages.ids import is_rounded
from stream_fusion.formats.messages.json_items import Item
from stream_fusion.formats.messages.times import format_time
from stream_fusion.formats.tables.reader import unguarded
from stream_fusion.formats.tables.row_types import Columns
from stream_fusion.formats.tables.spreadsheet import FORMULAS_AND_REWRITES, fits_a_cell
from stream_fusion.formats.tables.table import Row
from stream_fusion.formats.tables.writer import write_table
from stream_fusion.fusion.contradiction import digests
from stream_fusion.fusion.fused import Evidence
from stream_fusion.fusion.review_items import ReviewItem, Suspended, lists_all_claims
from stream_fusion.values.meaning import NO_VALUE, Value

COLUMNS = (
    "cluster_id",
    "attribute",
    "fused_value",
    "confidence_percent",  # A whole number reads the same in every locale.
    "sources",
    "alternatives",
    "decided_by",  # A rule or a group may pass over a likelier alternative.
    "problem",  # Why an override is listed.
    "correction",  # The steward fills in these seven.
    "confirmed",
    "until_sources_change",
    "lift",
    "put_on",
    "steward",
    "reason",
    "source_values",  # These three are for reading the sheet back.
    "all_listed",
    "records",
)
_SUSPENDED = "suspended override"
_RECORDS_SHOWN = 10


def write_sheet(
    path: Path, review_items: Iterable[ReviewItem], suspended: Iterable[Suspended] = ()
) -> None:
    """Write a review sheet, with the suspended overrides first and then the review items."""
    rows = chain(map(_suspended_row, suspended), map(_row, review_items))
    columns: Columns = {name: "integer" if name.endswith("percent") else "text" for name in COLUMNS}
    write_table(path, columns, rows, is_form=True)


def _row(review_item: ReviewItem) -> Item:
    """Return the sheet's row for a review item."""
    evidence = review_item.evidence
    others = evidence.alternatives
    attribution = _attribution(evidence.steward, evidence.decided_at, evidence.reason)
    return {
        "cluster_id": review_item.cluster_id,
        "attribute": review_item.attribute,
        "fused_value": _shown(review_item.value),
        "confidence_percent": round(evidence.confidence * 100),
        "sources": ", ".join(dict.fromkeys(ref.source for ref in evidence.records if ref.source)),
        "alternatives": " | ".join(f"{_shown(o.value)} ({o.confidence:.0%})" for o in others),
        "decided_by": _decider(evidence),
        "problem": f"Every source contradicts it.{attribution}" if evidence.contradicted else None,
        "source_values": [review_item.value, *(other.value for other in others)],
        "all_listed": "yes" if lists_all_claims(evidence) else "no",
        "records": _if_fits_a_cell(
            [{"source": s or None, "record_id": r} for s, r in review_item.records or ()]
        ),
    }


def _suspended_row(suspended: Suspended) -> Item:
    """Return the sheet's row for a suspended override, saying where its records are now."""
    override, clusters = suspended.override, suspended.clusters
    places = defaultdict(list)
    for record in sorted({*(override.records or ()), *clusters}):
        place = f"in {clusters.get(record) or 'no entity'}" if record in clusters else "not found"
        places[place].append("/".join(filter(None, record)))
    now = _join_first(
        [f"{place}: {_join_first(names, ', ')}" for place, names in sorted(places.items())], "; "
    )
    stamp = override.as_decided().stamp
    time = format_time(stamp.time) if stamp.dated or stamp.timestamp else None
    attribution = _attribution(override.steward, time, override.reason)
    records = [
        {"source": source or None, "record_id": name, "cluster_id": clusters.get((source, name))}
        for source, name in override.records or ()
    ]
    return {
        "cluster_id": override.cluster_id,
        "attribute": override.attribute,
        "fused_value": _shown(override.value),
        "decided_by": _SUSPENDED,
        "problem": f"No entity has most of its records, which are {now}.{attribution}",
        "source_values": [override.value],
        "all_listed": "no",
        "records": _if_fits_a_cell(records),
    }


def _attribution(steward: str | None, time: str | None, reason: str | None) -> str:
    """Return a sentence on who decided, when and why, or "" if none of that is known."""
    parts = [steward and f" by {steward}", time and f" on {time[:10]}", reason and f": {reason}"]
    return f" Decided{''.join(filter(None, parts))}" if any(parts) else ""


def _join_first(texts: list[str], separator: str) -> str:
    """Join the first few texts, and say how many more there are."""
    more = [f"and {len(texts) - _RECORDS_SHOWN:,} more"] if len(texts) > _RECORDS_SHOWN else []
    return separator.join(texts[:_RECORDS_SHOWN] + more)


def _if_fits_a_cell(records: list[Item]) -> list[Item] | None:
    """Return the records, or None if there are none or they would not fit in one cell."""
    return records if records and fits_a_cell(as_text(records)) else None


def _shown(value: Value | None) -> str:
    return NO_VALUE if value is None else as_text(value)


def _decider(evidence: Evidence) -> str:
    """Return the text for `decided_by`, with the name of the group or the rule if any."""
    if evidence.group:
        return f"group {evidence.group}"
    return f"rule {evidence.rule}" if evidence.rule else evidence.decided_by


def is_sheet_row(cells: Item) -> bool:
    """Return whether a row has a column that only a review sheet has."""
    return not cells.keys().isdisjoint(("fused_value", "correction", "confirmed", "lift", "put_on"))


def records_in(cells: Item) -> list[Item] | None:
    """Return the list of objects in a row's `records` cell, or None if it is blank."""
    with suppress(InvalidItem):
        records = parse_list(cells.get("records"), "records")
        if all(isinstance(record, dict) for record in records or ()):
            return records
    example = '[{"source": "crm", "record_id": "17"}]'
    raise InvalidItem("bad_field", f"records must be blank or a JSON list, like {example}.")


def overrides_in(row: Row) -> list[Item]:
    """Return the override items that a row of the sheet stands for, or none if unfilled."""
    cells = unguarded(row, FORMULAS_AND_REWRITES)
    item = {name: cells.get(name) for name in ("cluster_id", "attribute", "steward", "reason")}
    is_suspended, target = cells.get("decided_by") == _SUSPENDED, cells.get("put_on")
    decision, records = _decision(cells, row.cells), records_in(cells)
    # Its id may be another entity's by now. With no records, a lift reaches what was made on it.
    lift = item | {"deleted": True, "records": (records or []) if is_suspended else records}
    if parse_flag(cells.get("lift"), "lift"):
        if decision:
            raise InvalidItem("bad_field", "The override is both lifted and kept. Clear one.")
        return [lift]
    if not decision:
        return []
    if is_suspended and not target:
        raise InvalidItem(
            "bad_field", "The override is suspended. Type its entity's id under put_on, or lift it."
        )
    if not target:
        return [item | decision | {"records": records}]
    if not is_suspended:
        raise InvalidItem("bad_field", "put_on is for suspended overrides alone. Clear it.")
    there = [record for record in records or () if record.get("cluster_id") == target]
    if not there and any(record.get("cluster_id") for record in records or ()):
        raise InvalidItem(
            "bad_field",
            f"put_on is {target!r}, which has none of the override's records. Type one of the ids "
            "under problem, as text; or lift it, and correct the other entity on its own row.",
        )
    return [
        lift,
        item | {"cluster_id": target, "value": decision["value"], "records": there or None},
    ]


def _decision(cells: Item, row: Item) -> Item | None:
    """Return the override's value and related fields, or None if the steward chose no value.

    `cells` are unescaped, and `row` has the same cells as they were read.
    """
    listed = parse_list(cells.get("source_values"), "source_values") or []
    shown = as_text(cells.get("fused_value", ""))
    if listed and shown.split() != _shown(listed[0]).split():
        raise InvalidItem("bad_field", "fused_value was edited. Put the new value in correction.")
    confirmed = parse_flag(cells.get("confirmed"), "confirmed")
    if not confirmed and cells.keys().isdisjoint(("correction", "put_on")):
        return None
    text = as_text(cells.get("correction", shown))
    if confirmed and text != shown:
        raise InvalidItem("bad_field", "The cell is both confirmed and corrected. Clear one.")
    if text.startswith("'") and text[1:].isdigit():
        text = text[1:]
    elif row.get("correction") == text:
        _check_not_rewritten(text, listed)
    value = typed_value(text, [v for v in listed if v is not None])
    claimed = listed[1:] if cells.get("decided_by") == "override" else listed
    if not parse_flag(cells.get("until_sources_change"), "until_sources_change"):
        return {"value": value, "seen": digests(claimed)}
    if not (claimed and parse_flag(cells.get("all_listed"), "all_listed")):
        raise InvalidItem(
            "bad_field",
            "The sheet does not hold all of this cell's source values. Clear "
            "until_sources_change, or send an override whose source_values are the "
            "candidates that `stream-fusion explain --all` shows.",
        )
    return {"value": value, "source_values": claimed}


def _check_not_rewritten(text: str, source_values: list[Value]) -> None:
    """Raise an error if a spreadsheet seems to have rounded a correction or cut its zeros."""
    texts = list(map(as_text, source_values))
    codes = [code for code in texts if code.isdigit() and code.startswith("0")]
    lost_zeros = text.isdigit() and text[0] != "0" and any(len(c) > len(text) for c in codes)
    if text not in texts and (lost_zeros or is_rounded(text)):
        raise InvalidItem(
            "bad_field",
            "The spreadsheet seems to have rounded the correction, or dropped its leading zeros. "
            "Format the column as text and type it again; if it is right, put ' before it "
            "(twice, if the spreadsheet hides the first).",
        )
