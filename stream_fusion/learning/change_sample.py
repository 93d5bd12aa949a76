"""Keeps a sample of bounded size from each source's changes to each attribute."""

from collections.abc import Mapping

import numpy as np

from stream_fusion.core.group_index import Indices
from stream_fusion.learning.observations import OBSERVATION, Observations, Series

NO_OBSERVATIONS = np.zeros(0, OBSERVATION)


class ChangeSample:
    """Holds all of the most recent changes, and ever fewer of the older ones.

    A change that has r newer ones stays with the probability `recent` / r, and its weight is the
    inverse of that. So a small, fresh fault is seen whole, and the size grows only with the
    logarithm of the number of changes.
    """

    def __init__(self, recent: int) -> None:
        self._recent = recent
        self.series: dict[Series, Observations] = {}  # Each is in order of time.

    def update(self, entities: Indices, found: Mapping[Series, Observations]) -> set[Series]:
        """Replace the observations of the entities with these hashes, and return what changed."""
        changed = set()
        for series in self.series.keys() | found.keys():
            known = self.series.get(series, NO_OBSERVATIONS)
            stays = ~np.isin(known["entity"], entities)
            if series not in found and stays.all():
                continue
            joined = np.concatenate((known[stays], found.get(series, NO_OBSERVATIONS)))
            sample = self._thinned(joined[np.lexsort((joined["entity"], joined["time"]))])
            if sample.tobytes() != known.tobytes():
                changed.add(series)
                self.series[series] = sample
        self.series = {series: sample for series, sample in self.series.items() if len(sample)}
        return changed

    def entities(self) -> set[int]:
        """Return the hashes of the entities that have an observation."""
        return set().union(*(sample["entity"].tolist() for sample in self.series.values()))

    def largest(self, count: int) -> list[Series]:
        """Return so many of the series with the most observations, in order of name."""
        return sorted(sorted(self.series, key=lambda one: (-len(self.series[one]), one))[:count])

    def _thinned(self, observations: Observations) -> Observations:
        """Drop older observations by lot. An entity always draws the same lot."""
        newer = np.cumsum(observations["weight"][::-1], dtype=float)[::-1]
        weights = np.maximum(observations["weight"], newer / self._recent)
        lots = (observations["entity"] * np.uint32(0x9E3779B1)) / 2**32  # It mixes the hash's bits.
        observations["weight"] = weights
        return np.asarray(observations[lots * weights < 1])
