"""Compares the fused records of the same entities under other models or another config."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import merge
from itertools import groupby
from typing import Literal, NamedTuple
from zlib import crc32

from stream_fusion.core.json_codec import as_text
from stream_fusion.core.names import name_key
from stream_fusion.fusion.fused import AcceptedFact, Evidence, FusedRecord
from stream_fusion.values.meaning import Value

Change = Literal["changed", "respelled", "added", "removed"]
Pair = tuple[FusedRecord | None, FusedRecord | None]  # These are one entity's old and new record.

_NO_ENTITY = FusedRecord("", 0, "", {}, {}, {})


class Cell(NamedTuple):
    """Holds one side of a difference. All fields are empty if that side has no value."""

    value: Value | None = None
    confidence: float | None = None
    sources: tuple[str, ...] = ()  # For a fact, these are its extractors.


class Difference(NamedTuple):
    """Describes one value or fact that differs between an entity's old and new record."""

    cluster_id: str
    attribute: str  # For a fact, this is its relation.
    is_fact: bool
    change: Change
    old: Cell
    new: Cell


@dataclass
class Summary:
    """Accumulates the counts, examples and mean confidences of one attribute or relation."""

    cells: int = 0  # This counts the cells that have a value on either side.
    changes: Counter[Change] = field(default_factory=Counter)
    examples: list[Difference] = field(default_factory=list)
    _totals: list[float] = field(default_factory=lambda: [0.0, 0.0])
    _counts: list[int] = field(default_factory=lambda: [0, 0])

    def count(self, *confidences: float | None) -> None:
        """Count one cell with its old and new confidence, either of which may be None."""
        self.cells += 1
        for side, confidence in enumerate(confidences):
            if confidence is not None:
                self._totals[side] += confidence
                self._counts[side] += 1

    @property
    def confidences(self) -> list[float | None]:
        """Return the old and the new mean confidence, or None for a side without values."""
        return [
            total / count if count else None
            for total, count in zip(self._totals, self._counts, strict=True)
        ]


class Comparison:
    """Finds the differences between old and new fused records, and summarizes them."""

    def __init__(self, examples: int) -> None:
        self._examples = examples
        self._spellings: dict[str, str] = {}
        self.renamed: set[tuple[str, str]] = set()  # Each pair is an old and a new attribute name.
        self.entities = self.changed_entities = 0
        self.attributes: dict[str, Summary] = defaultdict(Summary)
        self.relations: dict[str, Summary] = defaultdict(Summary)

    def differences(self, pairs: Iterable[Pair]) -> Iterator[Difference]:
        """Yield the differences in each pair. The summaries are complete once all are consumed."""
        for old, new in filter(any, pairs):
            sides = old or _NO_ENTITY, new or _NO_ENTITY
            name = sides[0].cluster_id or sides[1].cluster_id
            found = [*self._value_differences(name, *sides), *self._fact_differences(name, *sides)]
            self.entities += 1
            self.changed_entities += bool(found)
            for difference in found:
                summaries = self.relations if difference.is_fact else self.attributes
                summary = summaries[difference.attribute]
                summary.changes[difference.change] += 1
                examples = sorted([*summary.examples, difference], key=_sampling_key)
                summary.examples = examples[: self._examples]
            yield from found

    def _value_differences(
        self, name: str, old: FusedRecord, new: FusedRecord
    ) -> Iterator[Difference]:
        """Yield the differences between one entity's old and new attribute values.

        Attributes are matched by name key, because a model or config may spell a name differently.
        """
        former = {
            name_key(old_name): old_name for old_name in old.values.keys() - new.values.keys()
        }
        names = [
            (
                new_name if new_name in old.values else former.pop(name_key(new_name), new_name),
                new_name,
            )
            for new_name in new.values
        ]
        for was, now in [*names, *((old_name, old_name) for old_name in former.values())]:
            if was != now:
                self.renamed.add((was, now))
            before, after = old.values.get(was), new.values.get(now)
            old_evidence = None if before is None else old.evidence[was]
            new_evidence = None if after is None else new.evidence[now]
            if (attribute := now) not in self.attributes:
                attribute = self._spellings.setdefault(name_key(now), now)
            confidences = (
                evidence.confidence if evidence else None
                for evidence in (old_evidence, new_evidence)
            )
            self.attributes[attribute].count(*confidences)
            if before != after or type(before) is not type(after):
                cells = _cell(before, old_evidence), _cell(after, new_evidence)
                yield Difference(
                    name, attribute, False, _change(old_evidence, new_evidence), *cells
                )

    def _fact_differences(
        self, name: str, old: FusedRecord, new: FusedRecord
    ) -> Iterator[Difference]:
        """Yield the differences between one entity's old and new facts."""
        for relation in sorted(old.facts.keys() | new.facts.keys()):
            for before, after in _paired(old.facts.get(relation, []), new.facts.get(relation, [])):
                self.relations[relation].count(before.confidence, after.confidence)
                if before.value != after.value:
                    change: Change = "respelled" if before.value else "added"
                    change = change if after.value else "removed"
                    yield Difference(name, relation, True, change, before, after)


def side_by_side(old: Iterable[FusedRecord], new: Iterable[FusedRecord]) -> Iterator[Pair]:
    """Pair old and new records by cluster id, with None for a missing side.

    Both inputs must be sorted by cluster id.
    """
    sides = (
        ((record.cluster_id, 0, record) for record in old),
        ((record.cluster_id, 1, record) for record in new),
    )
    for _, entries in groupby(merge(*sides), lambda entry: entry[0]):
        found = {side: record for _, side, record in entries}
        yield found.get(0), found.get(1)


def _change(old: Evidence | None, new: Evidence | None) -> Change:
    """Classify a difference. A value is only respelled if a record supports both versions."""
    if not (old and new):
        return "removed" if old else "added"
    is_union = "union" in (old.rule, new.rule)
    return "changed" if is_union or set(old.records).isdisjoint(new.records) else "respelled"


def _cell(value: Value | None, evidence: Evidence | None) -> Cell:
    """Return a value with the confidence and the distinct sources from its evidence."""
    if not evidence:
        return Cell()
    sources = dict.fromkeys(ref.source for ref in evidence.records if ref.source)
    return Cell(value, evidence.confidence, tuple(filter(None, sources)))


def _paired(old: list[AcceptedFact], new: list[AcceptedFact]) -> Iterator[tuple[Cell, Cell]]:
    """Pair old and new facts that share a spelling. An unmatched fact gets an empty cell."""

    def cell(fact: AcceptedFact | None) -> Cell:
        return Cell(fact.object, fact.probability, fact.extractors) if fact else Cell()

    left, kept = {fact.object: fact for fact in old}, {fact.object for fact in new}
    for fact in new:
        spellings = (fact.object, *(text for text in fact.spellings if text not in kept))
        yield cell(next((left.pop(text) for text in spellings if text in left), None)), cell(fact)
    yield from ((cell(fact), Cell()) for fact in left.values())


def _sampling_key(difference: Difference) -> tuple[bool, int]:
    """Return a sort key that samples examples pseudo-randomly, with respellings last.

    The key is a hash, so the sample does not depend on the order of the entities.
    """
    drawn = difference.cluster_id, difference.attribute, difference.old.value, difference.new.value
    return difference.change == "respelled", crc32(as_text(drawn).encode())
