"""Presents a batch as the model sees it: its cells, and what describes each of its records."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.batch import Batch
from stream_fusion.records.cells import Cells, cluster_of_rows
from stream_fusion.records.constraints import Constraint
from stream_fusion.records.domains import Domain
from stream_fusion.records.real_changes import Timeline
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.statistics import DatasetStatistics
from stream_fusion.records.violations import Operand, Table
from stream_fusion.records.vocabulary import mix


class FeatureContext:
    """Holds and caches what the features of all attributes share for one batch.

    `cells` holds every attribute of the model, in the model's order. An attribute that the batch
    lacks has empty cells.
    """

    def __init__(
        self, batch: Batch, cells: dict[str, Cells], statistics: DatasetStatistics
    ) -> None:
        self.batch, self.cells, self.statistics = batch, cells, statistics
        self.batch_sources = statistics.source_index.locate(batch.sources)
        self.cluster_of_row = cluster_of_rows(batch)
        self._timelines: dict[str, Timeline] = {}
        self.source_votes = {
            name: SourceVotes.of(found, self.batch_sources) for name, found in cells.items()
        }

    def timeline(self, attribute: str) -> Timeline:
        """Return the timeline of the attribute's contested candidates."""
        if attribute not in self._timelines:
            contests = self.cells[attribute].contests
            self._timelines[attribute] = Timeline.of(contests, self.batch, attribute)
        return self._timelines[attribute]

    @cached_property
    def remoteness(self) -> dict[str, Floats]:
        """Return each candidate's squared embedding distance from its cell's mean."""
        return {name: _remoteness(cells.contests) for name, cells in self.cells.items()}

    @cached_property
    def layouts(self) -> Indices:
        """Return the index of each row's record format among those that training knows."""
        return self.statistics.layouts.find(layout_hashes(self._partners))

    @cached_property
    def is_authority(self) -> Flags:
        """Flag each row that comes from a system of record."""
        authorities = self.statistics.authorities
        is_authority = authorities.sources.has(self.batch_sources.places)[
            self.batch_sources.source_of_row
        ]
        if len(authorities.shapes.keys):
            for cells in self._partners:
                is_authority |= authorities.shapes.has(shapes_of_rows(cells)).any(axis=1)
        return is_authority

    @cached_property
    def completeness(self) -> Floats:
        """Return the share of the partner attributes to which each row gives a real value."""
        filled = [cells.spread(cells.is_real[cells.claims.of]) for cells in self._partners]
        return sum(filled, np.zeros(len(self.cluster_of_row))) / len(filled)

    @cached_property
    def row_remoteness(self) -> Floats:
        """Return each row's squared distance from its cluster's mean.

        A row's embedding is the embeddings of its values, end to end.
        """
        squares = np.zeros(len(self.cluster_of_row))
        for name in self.statistics.partners:
            contests = self.cells[name].contests
            squares[contests.rows] += self.remoteness[name][contests.claims.of]
        return squares

    @cached_property
    def violations(self) -> list[tuple[Floats, Floats]]:
        """Return for each constraint the rows' violations in their cluster and in the index."""
        statistics = self.statistics
        table = constrained_table(
            self.batch, self.cells, statistics.domains, statistics.constraints
        )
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
        rows = np.repeat(spellings.of, places.shape[1])
        columns = places[cells.codes].ravel()
        return SparseFeatures(rows, columns, np.ones(len(rows)), spellings.size, shapes.width)

    @property
    def _partners(self) -> list[Cells]:
        return [self.cells[name] for name in self.statistics.partners]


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


def layout_hashes(attributes: list[Cells]) -> Indices:
    """Return for each row a hash of which attributes it fills, and in what formats."""
    hashes = np.zeros(attributes[0].row_count, np.intp)
    for cells in attributes:
        coarse_shapes = cells.appearances.formats["shapes"][:, 0].astype(np.intp)
        hashes = mix(hashes, cells.spread(coarse_shapes[cells.codes][cells.spellings.of]))
    return hashes


def shapes_of_rows(cells: Cells) -> Indices:
    """Return for each row the hashes of its value's shapes, or zeros if it has no value."""
    shapes = cells.appearances.formats["shapes"]
    of_rows = np.zeros((cells.row_count, shapes.shape[1]), np.intp)
    of_rows[cells.rows] = shapes[cells.codes[cells.spellings.of]]
    return of_rows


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
