"""A batch as the model sees it: its cells, and what describes each of its records."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.records.batch import Batch
from stream_fusion.records.cells import Cells, cluster_of_rows
from stream_fusion.records.constraints import Constraint
from stream_fusion.records.domains import Domain
from stream_fusion.records.news import Timeline
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.statistics import DatasetStatistics
from stream_fusion.records.violations import Operand, Table
from stream_fusion.records.vocabulary import mix


class FeatureContext:
    """`cells` holds every attribute of the model, in its order; one that is absent is empty."""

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
        """Of its contested candidates."""
        if attribute not in self._timelines:
            contests = self.cells[attribute].contests
            self._timelines[attribute] = Timeline.of(contests, self.batch, attribute)
        return self._timelines[attribute]

    @cached_property
    def remoteness(self) -> dict[str, Floats]:
        """Each candidate's squared distance from its cell's mean in the character embedding."""
        return {name: _remoteness(cells.contests) for name, cells in self.cells.items()}

    @cached_property
    def layouts(self) -> Indices:
        return self.statistics.layouts.find(layout_hashes(self._partners))

    @cached_property
    def is_authority(self) -> Flags:
        """Per row: it comes from a system of record."""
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
        """Per row: the share of attributes that it gives a real value."""
        filled = [cells.spread(cells.is_real[cells.claims.of]) for cells in self._partners]
        return sum(filled, np.zeros(len(self.cluster_of_row))) / len(filled)

    @cached_property
    def row_remoteness(self) -> Floats:
        """Per row: the squared distance from its cluster's mean, with the embeddings end to end."""
        squares = np.zeros(len(self.cluster_of_row))
        for name in self.statistics.partners:
            contests = self.cells[name].contests
            squares[contests.rows] += self.remoteness[name][contests.claims.of]
        return squares

    @cached_property
    def violations(self) -> list[tuple[Floats, Floats]]:
        """Per constraint, each row's violations within its cluster and of the frozen index."""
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
        """Per part: how many of its spellings have each of the known shapes."""
        shapes = self.statistics.shapes
        places = shapes.find(cells.parsed["format"]["shapes"].astype(np.intp))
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
    named = {field.attribute for constraint in constraints for field in constraint.fields}
    operands = {name: Operand.of(cells[name]) for name in named}
    kinds = {name: domains[name].kind for name in named}
    return Table(batch.starts, cluster_of_rows(batch), operands, kinds)


def layout_hashes(attributes: list[Cells]) -> Indices:
    """Per row: a hash of which attributes it fills, and in what formats."""
    hashes = np.zeros(attributes[0].row_count, np.intp)
    for cells in attributes:
        coarse_shapes = cells.parsed["format"]["shapes"][:, 0].astype(np.intp)
        hashes = mix(hashes, cells.spread(coarse_shapes[cells.codes][cells.spellings.of]))
    return hashes


def shapes_of_rows(cells: Cells) -> Indices:
    """Per row: the hashes of its value's shapes, or zeros."""
    shapes = cells.parsed["format"]["shapes"]
    of_rows = np.zeros((cells.row_count, shapes.shape[1]), np.intp)
    of_rows[cells.rows] = shapes[cells.codes[cells.spellings.of]]
    return of_rows


def _remoteness(cells: Cells) -> Floats:
    if not cells.candidates.size:
        return np.zeros(0)
    points = cells.usual["embedding"].astype(np.float64)
    points /= np.sqrt(np.maximum((points * points).sum(axis=1, keepdims=True), 1))
    means = cells.clusters.sum_rows(points * cells.shares[:, None])
    offsets = points - means[cells.clusters.of]
    squares: Floats = (offsets * offsets).sum(axis=1)
    return squares
