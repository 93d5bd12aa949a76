"""Learns a record model from clustered records and, if there are any, true values."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from stream_fusion.config import Config
from stream_fusion.errors import FusionError
from stream_fusion.records.batch import NO_CLAIM, Batch, Floats
from stream_fusion.records.constraints import parse_constraints
from stream_fusion.records.features.linear import Weights
from stream_fusion.records.features.novelty import situations
from stream_fusion.records.group_index import Flags, GroupIndex
from stream_fusion.records.ignored import without_ignored
from stream_fusion.records.model import AttributeModel, RecordModel
from stream_fusion.records.training.calibration import calibrate
from stream_fusion.records.training.labels import Truth, label
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.records.training.priors import candidate_prior
from stream_fusion.records.training.profiling import learn_domains
from stream_fusion.records.training.sampling import labelled_first, take, within
from stream_fusion.records.training.selection import Selection
from stream_fusion.records.training.stagewise import Hyperparameters, Stagewise
from stream_fusion.records.training.statistics import compute_statistics
from stream_fusion.records.training.training_set import TrainingSet

Progress = Callable[[str], None]  # Hears the name of each step as it starts.

_MAX_SURVEYED_CLAIMS = 1_000_000
_MIN_DISPUTES_REPORTED = 10
_NOVEL_SHARE = 0.02


@dataclass(frozen=True)
class TrainingReport:
    hyperparameters: Hyperparameters
    held_out: dict[str, Outcomes]  # By attribute, cross-validated on the training labels.
    source_accuracy: dict[str, float]  # The share of its disputed claims that are upheld.


def train(
    batch: Batch, truth: Truth, config: Config, progress: Progress | None = None
) -> tuple[RecordModel, TrainingReport]:
    """The same input gives the same model. With an empty `truth`, agreement alone teaches it."""
    progress = progress or (lambda step: None)
    # The arrays are small: threads would only wait for each other, and change the rounding.
    with threadpool_limits(1):
        training_set = prepare(batch, truth, config, progress)
        stagewise = Stagewise(training_set)
        chosen = Selection(stagewise).choose(progress)
        progress("Fitting and calibrating")
        *earlier, last = stagewise.fit(chosen.hyperparameters)
        scores = stagewise.design.split(chosen.scores)
        calibrations = calibrate(training_set, scores)

    by_attribute, held_out = {}, {}
    for place, name in enumerate(training_set.labels):
        calibration = calibrations[place]
        stages = [_scaled(stage[place], 1) for stage in earlier]
        stages.append(_scaled(last[place], calibration.sharpness))
        spelling = _scaled(stagewise.spelling[name], 1)
        prior_weights = candidate_prior(
            training_set.context.statistics.kinds[name], with_agreement=True
        )
        by_attribute[name] = AttributeModel(
            stages, spelling, _novel(training_set, name), prior_weights, calibration.coverage
        )
        held_out[name] = calibration.held_out
    accuracies = _source_accuracy(training_set, scores)
    model = RecordModel(training_set.context.statistics, by_attribute)
    return model, TrainingReport(chosen.hyperparameters, held_out, accuracies)


def prepare(batch: Batch, truth: Truth, config: Config, progress: Progress) -> TrainingSet:
    parse_constraints(config.constraints, batch.columns)
    batch = _usable(without_ignored(batch, config), truth)
    progress("Reading values")
    reader = learn_domains(batch, truth, config)
    labels = label(batch, truth, reader)
    if truth and not any(known.is_known.any() for known in labels.values()):
        raise FusionError(
            "The truth has no value for any cluster and attribute of the records. "
            "Check that both use the same cluster ids and column names."
        )
    progress("Learning whom to trust")
    statistics = compute_statistics(batch, labels, reader.domains, config.constraints)
    return TrainingSet.of(batch, truth, statistics, reader)


def _usable(batch: Batch, truth: Truth) -> Batch:
    """The attributes by name and as many clusters as are worth surveying, labelled ones first."""
    if all((column.codes == NO_CLAIM).all() for column in batch.columns.values()):
        raise FusionError(
            "The records hold no value to learn from. "
            "Give rows with a cluster_id and at least one more column."
        )
    clusters = np.concatenate(labelled_first(batch, truth))
    batch = replace(batch, columns=dict(sorted(batch.columns.items())))
    return take(batch, within(batch, clusters, _MAX_SURVEYED_CLAIMS // len(batch.columns)))


def _novel(training_set: TrainingSet, attribute: str) -> Flags:
    targets = training_set.labels[attribute].contested_targets
    cells_seen = targets @ situations(training_set.context, attribute)
    return np.asarray(cells_seen < _NOVEL_SHARE * targets.sum())


def _source_accuracy(training_set: TrainingSet, scores: list[Floats]) -> dict[str, float]:
    """By the label where there is one, else by the model. Little-seen sources are left out."""
    context = training_set.context
    places = context.statistics.source_index.places
    upheld, disputed = np.zeros((2, len(places) + 1))
    for labels, own in zip(training_set.labels.values(), scores, strict=True):
        cells = labels.cells.contests
        is_right = labels.is_right[labels.cells.is_contested]
        beliefs = np.where(labels.contested_is_known, is_right, cells.clusters.softmax(own))
        is_real = training_set.is_real[context.cluster_of_row[cells.rows]]
        claims = GroupIndex(context.batch_sources.place_of_row[cells.rows], len(upheld))
        upheld += claims.sum(beliefs[cells.claims.of] * is_real)
        disputed += claims.sum(is_real)
    return {
        source: float(upheld[place] / disputed[place])
        for source, place in places.items()
        if disputed[place] >= _MIN_DISPUTES_REPORTED
    }


def _scaled(weights: Weights, factor: float) -> dict[str, Floats]:
    """Signals without any weight are dropped."""
    return {name: own * factor for name, own in weights.items() if own.any()}
