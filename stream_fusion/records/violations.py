"""Measures how far each record violates a denial constraint."""

import operator
from dataclasses import dataclass

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.records.cells import Cells
from stream_fusion.records.constraints import Constraint, Field, Predicate
from stream_fusion.records.vocabulary import Counts, mix
from stream_fusion.values.meaning import Kind
from stream_fusion.values.parsed import ParsedValues, are_compatible, order_keys, parse_uncached

_MAX_PARTNERS = 32  # In a larger cluster, a record is compared with this many, evenly spread.
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Operand:
    """Holds one side of a comparison, with a value for each row. A placeholder is unknown."""

    is_known: Flags
    canonical: Indices
    details: Indices
    magnitudes: Floats

    @classmethod
    def of(cls, cells: Cells) -> "Operand":
        """Return the operand for an attribute's cells."""
        return cls.read(cells.parsed, cells.spread(cells.codes[cells.spellings.of], -1))

    @classmethod
    def constant(cls, text: str, kind: Kind) -> "Operand":
        """Return an operand of one row, which holds the parsed constant."""
        return cls.read(parse_uncached([text], kind), np.zeros(1, np.intp))

    @classmethod
    def read(cls, parsed: ParsedValues, codes: Indices) -> "Operand":
        """Return the operand for these indexes into `parsed`. An index of -1 is unknown."""
        found = parsed.take(codes) if len(parsed) else np.zeros(len(codes), parsed.dtype)
        is_known = (codes >= 0) & ~found["is_placeholder"]
        return cls(is_known, found["canonical"], found["details"], order_keys(found))

    def at(self, rows: Indices) -> "Operand":
        """Return only these rows."""
        return Operand(
            self.is_known[rows], self.canonical[rows], self.details[rows], self.magnitudes[rows]
        )


@dataclass(frozen=True)
class Table:
    """Holds the attributes of a batch that constraints name, and evaluates the constraints."""

    starts: Indices
    cluster_of_row: Indices
    operands: dict[str, Operand]
    kinds: dict[str, Kind]

    def violations_within_cluster(self, constraint: Constraint) -> Floats:
        """Return the share of its cluster's records with which each row breaks the rule.

        For a constraint on one record, the share is 0 or 1.
        """
        rows = np.arange(len(self.cluster_of_row))
        if len({field.record for field in constraint.fields}) == 1:
            return self._breaks(constraint, rows, rows).astype(np.float64)
        first = self.starts[self.cluster_of_row]
        size = np.diff(self.starts)[self.cluster_of_row]
        partners = np.minimum(size, _MAX_PARTNERS)
        row = np.repeat(rows, partners)
        partner_number = np.arange(len(row)) - (np.cumsum(partners) - partners)[row]
        other = first[row] + partner_number * size[row] // partners[row]
        broken = self._breaks(constraint, row, other) | self._breaks(constraint, other, row)
        return GroupIndex(row, len(rows)).sum(broken & (row != other)) / partners

    def violations_of_index(self, constraint: Constraint, number: int, index: Counts) -> Floats:
        """Return the share of training's clusters that contradict each row on a dependency."""
        if (keys := self.dependency_keys(constraint, number)) is None:
            return np.zeros(len(self.cluster_of_row))
        is_known, given, whole = keys
        claims = index.of(given)
        return is_known * (claims - index.of(whole)) / (claims + 1)

    def dependency_keys(
        self, constraint: Constraint, number: int
    ) -> tuple[Flags, Indices, Indices] | None:
        """Return the keys by which the index counts a dependency, or None if it is none.

        For each row, they are whether all its values are known, a hash of the left side, and a hash
        of both sides.
        """
        if not (sides := constraint.dependency):
            return None
        implied = self.operands[sides[1]]
        is_known, given = implied.is_known, np.full(len(implied.canonical), number)
        for name in sides[0]:
            is_known = is_known & self.operands[name].is_known
            given = mix(given, self.operands[name].canonical)
        return is_known, given, mix(given, implied.canonical)

    def _breaks(self, constraint: Constraint, *records: Indices) -> Flags:
        """Flag each row, or pair of rows, that satisfies all of the constraint's predicates."""
        holds = np.ones(len(records[0]), bool)
        for predicate in constraint.predicates:
            holds &= self._holds(predicate, records)
        return holds

    def _holds(self, predicate: Predicate, records: tuple[Indices, ...]) -> Flags:
        """Flag each row, or pair of rows, whose values are known and satisfy the predicate."""
        left, right = (
            self.operands[side.attribute].at(records[side.record])
            if isinstance(side, Field)
            else Operand.constant(side, self.kinds[predicate.left.attribute])
            for side in (predicate.left, predicate.right)
        )
        if predicate.operator in _ORDERINGS:
            result: Flags = _ORDERINGS[predicate.operator](left.magnitudes, right.magnitudes)
        else:
            is_same = left.canonical == right.canonical
            is_same &= are_compatible(left.details, right.details)
            result = is_same == (predicate.operator == "=")
        return result & left.is_known & right.is_known
