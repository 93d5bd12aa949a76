"""Prints the reports of `train` and `evaluate`."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from stream_fusion.cli.common.notes import printable
from stream_fusion.core.progress import showing
from stream_fusion.formats.messages.times import format_time
from stream_fusion.records.holds import Hold
from stream_fusion.records.model import RecordModel
from stream_fusion.records.training.findings import Findings
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.values.meaning import Kind

_SOURCES_SHOWN = 3
_WAYS = "one source changes to it", "several change to it", "one adds it", "several add it"


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that reports the current step, as a bar on a terminal or else as a line."""
    console = Console(stderr=True, highlight=False)
    with showing("Reading the records") as activity:
        yield partial(setattr, activity, "label") if sys.stderr.isatty() else console.print


def show_outcomes(
    outcomes: dict[str, Outcomes],
    kinds: dict[str, str] | None = None,
    winners: dict[str, str] | None = None,
) -> None:
    """Print a table of held-out precision and calibration by attribute.

    With `kinds` and `winners`, attributes without labels are listed too.
    """
    names = ["attribute", "kind", "winner"] if kinds else ["attribute"]
    table = plain_table(names, ["cells", "model", "vote", "ceiling", "gap"])
    for name, scores in outcomes.items():
        if kinds and winners:
            table.add_row(literal_text(name), kinds[name], winners[name], *_figures(scores))
        elif scores.cells:
            table.add_row(literal_text(name), *_figures(scores))
    overall = _figures(Outcomes.join(outcomes.values()))
    table.add_row("all", *[""] * (len(names) - 1), *overall, style="bold")
    _print(
        table,
        "Precision on held-out labels, by meaning. The vote pools the same spellings. The ceiling "
        "is the share of cells with a right claim, and the gap is the calibration error: how far "
        "confidence lies from precision."
        + bool(winners)
        * " The winner did best of the learned model, agreement and simple rules.",
    )


def show_kinds(kinds: dict[str, str]) -> None:
    """Print each attribute's kind, for a model that was trained without labels."""
    table = plain_table(["attribute", "kind"], [])
    for name, kind in kinds.items():
        table.add_row(literal_text(name), kind)
    _print(table, "Learnt from agreement alone. Give --truth to measure and calibrate it.")


def show_holds(holds: Sequence[Hold]) -> None:
    """Print the periods in which training found a source to be broken."""
    for hold in holds:
        start, end = (f"{format_time(time)[:19]}Z" for time in (hold.start, hold.last_time))
        effect = "The model holds" if hold.is_applied else "A rule keeps"
        _print(
            Text(
                f"{printable(hold.source)} looks broken from {start} to {end}. "
                f"{printable(hold.reason)} {effect} these {hold.changes:,} changes ({hold.id})."
            )
        )


def show_findings(findings: dict[str, Findings]) -> None:
    """Print what training found out about each attribute's values."""
    for name, found in findings.items():
        for line in _finding_lines(found):
            _print(Text.assemble(literal_text(name), f": {line}"))


def show_groups(groups: Sequence[Sequence[str]]) -> None:
    """Print the attributes that training found to belong together."""
    for names in groups:
        listed = ", ".join(map(repr, names))
        _print(
            Text(
                f"{listed} differ together, so their values are taken from one record. "
                "To decide one by itself, set `independent = true` for it."
            )
        )


def _finding_lines(found: Findings) -> Iterator[str]:
    """Yield sentences on an attribute's locale, conventions, placeholders and changes."""
    if locale := _locale(found.domain.kind):
        yield f"read with {locale}."
    sources_by_kind = defaultdict(list)
    for source, kind in found.domain.source_kinds.items():
        sources_by_kind[kind].append(source)
    for kind, sources in sources_by_kind.items():
        yield f"read with {_locale(kind) or 'no one locale'} from {_join_names(sources)}."
    yield from _convention_lines(found)
    for placeholder in found.placeholders:
        if placeholder.is_learned:
            origin = f" from {_join_names(placeholder.sources)}" if placeholder.sources else ""
            yield (
                f"{placeholder.value!r}{origin} is taken for a placeholder: "
                f"it has {placeholder.claims:,} claims, which other sources seldom confirm. "
                "If it is a real value, list it under `real`."
            )
    if known := [placeholder for placeholder in found.placeholders if not placeholder.is_learned]:
        yield (
            "placeholders "
            + ", ".join(f"{placeholder.value!r} ({placeholder.claims:,})" for placeholder in known)
            + "."
        )
    ways = [
        way for way, chance in zip(_WAYS, found.domain.change_chances, strict=False) if chance > 0.5
    ]
    if ways:
        yield f"a later value outdates the earlier ones when {', or '.join(ways)}."
    if found.invalid_claims:
        yield f"invalid values: {found.invalid_claims:,}, such as {found.commonest_invalid!r}."


