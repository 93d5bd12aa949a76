"""How far each record breaks a denial constraint."""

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
    """A value for each row. A placeholder is not known."""

    is_known: Flags
    canonical: Indices
    details: Indices
    magnitudes: Floats

    @classmethod
    def of(cls, cells: Cells) -> "Operand":
        return cls.read(cells.parsed, cells.spread(cells.codes[cells.spellings.of], -1))

    @classmethod
    def constant(cls, text: str, kind: Kind) -> "Operand":
        return cls.read(parse_uncached([text], kind), np.zeros(1, np.intp))

    @classmethod
    def read(cls, parsed: ParsedValues, codes: Indices) -> "Operand":
        padded = np.concatenate((parsed, np.zeros(1, parsed.dtype)))
        is_known = (codes >= 0) & ~padded["is_placeholder"][codes]
        forms, details = padded["canonical"][codes], padded["details"][codes]
        return cls(is_known, forms, details, order_keys(padded)[codes])

    def at(self, rows: Indices) -> "Operand":
        return Operand(
            self.is_known[rows], self.canonical[rows], self.details[rows], self.magnitudes[rows]
        )


@dataclass(frozen=True)
class Table:
    """The attributes of a batch that constraints name."""

    starts: Indices
    cluster_of_row: Indices
    operands: dict[str, Operand]
    kinds: dict[str, Kind]

    def violations_within_cluster(self, constraint: Constraint) -> Floats:
        """Per row: the share of its cluster's records with which it breaks the constraint."""
        rows = np.arange(len(self.cluster_of_row))
        if len({field.record for field in constraint.fields}) == 1:
            return self._breaks(constraint, rows, rows).astype(np.float64)
        first = self.starts[self.cluster_of_row]
        size = np.diff(self.starts)[self.cluster_of_row]
        partners = np.minimum(size, _MAX_PARTNERS)
        own = np.repeat(rows, partners)
        turn = np.arange(len(own)) - (np.cumsum(partners) - partners)[own]
        other = first[own] + turn * size[own] // partners[own]
        broken = self._breaks(constraint, own, other) | self._breaks(constraint, other, own)
        return GroupIndex(own, len(rows)).sum(broken & (own != other)) / partners

    def violations_of_index(self, constraint: Constraint, number: int, index: Counts) -> Floats:
        """Per row: the share of training's clusters that contradict it on a dependency."""
        if (keys := self.dependency_keys(constraint, number)) is None:
            return np.zeros(len(self.cluster_of_row))
        is_known, given, whole = keys
        claims = index.of(given)
        return is_known * (claims - index.of(whole)) / (claims + 1)

    def dependency_keys(
        self, constraint: Constraint, number: int
    ) -> tuple[Flags, Indices, Indices] | None:
        """Per row: whether all is known, a hash of the left side, and a hash of both sides."""
        if not (sides := constraint.dependency):
            return None
        implied = self.operands[sides[1]]
        is_known, given = implied.is_known, np.full(len(implied.canonical), number)
        for name in sides[0]:
            is_known = is_known & self.operands[name].is_known
            given = mix(given, self.operands[name].canonical)
        return is_known, given, mix(given, implied.canonical)

    def _breaks(self, constraint: Constraint, *records: Indices) -> Flags:
        holds = np.ones(len(records[0]), bool)
        for predicate in constraint.predicates:
            holds &= self._holds(predicate, records)
        return holds

    def _holds(self, predicate: Predicate, records: tuple[Indices, ...]) -> Flags:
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
