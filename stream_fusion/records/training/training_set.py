"""Assembles the clusters that stages are fitted on: labelled, unlabelled and augmented ones."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.records.batch import Batch
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.features.candidates import Candidates, Predictions
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.statistics import DatasetStatistics
from stream_fusion.records.training.augmentation import augment
from stream_fusion.records.training.findings import Findings
from stream_fusion.records.training.labels import Labels, Truth, label
from stream_fusion.records.training.sampling import labelled_first, take, within

_MAX_LABELLED_CLAIMS = 120_000
_MAX_UNLABELLED_CLAIMS = 40_000


@dataclass(frozen=True)
class TrainingSet:
    """Holds the sampled clusters, with their labels and cross-validation folds.

    Arrays are per cluster. An augmented cluster lies in the fold of its original.
    """

    context: FeatureContext
    labels: dict[str, Labels]
    folds: Indices  # -1 without labels.
    augmentation_needed: Floats  # The amount from which it is used; 0 for a real cluster.
    findings: dict[str, Findings]  # By attribute, in all the clusters that training read.
    groups: tuple[tuple[str, ...], ...] = ()  # The attributes that belong together in those.

    @classmethod
    def of(
        cls,
        batch: Batch,
        truth: Truth,
        statistics: DatasetStatistics,
        reader: ClaimReader,
        findings: dict[str, Findings],
    ) -> "TrainingSet":
        """Sample the clusters, assign the folds, and add augmented copies of labelled ones."""
        width = len(batch.columns)
        labelled, unlabelled = labelled_first(batch, truth)
        labelled = within(batch, labelled, _MAX_LABELLED_CLAIMS // width)
        unlabelled = within(batch, unlabelled, _MAX_UNLABELLED_CLAIMS // width)
        copies = labelled[
            : int(max(SETTINGS.augmentations) * len(labelled))
        ]  # They are in random order.
        batch = take(batch, np.concatenate((labelled, unlabelled, copies)))
        needed = np.zeros(len(batch.cluster_ids))
        needed[len(needed) - len(copies) :] = (np.arange(len(copies)) + 1) / max(len(labelled), 1)
        folds = np.arange(len(labelled)) % SETTINGS.folds
        folds = np.concatenate((folds, np.full(len(unlabelled), -1), folds[: len(copies)]))

        batch = _augmented(batch, label(batch, truth, reader, statistics), needed > 0)
        labels = label(batch, truth, reader, statistics)
        context = FeatureContext(batch, reader.all_cells(batch), statistics)
        return cls(context, labels, folds, needed, findings)

    @property
    def is_real(self) -> Flags:
        """Flag each cluster that is not an augmented copy."""
        return np.equal(self.augmentation_needed, 0)

    @cached_property
    def candidates(self) -> list[Candidates]:
        """Return each attribute's candidates."""
        predictions = Predictions(self.context)
        return [predictions.candidates(known.cells) for known in self.labels.values()]

    @property
    def rivals(self) -> list[GroupIndex]:
        """Return each attribute's contested candidates, grouped by cluster."""
        return [known.cells.contests.clusters for known in self.labels.values()]

    def targets(self, clusters: Flags) -> Floats:
        """Return these clusters' labels, over the contested candidates of all attributes."""
        return np.concatenate(
            [
                known.contested_targets * clusters[known.cells.contests.clusters.of]
                for known in self.labels.values()
            ]
        )

    def weak_weights(self) -> Floats:
        """Return the weight of each contested candidate's weak label.

        An attribute's unlabelled disputes together count at most as much as its labelled ones.
        """
        weights = []
        for known in self.labels.values():
            cells = known.cells
            is_disputed = self.is_real & (cells.contests.clusters.count() > 0)
            is_weak = is_disputed & ~known.is_known
            ratio = (is_disputed & known.is_known).sum() / max(is_weak.sum(), 1)
            weights.append(min(ratio, 1) * is_weak[cells.contests.clusters.of])
        return np.concatenate(weights)


def _augmented(batch: Batch, labels: dict[str, Labels], is_copy: Flags) -> Batch:
    """Return the batch with the wrong claims of the copied clusters reformatted."""
    rng, columns = np.random.default_rng(0), {}
    for name, known in labels.items():
        cells = known.cells
        is_wrong = (is_copy & known.is_known)[cells.clusters.of] & ~known.is_right & cells.is_real
        columns[name] = augment(batch.columns[name], cells.spread(is_wrong[cells.claims.of]), rng)
    return replace(batch, columns=columns)
