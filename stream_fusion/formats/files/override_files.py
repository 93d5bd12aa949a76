"""Read overrides from CSV, JSON Lines, or a review sheet that a steward has filled in."""

from stream_fusion.core.errors import InvalidItem
from stream_fusion.formats.files import review_sheet
from stream_fusion.formats.io.file_names import at_line
from stream_fusion.formats.messages.cell_text import TimeColumn, parse_flag, parse_list
from stream_fusion.formats.messages.input_items import parse_override
from stream_fusion.formats.messages.json_items import Item
from stream_fusion.formats.messages.times import row_stamp
from stream_fusion.formats.tables.reader import Source, read_rows, unguarded
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.values.meaning import NO_VALUE

_OPTIONAL = ("value", "deleted", "updated_at", "seen", "former_records", *review_sheet.COLUMNS)


def read_overrides(
    path: Source, steward: str | None = None, reason: str | None = None
) -> list[OverrideChange]:
    """Return the rows' changes in file order. `steward` and `reason` fill in blank cells."""
    rows = list(read_rows(path, ("cluster_id", "attribute"), _OPTIONAL))
    times = TimeColumn(cells.get("updated_at") for _, cells in rows)
    changes: list[OverrideChange] = []
    for row in rows:
        line, cells = row
        with at_line(path, line):
            is_sheet = review_sheet.is_sheet_row(cells)
            for item in (
                review_sheet.overrides_in(row) if is_sheet else [_override_in(unguarded(row))]
            ):
                item["steward"] = item["steward"] or steward
                item["reason"] = item["reason"] or reason
                dated = cells.get("updated_at") not in (None, "")
                time = times.parse(cells["updated_at"]) if dated else None
                changes.append(parse_override(item, row_stamp(len(changes), time)))
    return changes


def _override_in(cells: Item) -> Item:
    """Convert a row of a plain overrides file into an item of the overrides topic."""
    texts = "cluster_id", "attribute", "steward", "reason", "seen"
    item = {name: cells.get(name) for name in texts}
    item["records"] = review_sheet.records_in(cells)
    if parse_flag(cells.get("deleted"), "deleted"):
        return item | {"deleted": True}
    if "value" not in cells:
        raise InvalidItem("missing_field", f"value is blank. Give one, or {NO_VALUE} for none.")
    return item | {
        "value": None if cells["value"] == NO_VALUE else cells["value"],
        "source_values": parse_list(cells.get("source_values"), "source_values"),
        "former_records": cells.get("former_records"),  # An export has them, for later erasures.
    }
