"""Lays out an explanation for a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from stream_fusion.cli.common.notes import printable
from stream_fusion.formats.files.fact_sheet import cited
from stream_fusion.formats.messages.times import format_time
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.explanation import (
    Candidate,
    ExplainedClaim,
    Explanation,
    deciding_signals,
)
from stream_fusion.fusion.fused import AcceptedFacts, Evidence

_SIGNALS_SHOWN = 4
_RECORDS_SHOWN = 6
_CANDIDATES_SHOWN = 6
_MEMBERS_SHOWN = 20


def render(explanation: Explanation, everything: bool) -> Iterator[RenderableType]:
    """Yield the lines and tables that explain an entity. With `everything`, no list is cut."""
    fused = explanation.fused
    yield Text.assemble((printable(fused.cluster_id), "bold"), f"  model {fused.model}")
    if fused.members:
        names = ["/".join(filter(None, (ref.source, ref.record_id))) for ref in fused.members]
        yield Text(f"Records: {_join_names(names, fused.members_total, everything)}")
    if merged := fused.merged_from:
        yield Text(f"Merged into it: {_join_names(merged, len(merged), everything)}")
    for attribute in sorted({*fused.evidence, *explanation.candidates, *explanation.lapsed}):
        value = printable(fused.values[attribute]) if attribute in fused.values else "no value"
        reason = _reason(fused.evidence.get(attribute), attribute in explanation.candidates)
        yield Text.assemble("\n", (printable(attribute), "bold"), ": ", (value, "green"), reason)
        if override := explanation.applied.get(attribute):
            yield from _about_override(override, fused.evidence[attribute])
        if attribute in explanation.lapsed:
            lapsed = printable(explanation.lapsed[attribute])
            yield Text(f"The override to {lapsed} has lapsed: the sources changed.", "yellow")
        for change in (change for change in explanation.held if change.attribute == attribute):
            value = "blank" if change.value is None else printable(change.value)
            text = f"The hold {change.hold.id} sets aside {value} from {printable(change.source)}."
            yield Text(f"{text} {printable(change.hold.reason)}".strip(), "yellow")
        if candidates := explanation.candidates.get(attribute):
            yield _candidate_table(candidates, everything)
    if fused.facts:
        yield Text("\nfacts", "bold")
        yield _fact_table(fused.facts)


def _join_names(names: list[str], total: int, everything: bool) -> str:
    """Join the first few names, or all, and say how many of the total are left out."""
    shown = names if everything else names[:_MEMBERS_SHOWN]
    more = f" and {total - len(shown):,} more" if total > len(shown) else ""
    return ", ".join(map(printable, shown)) + more


def _about_override(override: OverrideChange, evidence: Evidence) -> Iterator[Text]:
    """Yield lines on who made an override, when and why, and whether the sources contradict it."""
    stamp = override.stamp
    time = f"{format_time(stamp.time)[:19]}Z" if stamp.dated or stamp.timestamp else None
    for label, text in ("Steward", override.steward), ("Time", time), ("Reason", override.reason):
        if text:
            yield Text(f"{label}: {printable(text)}")
    if evidence.contradicted:
        yield Text("Every source contradicts the override.", "yellow")


def _fact_table(accepted: AcceptedFacts) -> Table:
    """Return a table of the accepted facts, with their probabilities and citations."""
    table = _table("Relation", "Object", "Chance", "Read by, and where")
    for relation, facts in accepted.items():
        for fact in facts:
            spellings = [fact.object, *(f'or "{text}"' for text in fact.spellings)]
            if fact.as_of:
                spellings.append(f"as of {fact.as_of[:10]}")
            spellings += (f"{old.as_of[:10]}: {old.object}" for old in fact.alternatives or ())
            sources = cited(fact.sources, fact.sources_total)
            if uncited := set(fact.extractors) - {source.extractor for source in fact.sources}:
                sources.append(f"{'also ' * bool(sources)}by {', '.join(sorted(uncited))}")
            cells = [relation], spellings, [f"{fact.probability:.1%}"], sources
            table.add_row(*(Text("\n".join(map(printable, lines))) for lines in cells))
    return table


def _reason(evidence: Evidence | None, claimed: bool) -> str:
    """Return the remark in parentheses that says what decided a cell, or why it has no value."""
    if evidence is None:
        return "  (its group's record has none, or its union no real item)" if claimed else ""
    if evidence.decided_by == "override":
        return "  (by a steward's override)"
    decider = f"the rule {evidence.rule}" if evidence.rule else f"the {evidence.decided_by}"
    if evidence.group:
        decider += f", with the rest of {printable(evidence.group)}"
    return f"  ({evidence.confidence:.1%}, by {decider})"


def _candidate_table(candidates: list[Candidate], everything: bool) -> Table:
    """Return a table of a cell's candidates, with their sources and deciding signals.

    The first candidate's signals are compared with the second's, and all others' with the first's.
    """
    table = _table("Candidate", "Chance", "Said by", "Signals, against the best rival")
    shown = candidates if everything else candidates[:_CANDIDATES_SHOWN]
    for place, candidate in enumerate(shown):
        compared_with = candidates[0] if place else candidates[:2][-1]
        signals = deciding_signals(candidate, compared_with, _SIGNALS_SHOWN)
        table.add_row(
            Text("no value" if candidate.value is None else printable(candidate.value)),
            f"{candidate.confidence:.1%}",
            Text("\n".join(_claim_lines(candidate, everything))),
            Text("\n".join(f"{gap:+.2f} {printable(name)}" for name, gap in signals)),
        )
    if hidden := len(candidates) - len(shown):
        table.caption = f"{hidden} more; --all shows them"
    return table


def _claim_lines(candidate: Candidate, everything: bool) -> Iterator[str]:
    """Yield a line for each spelling and time of a candidate, naming the sources that gave it.

    With `everything`, the lines name records, and none is left out.
    """
    names: dict[str, list[str]] = defaultdict(list)
    claims = sorted(candidate.claims, key=lambda claim: claim.spelling != candidate.value)
    for claim in claims if everything else claims[:_RECORDS_SHOWN]:
        record = claim.record
        both = "/".join(filter(None, (record.source, record.record_id)))
        other = "" if claim.spelling == candidate.value else f' as "{printable(claim.spelling)}"'
        name = printable(both if everything else record.source or both)
        names[other + _time_suffix(claim, everything)].append(name)
    for remark, listed in names.items():
        counted = [f"{name} ({n}x)" if n > 1 else name for name, n in Counter(listed).items()]
        yield ", ".join(counted) + remark
    if hidden := len(claims) - sum(map(len, names.values())):
        yield f"and {hidden} more"


def _time_suffix(claim: ExplainedClaim, to_the_second: bool) -> str:
    """Return the suffix that says since when a claim holds, and whether it is outdated."""
    if claim.since is None:
        return ", changed" if claim.is_change else ""
    time = format_time(claim.since)
    shown = f"{time[:19]}Z" if to_the_second and "T00:00:00" not in time else time[:10]
    return (
        f", {'changed' if claim.is_change else 'since'} {shown}" + ", outdated" * claim.is_outdated
    )


def _table(*headings: str) -> Table:
    """Return an empty table with these headings."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, caption_justify="left")
    for heading in headings:
        table.add_column(
            heading, justify="right" if heading == "Chance" else "left", overflow="fold"
        )
    return table
