"""Chooses the hyperparameters on held-out labels: ever bolder ones, for as long as they pay."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.records.training.outcomes import z_score
from stream_fusion.records.training.softmax import Regularization
from stream_fusion.records.training.stagewise import Hyperparameters, Stagewise
from stream_fusion.records.training.training_set import MAX_AUGMENTATION

MAX_STAGES = 15
_TIGHT = Regularization(strength=30, own_scale=0.5, narrow_scale=0.5)
_CAUTIOUS = Hyperparameters(_TIGHT, starts_from_agreement=True, agreement_cells=50)
# Without sources, agreement is little more than the vote, which is a feature anyway. Only a
# record's other values show how good it is, and the second stage knows which of them are right.
_CAUTIOUS_WITHOUT_SOURCES = Hyperparameters(
    replace(_TIGHT, strength=60), agreement_cells=15, stages=2
)
_SEMI_SUPERVISED = Hyperparameters(Regularization(strength=1), weak_labels=0.2)
_FEW_FEATURES_DECIDE = Hyperparameters(Regularization(strength=3, slack_from=0.15))
_VALUES_ARE_PREFERRED = Hyperparameters(Regularization(strength=10, slack_from=0.2, value_scale=10))
# A bolder start must lead by so many standard errors, with so many labelled disputes.
_CELLS, _LEAST_Z = (50, 200), (2.5, 1.0)
_Z_OF_STAGES = 0.5  # Another stage is held as tightly as the first, so it risks little.
_AUGMENTATIONS = (0.1, MAX_AUGMENTATION)
_SHARPNESSES = (0.25, 0.5, 1, 2, 4)
_LEAST_GAIN = 0.001  # For each disputed cell: a stage has to be worth its time in every `fuse`.


@dataclass(frozen=True)
class Trial:
    """Holds one set of hyperparameters, with its held-out scores and errors."""

    hyperparameters: Hyperparameters
    scores: Floats  # Held out.
    errors: Floats  # Per cluster.


class Selection:
    """Searches greedily for the hyperparameters with the least held-out error."""

    def __init__(self, stagewise: Stagewise) -> None:
        self._stagewise = stagewise
        self._targets = stagewise.training_set.targets(stagewise.training_set.is_real)

    def choose(self, progress: Callable[[str], None]) -> Trial:
        """Choose the regularisation, then the augmentation, then the number of stages."""
        statistics = self._stagewise.training_set.context.statistics
        cautious = _CAUTIOUS if statistics.source_index.places else _CAUTIOUS_WITHOUT_SOURCES
        start, *challengers = cautious, _SEMI_SUPERVISED, _FEW_FEATURES_DECIDE
        if statistics.authorities:
            start, *challengers = _FEW_FEATURES_DECIDE, cautious
        best, least_z = self._try(start), float(np.interp(self._targets.sum(), _CELLS, _LEAST_Z))
        progress("Choosing how closely to follow the labels")
        for challenger in (*challengers, _VALUES_ARE_PREFERRED):
            best = self._accept_while_better(best, [self._try(challenger)], least_z)
        progress("Choosing the amount of augmentation")
        for amount in _AUGMENTATIONS:
            augmented = replace(best.hyperparameters, augmentation=amount)
            best = self._accept_while_better(best, [self._try(augmented)], least_z)
        progress("Choosing the number of stages")
        hyperparameters = best.hyperparameters
        stages = enumerate(self._stagewise.stages(hyperparameters), 1)
        deeper = islice(stages, hyperparameters.stages, MAX_STAGES)
        trials = (
            self._trial(replace(hyperparameters, stages=n), stage.scores) for n, stage in deeper
        )
        return self._accept_while_better(best, trials, _Z_OF_STAGES)

    def _accept_while_better(self, best: Trial, trials: Iterable[Trial], least_z: float) -> Trial:
        """Accept the trials in order while each beats the best so far, and return the best.

        A gain must exceed `least_z` standard errors, so that a few labels cannot mislead.
        """
        for trial in trials:
            gains = best.errors - trial.errors
            if gains.sum() < _LEAST_GAIN * self._targets.sum() or z_score(gains) <= least_z:
                break
            best = trial
        return best

    def _try(self, hyperparameters: Hyperparameters) -> Trial:
        """Cross-validate the hyperparameters."""
        return self._trial(hyperparameters, self._stagewise.held_out_scores(hyperparameters))

    def _trial(self, hyperparameters: Hyperparameters, scores: Floats) -> Trial:
        """Measure the scores' squared error for each cluster, at their best sharpness.

        A log loss is not used, because one odd label can swamp it.
        """
        rivals, targets = self._stagewise.design.rivals, self._targets
        is_labelled = rivals.sum(targets)[rivals.of] > 0
        squares = [
            is_labelled * (rivals.softmax(scores * by) - targets) ** 2 for by in _SHARPNESSES
        ]
        return Trial(
            hyperparameters, scores, self._stagewise.clusters.sum(min(squares, key=np.sum))
        )
