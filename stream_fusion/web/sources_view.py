"""Gathers the data of the sources page: what the model has learnt, and how often claims win."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from stream_fusion.fusion.batching import batch_of
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.fuser import MAX_MEMBERS
from stream_fusion.records.training.findings import (
    FoundConvention,
    FoundPlaceholder,
    find_conventions,
    find_in_values,
)
from stream_fusion.web.entity_view import Explainer
from stream_fusion.web.index import entities, summaries
from stream_fusion.web.index.database import Db, column, scalar
from stream_fusion.web.index.summaries import HOUR, WinCount

SOURCES_SHOWN = 50
_STEPS = 48
_SAMPLED_ENTITIES, _SAMPLED_CELLS = 1000, 100_000


class Trend(NamedTuple):
    """Holds each source's win counts in `steps` intervals of `step` milliseconds from `start`."""

    start: int
    step: int
    steps: int
    by_source: dict[str, dict[int, WinCount]]


@dataclass
class SourcesView:
    """Holds everything that the sources page shows."""

    totals: dict[str, WinCount]  # The sources with most claims, the most often right first.
    hidden: int  # The number of sources that are left out of `totals`.
    attributes: list[str]
    wins: dict[tuple[str, str], WinCount]
    trend: Trend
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
    model, sample = explainer.model, _sample(db)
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
        _trend(db, [name for name, _ in totals], days),
        trust,
        model.statistics.source_index.copiers() if model else [],
        explainer.fuser.scorer.groups,
        *_findings(explainer, sample),
        len(sample),
    )


def _trend(db: Db, sources: list[str], days: int) -> Trend:
    """Return these sources' win counts over the last `days` days, in steps of whole hours."""
    step = HOUR * -(-days * 24 // _STEPS)
    steps = -(-days * 24 * HOUR // step)
    start = (int(time.time() * 1000) // step - steps + 1) * step
    rates = {source: summaries.wins_over_time(db, source, start, step) for source in sources}
    return Trend(start, step, steps, rates)


def _sample(db: Db) -> dict[str, list[RecordChange]]:
    """Return the records of entities that are spread evenly over the index.

    A model knows its placeholders only by their hashes, so their text has to be found in records.
    """
    last, found, cells = scalar(db, "SELECT max(id) FROM entities") or 0, {}, 0
    attributes = len(entities.attributes(db))
    for start in range(1, last + 1, -(-last // _SAMPLED_ENTITIES) or 1):
        for name in column(db, "SELECT cluster_id FROM entities WHERE id >= ? LIMIT 1", start):
            if name not in found and (records := entities.records(db, name, MAX_MEMBERS)):
                found[name] = records
                cells += len(records) * attributes
        if cells > _SAMPLED_CELLS:
            break
    return found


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
