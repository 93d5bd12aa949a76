"""Finds the periods in which one source's changes to one attribute look like a fault.

A real change is usually followed by other sources. So the suspect changes are those that leave a
value which others share, and that nobody follows. Three tests look for a period with too many:

- *A pattern:* many have a form that the source's earlier changes did not have.
- *A burst:* there are far more than in any earlier period of that length.
- *Silence:* others follow far fewer than usual, although they have had their usual time.

The last two count only where the source is usually followed. Each test gives every change a log
likelihood ratio, and takes the run with the highest sum, as a CUSUM chart does.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, Numbers
from stream_fusion.learning.change_sample import NO_OBSERVATIONS
from stream_fusion.learning.observations import NEVER, Edit, Observations, Series


@dataclass(frozen=True)
class DetectionSettings:
    """The thresholds of the tests."""

    # The least log likelihood ratio. Chance alone reaches it once in some 500 million runs, which
    # leaves room for changes that are not independent.
    least_evidence: float = 20
    # A period lasts to the latest change, unless the changes after it give this much evidence.
    evidence_of_recovery: float = 3
    least_changes: int = 20  # Fewer say little, in a period or in the history before it.
    broken_follow_ratio: float = 0.3  # A broken source's real changes are still followed.
    confirming_follow_ratio: float = 0.7  # Of the expected number, to confirm a period.
    least_confirming_share: float = 0.1  # Of its changes, however few are expected so early.
    least_follower_share: float = 0.15  # Of the others' changes, for a source to be waited for.
    least_follow_rate: float = 0.3  # A source that is followed less often changes alone.
    usual_pattern_share: float = 0.01  # This is assumed at least, for a pattern never seen.
    broken_pattern_share: float = 0.25  # A fault may show its pattern in only some changes.
    burst_factor: float = 4  # Times the most changes in any earlier period of that length.
    # With no history to compare with, a period must reach this share of the source's records.
    least_share_without_history: float = 0.05
    least_labels: int = 5  # To confirm a period.
    confirming_label_share: float = 0.8
    # The chance that a hold is wrong, where its changes have a form that nobody gives on purpose.
    chance_that_damage_is_meant: float = 0.05
    least_pause_share: float = 0.4  # Of a period, for a pause to part it into two faults.
    most_periods: int = 8  # Per source and attribute.


SETTINGS = DetectionSettings()
_PATTERNS = {
    Edit.BLANKED: "blanked the value",
    Edit.RESCALED: "scaled it by a power of ten",
    Edit.REVERTED: "went back to an earlier value",
    Edit.COPIED: "copied another attribute",
    Edit.CUT_SHORT: "cut it short",
    Edit.RETYPED: "gave a value of another type",
    Edit.REPLACED_HELD: "replaced a held value with one that no other source has",
}
_SAME_VALUE = "gave one and the same value"
_OFTEN_MEANT = _PATTERNS[Edit.BLANKED], _PATTERNS[Edit.REPLACED_HELD], _SAME_VALUE
_MARGIN_GAPS = 20  # A sample or a pattern misses the first and last changes by a few mean gaps.
_REFITS = 3
_SEARCH_DEPTH = 3  # How often the search goes on to both sides of a run that is no fault.
_YEAR_1 = -62_135_596_800 * 10**6  # No earlier time can be written as a date.


class Period(NamedTuple):
    """A time in which a source looks broken. Both ends are included."""

    start: int
    end: int
    changes: int
    reason: str
    is_ongoing: bool  # No change since shows that the source has recovered.
    is_damage: bool  # Its changes have a form that nobody gives on purpose.


class _Run(NamedTuple):
    """The changes from `first` up to `end`, with the evidence against them."""

    first: int
    end: int
    evidence: float
    is_ongoing: bool
    reason: str = ""  # Why it fails a test, if it does.
    is_damage: bool = False


_Test = Callable[[Flags], _Run]  # Returns the run with the most evidence among the flagged changes.


@dataclass(frozen=True)
class _Habit:
    """How often, and how soon, other sources follow a source's changes."""

    rate: float
    delays: Floats  # Sorted.

    @classmethod
    def of(cls, history: Observations, now: int) -> "_Habit | None":
        """Estimate the habit, or return None if too few changes have had the time to show it."""
        leading = history[~history["agrees"]]
        followed = leading[leading["followed_at"] != NEVER]
        delays = np.sort(followed["followed_at"] - followed["time"]).astype(float)
        due = cls(1, delays).chances(leading, now).sum()
        if due < SETTINGS.least_changes:
            return None
        return cls(min(len(followed) / due, 0.95), delays)

    def chances(self, changes: Observations, now: int) -> Floats:
        """Return the probability that each change has been followed by now, if it is real."""
        if not len(self.delays):
            return np.full(len(changes), self.rate)
        ages = now - changes["time"].astype(float)
        return np.asarray(self.rate * self.delays.searchsorted(ages, "right") / len(self.delays))


