"""The sheet of doubtful cells that a steward fills in, and the overrides that it stands for."""

from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

from stream_fusion.errors import InvalidItem
from stream_fusion.formats.cell_text import parse_flag, parse_list
from stream_fusion.formats.ids import is_rounded
from stream_fusion.formats.json_items import Item, load_json
from stream_fusion.formats.output import create
from stream_fusion.formats.spreadsheet import FORMULAS_AND_REWRITES, unguard, write_csv
from stream_fusion.fusion.doubts import Doubt
from stream_fusion.fusion.fused import Evidence
from stream_fusion.records.batch import Value
from stream_fusion.records.text import as_text
from stream_fusion.values.meaning import NO_VALUE

COLUMNS = (
    "cluster_id",
    "attribute",
    "fused_value",
    "confidence_percent",  # A whole number reads the same in every locale.
    "sources",
    "alternatives",
    "decided_by",  # A rule or a group may pass over a likelier alternative.
    "correction",  # The steward fills in these three.
    "confirmed",
    "until_sources_change",
    "source_values",  # These two are for reading the sheet back.
    "all_listed",
)
_NUMBERS = int, float, Decimal


def write_sheet(path: Path, doubts: Iterable[Doubt]) -> None:
    # Excel takes a CSV file for UTF-8 only if it starts with a byte order mark.
    with create(path, "utf-8-sig") as file:
        write_csv(file, chain([COLUMNS], map(_row, doubts)), FORMULAS_AND_REWRITES)


def _row(doubt: Doubt) -> list[Value]:
    evidence = doubt.evidence
    others = evidence.alternatives
    all_listed = len(others) == evidence.alternatives_total and evidence.rule != "union"
    return [
        doubt.cluster_id,
        doubt.attribute,
        NO_VALUE if doubt.value is None else doubt.value,
        f"{evidence.confidence * 100:.0f}",
        ", ".join(dict.fromkeys(record.source for record in evidence.records if record.source)),
        " | ".join(f"{_shown(other.value)} ({other.confidence:.0%})" for other in others),
        _decider(evidence),
        *("", "", ""),
        [doubt.value, *(other.value for other in others)],
        "yes" if all_listed else "no",
    ]


def _shown(value: Value | None) -> str:
    return NO_VALUE if value is None else as_text(value)


def _decider(evidence: Evidence) -> str:
    if evidence.group:
        return f"group {evidence.group}"
    return f"rule {evidence.rule}" if evidence.rule else evidence.decided_by


def is_sheet_row(cells: Item) -> bool:
    return not cells.keys().isdisjoint(("fused_value", "correction", "confirmed"))


def override_in(row: Item) -> Item | None:
    """The override message that a row of the sheet stands for; None if it is not filled in."""
    cells = {name: unguard(cell, FORMULAS_AND_REWRITES) for name, cell in row.items()}
    listed = parse_list(cells.get("source_values"), "source_values") or []
    shown = as_text(cells.get("fused_value", ""))
    if listed and shown.split() != _shown(listed[0]).split():
        raise InvalidItem("bad_field", "fused_value was edited. Put the new value in correction.")
    confirmed = parse_flag(cells.get("confirmed"), "confirmed")
    if not confirmed and "correction" not in cells:
        return None
    text = as_text(cells.get("correction", shown))
    if confirmed and text != shown:
        raise InvalidItem("bad_field", "The cell is both confirmed and corrected. Clear one.")
    if text.startswith("'") and text[1:].isdigit():
        text = text[1:]
    elif row.get("correction") == text:
        _check_not_rewritten(text, listed)
    item = {name: cells.get(name) for name in ("cluster_id", "attribute")}
    item["value"] = None if text == NO_VALUE else _typed(text, [v for v in listed if v is not None])
    if parse_flag(cells.get("until_sources_change"), "until_sources_change"):
        if not (listed and parse_flag(cells.get("all_listed"), "all_listed")):
            raise InvalidItem(
                "bad_field",
                "The sheet does not hold all of this cell's source values. Clear "
                "until_sources_change, or send an override whose source_values are the "
                "candidates that `stream-fusion explain --all` shows.",
            )
        item["source_values"] = listed
    return item


def _check_not_rewritten(text: str, source_values: list[Value]) -> None:
    """A spreadsheet takes typed digits for a number."""
    said = list(map(as_text, source_values))
    codes = [code for code in said if code.isdigit() and code.startswith("0")]
    lost_zeros = text.isdigit() and text[0] != "0" and any(len(c) > len(text) for c in codes)
    if text not in said and (lost_zeros or is_rounded(text)):
        raise InvalidItem(
            "bad_field",
            "The spreadsheet seems to have rounded the correction, or dropped its leading zeros. "
            "Format the column as text and type it again; if it is right, put ' before it.",
        )


def _typed(text: str, source_values: list[Value]) -> Any:
    """Typed text in the JSON type that the sources use.

    >>> _typed("22", [11]), _typed("22", ["11"]), _typed("n/a", [11])
    (22, '22', 'n/a')
    """
    for value in source_values:
        if as_text(value) == text:
            return value
    if source_values and not isinstance(source_values[0], str):
        kinds = _NUMBERS if type(source_values[0]) in _NUMBERS else (type(source_values[0]),)
        with suppress(InvalidItem):
            if type(typed := load_json(text.encode())) in kinds:
                return typed
    return text
