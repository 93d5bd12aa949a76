"""The trials that a data set is put through, and what they measure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from benchmarks.accuracy.data_sets import DataSet
from stream_fusion.core.logistic import calibration_error

SURE = 0.90
_SEED_STRIDE = 1000  # This keeps the extra splits of one seed apart from those of the next.


@dataclass(frozen=True)
class Trial:
    """One row of a table: a data set, a share of its labels, and the seeds of its splits."""

    data_set: DataSet
    label_share: float
    has_sources: bool
    seeds: tuple[int, ...]


@dataclass(frozen=True)
class Score:
    """The result on the held-out part of one split."""

    vote: float
    ours: float
    answers: list[tuple[float, bool]]  # Each has the stated confidence and whether it was right.

    @property
    def calibration_gap(self) -> float:
        confidence, is_right = np.array(self.answers, float).reshape(-1, 2).T
        return calibration_error(confidence, is_right > 0)


def trials_of(data_set: DataSet, seeds: Sequence[int]) -> Iterator[Trial]:
    """Yield the trials that the settings ask for. Without labels, one split is enough."""
    settings = data_set.settings
    repeats = range(settings.splits_per_seed)
    splits = tuple(seed + _SEED_STRIDE * repeat for seed in seeds for repeat in repeats)
    for share in settings.label_shares:
        for has_sources in (True, False) if settings.also_without_sources else (True,):
            yield Trial(data_set, share, has_sources, splits if share else splits[:1])


def sure_but_wrong(scores: Sequence[Score]) -> float | None:
    """Return the share of errors among the confident answers, or None if there are none."""
    errors = [
        not is_right
        for score in scores
        for confidence, is_right in score.answers
        if confidence >= SURE
    ]
    return fmean(errors) if errors else None
