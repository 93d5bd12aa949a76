"""Chooses the hyperparameters on held-out labels: ever bolder ones, for as long as they pay."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.training.outcomes import is_significant
from stream_fusion.records.training.softmax import Regularization
from stream_fusion.records.training.stagewise import Hyperparameters, Stagewise
from stream_fusion.records.training.training_set import MAX_AUGMENTATION

MAX_STAGES = 15
_SEMI_SUPERVISED = Hyperparameters(Regularization(strength=1), weak_labels=0.2)
_FEW_FEATURES_DECIDE = Hyperparameters(Regularization(strength=3, slack_from=0.15))
_VALUES_ARE_PREFERRED = Hyperparameters(Regularization(strength=10, slack_from=0.2, value_scale=10))
_MANY_CELLS = 250
_CAUTION, _ENOUGH_CELLS = 40, 100
_AUGMENTATIONS = (0.1, MAX_AUGMENTATION)
_SHARPNESSES = (0.25, 0.5, 1, 2)
_LEAST_GAIN = 0.001  # For each disputed cell: a stage has to be worth its time in every `fuse`.


@dataclass(frozen=True)
class Trial:
    hyperparameters: Hyperparameters
    scores: Floats  # Held out.
    errors: Floats  # Per cluster.


def _cautious(cells: float) -> Hyperparameters:
    """Stays near what agreement taught, and the nearer the fewer disputed cells have labels."""
    regularization = Regularization(strength=_CAUTION * max(_ENOUGH_CELLS / (cells + 1), 1) ** 2)
    return Hyperparameters(regularization, starts_from_agreement=True, weak_labels=0.2)


class Selection:
    def __init__(self, stagewise: Stagewise) -> None:
        self._stagewise = stagewise
        self._targets = stagewise.training_set.targets(stagewise.training_set.is_real)

    def choose(self, progress: Callable[[str], None]) -> Trial:
        cells = float(self._targets.sum())
        has_many, cautious = cells >= _MANY_CELLS, _cautious(cells)
        start = _SEMI_SUPERVISED if has_many else cautious
        if self._stagewise.training_set.context.statistics.authorities:
            start = _FEW_FEATURES_DECIDE
        best = self._try(start)
        progress("Choosing how closely to follow the labels")
        for challenger in (_FEW_FEATURES_DECIDE, _VALUES_ARE_PREFERRED, cautious):
            if challenger != start:
                best = self._climb(best, [self._try(challenger)], doubt=1.5 if has_many else 2.5)
        progress("Choosing the amount of augmentation")
        for amount in _AUGMENTATIONS:
            augmented = replace(best.hyperparameters, augmentation=amount)
            best = self._climb(best, [self._try(augmented)])
        progress("Choosing the number of stages")
        hyperparameters = best.hyperparameters
        deeper = islice(enumerate(self._stagewise.stages(hyperparameters), 1), 1, MAX_STAGES)
        trials = (
            self._trial(replace(hyperparameters, stages=n), stage.scores) for n, stage in deeper
        )
        return self._climb(best, trials, doubt=1 if has_many else 2)

    def _climb(self, best: Trial, trials: Iterable[Trial], doubt: float = 1) -> Trial:
        """A gain must exceed `doubt` standard errors, so that a few labels cannot mislead."""
        for trial in trials:
            gains = best.errors - trial.errors
            if gains.sum() < _LEAST_GAIN * self._targets.sum() or not is_significant(gains, doubt):
                break
            best = trial
        return best

    def _try(self, hyperparameters: Hyperparameters) -> Trial:
        return self._trial(hyperparameters, self._stagewise.held_out_scores(hyperparameters))

    def _trial(self, hyperparameters: Hyperparameters, scores: Floats) -> Trial:
        """Squared error, as one odd label can swamp a log loss; at the scores' best sharpness."""
        rivals, targets = self._stagewise.design.rivals, self._targets
        is_labelled = rivals.sum(targets)[rivals.of] > 0
        squares = [
            is_labelled * (rivals.softmax(scores * by) - targets) ** 2 for by in _SHARPNESSES
        ]
        return Trial(
            hyperparameters, scores, self._stagewise.clusters.sum(min(squares, key=np.sum))
        )
