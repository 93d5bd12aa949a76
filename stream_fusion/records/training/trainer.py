"""Learns a record model from clustered records and, if there are any, true values."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.core.group_index import Flags
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.confidence import Calibration
from stream_fusion.records.constraints import parse_constraints
from stream_fusion.records.features.linear import Weights
from stream_fusion.records.features.registry import FEATURES
from stream_fusion.records.ignored import without_ignored
from stream_fusion.records.model import AttributeModel, RecordModel
from stream_fusion.records.settings import SETTINGS, Hyperparameters
from stream_fusion.records.similarity import MAX_BACKERS
from stream_fusion.records.stages import situations
from stream_fusion.records.statistics import DatasetStatistics
from stream_fusion.records.training.baselines import AGREEMENT, Contender, choose_winners
from stream_fusion.records.training.calibration import calibrate, ceilings, held_out_outcomes
from stream_fusion.records.training.diagnostics import outvoted_sources, undecidable_attributes
from stream_fusion.records.training.findings import Findings, find_conventions, find_in_values
from stream_fusion.records.training.groups import learn_groups
from stream_fusion.records.training.label_spellings import in_spelling_of_claims, unusable_labels
from stream_fusion.records.training.labels import Labels, Truth, label
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.records.training.profiling import learn_domains
from stream_fusion.records.training.sampling import MAX_CLAIMS, labelled_first, take, within
from stream_fusion.records.training.selection import Selection
from stream_fusion.records.training.stagewise import Stagewise
from stream_fusion.records.training.statistics import compute_statistics
from stream_fusion.records.training.track_records import TrackRecords
from stream_fusion.records.training.training_set import TrainingSet

Progress = Callable[[str], None]  # It is called with the name of each step as it starts.

_MAX_PAIRS = 4_000_000
_LEAST_WEIGHT = 1e-7


@dataclass(frozen=True)
class TrainingReport:
    """Holds what `train` reports besides the model."""

    hyperparameters: Hyperparameters | None  # None without labels.
    winners: dict[str, str]  # By attribute: the learned model, agreement, or a simple rule.
    held_out: dict[str, Outcomes]  # By attribute, cross-validated on the training labels.
    source_accuracy: dict[str, float]  # The share of its disputed claims that are upheld.
    undecidable: list[str]  # The attributes in which agreement cannot tell who is right.
    outvoted: dict[str, list[str]]  # By attribute: sources that may mean something else by it.
    findings: dict[str, Findings]  # By attribute.


@dataclass(frozen=True)
class _Fit:
    """Holds the fitted stages and calibrations. Lists are by attribute."""

    hyperparameters: Hyperparameters | None
    winners: list[Contender]
    stages: list[list[Weights]]
    calibrations: list[Calibration]


def train(
    batch: Batch, truth: Truth, config: Config, progress: Progress | None = None
) -> tuple[RecordModel, TrainingReport]:
    """Train a model, and return it with a report. The same input gives the same model.

    With an empty `truth`, it learns from the sources' agreement alone.
    """
    progress = progress or (lambda step: None)
    # The arrays are small: threads would only wait for each other, and change the rounding.
    with threadpool_limits(1):
        training_set = prepare(batch, truth, config, progress)
        stagewise = Stagewise(training_set)
        has_labels = any(known.is_known.any() for known in training_set.labels.values())
        fit = _fit_labels(stagewise, progress) if has_labels else _keep_agreement(stagewise)

    names, scores = list(training_set.labels), [winner.scores for winner in fit.winners]
    idle = {name: _idle_features(training_set.context.statistics, name) for name in names}
    by_attribute = {
        name: AttributeModel(
            [_in_use(weights, idle[name]) for weights in fit.stages[place]],
            _in_use(stagewise.spelling[name]),
            _novel_situations(training_set, name),
            _in_use(FEATURES.priors, idle[name]),
            fit.calibrations[place],
        )
        for place, name in enumerate(names)
    }
    records = TrackRecords.of(training_set, scores, fit.calibrations)
    report = TrainingReport(
        fit.hyperparameters,
        {name: winner.name for name, winner in zip(names, fit.winners, strict=True)},
        held_out_outcomes(training_set, scores, fit.calibrations),
        records.disputes_upheld(training_set.context.statistics.source_index),
        undecidable_attributes(training_set),
        outvoted_sources(training_set, scores),
        training_set.findings,
    )
    statistics, groups = training_set.context.statistics, training_set.groups
    return RecordModel(statistics, by_attribute, records.trust(), groups=groups), report


def _keep_agreement(stagewise: Stagewise) -> _Fit:
    """Return the fit without labels: one stage with the prior weights in each attribute."""
    places = range(len(stagewise.static))
    winners = [Contender(AGREEMENT, None, stagewise.scores(at, FEATURES.priors)) for at in places]
    calibrations = [Calibration(ceiling=ceiling) for ceiling in ceilings(stagewise.training_set)]
    return _Fit(None, winners, [[FEATURES.priors] for _ in places], calibrations)


def _fit_labels(stagewise: Stagewise, progress: Progress) -> _Fit:
    """Choose the hyperparameters and each attribute's winner, then fit and calibrate them."""
    chosen = Selection(stagewise).choose(progress)
    progress("Fitting and calibrating")
    learned = stagewise.design.split(chosen.scores)
    winners = choose_winners(stagewise, learned)
    *earlier, last = stagewise.fit(chosen.hyperparameters)
    # Earlier stages stay as they are, since the other attributes learned from their beliefs.
    stages = [
        [*(stage[place] for stage in earlier), winner.weights or last[place]]
        for place, winner in enumerate(winners)
    ]
    calibrations = calibrate(stagewise.training_set, [winner.scores for winner in winners])
    return _Fit(chosen.hyperparameters, winners, stages, calibrations)


