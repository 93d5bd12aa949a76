"""Stagewise training: each stage sees the predictions of the one before."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.features.candidates import Predictions
from stream_fusion.records.features.linear import Features, Weights
from stream_fusion.records.features.registry import FEATURES
from stream_fusion.records.group_index import GroupIndex
from stream_fusion.records.stages import spelling_merits
from stream_fusion.records.training.priors import candidate_prior
from stream_fusion.records.training.softmax import Design, Regularization
from stream_fusion.records.training.spelling import fit_spelling
from stream_fusion.records.training.training_set import FOLDS, TrainingSet


@dataclass(frozen=True)
class Hyperparameters:
    regularization: Regularization
    starts_from_agreement: bool = False
    weak_labels: float = 0.0  # The weight of all guessed labels, against 1 for the real ones.
    stages: int = 1
    augmentation: float = 0.0  # Augmented clusters for each labelled one.
    without: frozenset[str] = frozenset()  # Features left out, in an ablation.


@dataclass(frozen=True)
class Stage:
    """Arrays are over the contested candidates of all attributes."""

    design: Design
    targets: Floats
    prior: Floats
    scores: Floats  # A labelled cell's come from weights fitted without its fold.


class Stagewise:
    def __init__(self, training_set: TrainingSet) -> None:
        self.training_set = training_set
        self.spelling = fit_spelling(training_set)
        context = training_set.context
        self._merits = spelling_merits(context, self.spelling)
        self._static = self._features(Predictions(context, self._merits), dynamic=False)
        self._rivals = [cells.contests.clusters for cells in context.cells.values()]
        self.design = Design.of(self._static, self._rivals)
        clusters = np.concatenate([own.of for own in self._rivals])
        self.clusters = GroupIndex(clusters, len(training_set.folds))

    def fit(self, hyperparameters: Hyperparameters) -> list[list[Weights]]:
        """By stage and attribute, the weights fitted to all labels."""
        return [
            stage.design.unpack(
                stage.design.fit(stage.targets, stage.prior, hyperparameters.regularization)
            )
            for stage in islice(self.stages(hyperparameters), hyperparameters.stages)
        ]

    def held_out_scores(self, hyperparameters: Hyperparameters) -> Floats:
        return next(islice(self.stages(hyperparameters), hyperparameters.stages - 1, None)).scores

    def stages(self, hyperparameters: Hyperparameters) -> Iterator[Stage]:
        """Each stage's predictions are the next one's dynamic features and weak labels.

        They are held-out predictions, or the next stage would learn to take them for certain.
        """
        training_set, kinds = self.training_set, self.training_set.context.statistics.kinds.values()
        labels = training_set.targets(
            training_set.augmentation_needed <= hyperparameters.augmentation
        )
        weak_weights = hyperparameters.weak_labels * training_set.weak_weights()
        priors = [candidate_prior(kind, hyperparameters.starts_from_agreement) for kind in kinds]
        design = (
            self._design(self._static, hyperparameters) if hyperparameters.without else self.design
        )
        prior_weights = design.pack([candidate_prior(kind, with_agreement=True) for kind in kinds])
        beliefs = design.rivals.softmax(design.scores(prior_weights))
        while True:
            targets, prior = labels + weak_weights * beliefs, design.pack(priors)
            scores = self._cross_fit(design, targets, prior, hyperparameters.regularization)
            yield Stage(design, targets, prior, scores)
            beliefs = design.rivals.softmax(scores)
            by_name = dict(zip(training_set.labels, design.split(beliefs), strict=True))
            dynamic = self._features(
                Predictions(training_set.context, self._merits, by_name), dynamic=True
            )
            both = [one | other for one, other in zip(self._static, dynamic, strict=True)]
            design = self._design(both, hyperparameters)

    def _features(self, predictions: Predictions, dynamic: bool) -> list[Features]:
        ids = [id for id, feature in FEATURES.items() if feature.is_dynamic == dynamic]
        names = self.training_set.labels
        return [FEATURES.compute(predictions.candidates(name), ids) for name in names]

    def _cross_fit(
        self, design: Design, targets: Floats, prior: Floats, regularization: Regularization
    ) -> Floats:
        folds = self.training_set.folds[self.clusters.of]
        fits = [
            design.fit(targets * (folds != fold), prior, regularization) for fold in range(FOLDS)
        ]
        return np.choose(folds, [design.scores(weights) for weights in fits], mode="clip")

    def _design(self, features: list[Features], hyperparameters: Hyperparameters) -> Design:
        kept = [
            {name: own[name] for name in own if name not in hyperparameters.without}
            for own in features
        ]
        return Design.of(kept, self._rivals)
