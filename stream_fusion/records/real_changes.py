"""Down-weights older claims where a later value is a real change, such as a new address."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.records.batch import Batch
from stream_fusion.records.cells import Cells

# How a cell's latest value came. Each way has its own chance of being a real change.
WAYS = ONE_CHANGED, SEVERAL_CHANGED, ONE_ARRIVED, SEVERAL_ARRIVED = range(4)
SEVERAL = 1.5  # More votes than one source has.


@dataclass(frozen=True)
class Timeline:
    """Holds when each candidate was claimed. Only real claims with a stated time count."""

    cells: Cells
    times: Floats  # Per claim, or NaN.
    is_change: Flags  # Per claim: its record had another value before, or its source had.
    claim_votes: Floats  # Per claim. A source that changed its value votes by its last rows.

    @classmethod
    def of(cls, cells: Cells, batch: Batch) -> "Timeline":
        """Build the timeline from the times of the claims in the batch."""
        stamps = batch.updated.take(cells.rows)
        if batch.value_times:
            for name, own in zip(
                cells.attributes, cells.spans(cells.attribute_of_claim), strict=True
            ):
                if name in batch.value_times:
                    stamps[own] = batch.value_times[name].take(cells.rows[own])
        is_timed = stamps["is_stated"] & cells.is_real[cells.claims.of]
        times, is_change = (
            np.where(is_timed, stamps["time"], np.nan),
            stamps["is_change"] & is_timed,
        )
        if not (shares := is_timed & (cells.claim_votes < 1)).any():
            return cls(cells, times, is_change, cells.claim_votes)
        # Some sources add a row for a change, under a new id.
        voters = GroupIndex.runs(
            cells.clusters.of[cells.claims.of], batch.sources.codes[cells.rows]
        )
        said = GroupIndex.by(voters.of * cells.claims.size + cells.claims.of)
        earliness = np.where(shares, -times, -np.inf)
        is_last = times == voters.max(np.where(shares, times, -np.inf))[voters.of]
        is_new = is_last & (said.max(earliness)[said.of] < voters.max(earliness)[voters.of])
        has_moved = voters.sum(is_new)[voters.of] > 0
        claim_votes = np.where(has_moved, voters.share(is_last), cells.claim_votes)
        return cls(cells, times, is_change | is_new, claim_votes)

    @property
    def votes(self) -> Floats:
        """Return each candidate's votes. A source that changed votes by its last rows."""
        return self.cells.claims.sum(self.claim_votes).round(9)

    @cached_property
    def last_claimed(self) -> Floats:
        return self.last()

    @cached_property
    def first_claimed(self) -> Floats:
        return self.first()

    def last(self, among: Flags | bool = True) -> Floats:
        """Return the time of each candidate's last claim among these, or minus infinity."""
        return self._highest(self.times, among)

    def first(self, among: Flags | bool = True) -> Floats:
        """Return the time of each candidate's first claim among these, or infinity."""
        return -self._highest(-self.times, among)

    def _highest(self, times: Floats, among: Flags | bool) -> Floats:
        return self.cells.claims.max(np.where(among & ~np.isnan(times), times, -np.inf))

    def find_latest_values(self) -> tuple[Flags, Indices, Flags]:
        """Find each cell's latest value, and the claims that it may outdate.

        The result has three arrays: whether each candidate is its cell's latest value, in which of
        `WAYS` it came, and whether each claim is for another value and older.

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


def discount_outdated_claims(timeline: Timeline, chances: Floats) -> Cells:
    """Return the cells, with the claims from before a real change down-weighted.

    `chances` holds, by attribute and for each of `WAYS`, the probability that the latest value is
    right even if it is outvoted. Where that is over one half, the older claims for each rival are
    down-weighted until the latest value has at least those odds against them.
    """
    cells = timeline.cells
    if np.isnan(timeline.times).all():
        return cells
    is_latest, ways, is_older = timeline.find_latest_values()
    chance = chances[cells.attribute_of_candidate, ways] * (is_latest & (cells.votes > 0))
    is_real_change = chance > 0.5
    allowed = np.where(is_real_change, cells.votes * (1 - chance) / np.maximum(chance, 0.5), 0)
    cell = cells.clusters.of
    allowed = np.where(cells.clusters.sum(is_real_change) > 0, cells.clusters.sum(allowed), np.inf)[
        cell
    ]
    older = cells.claims.sum(cells.claim_votes * is_older)
    kept = np.minimum(allowed / np.maximum(older, 1e-9), 1)[cells.claims.of]
    return replace(
        cells, claim_votes=np.where(is_older, cells.claim_votes * kept, cells.claim_votes)
    )
