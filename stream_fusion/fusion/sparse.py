"""Fuses wide, sparse records at a cost that grows only with the number of filled cells.

A batch has a cell for every row and attribute. But an attribute that neither the model nor the
config names is decided by a plain vote, independently of the other attributes. So all such
attributes are stacked into one column, in which each pair of a cluster and an attribute counts as a
cluster.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.core.group_index import Indices
from stream_fusion.fusion.batching import cells_of
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.evidence import likeliest_cells, refs_of
from stream_fusion.fusion.fused import AcceptedFacts, FusedRecord
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.fusion.overrides import Cell, apply_override
from stream_fusion.records.batch import NO_CLAIM, Batch, Column
from stream_fusion.records.cells import cluster_of_rows
from stream_fusion.records.claims import Claims
from stream_fusion.records.constraints import parse_constraints
from stream_fusion.records.model import RecordModel
from stream_fusion.records.names import KnownNames, configured_attributes
from stream_fusion.records.ties import break_ties, tie_points
from stream_fusion.values.meaning import Value

_VALUE, _ATTRIBUTE = "\0value", "\0attribute"  # No config has a setting for these.


@dataclass(frozen=True)
class SparseCells:
    """Holds filled cells in compressed sparse row form: row i has starts[i] to starts[i + 1]."""

    starts: Indices
    attributes: Column  # This has an entry per cell. Its distinct values are sorted.
    cells: Column  # This has an entry per cell. Two attributes may each have a code for one value.

    @classmethod
    def of(cls, columns: Mapping[str, tuple[Indices, Column]], length: int) -> "SparseCells":
        """Build `length` rows from each attribute's filled row numbers and their values."""
        names, values = sorted(columns), list[Value]()
        rows, codes = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
        for filled, column in map(columns.__getitem__, names):
            rows.append(filled)
            codes.append(column.codes + len(values))
            values += column.values
        attributes = np.repeat(np.arange(len(names)), list(map(len, rows[1:])))
        order = np.argsort(row := np.concatenate(rows), kind="stable")
        return cls(
            row[order].searchsorted(np.arange(length + 1)),
            Column(attributes[order], names),
            Column(np.concatenate(codes)[order], values),
        )

    @cached_property
    def rows(self) -> Indices:
        """Return the row number of each cell."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def counts(self) -> Counter[str]:
        """Return the number of filled cells of each attribute."""
        counts = np.bincount(self.attributes.codes, minlength=len(self.attributes.values))
        return Counter(dict(zip(self.attributes.values, counts.tolist(), strict=True)))

    def of_rows(self, rows: Indices) -> "SparseCells":
        """Return only these rows, in the order given."""
        sizes = self.starts[rows + 1] - self.starts[rows]
        starts = np.append(0, np.cumsum(sizes))
        places = np.repeat(self.starts[rows] - starts[:-1], sizes) + np.arange(starts[-1])
        return self._select(starts, places)

    def without(self, names: Collection[str]) -> "SparseCells":
        """Return the same rows without the cells of these attributes."""
        stays = np.array([name not in names for name in self.attributes.values], bool)
        places = np.flatnonzero(stays[self.attributes.codes])
        return self._select(places.searchsorted(self.starts), places)

    def _select(self, starts: Indices, places: Indices) -> "SparseCells":
        """Return the cells at `places`, divided into rows by `starts`."""
        attributes = replace(self.attributes, codes=self.attributes.codes[places])
        return SparseCells(starts, attributes, replace(self.cells, codes=self.cells.codes[places]))

    def columns(self, names: Collection[str]) -> dict[str, Column]:
        """Return these attributes as dense columns, as a batch holds them."""
        order = np.argsort(self.attributes.codes, kind="stable")
        bounds = self.attributes.codes[order].searchsorted(
            np.arange(len(self.attributes.values) + 1)
        )
        columns = {}
        for name, (start, end) in zip(self.attributes.values, pairwise(bounds), strict=True):
            if name in names:
                filled = self.cells.of_rows(order[start:end])
                codes = np.full_like(self.starts[1:], NO_CLAIM)
                codes[self.rows[order[start:end]]] = filled.codes
                columns[name] = Column(codes, filled.values)
        return columns

    def records(self) -> Iterator[dict[str, Value]]:
        """Yield each row as a dictionary from attribute to value."""
        names, cells = cells_of(self.attributes), cells_of(self.cells)
        for start, end in pairwise(self.starts.tolist()):
            yield dict(zip(names[start:end], cells[start:end], strict=True))


def named_attributes(
    config: Config, model: RecordModel | None = None, held: Iterable[str] = ()
) -> KnownNames:
    """Return the attributes that the model, the config or a hold names, which cannot be stacked."""
    constrained = (
        field.attribute for rule in parse_constraints(config.constraints) for field in rule.fields
    )
    ignored = (name for _, name in Ignored.of(config).source_attributes)
    return KnownNames(
        [*(model.attributes if model else ()), *configured_attributes(config), *constrained],
        [*ignored, *held],
    )


def fuse_sparse(
    fuser: Fuser,
    batch: Batch,
    sparse: SparseCells,
    named: KnownNames,
    overrides: Sequence[OverrideChange],
    facts: Mapping[str, AcceptedFacts],
) -> dict[str, FusedRecord]:
    """Fuse sparse records, with the same result as `Fuser.fuse_batch`.

    The batch holds the `named` attributes, and `sparse` holds all the others.
    """
    stacked = fuser.claimed(_stacked(batch, sparse), {})
    names = cells_of(stacked.columns[_ATTRIBUTE], stacked.starts[:-1])
    stacked = replace(stacked, columns={_VALUE: stacked.columns[_VALUE]})
    claims = fuser.claims(stacked)
    if of_stacked := tie_points(claims.values()):
        # An entity's ties go to one record, so each of the two parts must know those of the other.
        of_named = tie_points(fuser.claims(fuser.prepare(batch, facts)[0]).values())
        ranking = break_ties(replace(stacked, tie_points=of_stacked + of_named), claims)[_VALUE]
        claims[_VALUE] = replace(claims[_VALUE], ranking=ranking)
        batch = replace(batch, tie_points=of_stacked)
    fused = fuser.fuse_batch(batch, [o for o in overrides if named.knows(o.attribute)], facts)
    others = [o for o in overrides if not named.knows(o.attribute)]
    _add_stacked_cells(fused, stacked, names, claims.get(_VALUE), others)
    return fused


def _add_stacked_cells(
    fused: Mapping[str, FusedRecord],
    stacked: Batch,
    names: Sequence[str],
    claims: Claims | None,
    overrides: Sequence[OverrideChange],
) -> None:
    """Add the stacked cells to the fused records. `names` has the attribute of each cell."""
    refs = refs_of(stacked)
    for pair, value, evidence in zip(*likeliest_cells(claims, refs), strict=True) if claims else ():
        record = fused[stacked.cluster_ids[pair]]
        if value is not None:
            record.values[names[pair]] = value
        record.evidence[names[pair]] = evidence
    for record in fused.values():
        record.values = dict(sorted(record.values.items()))
        record.evidence = dict(sorted(record.evidence.items()))
    pairs = zip(stacked.cluster_ids, names, strict=True) if overrides else ()
    place = {pair: number for number, pair in enumerate(pairs)}
    for override in sorted(overrides, key=lambda override: override.stamp):
        if entity := fused.get(override.cluster_id):
            attribute = entity.spelling_of(override.attribute)
            cell = Cell(claims, place.get((override.cluster_id, attribute)))
            apply_override(entity, attribute, override, cell, refs)


def _stacked(batch: Batch, sparse: SparseCells) -> Batch:
    """Build a batch with a row for each cell, and a cluster for each cluster and attribute."""
    clusters = cluster_of_rows(batch)[sparse.rows]
    pairs = clusters * len(sparse.attributes.values) + sparse.attributes.codes
    order = np.argsort(pairs, kind="stable")
    firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    ids = [batch.cluster_ids[cluster] for cluster in clusters[order[firsts]].tolist()]
    bare = replace(batch, columns={}, value_times={})
    cells = sparse.cells.of_rows(order)
    return replace(
        bare.of_rows(sparse.rows[order], ids, np.append(firsts, len(order))),
        columns={
            _VALUE: Column.recoded(cells.codes, cells.values),
            _ATTRIBUTE: sparse.attributes.of_rows(order),
        },
    )
