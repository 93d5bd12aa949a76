"""Read and write files of verdicts, which have a row for each distinct fact."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import asdict, astuple

from stream_fusion.facts.claims import Verdict
from stream_fusion.formats.files.fact_sheet import TRIPLE, VIA_COLUMNS
from stream_fusion.formats.files.fused_files import UNREADABLE, read_json_lines, write_json_lines
from stream_fusion.formats.io.file_names import input_format, output_format
from stream_fusion.formats.io.text_input import open_text
from stream_fusion.formats.messages.json_items import Item
from stream_fusion.formats.tables.row_types import Columns, Rows
from stream_fusion.formats.tables.writer import write_table

_OPTIONAL = "via", "as_of", "support"  # The last is never written.
_COLUMNS = tuple(name for name in Verdict.__struct_fields__ if name not in _OPTIONAL)
_TYPES: Columns = {"probability": "number", "accepted": "boolean", "sources_total": "integer"}
_decode = msgspec.json.Decoder(Item).decode


def write_verdicts(path: Path, verdicts: Iterable[Verdict]) -> None:
    """Write verdicts as JSON Lines or as a table, according to the file's name."""
    if output_format(path) == "jsonl":
        write_json_lines(path, map(_item, verdicts))
    else:
        write_table(path, *verdict_table(list(verdicts)))


def verdict_table(verdicts: Sequence[Verdict]) -> tuple[Columns, Rows]:
    """Return the columns and rows for verdicts, with optional columns only if any needs them."""
    plain = _COLUMNS + ("as_of",) * any(verdict.as_of for verdict in verdicts)
    names = plain + VIA_COLUMNS * any(verdict.via for verdict in verdicts)
    rows = (
        [
            *(getattr(verdict, name) for name in plain),
            *(astuple(verdict.via) if verdict.via else ()),
        ]
        for verdict in verdicts
    )
    columns: Columns = {name: _TYPES.get(name, "text") for name in names}
    return columns, (dict(zip(names, row, strict=False)) for row in rows)


def holds_verdicts(path: Path) -> bool:
    """Return whether a file is JSON Lines that starts with a verdict."""
    if input_format(path) not in (None, "jsonl"):
        return False
    with open_text(path) as file:
        first = next((text for text in file if not text.isspace()), "")
    try:
        _verdict(first)
    except UNREADABLE:
        return False
    return True


def read_verdicts(path: Path) -> Iterator[Verdict]:
    """Read the verdicts in a JSON Lines file that `write_verdicts` wrote."""
    return read_json_lines(path, _verdict, "a verdict on a fact", "fuse-facts")


def _item(verdict: Verdict) -> Item:
    """Return a verdict as a JSON object, without the optional fields that it lacks."""
    item = asdict(verdict)
    del item["via"], item["support"]
    if not verdict.as_of:
        del item["as_of"]
    return item | {"via": asdict(verdict.via)} if verdict.via else item


def _verdict(text: str) -> Verdict:
    """Parse one line of JSON as a verdict."""
    item: Item = (
        {"spellings": (), "sources": (), "sources_total": 0, "as_of": None}
        | _decode(text)
        | {"support": None}
    )
    try:
        item["via"] = [item["via"][part] for part in TRIPLE] if item.get("via") else None
        return msgspec.convert([item[name] for name in Verdict.__struct_fields__], Verdict)
    except (KeyError, TypeError):
        raise msgspec.ValidationError("A field is missing") from None
