"""Write the sheet of facts for a steward to review, and read it back as labels."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import astuple

from stream_fusion.facts.claims import Citation, Verdict
from stream_fusion.formats.messages.json_items import Item
from stream_fusion.formats.tables.reader import unguarded
from stream_fusion.formats.tables.row_types import Columns
from stream_fusion.formats.tables.spreadsheet import FORMULAS_AND_REWRITES
from stream_fusion.formats.tables.table import Row
from stream_fusion.formats.tables.writer import write_table

TRIPLE = ("subject", "relation", "object")
VIA_COLUMNS = tuple(f"via_{part}" for part in TRIPLE)
PERCENT = "probability_percent"  # A whole number reads the same in every locale.
_COLUMNS = (*TRIPLE, "correct", PERCENT, "verdict", "spellings", "sources")


def write_fact_sheet(path: Path, verdicts: Sequence[Verdict]) -> None:
    """Write a row for each verdict, with a blank `correct` column to fill in."""
    header = _COLUMNS + VIA_COLUMNS * any(verdict.via for verdict in verdicts)
    columns: Columns = {name: "integer" if name == PERCENT else "text" for name in header}
    rows = (dict(zip(header, _row(verdict), strict=False)) for verdict in verdicts)
    write_table(path, columns, rows, is_form=True)


def is_sheet_row(row: Item) -> bool:
    """Return whether a row is from a fact sheet, by its probability or by its verdict.

    Either column is enough, since a steward may clear or delete the other.
    """
    has_verdict = row.get("verdict") in ("accepted", "rejected") and "extractor" not in row
    return PERCENT in row or has_verdict


def label_in(row: Row) -> Item | None:
    """Return the label that a row of the sheet stands for, or None if it is not filled in."""
    if row.cells.get("correct") in (None, ""):
        return None
    return unguarded(row, FORMULAS_AND_REWRITES)


def cited(sources: Sequence[Citation], total: int) -> list[str]:
    """Return a line of text for each citation, and one that counts those left out.

    >>> cited([Citation("e1", "d7", 83, 95), Citation("e2", None, None, None)], 5)
    ['e1: d7 83-95', 'e2', 'and 3 more']
    """
    lines = []
    for citation in sources:
        span = "-".join(
            str(offset) for offset in (citation.start, citation.end) if offset is not None
        )
        place = " ".join(filter(None, (citation.doc, span)))
        lines.append(f"{citation.extractor}: {place}" if place else citation.extractor)
    return [*lines, f"and {total - len(lines)} more"] if total > len(lines) > 0 else lines


def _row(verdict: Verdict) -> list[object]:
    """Return a verdict's row in the sheet, with a blank cell for the steward's answer."""
    return [
        *(verdict.subject, verdict.relation, verdict.object, None),
        round(verdict.probability * 100),
        "accepted" if verdict.accepted else "rejected",
        " | ".join(verdict.spellings),
        " | ".join(cited(verdict.sources, verdict.sources_total) or verdict.extractors),
        *(astuple(verdict.via) if verdict.via else ()),
    ]
