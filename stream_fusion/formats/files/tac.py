"""Read TAC-KBP slot-filling runs. A line is tab-separated: query, slot, run, and then

    2013: document, filler, filler offsets, entity offsets, justification offsets, confidence
    2014: relation provenance, filler, filler provenance, confidence
    2015: relation provenance, filler, filler type, filler provenance, confidence

or NIL for no answer.
"""  # fmt: skip

import json
import re
from collections.abc import Iterator
from pathlib import Path
from uuid import UUID, uuid3

from stream_fusion.core.errors import InvalidItem
from stream_fusion.formats.io.file_names import at_line
from stream_fusion.formats.io.text_input import open_text
from stream_fusion.formats.messages.json_items import Item
from stream_fusion.formats.tables.table import Row
from stream_fusion.values.folding import caseless

_COLUMNS_2013, _COLUMNS_2014, _COLUMNS_2015 = 9, 7, 8
_SPAN = re.compile(r"(?:(?P<doc>[^,;]+?):)?(?P<start>\d+)-(?P<end>\d+)(?:$|[,;])")
_SECOND_QUERY = re.compile(r"(?P<first>.+)_(?P<answer>[0-9a-f]{12})")


def is_run(path: Path) -> bool:
    """Return whether a file's first line looks like that of a TAC run."""
    _, cells = next(_lines(path), (0, []))
    return _is_nil(cells) or (_is_answer(cells) and not re.search("[a-df-z]", cells[-1], re.I))


def read_run(path: Path) -> list[Row]:
    """Return a row for each answer, with the column names of a facts file."""
    rows, asked_next = [], {}
    for line, cells in _lines(path):
        if not _is_nil(cells):
            with at_line(path, line):
                rows.append(Row(line, _item(cells)))
            if len(cells) == _COLUMNS_2015:
                asked_next[_answer_id(cells[0], cells[4], cells[-2])] = rows[-1].cells
    return [Row(line, item | _second_step(item["subject"], asked_next)) for line, item in rows]


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each line that is not blank or a comment."""
    with open_text(path) as file:
        for line, text in enumerate(file, 1):
            if text.strip() and not text.startswith("#"):
                yield line, [cell.strip() for cell in text.rstrip().split("\t")]


def _is_nil(cells: list[str]) -> bool:
    return len(cells) > 3 and cells[3].upper() == "NIL"


def _is_answer(cells: list[str]) -> bool:
    return len(cells) in (_COLUMNS_2013, _COLUMNS_2014, _COLUMNS_2015)


def _item(cells: list[str]) -> Item:
    """Convert the cells of one answer into an extraction, with its document and offsets."""
    if not _is_answer(cells):
        raise InvalidItem(
            "bad_field",
            f"This line of a TAC run has {len(cells)} columns. Give 9 (2013), 7 (2014) or "
            "8 (2015), separated by tabs and ending in the confidence, or NIL in the fourth.",
        )
    query, slot, run, justification, filler, *_, confidence = cells
    item = {"subject": query, "relation": slot, "object": filler, "extractor": run}
    span = _SPAN.match(cells[5] if len(cells) == _COLUMNS_2013 else cells[-2])
    where = span.groupdict() if span else {}
    doc = where.get("doc") or justification.partition(":")[0]
    return item | where | {"doc": doc, "confidence": confidence}


def _answer_id(query: str, filler: str, provenance: str) -> str:
    """Return the suffix that NIST's Cold Start tools give the query about this answer."""
    name = json.dumps(f"{query}:{filler}:{provenance}", ensure_ascii=False)[1:-1]
    return uuid3(UUID(int=0), name).hex[-12:]


def _second_step(query: str, asked_next: dict[str, Item]) -> Item:
    """Return the subject and `via` for the second hop of a query, or nothing for a first hop."""
    if not asked_next or not (parts := _SECOND_QUERY.fullmatch(query)):
        return {}
    # A first step that the run lacks is one that nobody extracted, so its second never counts.
    lacking = {"subject": parts["first"], "relation": "unknown", "object": parts["answer"]}
    first = asked_next.get(parts["answer"], lacking)
    return {"subject": caseless(first["object"]), "via": {part: first[part] for part in lacking}}
