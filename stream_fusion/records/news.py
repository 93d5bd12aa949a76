"""Where a later value is news, as a new address is, the claims from before it lose their vote."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.records.batch import Batch
from stream_fusion.records.cells import Cells

# How a cell's latest value came. Each way has its own chance of being news.
WAYS = ONE_CHANGED, SEVERAL_CHANGED, ONE_ARRIVED, SEVERAL_ARRIVED = range(4)
SEVERAL = 1.5  # More votes than one source has.


@dataclass(frozen=True)
class Timeline:
    """When each candidate was claimed. Only real claims with a stated time have a part in it."""

    cells: Cells
    times: Floats  # Per claim, or NaN.
    is_change: Flags  # Per claim: its record had another value before, or its source had.
    claim_votes: Floats  # Per claim. A source that changed its value votes by its last rows.

    @classmethod
    def of(cls, cells: Cells, batch: Batch, name: str) -> "Timeline":
        own = batch.times_of(name)[cells.rows]
        counts = own["is_stated"] & cells.is_real[cells.claims.of]
        times, is_change = np.where(counts, own["time"], np.nan), own["is_change"] & counts
        if not (shares := counts & (cells.claim_votes < 1)).any():
            return cls(cells, times, is_change, cells.claim_votes)
        # Some sources add a row for a change, under a new id.
        speakers = GroupIndex.runs(
            cells.clusters.of[cells.claims.of], batch.sources.codes[cells.rows]
        )
        said = GroupIndex.by(speakers.of * cells.claims.size + cells.claims.of)
        earliness = np.where(shares, -times, -np.inf)
        is_last = times == speakers.max(np.where(shares, times, -np.inf))[speakers.of]
        is_new = is_last & (said.max(earliness)[said.of] < speakers.max(earliness)[speakers.of])
        has_moved = speakers.sum(is_new)[speakers.of] > 0
        claim_votes = np.where(has_moved, speakers.share(is_last), cells.claim_votes)
        return cls(cells, times, is_change | is_new, claim_votes)

    @property
    def votes(self) -> Floats:
        return self.cells.claims.sum(self.claim_votes).round(9)

    @cached_property
    def last_claimed(self) -> Floats:
        return self.last()

    @cached_property
    def first_claimed(self) -> Floats:
        return self.first()

    def last(self, among: Flags | bool = True) -> Floats:
        """Per candidate, or minus infinity."""
        return self.cells.claims.max(np.where(among & ~np.isnan(self.times), self.times, -np.inf))

    def first(self, among: Flags | bool = True) -> Floats:
        """Per candidate, or infinity."""
        return -replace(self, times=-self.times).last(among)

    def successions(self) -> tuple[Flags, Indices, Flags]:
        """Per candidate: it is its cell's latest value; how it came. Per claim: it is older.

        The latest value is the last that a record changed to. In a cell where none changed, it is
        one that was first claimed after all the others were.
        """
        cells, cell = self.cells, self.cells.clusters.of
        changed = self.last(self.is_change)
        has_change = np.isfinite(cells.clusters.max(changed))[cell]
        last = np.where(has_change, changed, self.last())
        is_latest = np.isfinite(last) & (last == cells.clusters.max(last)[cell])
        is_latest &= cells.clusters.sum(is_latest)[cell] == 1
        rivals = cells.clusters.max(np.where(is_latest, -np.inf, last))[cell]
        is_latest &= has_change | (self.first() > rivals)
        votes = np.where(
            has_change, cells.claims.sum(self.claim_votes * self.is_change), self.votes
        )
        ways = np.where(has_change, ONE_CHANGED, ONE_ARRIVED) + (votes > SEVERAL)
        moment = cells.clusters.max(np.where(is_latest, last, -np.inf))[cell]
        return is_latest, ways, self.times < np.where(is_latest, -np.inf, moment)[cells.claims.of]


def with_news(timeline: Timeline, chances: tuple[float, ...]) -> Cells:
    """`chances` holds, for each way, the chance that the latest value is right all the same.

    A rival's older claims keep together no more votes than gives the latest value those odds.
    """
    cells = timeline.cells
    if np.isnan(timeline.times).all():
        return cells
    is_latest, ways, is_older = timeline.successions()
    chance = np.array(chances)[ways] * (is_latest & (cells.votes > 0))
    is_news = chance > 0.5
    room = np.where(is_news, cells.votes * (1 - chance) / np.maximum(chance, 0.5), 0)
    cell = cells.clusters.of
    room = np.where(cells.clusters.sum(is_news) > 0, cells.clusters.sum(room), np.inf)[cell]
    older = cells.claims.sum(cells.claim_votes * is_older)
    kept = np.minimum(room / np.maximum(older, 1e-9), 1)[cells.claims.of]
    return replace(
        cells, claim_votes=np.where(is_older, cells.claim_votes * kept, cells.claim_votes)
    )
