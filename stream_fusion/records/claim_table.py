"""Defines the result of scoring a batch: one long table of ranked claims, for all attributes."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from stream_fusion.records.batch import NO_CLAIM, Batch, Column
from stream_fusion.records.cells import Cells, cluster_of_rows
from stream_fusion.records.claims import Claims, RankedClaims
from stream_fusion.records.domains import ClaimReader
from stream_fusion.records.ranking import Ranking


@dataclass(frozen=True)
class ClaimTable(RankedClaims):
    """Presents all claims as one column, with a row for each claim and a cluster for each cell.

    The work on a batch then grows with its claims, and not with its number of attributes.
    """

    batch: Batch
    reader: ClaimReader
    cells: Cells

    @classmethod
    def of(cls, batch: Batch, reader: ClaimReader, cells: Cells, ranking: Ranking) -> "ClaimTable":
        """Build the table from the batch's cells and their ranking."""
        column = Column(cells.origins[cells.codes][cells.spellings.of], cells.values)
        return cls(column, cells.clusters.of[cells.claims.of], ranking, batch, reader, cells)

    def cell_of(self, name: str, cluster: int | None) -> int | None:
        """Return the number of an attribute's cell in a cluster, or None if it has no claim."""
        if cluster is None or name not in self._places:
            return None
        span, clusters = self._cells_of(name), self.cells.cluster_of_cell
        cell = bisect_left(clusters, cluster, span.start, span.stop)
        return cell if cell < span.stop and clusters[cell] == cluster else None

    def rows_of(self, name: str) -> slice:
        """Return the table's rows that hold an attribute's claims."""
        span = self._cells_of(name)
        return slice(*self.cluster_of_row.searchsorted((span.start, span.stop)))

    def of_attribute(self, name: str) -> Claims:
        """Return the claims in one of the batch's columns, by the batch's own rows and clusters."""
        batch, ranking, cells, claims = (
            self.batch,
            self.ranking,
            self._cells_of(name),
            self.rows_of(name),
        )
        own = slice(ranking.starts[cells.start], ranking.starts[cells.stop])
        candidate_of_row = np.full(len(batch.record_ids), NO_CLAIM)
        candidate_of_row[self.cells.rows[claims]] = ranking.candidate_of_row[claims] - own.start
        cells_before = self.cells.cluster_of_cell[cells].searchsorted(np.arange(len(batch.starts)))
        ranking = Ranking(
            np.full(len(batch.cluster_ids), ranking.is_modelled[cells].any()),
            ranking.starts[cells.start + cells_before] - own.start,
            ranking.spelling[own] - self._first_values[self._places[name]],
            ranking.confidence[own],
            candidate_of_row,
            ranking.parsed,
            ranking.parsed_codes[own],
            ranking.scores[own],
            ranking.votes[own],
            ranking.precedence,
        )
        is_copy = np.zeros(len(batch.record_ids), bool)
        codes = self.cells.codes[self.cells.spellings.of[claims]]
        is_copy[self.cells.rows[claims]] = self.cells.parsed["is_copy"][codes]
        column, clusters = batch.column(name), cluster_of_rows(batch)
        return Claims(column, clusters, ranking, batch, name, self.reader, is_copy)

    def _cells_of(self, name: str) -> slice:
        place = self._places[name]
        return slice(*self.cells.attribute_of_cell.searchsorted((place, place + 1)).tolist())

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.cells.attributes)}

    @cached_property
    def _first_values(self) -> list[int]:
        """Return where each column's values start among the table's."""
        columns = map(self.batch.columns.get, self.cells.attributes)
        return [0, *accumulate(len(column.values) if column else 0 for column in columns)]