@dataclass
class _Source:
    """One source's changes to each attribute, each in order of time, among all the sources."""

    series: dict[str, Observations]
    everyone: Collection["_Source"]

    @cached_property
    def count(self) -> float:
        return sum(float(found["weight"].sum()) for found in self.series.values())

    @cached_property
    def last_change(self) -> int:
        return max(int(found["time"][-1]) for found in self.series.values())

    @cached_property
    def times_reached(self) -> tuple[int, int]:
        """Return the time that the other sources have all reached, and that any has reached.

        Only those count that make a fair share of the changes.
        """
        follows = (found["followed_at"] for found in self.series.values())
        last_follow = max(int(times[times != NEVER].max(initial=0)) for times in follows)
        others = [other for other in self.everyone if other is not self]
        counts = [other.count for other in others]
        least = min(SETTINGS.least_follower_share * sum(counts), max(counts, default=0))
        reached = [other.last_change for other in others if other.count >= least]
        return min(reached, default=last_follow), max([last_follow, *reached])


class SeriesCheck:
    """Tests one source's changes to one attribute."""

    def __init__(self, source: _Source, attribute: str, records: int, complete_until: int) -> None:
        """The source has about so many records.

        Input that is later than `complete_until` may not have been read yet.
        """
        self._source, self._records = source, records
        self.changes = source.series[attribute]
        self._siblings, self._complete_until = source.series.values(), complete_until
        self._is_healthy = np.ones(len(self.changes), bool)  # It is in no period found so far.

    @property
    def _now(self) -> int:
        """Return the time up to which silence counts: all the other sources have reached it."""
        return self._source.times_reached[0]

    @cached_property
    def periods(self) -> list[Period]:
        """Return the periods in which the source looks broken, in order of time."""
        runs: list[_Run] = []
        while len(runs) < SETTINGS.most_periods and (run := self._next_run()):
            self._is_healthy[run.first : run.end] = False
            runs.append(run)
        return [self._period(part) for run in _joined(runs) for part in self._parts(run)]

    def confirmation(self, start: int, end: int) -> str | None:
        """Return what shows that the changes of this period are real, or None if nothing does."""
        times = self.changes["time"]
        changes = self.changes[times.searchsorted(start) : times.searchsorted(end, "right")]
        right, wrong = (changes["label"] > 0).sum(), (changes["label"] < 0).sum()
        if right >= max(SETTINGS.least_labels, SETTINGS.confirming_label_share * (right + wrong)):
            return f"Labels confirm {right} of {right + wrong} changes."
        leading = changes[~changes["agrees"]]
        followed = (leading["followed_at"] != NEVER).sum()
        habit = self._habit(int(times.searchsorted(start)))
        if not habit or habit.rate < SETTINGS.least_follow_rate:
            habit = _Habit(SETTINGS.least_follow_rate, np.zeros(0))
        expected = habit.chances(leading, self._source.times_reached[1]).sum()
        least = max(SETTINGS.least_changes / 2, SETTINGS.least_confirming_share * len(leading))
        if followed >= max(least, SETTINGS.confirming_follow_ratio * expected):
            return f"Other sources have followed {followed / len(leading):.0%} of the changes."
        return None

    def _next_run(self) -> _Run | None:
        """Return a run that fails a test and that nothing else explains."""
        if (self._is_healthy & self.is_suspect).sum() < SETTINGS.least_changes:
            return None
        for description, shows in _patterns(self.changes):
            shows = shows & ~self.changes["agrees"]
            test = partial(self._pattern_run, description, shows)
            if run := self._search(test, shows & self.is_suspect, self._is_healthy):
                return run
        burst = self._search(self._burst_run, self.is_suspect, self._is_healthy)
        return burst or next(filter(self._is_fault, self._silent_runs()), None)

    def _search(
        self, test: _Test, counted: Flags, searched: Flags, depth: int = _SEARCH_DEPTH
    ) -> _Run | None:
        """Return the test's best run if it is a fault, or else a fault before or after it.

        The best run may be harmless, or look usual only because of an earlier fault.
        """
        if not depth or (counted & searched).sum() < SETTINGS.least_changes:
            return None
        if self._is_fault(run := test(searched)):
            return run
        if run.evidence < SETTINGS.least_evidence:
            return None
        places = np.arange(len(searched))
        sides = searched & (places < run.first), searched & (places >= run.end)
        return next(filter(None, (self._search(test, counted, s, depth - 1) for s in sides)), None)

    def _is_fault(self, run: _Run) -> bool:
        fails = bool(run.reason) and run.evidence >= SETTINGS.least_evidence
        return fails and self._is_unexplained(run)

    def _parts(self, run: _Run) -> list[_Run]:
        """Part a run at a long pause in its suspect changes, if the source made good ones there."""
        places = run.first + np.flatnonzero(self.is_suspect[run.first : run.end])
        gaps = np.diff(self.changes["time"][places]).astype(float)
        if len(places) < 2 * SETTINGS.least_changes or not gaps.any():
            return [run]
        pause = _highest_sum(gaps / gaps.mean() - SETTINGS.burst_factor)
        end, first = int(places[pause.first]) + 1, int(places[pause.end])
        if (
            pause.evidence < SETTINGS.least_pause_share * len(gaps)
            or min(pause.first + 1, len(places) - pause.end) < SETTINGS.least_changes
            or self.is_suspect[end:first].sum() * 2 >= first - end
        ):
            return [run]
        earlier, later = run._replace(end=end, is_ongoing=False), run._replace(first=first)
        return [*self._parts(earlier), *self._parts(later)]

    def _is_unexplained(self, run: _Run) -> bool:
        """Return whether the run is no clean-up, no new code list and no confirmed change."""
        changes = self.changes[run.first : run.end]
        suspect = self.is_suspect[run.first : run.end]
        if (suspect & self._is_healthy[run.first : run.end]).sum() < SETTINGS.least_changes:
            return False
        if changes["agrees"].sum() > suspect.sum() or _is_recoding(changes[suspect]):
            return False
        return not self.confirmation(changes["time"][0], changes["time"][-1])

    @cached_property
    def is_suspect(self) -> Flags:
        """Flag each change that left a value which others share, and that nobody has followed."""
        return np.asarray(self.changes["breaks"] & (self.changes["followed_at"] == NEVER))

    def _before(self, place: int) -> Flags:
        """Flag the changes before this place that are in no period."""
        return np.asarray(self._is_healthy & (np.arange(len(self.changes)) < place))

    def _habit(self, place: int) -> _Habit | None:
        """Return the habit before a change, in this attribute or else in all of the source's."""
        if habit := _Habit.of(self.changes[self._before(place)], self._now):
            return habit
        time = self.changes["time"][place] if place < len(self.changes) else NEVER
        earlier = [found[found["time"] < time] for found in self._siblings]
        return _Habit.of(np.concatenate([NO_OBSERVATIONS, *earlier]), self._now)

    def _is_usually_followed(self, run: _Run) -> bool:
        habit = self._habit(run.first)
        return habit is not None and habit.rate >= SETTINGS.least_follow_rate

    def _has_long_history(self, run: _Run) -> bool:
        """Return whether the source was observed before the run for as long as the run lasts."""
        first = min(found["time"][0] for found in self._siblings)
        return bool(self.changes["time"][run.first] - first >= self._duration(run))

    def _pattern_run(self, description: str, shows: Flags, searched: Flags) -> _Run:
        """Return the run that shows a pattern most. It fails if earlier changes did not show it."""
        usual, broken = SETTINGS.usual_pattern_share, SETTINGS.broken_pattern_share
        for _ in range(_REFITS):
            run = _best_run(_log_ratios(shows, broken, usual), searched)
            history, share = shows[self._before(run.first)], shows[run.first : run.end].mean()
            has_history = len(history) >= SETTINGS.least_changes
            usual = max(history.mean() if has_history else 0, SETTINGS.usual_pattern_share)
            # The share next to such changes is not lowered by a good time between two faults.
            inside = shows[run.first : run.end]
            nearby = (inside[1:] & inside[:-1]).sum() / max(inside[:-1].sum(), 1)
            broken = min(max(share, nearby, SETTINGS.broken_pattern_share), 0.95)
            if usual * SETTINGS.burst_factor > broken:
                return run
        least = 0 if has_history else SETTINGS.least_share_without_history * self._records
        if self._count(run) < least:
            return run
        reason = f"{share:.0%} of its changes {description}"
        return run._replace(reason=reason, is_damage=description not in _OFTEN_MEANT)

    def _burst_run(self, searched: Flags) -> _Run:
        """Return the densest run of suspect changes. It fails if no earlier time came close."""
        times, suspect = self.changes["time"], self.is_suspect & searched
        gaps = np.diff(times, prepend=times[0]).astype(float)
        # Thinning has left gaps as much wider as the weights are higher, so each counts as one.
        gaps /= self.changes["weight"]
        factor = SETTINGS.burst_factor
        # The cost of a gap lies between two changes, so each gap gets a place of its own.
        typical_gap = gaps.sum() / suspect.sum() or 1
        run = _Run(0, len(times), 0, False)
        for _ in range(_REFITS):
            costs = np.where(searched, gaps / typical_gap, np.inf)
            scores = np.stack((-(factor - 1) * costs, suspect * math.log(factor)), axis=1)
            first, end, evidence, is_ongoing, *_ = _highest_sum(scores.ravel().clip(-1e6))
            run = _Run(first // 2, max(end // 2, first // 2 + 1), evidence, is_ongoing)
            # The next fit looks for the densest part, at a rate between the run's and the usual.
            inside = gaps[run.first + 1 : run.end].sum() / max(
                suspect[run.first : run.end].sum(), 1
            )
            typical_gap = max(math.sqrt(typical_gap * inside * factor), inside * factor**2, 1)
        before = self._before(run.first)
        counts = np.append(0, np.cumsum(self.changes["weight"][before], dtype=float))
        ends = times[before].searchsorted(times[before] + self._duration(run), "right")
        most = max((counts[ends] - counts[:-1]).max(initial=0), 1)
        is_unusual = self._count(run) >= factor * most and self._has_long_history(run)
        if is_unusual and self._is_usually_followed(run):
            reason = f"it made {self._count(run) / most:,.0f} times as many changes as ever before"
            return run._replace(reason=reason)
        return run

    def _silent_runs(self) -> Iterator[_Run]:
        """Yield the run in which others followed the least, if they followed earlier changes."""
        is_leading, is_followed = ~self.changes["agrees"], self.changes["followed_at"] != NEVER
        # The first estimate may include the fault, so it starts from the older half.
        habit, run = self._habit(int(self._is_healthy.sum()) // 2), None
        for _ in range(_REFITS):
            if not habit:
                return
            usual = habit.chances(self.changes, min(self._now, self._complete_until)).clip(1e-6)
            ratios = _log_ratios(is_followed, usual * SETTINGS.broken_follow_ratio, usual)
            run = _best_run(ratios * is_leading, self._is_healthy)
            habit = self._habit(run.first)
        if not (run and habit and self._is_usually_followed(run)):
            return
        # A source may be followed in its other attributes, and have always changed this one alone.
        if self._before(run.first).sum() >= SETTINGS.least_changes or self._has_long_history(run):
            share = is_followed[run.first : run.end][is_leading[run.first : run.end]].mean()
            reason = f"other sources followed {share:.0%} of its changes, not {habit.rate:.0%}"
            yield run._replace(reason=reason)

    def _count(self, run: _Run) -> float:
        return float(self.changes["weight"][run.first : run.end].sum())

    def _duration(self, run: _Run) -> int:
        return int(self.changes["time"][run.end - 1] - self.changes["time"][run.first])

    def _period(self, run: _Run) -> Period:
        """Return the run's period, with margins that take in only suspect changes."""
        times = self.changes["time"]
        margin = _MARGIN_GAPS * self._duration(run) // (run.end - run.first)
        first, last = int(times[run.first]), int(times[-1 if run.is_ongoing else run.end - 1])
        healthy = times[~self.is_suspect]
        start = healthy[healthy < first].max(initial=max(first - margin, _YEAR_1) - 1) + 1
        end = healthy[healthy > last].min(initial=last + margin + 1) - 1
        return Period(
            int(start), int(end), round(self._count(run)), run.reason, run.is_ongoing, run.is_damage
        )


def series_checks(
    sample: Mapping[Series, Observations], records: Mapping[str, int], complete_until: int = NEVER
) -> Iterator[tuple[Series, SeriesCheck]]:
    """Yield a check for each series. `records` counts each source's records."""
    sources: dict[str, _Source] = {}
    for (name, attribute), found in sample.items():
        sources.setdefault(name, _Source({}, sources.values())).series[attribute] = found
    for name, attribute in sample:
        check = SeriesCheck(sources[name], attribute, records.get(name, 0), complete_until)
        yield (name, attribute), check


def _patterns(changes: Observations) -> Iterator[tuple[str, Flags]]:
    """Yield each pattern that a fault may have, with a flag for each change that shows it."""
    for edit, description in _PATTERNS.items():
        yield description, changes["edit"] == edit
    old, new = changes["old"], changes["new"]
    # Many records rightly get today's date or one price at once.
    is_text = ~changes["is_quantity"] & (changes["edit"] != Edit.BLANKED)
    is_repeat = (new == np.roll(new, 1)) & (old != np.roll(old, 1))
    yield _SAME_VALUE, is_text & is_repeat
    values, counts = np.unique(old, return_counts=True)
    if (counts == 1).mean() > 0.9:  # Only a value that identifies its record can be another's.
        is_own = np.isin(_pairs(changes["entity"], new), _pairs(changes["entity"], old))
        is_others = np.isin(new, values) & ~is_own
        yield "gave another record's value", is_text & is_others


def _is_recoding(changes: Observations) -> bool:
    """Return whether the changes replace each of a few old codes by one new code."""
    olds, news = np.unique(changes["old"]), np.unique(changes["new"])
    pairs = np.unique(_pairs(changes["old"], changes["new"]))
    is_one_to_one = len(pairs) <= 1.05 * min(len(olds), len(news))
    is_new_list = not np.isin(news, olds).any() and not changes["is_quantity"].all()
    is_plain = np.isin(changes["edit"], (Edit.ORDINARY, Edit.RETYPED, Edit.CUT_SHORT)).all()
    return bool(is_one_to_one and is_new_list and is_plain and 1 < len(olds) <= len(changes) / 2)


def _pairs(first: Numbers, second: Numbers) -> Numbers:
    """Pack each pair of 32-bit hashes into one number."""
    return np.asarray(first.astype(np.uint64) << np.uint64(32) | second)


def _log_ratios(happened: Flags, broken: float | Floats, usual: float | Floats) -> Floats:
    """Return the log likelihood ratio of each outcome, given its chance in both states."""
    return np.asarray(np.log(np.where(happened, broken / usual, (1 - broken) / (1 - usual))))


def _best_run(scores: Floats, searched: Flags) -> _Run:
    return _highest_sum(np.where(searched, scores, -1e6))


def _highest_sum(scores: Floats) -> _Run:
    """Return the shortest run of scores that has the highest sum."""
    sums = np.append(0, np.cumsum(scores))
    gains = sums - np.minimum.accumulate(sums)
    end = max(int(gains.argmax()), 1)
    first = end - 1 - int(sums[end - 1 :: -1].argmin())
    is_ongoing = sums[end] - sums[end:].min() < SETTINGS.evidence_of_recovery
    return _Run(first, end, float(gains[end]), bool(is_ongoing))


def _joined(runs: Sequence[_Run]) -> list[_Run]:
    """Join the runs that touch, and return all in order of time."""
    joined: list[_Run] = []
    for run in sorted(runs):
        if joined and (joined[-1].end >= run.first or joined[-1].is_ongoing):
            longer = max(joined[-1], run, key=lambda one: one.end - one.first)
            run = longer._replace(first=joined.pop().first, end=run.end, is_ongoing=run.is_ongoing)
        joined.append(run)
    return joined
