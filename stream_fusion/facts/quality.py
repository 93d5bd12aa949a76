"""Precision, recall and F1 of accepted facts. Recall is over true facts that were extracted."""

from dataclasses import dataclass

import numpy as np

from stream_fusion.group_index import Flags, Floats, GroupIndex, Numbers


@dataclass(frozen=True)
class Quality:
    right: int = 0
    accepted: int = 0
    true: int = 0

    @classmethod
    def of(cls, accepted: Flags, true: Flags) -> "Quality":
        return cls(int((accepted & true).sum()), int(accepted.sum()), int(true.sum()))

    def __add__(self, other: "Quality") -> "Quality":
        return Quality(
            self.right + other.right, self.accepted + other.accepted, self.true + other.true
        )

    @property
    def precision(self) -> float:
        return self.right / max(self.accepted, 1)

    @property
    def recall(self) -> float:
        return self.right / max(self.true, 1)

    @property
    def f1(self) -> float:
        return 2 * self.right / max(self.accepted + self.true, 1)


def best_cut(scores: Numbers, allowed: Flags, true: Flags) -> Quality:
    """The result of the cut with the highest F1, accepting only `allowed` facts."""
    if not len(scores):
        return Quality()
    levels = GroupIndex.by(-scores)
    right, accepted = levels.sum(allowed & true).cumsum(), levels.sum(allowed).cumsum()
    best = np.argmax(right / (accepted + true.sum()).clip(1))
    return Quality(int(right[best]), int(accepted[best]), int(true.sum()))


def calibration_error(probability: Floats, true: Flags) -> float:
    """The mean gap between stated and real chance, over ten bins of equal width."""
    bins = (probability * 10).astype(np.intp).clip(0, 9)
    return float(np.abs(np.bincount(bins, probability - true)).sum() / len(true))
