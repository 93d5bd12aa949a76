"""What `train` and `evaluate` show."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from stream_fusion.cli.common.notes import printable
from stream_fusion.core.progress import showing
from stream_fusion.records.model import RecordModel
from stream_fusion.records.training.findings import Findings
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.values.meaning import Kind

_SOURCES_SHOWN = 3
_WAYS = "one source changes to it", "several change to it", "one adds it", "several add it"


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A bar on a terminal, and a line for each step in a log."""
    console = Console(stderr=True, highlight=False)
    with showing("Reading the records") as activity:
        yield partial(setattr, activity, "label") if sys.stderr.isatty() else console.print


def show_outcomes(
    outcomes: dict[str, Outcomes],
    kinds: dict[str, str] | None = None,
    winners: dict[str, str] | None = None,
) -> None:
    """With `kinds` and `winners`, attributes without labels are listed too."""
    names = ["attribute", "kind", "winner"] if kinds else ["attribute"]
    table = plain_table(names, ["cells", "model", "vote", "ceiling", "gap"])
    for name, own in outcomes.items():
        if kinds and winners:
            table.add_row(shown(name), kinds[name], winners[name], *_figures(own))
        elif own.cells:
            table.add_row(shown(name), *_figures(own))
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
    table = plain_table(["attribute", "kind"], [])
    for name, kind in kinds.items():
        table.add_row(shown(name), kind)
    _print(table, "Learnt from agreement alone. Give --truth to measure and calibrate it.")


def show_findings(findings: dict[str, Findings]) -> None:
    for name, found in findings.items():
        for line in _finding_lines(found):
            _print(Text.assemble(shown(name), f": {line}"))


def _finding_lines(found: Findings) -> Iterator[str]:
    if locale := _locale(found.domain.kind):
        yield f"read with {locale}."
    sources_by_kind = defaultdict(list)
    for source, kind in found.domain.source_kinds.items():
        sources_by_kind[kind].append(source)
    for kind, sources in sources_by_kind.items():
        yield f"read with {_own_locale(kind, found.domain.kind)} from {_some(sources)}."
    for dummy in found.dummies:
        if dummy.is_learned:
            origin = f" from {_some(dummy.sources)}" if dummy.sources else ""
            yield (
                f"{dummy.value!r}{origin} is taken for a dummy: it has {dummy.claims:,} claims, "
                "which other sources seldom confirm. If it is none, list it under `real`."
            )
    if known := [dummy for dummy in found.dummies if not dummy.is_learned]:
        yield (
            "placeholders " + ", ".join(f"{each.value!r} ({each.claims:,})" for each in known) + "."
        )
    ways = [way for way, chance in zip(_WAYS, found.domain.news, strict=False) if chance > 0.5]
    if ways:
        yield f"a later value outdates the earlier ones when {', or '.join(ways)}."
    if found.misfits:
        yield f"claims that do not fit it: {found.misfits:,}, such as {found.commonest_misfit!r}."


def _own_locale(kind: Kind, usual: Kind) -> str:
    if usual.unit and not kind.unit:
        return " and ".join(filter(None, (_locale(kind), "no unit for bare numbers")))
    return _locale(kind) or "no one locale"


def _locale(kind: Kind) -> str:
    parts = (
        kind.date_order and "the " + kind.date_order.replace("_", " "),
        kind.language and f"month names in {kind.language}",
        kind.decimal_mark == "," and "a decimal comma",
        kind.decimal_mark == "." and "a decimal point",
        kind.region and f"the dialling rules of {kind.region}",
        kind.zero_padded and "leading zeros optional",
        kind.unit and f"bare numbers in {kind.unit.upper()}",
        kind.pads_years and "1 January as a bare year",
        kind.pads_months and "a month's first day as a bare month",
    )
    return " and ".join(part for part in parts if part)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _SOURCES_SHOWN} more" if len(names) > _SOURCES_SHOWN else ""
    return ", ".join(map(repr, names[:_SOURCES_SHOWN])) + more


def show_ablation(variants: dict[str, Outcomes]) -> None:
    table = plain_table(["variant"], ["precision", "change", "gap"])
    baseline = next(iter(variants.values())).precision
    for title, own in variants.items():
        change = f"{own.precision - baseline:+.3f}"
        table.add_row(title, f"{own.precision:.3f}", change, f"{own.calibration_error:.3f}")
    _print(
        table, "Each variant changes one thing, on the folds that training chose its settings on."
    )


def show_sources(model: RecordModel, accuracies: dict[str, float]) -> None:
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
    if attributes:
        _print(
            Text(
                f"Agreement cannot tell who is right in {', '.join(map(repr, attributes))}: a "
                "third independent source seldom has a say, or the sources form camps. The result "
                "there is near a vote. Label some disputed cells, or set a rule."
            )
        )
    for name, sources in outvoted.items():
        if name not in attributes:
            _print(
                Text(
                    f"In {name!r}, a few sources mostly outvote {_some(sources)}. Agreement cannot "
                    "tell whether the majority shares a mistake. Label some disputed cells."
                )
            )


def _figures(outcomes: Outcomes) -> list[str]:
    figures = (
        outcomes.precision,
        outcomes.vote_precision,
        outcomes.ceiling,
        outcomes.calibration_error,
    )
    return [f"{outcomes.cells:,}", *(f"{each:.3f}" if outcomes.cells else "" for each in figures)]


def plain_table(names: list[str], figures: list[str]) -> Table:
    return Table(
        *(Column(name, overflow="fold") for name in names),
        *(Column(name, justify="right") for name in figures),
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
    )


def shown(name: str) -> Text:
    """With no markup, and no escape codes."""
    return Text(printable(name))


def _print(*parts: Table | Text | str) -> None:
    Console(highlight=False).print(*parts)
