"""Gathers the data of the sources page: what the model has learnt, and how often claims win."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from stream_fusion.fusion.batching import batch_of
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.records.holds import Hold
from stream_fusion.records.training.findings import (
    FoundConvention,
    FoundPlaceholder,
    find_conventions,
    find_in_values,
)
from stream_fusion.web.entity_view import Explainer
from stream_fusion.web.index import entities, health, summaries
from stream_fusion.web.index.database import Db
from stream_fusion.web.index.health import DAILY_FOR, DAY, HOUR, HOURLY_FOR, LONGEST_PERIOD, Counts
from stream_fusion.web.index.summaries import WinCount

SOURCES_SHOWN = 50
MOST_DAYS = 3660
_STEPS = 48
_SAMPLED_ENTITIES = 1000


class Axis(NamedTuple):
    """Divides the time up to now into `steps` intervals of `step` milliseconds from `start`."""

    start: int
    step: int
    steps: int

    @classmethod
    def of_last(cls, days: int) -> "Axis":
        """Return an axis whose intervals are made of whole periods of the index's counts."""
        span = days * DAY
        unit = HOUR if span < HOURLY_FOR else DAY if span < DAILY_FOR else LONGEST_PERIOD
        step = unit * -(-span // (unit * _STEPS))
        steps = -(-span // step)
        return cls((int(time.time() * 1000) // step - steps + 1) * step, step, steps)

    def span_of(self, hold: Hold) -> tuple[float, float] | None:
        """Return the shares of the axis at which a hold begins and ends, or None if outside."""
        first = max((hold.start // 1000 - self.start) // self.step, 0)
        last = min((hold.last_time // 1000 - self.start) // self.step, self.steps - 1)
        return (first / self.steps, (last + 1) / self.steps) if first <= last else None


class SourceHealth(NamedTuple):
    """Holds one source's counts for one attribute by interval, and the holds in that time."""

    counts: dict[int, Counts]
    holds: list[Hold]

    @property
    def total(self) -> Counts:
        return Counts(*map(sum, zip((0, 0, 0), *self.counts.values(), strict=True)))


@dataclass
class SourcesView:
    """Holds everything that the sources page shows."""

    totals: dict[str, WinCount]  # The sources with most claims, the most often right first.
    hidden: int  # The number of sources that are left out of `totals`.
    attributes: list[str]
    wins: dict[tuple[str, str], WinCount]
    axis: Axis
    trend: dict[str, dict[int, WinCount]]  # By source and interval.
    trust: dict[tuple[str, str], float]
    copiers: list[list[str]]
    groups: list[list[str]]  # The attributes that the model keeps together.
    placeholders: list[tuple[str, FoundPlaceholder]]
    conventions: list[tuple[str, FoundConvention]]
    sampled: int  # Entities that were searched for placeholders and examples.


def view_sources(db: Db, explainer: Explainer, days: int) -> SourcesView:
    """Build the sources page's data, with a trend over the last `days` days."""
    wins, claims, won = summaries.wins(db), Counter[str](), Counter[str]()
    for (source, _), count in wins.items():
        claims[source] += count.claims
        won[source] += count.won
    totals = [(name, WinCount(n, won[name])) for name, n in claims.most_common(SOURCES_SHOWN)]
    totals.sort(key=lambda total: (-total[1].rate, total[0]))
    # A model knows its placeholders only by their hashes, so their text has to be found in records.
    model, sample = explainer.model, entities.sample(db, _SAMPLED_ENTITIES)
    axis = Axis.of_last(days)
    trust = {
        (source, name): float(weight)
        for name, profile in (model.statistics.profiles.items() if model else ())
        for source, weight in zip(model.sources if model else (), profile.trust, strict=False)
    }
    return SourcesView(
        dict(totals),
        len(claims) - len(totals),
        sorted({name for _, name in wins}),
        wins,
        axis,
        {name: summaries.wins_over_time(db, name, axis.start, axis.step) for name, _ in totals},
        trust,
        model.statistics.source_index.copiers() if model else [],
        explainer.fuser.scorer.groups,
        *_findings(explainer, sample),
        len(sample),
    )


def health_of(
    db: Db, attribute: str, sources: Iterable[str], axis: Axis, holds: Iterable[Hold]
) -> dict[str, SourceHealth]:
    """Return the health of each of these sources in one attribute."""
    shown = [hold for hold in holds if hold.has_attribute(attribute) and axis.span_of(hold)]
    return {
        source: SourceHealth(
            health.over_time(db, source, attribute, axis.start, axis.step),
            [hold for hold in shown if hold.has_source(source)],
        )
        for source in sources
    }


def _findings(
    explainer: Explainer, sample: dict[str, list[RecordChange]]
) -> tuple[list[tuple[str, FoundPlaceholder]], list[tuple[str, FoundConvention]]]:
    """Return a sample's placeholders, learnt and common ones first, and the sources' conventions.

    Each comes with its attribute.
    """
    if not sample:
        return [], []
    reader, placeholders, conventions = explainer.fuser.scorer.reader, [], []
    with explainer.lock:
        batch = explainer.fuser.claimed(batch_of(sample), {})
        for name, values in batch.columns.items():
            cells = reader.cells(batch, name)
            found = find_in_values(values, cells, reader.domain(name))
            placeholders += [(name, each) for each in found.placeholders]
            conventions += [(name, each) for each in find_conventions(batch, name, cells, reader)]
    placeholders.sort(key=lambda pair: (not pair[1].is_learned, -pair[1].claims, pair[0]))
    return placeholders, conventions
