"""Matches the true values with the candidates and spellings that they name."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, Indices
from stream_fusion.records.batch import Batch, Column
from stream_fusion.records.cells import Cells
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.similarity import Similarity, distances
from stream_fusion.records.statistics import DatasetStatistics
from stream_fusion.values.meaning import CLEARED, NO_VALUE, Value
from stream_fusion.values.parsed import ParsedValues, are_same

Truth = dict[str, dict[str, Value]]  # Cluster id -> attribute -> the true value.


@dataclass(frozen=True)
class Labels:
    """Holds one attribute's labels. A cell with no right claim teaches only confidence."""

    cells: Cells
    is_known: Flags  # Per cluster: it has a real claim, and a true value that is no placeholder.
    is_right: Flags  # Per candidate: it means the true value.
    is_exact: Flags  # Per spelling: it is the truth's own.

    @classmethod
    def match(
        cls, cells: Cells, true_codes: Indices, parsed: ParsedValues, similarity: Similarity
    ) -> "Labels":
        """Compare each cluster's true value with the cell's candidates and spellings."""
        has_claim = cells.clusters.sum(cells.is_real) > 0
        is_known = ~parsed["is_placeholder"][true_codes] & has_claim
        is_labelled, all_cells = is_known[cells.clusters.of], cells
        cells = cells.only(is_labelled)
        cluster = cells.clusters.of[cells.candidates.of]
        true, claimed = parsed.take(true_codes[cluster]), cells.parsed.take(cells.codes)
        is_match = are_same(true, claimed)
        # A label that is itself a lossy copy names the full value too.
        is_copied = claimed["is_copy"] & (true["spelling"] == claimed["spelling"])
        is_equal = (true["identity"] == claimed["identity"]) | (true["instant"] != 0) & (
            true["instant"] == claimed["instant"]
        )
        # A partial spelling that matches does not make its fuller neighbours right.
        is_right = (cells.candidates.sum(~is_match) == 0) | (
            cells.candidates.sum(is_match & is_equal & (cells.qualities > -1)) > 0
        )
        is_right |= cells.candidates.sum(is_copied) > 0
        is_open = is_known & (cells.clusters.sum(is_right) == 0)
        is_right |= is_open[cells.clusters.of] & _is_closest(
            cells, parsed.take(true_codes[cells.clusters.of]), similarity
        )
        all_right, is_exact = is_labelled.copy(), is_labelled[all_cells.candidates.of]
        all_right[is_labelled] = is_right
        is_exact[is_exact.nonzero()] = is_match & (true["spelling"] == claimed["spelling"])
        return cls(all_cells, is_known, all_right, is_exact)

    @cached_property
    def contested_targets(self) -> Floats:
        """Return each contested candidate's share of its cell's label."""
        cells = self.cells
        # A spelling that leaves out a detail can match several candidates; the truth's own wins.
        has_exact = cells.candidates.sum(self.is_exact) > 0
        is_target = np.where(
            cells.clusters.sum(has_exact)[cells.clusters.of], has_exact, self.is_right
        )
        return cells.clusters.share(is_target * cells.votes)[cells.is_contested]


def _is_closest(cells: Cells, true: ParsedValues, similarity: Similarity) -> Flags:
    """Flag the candidates that count as right when no claim equals their `true` value.

    Text counts if it has the very same words. Among estimates, the nearest counts if it is near.
    """
    claimed = cells.usual
    has_words = np.isnan(claimed["magnitude"]) & (claimed["pieces"][:, 0] != 0)
    has_words &= claimed["pieces"][:, -1] == 0  # Or else they were cut short.
    is_closest = has_words & (true["pieces"] == claimed["pieces"]).all(axis=1)
    if similarity.nearness > SETTINGS.nearness_of_estimates:
        apart = distances(true["magnitude"], claimed["magnitude"], similarity.is_relative)
        nearness = -np.nan_to_num(apart, nan=np.inf)
        is_nearest = nearness == cells.clusters.max(nearness)[cells.clusters.of]
        is_closest |= is_nearest & (apart <= SETTINGS.label_radius * similarity.radius)
    return np.asarray(is_closest & cells.is_real)


def true_values(batch: Batch, truth: Truth) -> dict[str, Column]:
    """Return for each attribute a column with each cluster's true value."""
    names = list(batch.columns)
    # Each cluster's labels are visited once, since they lie far apart in memory.
    given = [value for name in batch.cluster_ids for value in map(truth.get(name, {}).get, names)]
    given = [CLEARED if value == NO_VALUE else value for value in given]
    return {name: Column.of(given[place :: len(names)]) for place, name in enumerate(names)}


def label(
    batch: Batch, truth: Truth, reader: ClaimReader, statistics: DatasetStatistics | None = None
) -> dict[str, Labels]:
    """Parse each attribute's cells, and match them with the true values."""
    labels = {}
    for name, true in true_values(batch, truth).items():
        parsed = reader.parse(name, [*true.values, "?"])  # NO_CLAIM picks the placeholder.
        known = statistics.profiles.get(name) if statistics else None
        similarity = known.similarity if known else Similarity()
        labels[name] = Labels.match(reader.cells(batch, name), true.codes, parsed, similarity)
    return labels
