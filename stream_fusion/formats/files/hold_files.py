"""Read and write a list of holds as a table, which `holds` prints and `fuse --holds` takes."""

import csv
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

from stream_fusion.core.errors import InvalidItem
from stream_fusion.formats.io.file_names import at_line
from stream_fusion.formats.messages.times import COUNT, EPOCH, format_time, parse_time
from stream_fusion.formats.tables.reader import Source, read_rows, unguarded
from stream_fusion.records.holds import USUAL_CHANCE_WRONG, Hold, HoldState, hold_id

COLUMNS = (
    *("id", "source", "attributes", "from", "until", "state", "reason"),
    *("changes", "made_by", "chance_wrong"),
)


def hold_row(hold: Hold) -> dict[str, Any]:
    """Return a hold's cells, by the names in `COLUMNS`. A blank `attributes` means all."""
    cells = (
        hold.id,
        hold.source,
        ",".join(map(_quoted, hold.attributes)),
        format_time(hold.start),
        None if hold.end is None else format_time(hold.end),
        hold.state,
        hold.reason,
        hold.changes or None,
        "service" if hold.is_automatic else "person",
        hold.chance_wrong,
    )
    return dict(zip(COLUMNS, cells, strict=True))


def describe_hold(hold: Hold) -> str:
    """Return a phrase with a hold's count, source, attributes and period."""
    count = f"about {hold.changes:,}" if hold.changes > 1 else "the"
    attributes = ", ".join(hold.attributes) or "any attribute"
    end = "on" if hold.end is None else f"until {format_time(hold.end)}"
    return f"{count} changes by {hold.source} to {attributes}, from {format_time(hold.start)} {end}"


def read_holds(path: Source) -> list[Hold]:
    """Return the holds in a table. Only `source` and `from` are required."""
    holds = []
    for row in read_rows(path, ("source", "from"), COLUMNS):
        with at_line(path, row.line):
            holds.append(parse_hold(unguarded(row)))
    return holds


def parse_hold(cells: dict[str, Any]) -> Hold:
    """Return the hold that these cells describe, or raise `InvalidItem`."""
    source, listed = str(cells.get("source") or "").strip(), cells.get("attributes") or ()
    if not source or cells.get("from") in (None, ""):
        raise InvalidItem("missing_field", "A hold needs a source and a time to start from.")
    names = _names_in(listed) if isinstance(listed, str) else map(str, listed)
    attributes = tuple(filter(None, map(str.strip, names)))
    start = _time_in(cells["from"], "from")
    end = None if cells.get("until") in (None, "") else _time_in(cells["until"], "until")
    if end is not None and end < start:
        raise InvalidItem("bad_time", "The hold ends before it starts. Swap from and until.")
    state: Any = str(cells.get("state") or "open").strip().casefold()
    if state not in get_args(HoldState):
        raise InvalidItem("bad_field", f"state must be one of {', '.join(get_args(HoldState))}.")
    name = str(cells.get("id") or hold_id(source, attributes, start, end))
    reason, chance = str(cells.get("reason") or ""), _chance_in(cells.get("chance_wrong"))
    hold = Hold(name, source, attributes, start, end, state, reason, chance_wrong=chance)
    return hold.decided("kept") if state == "kept" else hold


def _chance_in(cell: object) -> float:
    """Parse the chance that a hold is wrong. A spreadsheet may have given it a decimal comma."""
    if cell in (None, ""):
        return USUAL_CHANCE_WRONG
    with suppress(ValueError):
        if 0 <= (chance := float(str(cell).replace(",", "."))) <= 1:
            return chance
    raise InvalidItem("bad_field", "chance_wrong must be a number from 0 to 1, or blank.")


def _quoted(name: str) -> str:
    """Quote a name as CSV does, if it would otherwise be misread in a list."""
    return '"' + name.replace('"', '""') + '"' if "," in name or '"' in name else name


def _names_in(listed: str) -> list[str]:
    try:
        return next(csv.reader([" ".join(listed.splitlines())], skipinitialspace=True))
    except csv.Error:
        raise InvalidItem("bad_field", "attributes is too long. Leave it blank for all.") from None


def _time_in(cell: object, column: str) -> int:
    """Parse a period's end, which unlike the time of a change may lie in the future."""
    try:
        if isinstance(cell, str) and not COUNT.fullmatch(cell.strip()):
            moment = datetime.fromisoformat(cell.strip())
            moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
            return (moment - EPOCH) // timedelta(microseconds=1)
        return parse_time(cell)
    except (ValueError, OverflowError, InvalidItem):
        raise InvalidItem(
            "bad_time", f"{column} is not a time. Write it like 2026-03-01T09:00:00Z."
        ) from None
