"""Files of verdicts: a line for each distinct fact, in JSON Lines or CSV."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import msgspec
from msgspec.structs import asdict, astuple

from stream_fusion.errors import FusionError
from stream_fusion.facts.claims import Verdict
from stream_fusion.formats.fact_sheet import TRIPLE, VIA_COLUMNS
from stream_fusion.formats.fused_files import is_csv, write_json_lines
from stream_fusion.formats.json_items import Item
from stream_fusion.formats.output import create
from stream_fusion.formats.spreadsheet import write_csv
from stream_fusion.formats.tables import open_text

_COLUMNS = tuple(name for name in Verdict.__struct_fields__ if name != "via")


def write_verdicts(path: Path, verdicts: Sequence[Verdict]) -> None:
    if not is_csv(path):
        write_json_lines(path, map(_item, verdicts))
        return
    two_step = any(verdict.via for verdict in verdicts)
    rows = (
        [*(getattr(each, name) for name in _COLUMNS), *(astuple(each.via) if each.via else ())]
        for each in verdicts
    )
    with create(path) as file:
        write_csv(file, chain([_COLUMNS + VIA_COLUMNS * two_step], rows))


def holds_verdicts(path: Path) -> bool:
    """Whether a JSON Lines file starts as `write_verdicts` makes it."""
    with open_text(path) as file:
        first = next((text for text in file if not text.isspace()), "")
    try:
        _verdict(first)
    except _UNREADABLE:
        return False
    return True


def read_verdicts(path: Path) -> Iterator[Verdict]:
    with open_text(path) as file:
        for line, text in enumerate(file, 1):
            try:
                if not text.isspace():
                    yield _verdict(text)
            except _UNREADABLE:
                raise FusionError(
                    f"{path}, line {line}: this is not a verdict on a fact. "
                    "Make the file with `stream-fusion fuse-facts --out FILE.jsonl`."
                ) from None


def _item(verdict: Verdict) -> Item:
    item = asdict(verdict)
    del item["via"]
    return item | {"via": asdict(verdict.via)} if verdict.via else item


def _verdict(text: str) -> Verdict:
    item = {"spellings": (), "sources": (), "sources_total": 0} | msgspec.json.decode(text)
    item["via"] = [item["via"][part] for part in TRIPLE] if item.get("via") else None
    return msgspec.convert([item[name] for name in Verdict.__struct_fields__], Verdict)


_UNREADABLE = msgspec.DecodeError, RecursionError, KeyError, TypeError
