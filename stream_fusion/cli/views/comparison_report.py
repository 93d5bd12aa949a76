"""Prints the report of `compare`."""

from typing import get_args

from rich.console import Console
from rich.table import Table
from rich.text import Text

from stream_fusion.cli.views.record_report import literal_text, plain_table
from stream_fusion.core.json_codec import as_text
from stream_fusion.fusion.comparison import Cell, Change, Comparison, Summary

_MOST_ROWS = 40
_VALUE_LENGTH = 80


def show(comparison: Comparison, on_stderr: bool) -> None:
    """Print how many entities would change, with a table and examples by attribute and relation."""
    console = Console(highlight=False, stderr=on_stderr)
    changed, count = comparison.changed_entities, comparison.entities
    console.print(f"{changed:,} of {count:,} entities would change ({changed / (count or 1):.1%}).")
    for was, now in sorted(comparison.renamed)[:_MOST_ROWS]:
        console.print(literal_text(f"The attribute {was!r} would be published as {now!r}."))
    for title, summaries in (
        ("attribute", comparison.attributes),
        ("relation", comparison.relations),
    ):
        ranked = sorted(summaries.items(), key=lambda pair: (-pair[1].changes.total(), pair[0]))
        if ranked:
            console.print(_table(title, ranked[:_MOST_ROWS]))
        if len(ranked) > _MOST_ROWS:
            console.print(f"And {len(ranked) - _MOST_ROWS:,} more, which --out lists.")
        for name, summary in ranked[:_MOST_ROWS]:
            if summary.examples:
                console.print(Text.assemble(literal_text(name), ":", style="bold"))
            for example in summary.examples:
                cells = _cell(example.old), " -> ", _cell(example.new)
                console.print(
                    Text.assemble("  ", literal_text(example.cluster_id), ": ", *cells),
                    soft_wrap=True,
                )


def show_precision(counts: list[tuple[str, int, int, int]], on_stderr: bool) -> None:
    """Print each side's precision, given each attribute's labelled cells and the right ones."""
    console = Console(highlight=False, stderr=on_stderr)
    if not counts:
        console.print("The truth matches no value. Check its cluster ids and column names.")
        return
    table = plain_table(["precision"], ["cells", "old", "new"])
    totals = [sum(column) for column in zip(*(row[1:] for row in counts), strict=True)]
    for name, (cells, old, new) in *((row[0], row[1:]) for row in counts), ("all", totals):
        table.add_row(literal_text(name), f"{cells:,}", f"{old / cells:.1%}", f"{new / cells:.1%}")
    console.print(table)


def _table(title: str, summaries: list[tuple[str, Summary]]) -> Table:
    """Return a table of the counts of each kind of change, and the mean confidence on each side."""
    table = plain_table([title], ["values", *get_args(Change), "confidence"])
    for name, summary in summaries:
        counts = summary.cells, *(summary.changes[change] for change in get_args(Change))
        means = ("none" if mean is None else f"{mean:.2f}" for mean in summary.confidences)
        table.add_row(literal_text(name), *(f"{count:,}" for count in counts), " -> ".join(means))
    return table


def _cell(cell: Cell) -> Text:
    """Format a cell as its shortened value, with its confidence and sources."""
    if cell.value is None:
        return Text("no value")
    text = as_text(cell.value)
    text = text if len(text) <= _VALUE_LENGTH else f"{text[:_VALUE_LENGTH]}..."
    return literal_text(f"{text} ({', '.join([f'{cell.confidence:.0%}', *cell.sources])})")
