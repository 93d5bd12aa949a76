"""Trains stages that each see the one before (the paper's section 4, algorithm 1)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex
from stream_fusion.records.confidence import UNLABELLED
from stream_fusion.records.features.candidates import Predictions
from stream_fusion.records.features.linear import (
    Features,
    Weights,
    contributions,
    total,
    weight_table,
)
from stream_fusion.records.features.registry import FEATURES, SPELLING_FEATURES
from stream_fusion.records.settings import SETTINGS, Hyperparameters, Regularization
from stream_fusion.records.stages import spelling_merits
from stream_fusion.records.training.softmax import Design
from stream_fusion.records.training.training_set import TrainingSet

# The priors that hold even where the labels are given a free hand.
_ALWAYS_KEPT = {"system_of_record", "cluster_violations", "dataset_violations"}


@dataclass(frozen=True)
class Stage:
    """Holds one stage's fitting problem and its held-out scores.

    Arrays are over the contested candidates of all attributes.
    """

    design: Design
    targets: Floats
    prior: Floats
    scores: Floats  # A labelled cell's come from weights fitted without its fold.


class Stagewise:
    """Fits the spelling model and the stages to a training set. Lists are by attribute."""

    def __init__(self, training_set: TrainingSet) -> None:
        self.training_set = training_set
        self.spelling = _fit_spelling(training_set)
        spelling = weight_table(list(self.spelling.values()), SPELLING_FEATURES)
        self._merits = spelling_merits(training_set.context, spelling)
        self.static = self._features(Predictions(training_set.context, self._merits), dynamic=False)
        clusters = np.concatenate([groups.of for groups in training_set.rivals])
        self.clusters = GroupIndex(clusters, len(training_set.folds))

        agreed = [self.scores(place, FEATURES.priors) for place in range(len(self.static))]
        scales = [UNLABELLED.scale(candidates) for candidates in training_set.candidates]
        self._first_guess = [
            rivals.softmax(scores * scale)
            for rivals, scores, scale in zip(training_set.rivals, agreed, scales, strict=True)
        ]
        self.first_features = self._with_dynamic(self._first_guess)
        self.design = Design.of(self.first_features, training_set.rivals)
        self.agreement = self._tempered(agreed, scales)

    def scores(self, place: int, weights: Weights) -> Floats:
        """Score one attribute's contested candidates by their static features."""
        size = len(self.training_set.rivals[place].of)
        return total(contributions(self.static[place], weights), size)

    def fit(self, chosen: Hyperparameters) -> list[list[Weights]]:
        """Return the weights fitted to all labels, by stage and attribute."""
        return [
            stage.design.unpack(stage.design.fit(stage.targets, stage.prior, chosen.regularization))
            for stage in islice(self.stages(chosen), chosen.stages)
        ]

    def held_out_scores(self, chosen: Hyperparameters) -> Floats:
        """Return the last stage's cross-validated scores."""
        return next(islice(self.stages(chosen), chosen.stages - 1, None)).scores

    def stages(self, chosen: Hyperparameters) -> Iterator[Stage]:
        """Yield one cross-validated stage after another, without end.

        Each stage's predictions are the next one's dynamic features and weak labels. They are
        held-out predictions, or the next stage would learn to take them for certain. The first
        stage has the agreement's guess in their place.
        """
        training_set = self.training_set
        labels = training_set.targets(training_set.augmentation_needed <= chosen.augmentation)
        weak_weights = chosen.weak_labels * training_set.weak_weights()
        kept = {id: FEATURES.priors[id] for id in _ALWAYS_KEPT}
        priors = self.agreement if chosen.starts_from_agreement else [kept] * len(self.static)
        design = self._design(self.first_features, chosen) if chosen.without else self.design
        beliefs = np.concatenate(self._first_guess)
        while True:
            targets, prior = labels + weak_weights * beliefs, design.pack(priors)
            scores = self._cross_fit(design, targets, prior, chosen.regularization)
            yield Stage(design, targets, prior, scores)
            beliefs = design.rivals.softmax(scores)
            design = self._design(self._with_dynamic(design.split(beliefs)), chosen)

    def _tempered(self, agreed: list[Floats], scales: list[Floats]) -> list[Weights]:
        """Return the agreement's weights, scaled to be no surer than the labels bear out.

        From weights that are too sure, a few surprising labels would pull all others out of shape.
        """
        means = np.array([scale.mean() if len(scale) else 1.0 for scale in scales])
        softened = [{"score": scores * mean} for scores, mean in zip(agreed, means, strict=True)]
        # Unscaled, or a few unlucky labels could flatten scores that are close to begin with.
        design = replace(Design.of(softened, self.training_set.rivals), scales=np.ones(1))
        targets = self.training_set.targets(self.training_set.is_real)
        factors = design.fit(targets, np.ones((len(means), 1)), SETTINGS.tempering)[:, 0]
        return [
            {id: prior * (1 if id in _ALWAYS_KEPT else by) for id, prior in FEATURES.priors.items()}
            for by in means * np.clip(factors, *SETTINGS.tempering_limits)
        ]

    def _with_dynamic(self, beliefs: list[Floats]) -> list[Features]:
        """Return the static features, and the dynamic ones computed from these beliefs."""
        predictions = Predictions(self.training_set.context, self._merits, np.concatenate(beliefs))
        dynamic = self._features(predictions, dynamic=True)
        return [one | other for one, other in zip(self.static, dynamic, strict=True)]

    def _features(self, predictions: Predictions, dynamic: bool) -> list[Features]:
        """Compute either the dynamic or the static features of each attribute."""
        ids = [id for id, feature in FEATURES.items() if feature.is_dynamic == dynamic]
        labels = self.training_set.labels.values()
        return [FEATURES.compute(predictions.candidates(known.cells), ids) for known in labels]

    def _cross_fit(
        self, design: Design, targets: Floats, prior: Floats, regularization: Regularization
    ) -> Floats:
        """Score each labelled cell by weights that were fitted without its fold."""
        folds = self.training_set.folds[self.clusters.of]
        fits = [
            design.fit(targets * (folds != fold), prior, regularization)
            for fold in range(SETTINGS.folds)
        ]
        return np.choose(folds, [design.scores(weights) for weights in fits], mode="clip")

    def _design(self, features: list[Features], chosen: Hyperparameters) -> Design:
        """Build the design matrix, without the features that an ablation leaves out."""
        kept = [{id: by_id[id] for id in by_id if id not in chosen.without} for by_id in features]
        return Design.of(kept, self.training_set.rivals)


def _fit_spelling(training_set: TrainingSet) -> dict[str, Weights]:
    """Fit the weights that predict which spelling the truth prefers. All stages use them."""
    features = [
        SPELLING_FEATURES.compute(candidates, SPELLING_FEATURES)
        for candidates in training_set.candidates
    ]
    design = Design.of(features, [known.cells.candidates for known in training_set.labels.values()])
    targets = [
        known.is_exact & training_set.is_real[known.cells.clusters.of[known.cells.candidates.of]]
        for known in training_set.labels.values()
    ]
    prior = design.pack([SPELLING_FEATURES.priors] * len(features))
    fitted = design.fit(np.concatenate(targets, dtype=np.float64), prior, SETTINGS.spelling)
    return dict(zip(training_set.labels, design.unpack(fitted), strict=True))
