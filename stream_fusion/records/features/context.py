"""Presents a batch as the model sees it: its cells, and what describes each of its records."""

from collections.abc import Mapping
from functools import cached_property, reduce

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.batch import Batch
from stream_fusion.records.cells import Cells, cluster_of_rows
from stream_fusion.records.constraints import Constraint
from stream_fusion.records.domains import Domain
from stream_fusion.records.statistics import DatasetStatistics
from stream_fusion.records.violations import Operand, Table
from stream_fusion.records.vocabulary import mix


class FeatureContext:
    """Holds and caches what the features of all attributes share for one batch.

    `cells` holds every attribute of the model, in the model's order. A matrix has a row for each
    of these attributes, and a column for each row of the batch.
    """

    def __init__(self, batch: Batch, cells: Cells, statistics: DatasetStatistics) -> None:
        self.batch, self.cells, self.statistics = batch, cells, statistics
        self.batch_sources = statistics.source_index.locate(batch.sources)
        self.cluster_of_row = cluster_of_rows(batch)

    def sum_of_partners(self, matrix: Floats) -> Floats:
        """Add up the partner attributes' rows of a matrix, in an order that no batch changes."""
        return sum(matrix[self.statistics.partner_places], np.zeros(matrix.shape[1]))

    @cached_property
    def remoteness(self) -> Floats:
        """Return a matrix of each contested claim's squared distance from its cell's mean."""
        contests = self.cells.contests
        return contests.by_row(_remoteness(contests)[contests.claims.of])

    @cached_property
    def layouts(self) -> Indices:
        """Return the index of each row's record format among those that training knows."""
        return self.statistics.layouts.find(layout_hashes(self._partner_shapes))

    @cached_property
    def is_authority(self) -> Flags:
        """Flag each row that comes from a system of record."""
        authorities = self.statistics.authorities
        is_authority = authorities.sources.has(self.batch_sources.places)[
            self.batch_sources.source_of_row
        ]
        if len(authorities.shapes.keys):
            is_authority |= authorities.shapes.has(self._partner_shapes).any(axis=(0, 2))
        return is_authority

    @cached_property
    def completeness(self) -> Floats:
        """Return the share of the partner attributes to which each row gives a real value."""
        filled = self.cells.by_row(self.cells.is_real[self.cells.claims.of])
        return self.sum_of_partners(filled) / len(self.statistics.partners)

    @cached_property
    def row_remoteness(self) -> Floats:
        """Return each row's squared distance from its cluster's mean.

        A row's embedding is the embeddings of its values, end to end.
        """
        return self.sum_of_partners(self.remoteness)

    @cached_property
    def violations(self) -> list[tuple[Floats, Floats]]:
        """Return for each constraint the rows' violations in their cluster and in the index."""
        statistics = self.statistics
        named = {field.attribute for rule in statistics.constraints for field in rule.fields}
        cells = {
            name: self.cells.of_attributes(place, place + 1)
            for name, place in statistics.places.items()
            if name in named
        }
        table = constrained_table(self.batch, cells, statistics.domains, statistics.constraints)
        return [
            (
                table.violations_within_cluster(constraint),
                table.violations_of_index(constraint, number, statistics.index),
            )
            for number, constraint in enumerate(statistics.constraints)
        ]

    def shape_counts(self, cells: Cells, spellings: GroupIndex) -> SparseFeatures:
        """Count for each group of spellings how many have each of the known shapes."""
        shapes = self.statistics.shapes
        places = shapes.find(cells.appearances.formats["shapes"].astype(np.intp))
        rows = spellings.of.repeat(places.shape[1])
        columns = places[cells.codes].ravel()
        return SparseFeatures(rows, columns, np.ones(len(rows)), spellings.size, shapes.width)

    @cached_property
    def _partner_shapes(self) -> Indices:
        """Return `shapes_of_rows` for each partner attribute."""
        return _shapes(self.cells)[self.statistics.partner_places]


def constrained_table(
    batch: Batch,
    cells: dict[str, Cells],
    domains: Mapping[str, Domain],
    constraints: tuple[Constraint, ...],
) -> Table:
    """Return a table of the attributes that the constraints name."""
    named = {field.attribute for constraint in constraints for field in constraint.fields}
    operands = {name: Operand.of(cells[name]) for name in named}
    kinds = {name: domains[name].kind for name in named}
    return Table(batch.starts, cluster_of_rows(batch), operands, kinds)


def layout_hashes(shapes: Indices) -> Indices:
    """Hash which attributes each row fills and in what formats, given their `shapes_of_rows`."""
    return reduce(mix, shapes[:, :, 0], np.zeros(shapes.shape[1], np.intp))


def shapes_of_rows(cells: Cells) -> Indices:
    """Return for each row the hashes of its value's shapes in one attribute, or else zeros."""
    shapes: Indices = _shapes(cells)[0]
    return shapes


def _shapes(cells: Cells) -> Indices:
    shapes = cells.appearances.formats["shapes"].astype(np.intp)
    return cells.by_row(shapes.take(cells.codes[cells.spellings.of], axis=0))


def _remoteness(cells: Cells) -> Floats:
    """Return each candidate's squared distance from its cell's vote-weighted mean embedding."""
    if not cells.candidates.size:
        return np.zeros(0)
    points = cells.appearances.embeddings(cells.usual_codes).astype(np.float64)
    points /= np.sqrt(np.maximum((points * points).sum(axis=1, keepdims=True), 1))
    means = cells.clusters.sum_rows(points * cells.shares[:, None])
    offsets = points - means[cells.clusters.of]
    squares: Floats = (offsets * offsets).sum(axis=1)
    return squares
