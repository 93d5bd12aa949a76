"""Where a later value is news, as a new address is, the claims from before it lose their voice."""

from dataclasses import dataclass, replace

import numpy as np

from stream_fusion.group_index import Flags
from stream_fusion.records.batch import Floats, Indices, Times
from stream_fusion.records.cells import Cells

# How a cell's latest value came. Each way has its own chance of being news.
WAYS = ONE_CHANGED, SEVERAL_CHANGED, ONE_ARRIVED, SEVERAL_ARRIVED = range(4)
SEVERAL = 1.5  # More voices than one source has.


@dataclass(frozen=True)
class Timeline:
    """When each candidate was claimed. Only real claims with a stated time have a part in it."""

    cells: Cells
    times: Floats  # Per claim, or NaN.
    is_change: Flags  # Per claim: its record had another value before.

    @classmethod
    def of(cls, cells: Cells, of_rows: Times) -> "Timeline":
        own = of_rows[cells.rows]
        counts = own["is_stated"] & cells.is_real[cells.claims.of]
        return cls(cells, np.where(counts, own["time"], np.nan), own["is_change"] & counts)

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
        voices = np.where(has_change, cells.claims.sum(cells.voices * self.is_change), cells.votes)
        ways = np.where(has_change, ONE_CHANGED, ONE_ARRIVED) + (voices > SEVERAL)
        moment = cells.clusters.max(np.where(is_latest, last, -np.inf))[cell]
        return is_latest, ways, self.times < np.where(is_latest, -np.inf, moment)[cells.claims.of]


def with_news(cells: Cells, times: Times, chances: tuple[float, ...]) -> Cells:
    """`chances` holds, for each way, the chance that the latest value is right all the same.

    A rival's older claims keep together no more voice than gives the latest value those odds.
    """
    is_latest, ways, is_older = Timeline.of(cells, times).successions()
    chance = np.array(chances)[ways] * (is_latest & (cells.votes > 0))
    is_news = chance > 0.5
    room = np.where(is_news, cells.votes * (1 - chance) / np.maximum(chance, 0.5), 0)
    cell = cells.clusters.of
    room = np.where(cells.clusters.sum(is_news) > 0, cells.clusters.sum(room), np.inf)[cell]
    older = cells.claims.sum(cells.voices * is_older)
    kept = np.minimum(room / np.maximum(older, 1e-9), 1)[cells.claims.of]
    return replace(cells, voices=np.where(is_older, cells.voices * kept, cells.voices))
