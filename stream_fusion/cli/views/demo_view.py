"""Builds the demo's tables."""

from collections import defaultdict

from rich import box
from rich.table import Table
from rich.text import Text

from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.samples.records import Row
from stream_fusion.values.folding import caseless

_SHOWN = "company", "city", "zip", "founded"


def conflict_table(rows: list[Row], fused: FusedRecord) -> Table:
    """Return a table of the sources' rows above the fused record, with losing claims in red."""
    names = [name for name in _SHOWN if name in fused.values]
    table = Table("source", *names, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        won = [any(ref.source == row["source"] for ref in fused.evidence[n].records) for n in names]
        cells = (Text(row[n], "" if right else "red") for n, right in zip(names, won, strict=True))
        table.add_row(row["source"], *cells)
    table.add_row()
    table.add_row("fused", *(Text(fused.values[name]) for name in names), style="bold green")
    table.add_row("confidence", *(f"{fused.evidence[name].confidence:.2f}" for name in names))
    return table


def facts_table(extractions: list[Row], fused: FusedRecord) -> Table:
    """Return a table of the extracted facts, with their extractors and verdicts."""
    rows_by_fact = defaultdict(list)
    for row in extractions:
        rows_by_fact[row["relation"], caseless(row["object"])].append(row)
    accepted = {
        (relation, caseless(fact.object)): fact
        for relation, facts in fused.facts.items()
        for fact in facts
    }
    table = Table(
        "relation", "object", "extractors", "verdict", box=box.SIMPLE_HEAD, pad_edge=False
    )
    for key, rows in sorted(rows_by_fact.items()):
        extractors = " ".join(sorted(row["extractor"] for row in rows))
        if fact := accepted.get(key):
            verdict = f"accepted, {fact.probability:.2f}"
            table.add_row(key[0], Text(fact.object), extractors, verdict, style="green")
        else:
            table.add_row(key[0], Text(rows[0]["object"]), extractors, "rejected", style="dim")
    return table
