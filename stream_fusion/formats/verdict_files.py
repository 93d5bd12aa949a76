"""Files of verdicts: a line for each distinct fact, in JSON Lines or CSV."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from msgspec.structs import asdict, astuple

from stream_fusion.facts.claims import Verdict
from stream_fusion.formats.fact_files import TRIPLE, VIA_COLUMNS
from stream_fusion.formats.fused_files import is_csv, write_json_lines
from stream_fusion.formats.json_items import Item
from stream_fusion.formats.output import create
from stream_fusion.formats.spreadsheet import write_csv

_COLUMNS = (*TRIPLE, "probability", "accepted", "extractors")


def write_verdicts(path: Path, verdicts: Sequence[Verdict]) -> None:
    if not is_csv(path):
        write_json_lines(path, list(map(_item, verdicts)))
        return
    two_step = any(verdict.via for verdict in verdicts)
    rows = (
        [*(getattr(each, name) for name in _COLUMNS), *(astuple(each.via) if each.via else ())]
        for each in verdicts
    )
    with create(path) as file:
        write_csv(file, chain([_COLUMNS + VIA_COLUMNS * two_step], rows))


def _item(verdict: Verdict) -> Item:
    item = asdict(verdict)
    del item["via"]
    return item | {"via": asdict(verdict.via)} if verdict.via else item