def _convention_lines(found: Findings) -> Iterator[str]:
    """Yield a sentence on each way in which sources or labels write the attribute."""
    if found.unused_labels:
        yield (
            "warning: only {:,} of its {:,} labels match a claim, so it was trained without them. "
            "Write them as a source does, or give the attribute a `map`."
        ).format(*found.unused_labels)
    for sources, description, examples in found.conventions:
        shown = ", ".join(f"{own!r} = {other!r}" for own, other in examples)
        yield f"from {_join_names(sources)}, {description}{shown and ': '}{shown}."
    if found.conventions:
        yield "if those are different values, set `map = false` for this attribute."


def _locale(kind: Kind) -> str:
    """Describe the conventions with which values are read, such as "a decimal comma"."""
    parts = (
        kind.date_order and "the " + kind.date_order.replace("_", " "),
        kind.language and f"month names in {kind.language}",
        kind.decimal_mark == "," and "a decimal comma",
        kind.decimal_mark == "." and "a decimal point",
        kind.region
        and f"the {'dialling rules' if kind.name == 'phone' else 'codes'} of {kind.region}",
        kind.measure and f"quantities in {kind.measure}",
        kind.zero_padded and "leading zeros optional",
        kind.unit and f"bare numbers in {kind.unit.upper()}",
    )
    return " and ".join(part for part in parts if part)


def _join_names(names: list[str]) -> str:
    """Quote the first few names, and say how many more there are."""
    more = f" and {len(names) - _SOURCES_SHOWN} more" if len(names) > _SOURCES_SHOWN else ""
    return ", ".join(map(repr, names[:_SOURCES_SHOWN])) + more


def show_ablation(variants: dict[str, Outcomes]) -> None:
    """Print each variant's precision, its change from the first variant, and its calibration."""
    table = plain_table(["variant"], ["precision", "change", "gap"])
    baseline = next(iter(variants.values())).precision
    for title, outcomes in variants.items():
        change = f"{outcomes.precision - baseline:+.3f}"
        table.add_row(
            title, f"{outcomes.precision:.3f}", change, f"{outcomes.calibration_error:.3f}"
        )
    _print(
        table, "Each variant changes one thing, on the folds that training chose its settings on."
    )


def show_sources(model: RecordModel, accuracies: dict[str, float]) -> None:
    """Print the most and the least trusted sources, and those that copy each other."""
    ranked = sorted(accuracies, key=lambda source: -accuracies[source])
    count = min(_SOURCES_SHOWN, len(ranked) // 2)
    if not count:
        return
    for title, sources in (("Most", ranked[:count]), ("Least", ranked[: -count - 1 : -1])):
        listed = ", ".join(f"{source!r} {accuracies[source]:.0%}" for source in sources)
        _print(Text(f"{title} trusted, by disputed claims upheld: {listed}"))
    for members in model.statistics.source_index.copiers()[:_SOURCES_SHOWN]:
        more = f" and {len(members) - 5} more" if len(members) > 5 else ""
        _print(Text(f"Repeat each other's mistakes: {', '.join(map(repr, members[:5]))}{more}"))


def show_undecidable(attributes: list[str], outvoted: dict[str, list[str]]) -> None:
    """Print warnings for attributes in which agreement cannot tell which source is right."""
    if attributes:
        _print(
            Text(
                f"Agreement cannot tell who is right in {', '.join(map(repr, attributes))}: a "
                "third independent source seldom has a say. The result there is near a vote. "
                "Label some disputed cells, or set a rule."
            )
        )
    for name, sources in outvoted.items():
        if name not in attributes:
            _print(
                Text(
                    f"In {name!r}, a few sources mostly outvote {_join_names(sources)}. "
                    "Agreement cannot tell whether the majority shares a mistake. "
                    "Label some disputed cells."
                )
            )


def _figures(outcomes: Outcomes) -> list[str]:
    """Format the figures of one row of the outcomes table."""
    figures = (
        outcomes.precision,
        outcomes.vote_precision,
        outcomes.ceiling,
        outcomes.calibration_error,
    )
    return [
        f"{outcomes.cells:,}",
        *(f"{figure:.3f}" if outcomes.cells else "" for figure in figures),
    ]


def plain_table(names: list[str], figures: list[str]) -> Table:
    """Return an empty table with text columns `names` and right-aligned columns `figures`."""
    return Table(
        *(Column(name, overflow="fold") for name in names),
        *(Column(name, justify="right") for name in figures),
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
    )


def literal_text(name: str) -> Text:
    """Return text that Rich prints literally, with no markup and no escape codes."""
    return Text(printable(name))


def _print(*parts: Table | Text | str) -> None:
    Console(highlight=False).print(*parts)