def prepare(batch: Batch, truth: Truth, config: Config, progress: Progress) -> TrainingSet:
    """Sample the batch, learn its domains and statistics, and build the training set."""
    parse_constraints(config.constraints, batch.columns)
    batch = _training_sample(without_ignored(batch, config), truth)
    progress("Reading values")
    reader = learn_domains(batch, truth, config)
    labels = label(batch, truth, reader)
    if truth and not any(known.is_known.any() for known in labels.values()):
        raise FusionError(
            "The truth has no value for any cluster and attribute of the records. "
            "Check that both use the same cluster ids and column names."
        )
    if (respelled := in_spelling_of_claims(batch, truth, reader, labels)) is not truth:
        truth, reader = respelled, learn_domains(batch, respelled, config)
        labels = label(batch, truth, reader)
    findings = {
        name: find_in_values(batch.columns[name], known.cells, reader.domain(name))._replace(
            conventions=find_conventions(batch, name, known.cells, reader)
        )
        for name, known in labels.items()
    }
    if (count := _affordable_cluster_count(labels)) < len(batch.cluster_ids):
        batch = take(batch, np.arange(count))
        labels = label(batch, truth, reader)
    progress("Learning whom to trust")
    statistics = compute_statistics(batch, labels, reader.domains, config.constraints)
    # Only the statistics tell whether a label that is merely near a claim matches it.
    if unusable_labels(labels) and (
        unused := unusable_labels(label(batch, truth, reader, statistics))
    ):
        others = [
            name for name, known in labels.items() if known.is_known.any() and name not in unused
        ]
        training_set = prepare(batch, _only(truth, others), config, progress)
        for name, counts in unused.items():
            training_set.findings[name] = training_set.findings[name]._replace(unused_labels=counts)
        return training_set
    groups = learn_groups(batch, {name: known.cells for name, known in labels.items()})
    return replace(TrainingSet.of(batch, truth, statistics, reader, findings), groups=groups)


def _only(truth: Truth, attributes: Container[str]) -> Truth:
    """Return the labels of these attributes, without the clusters that have none."""
    kept = {
        cluster: {name: value for name, value in own.items() if name in attributes}
        for cluster, own in truth.items()
    }
    return {cluster: own for cluster, own in kept.items() if own}


def _training_sample(batch: Batch, truth: Truth) -> Batch:
    """Sample as many clusters as the statistics need, labelled ones first.

    The attributes are sorted by name. Records without any value raise an error.
    """
    if all((column.codes == NO_CLAIM).all() for column in batch.columns.values()):
        raise FusionError(
            "The records hold no value to learn from. "
            "Give rows with a cluster_id and at least one more column."
        )
    clusters = np.concatenate(labelled_first(batch, truth))
    batch = replace(batch, columns=dict(sorted(batch.columns.items())))
    return take(batch, within(batch, clusters, MAX_CLAIMS // len(batch.columns)))


def _affordable_cluster_count(labels: dict[str, Labels]) -> int:
    """Return how many of the first clusters fit the budget for pairs of rivals.

    The estimate of trust weighs every such pair many times.
    """
    sizes = np.array([known.cells.contests.clusters.count() for known in labels.values()])
    pairs = np.cumsum((sizes * np.minimum(sizes, MAX_BACKERS)).sum(axis=0))
    return int(np.searchsorted(pairs, _MAX_PAIRS)) + 1


def _novel_situations(training_set: TrainingSet, attribute: str) -> Flags:
    """Flag each of the `situations` that the attribute's labels hardly ever showed."""
    targets = training_set.labels[attribute].contested_targets
    place = training_set.context.statistics.places[attribute]
    cells_seen = targets @ situations(training_set.candidates[place])
    return np.asarray(cells_seen < SETTINGS.novel_share * targets.sum())


def _idle_features(statistics: DatasetStatistics, attribute: str) -> set[str]:
    """Return the features that have a prior weight, but are always zero for this attribute."""
    known = statistics.profiles[attribute]
    is_used = {
        "cluster_violations": statistics.constraints,
        "dataset_violations": statistics.constraints,
        "system_of_record": statistics.authorities,
        "confusions": len(known.confusions.base_rates),
        "alike_claims": known.similarity.nearness or known.similarity.overlap,
    }
    return {id for id, used in is_used.items() if not used}


def _in_use(weights: Weights, idle: Container[str] = ()) -> Weights:
    """Drop the idle features and those without weight, so that scoring need not compute them."""
    return {
        id: values
        for id, values in weights.items()
        if (np.abs(values) > _LEAST_WEIGHT).any() and id not in idle
    }
