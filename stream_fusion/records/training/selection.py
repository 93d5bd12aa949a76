"""Chooses the hyperparameters on held-out labels: ever bolder ones, for as long as they pay."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.records.settings import SETTINGS, Hyperparameters
from stream_fusion.records.training.outcomes import z_score
from stream_fusion.records.training.stagewise import Stagewise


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
        cautious = (
            SETTINGS.cautious
            if statistics.source_index.places
            else SETTINGS.cautious_without_sources
        )
        start, *challengers = cautious, SETTINGS.semi_supervised, SETTINGS.few_features_decide
        if statistics.authorities:
            start, *challengers = SETTINGS.few_features_decide, cautious
        best, least_z = (
            self._try(start),
            float(np.interp(self._targets.sum(), SETTINGS.bolder_disputes, SETTINGS.bolder_z)),
        )
        progress("Choosing how closely to follow the labels")
        for challenger in (*challengers, SETTINGS.values_are_preferred):
            best = self._accept_while_better(best, [self._try(challenger)], least_z)
        progress("Choosing the amount of augmentation")
        for amount in SETTINGS.augmentations:
            augmented = replace(best.hyperparameters, augmentation=amount)
            best = self._accept_while_better(best, [self._try(augmented)], least_z)
        progress("Choosing the number of stages")
        hyperparameters = best.hyperparameters
        stages = enumerate(self._stagewise.stages(hyperparameters), 1)
        deeper = islice(stages, hyperparameters.stages, SETTINGS.max_stages)
        trials = (
            self._trial(replace(hyperparameters, stages=n), stage.scores) for n, stage in deeper
        )
        return self._accept_while_better(best, trials, SETTINGS.stage_z)

    def _accept_while_better(self, best: Trial, trials: Iterable[Trial], least_z: float) -> Trial:
        """Accept the trials in order while each beats the best so far, and return the best.

        A gain must exceed `least_z` standard errors, so that a few labels cannot mislead.
        """
        for trial in trials:
            gains = best.errors - trial.errors
            if gains.sum() < SETTINGS.least_gain * self._targets.sum() or z_score(gains) <= least_z:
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
            is_labelled * (rivals.softmax(scores * by) - targets) ** 2
            for by in SETTINGS.sharpnesses
        ]
        return Trial(
            hyperparameters, scores, self._stagewise.clusters.sum(min(squares, key=np.sum))
        )
