"""Makes holds for the periods in which sources look broken, and releases confirmed ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from stream_fusion.core.config import Config
from stream_fusion.learning.detection import SETTINGS, Period, SeriesCheck
from stream_fusion.learning.observations import Series
from stream_fusion.records.config_lookup import wins_by_rule
from stream_fusion.records.holds import Hold, HoldState, hold_id

_LEAST_LEAD = 60 * 10**6  # A hold on an ongoing fault reaches at least a minute ahead.
_RECOUNT = 1.1  # A hold's count of changes is revised when it has grown by this factor.


def revised_holds(
    checks: Mapping[Series, SeriesCheck], holds: Sequence[Hold], config: Config, *, is_live: bool
) -> list[Hold]:
    """Return the holds that are new, and those of `holds` that have changed.

    If the data `is_live`, the hold on an ongoing fault reaches into the future.
    """
    current = {hold.id: hold for hold in holds}
    periods: dict[str, list[tuple[SeriesCheck, Period]]] = defaultdict(list)
    for series, check in sorted(checks.items()):
        decided = [hold for hold in holds if _concerns(hold, series) and not _is_adjustable(hold)]
        for whole in check.periods:
            for period in _undecided_parts(whole, check, decided):
                hold = _hold_for(series, period, current.values(), config)
                current[hold.id] = hold
                periods[hold.id].append((check, period))
    for name, hold in current.items():
        if name in periods:
            hold = _fitted(hold, periods[name], is_live)
        current[name] = _without_confirmed(hold, checks) if _is_adjustable(hold) else hold
    return [hold for hold in current.values() if hold not in holds]


def _is_adjustable(hold: Hold) -> bool:
    return hold.is_automatic and hold.is_undecided


def _concerns(hold: Hold, series: Series) -> bool:
    return hold.has_source(series[0]) and hold.has_attribute(series[1])


def _undecided_parts(period: Period, check: SeriesCheck, decided: list[Hold]) -> list[Period]:
    """Return the parts of a period outside the decided holds that have enough suspect changes."""
    overlapping = [h for h in decided if h.start <= period.end and period.start <= h.last_time]
    if not overlapping:
        return [period]
    spans, start = [], period.start
    for hold in sorted(overlapping, key=lambda hold: hold.start):
        spans.append((start, hold.start - 1))
        start = max(start, hold.last_time + 1)
    if start <= period.end:
        spans.append((start, period.end))
    parts, times = [], check.changes["time"]
    for start, end in spans:
        is_inside = (times >= start) & (times <= end)
        if (is_inside & check.is_suspect).sum() >= SETTINGS.least_changes:
            count = round(float(check.changes["weight"][is_inside].sum()))
            is_ongoing = period.is_ongoing and end == period.end
            parts.append(
                period._replace(start=start, end=end, changes=count, is_ongoing=is_ongoing)
            )
    return parts


def _hold_for(series: Series, period: Period, holds: Iterable[Hold], config: Config) -> Hold:
    """Return the hold that is to cover a period."""
    source, attribute = series
    overlapping = [
        hold
        for hold in holds
        if hold.has_source(source) and hold.start <= period.end and period.start <= hold.last_time
    ]
    covering = [hold for hold in overlapping if hold.has_attribute(attribute)]
    if known := next(filter(_is_adjustable, covering), None):
        return known
    state: HoldState = "alert" if wins_by_rule(source, attribute, config) else "open"
    reason = f"In {attribute}, {period.reason}."
    # One fault often strikes several attributes, and one decision should settle them all.
    for hold in filter(_is_adjustable, overlapping):
        if hold.state == state and _is_about_the_same_time(hold, period):
            attributes = *hold.attributes, attribute
            return replace(hold, attributes=attributes, reason=f"{hold.reason} {reason}")
    name = hold_id(source, [attribute], period.start, period.end)
    hold = Hold(name, source, (attribute,), period.start, period.end, state, reason, True)
    return (
        replace(hold, chance_wrong=SETTINGS.chance_that_damage_is_meant)
        if period.is_damage
        else hold
    )


def _is_about_the_same_time(hold: Hold, period: Period) -> bool:
    """Return whether the two share a third of the time that either covers, which allows a lead."""
    starts, ends = (hold.start, period.start), (hold.last_time, period.end)
    return 3 * (min(ends) - max(starts)) >= max(ends) - min(starts)


def _fitted(hold: Hold, found: list[tuple[SeriesCheck, Period]], is_live: bool) -> Hold:
    """Return the hold with the ends of its periods.

    Every new end makes the workers fuse again. So an end moves only if that takes in or lets go of
    an observed change, and the hold on an ongoing fault reaches as far ahead as it has lasted.
    """
    times = np.concatenate([check.changes["time"] for check, _ in found])
    start, end = min(period.start for _, period in found), max(period.end for _, period in found)
    inside = times[(times >= start) & (times <= end)]
    is_ongoing, is_new = is_live and any(period.is_ongoing for _, period in found), not hold.changes
    if is_new or inside.min() < hold.start:
        hold = replace(hold, start=min(hold.start, start))
    if is_new or inside.max() > hold.last_time:
        hold = replace(hold, end=end + (max(end - start, _LEAST_LEAD) if is_ongoing else 0))
    elif not is_ongoing:
        # If many suspect changes would be let go, it is the evidence against them that has expired.
        suspects = np.concatenate([check.changes["time"][check.is_suspect] for check, _ in found])
        if hold.covers(times[times > end]).any() and (
            hold.covers(suspects[suspects > end]).sum() < len(inside) / 2
        ):
            hold = replace(hold, end=end)
    changes = sum(period.changes for _, period in found)
    return replace(hold, changes=changes) if changes > _RECOUNT * hold.changes else hold


def _without_confirmed(hold: Hold, checks: Mapping[Series, SeriesCheck]) -> Hold:
    """Take the confirmed attributes out of a hold, and release it if none is left."""
    confirmed = {name: _confirmation(hold, name, checks) for name in hold.attributes}
    if left := tuple(name for name, how in confirmed.items() if not how):
        return replace(hold, attributes=left)
    return replace(hold, state="released", reason=f"{hold.reason} {next(iter(confirmed.values()))}")


def _confirmation(hold: Hold, attribute: str, checks: Mapping[Series, SeriesCheck]) -> str | None:
    """Return what confirms the held changes of one attribute, or None if nothing does."""
    part = replace(hold, attributes=(attribute,))
    for series, check in checks.items():
        if _concerns(part, series) and (how := check.confirmation(hold.start, hold.last_time)):
            return how
    return None
