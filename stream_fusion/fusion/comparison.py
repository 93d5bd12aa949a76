"""How the same entities differ under other models or another config."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import merge
from itertools import groupby
from typing import Literal, NamedTuple
from zlib import crc32

from stream_fusion.core.json_codec import as_text
from stream_fusion.fusion.fused import AcceptedFact, Evidence, FusedRecord
from stream_fusion.records.names import name_key
from stream_fusion.values.meaning import Value

Change = Literal["changed", "respelled", "added", "removed"]
Pair = tuple[FusedRecord | None, FusedRecord | None]  # One entity, now and then.

_NO_ENTITY = FusedRecord("", 0, "", {}, {}, {})


class Cell(NamedTuple):
    value: Value | None = None
    confidence: float | None = None
    sources: tuple[str, ...] = ()  # Or a fact's extractors.


class Difference(NamedTuple):
    cluster_id: str
    attribute: str  # Or a fact's relation.
    is_fact: bool
    change: Change
    old: Cell
    new: Cell


@dataclass
class Summary:
    """Of one attribute, or one relation."""

    cells: int = 0  # That have a value on either side.
    changes: Counter[Change] = field(default_factory=Counter)
    examples: list[Difference] = field(default_factory=list)
    _totals: list[float] = field(default_factory=lambda: [0.0, 0.0])
    _counts: list[int] = field(default_factory=lambda: [0, 0])

    def count(self, *confidences: float | None) -> None:
        self.cells += 1
        for side, confidence in enumerate(confidences):
            if confidence is not None:
                self._totals[side] += confidence
                self._counts[side] += 1

    @property
    def confidences(self) -> list[float | None]:
        """The old and the new mean."""
        return [t / n if n else None for t, n in zip(self._totals, self._counts, strict=True)]


class Comparison:
    def __init__(self, examples: int) -> None:
        self._examples = examples
        self._spellings: dict[str, str] = {}
        self.renamed: set[tuple[str, str]] = set()  # Attributes: the old and the new spelling.
        self.entities = self.changed_entities = 0
        self.attributes: dict[str, Summary] = defaultdict(Summary)
        self.relations: dict[str, Summary] = defaultdict(Summary)

    def differences(self, pairs: Iterable[Pair]) -> Iterator[Difference]:
        """The summaries are whole once these have all been taken."""
        for old, new in filter(any, pairs):
            sides = old or _NO_ENTITY, new or _NO_ENTITY
            name = sides[0].cluster_id or sides[1].cluster_id
            found = [*self._of_values(name, *sides), *self._of_facts(name, *sides)]
            self.entities += 1
            self.changed_entities += bool(found)
            for each in found:
                summary = (self.relations if each.is_fact else self.attributes)[each.attribute]
                summary.changes[each.change] += 1
                summary.examples = sorted([*summary.examples, each], key=_lot)[: self._examples]
            yield from found

    def _of_values(self, name: str, old: FusedRecord, new: FusedRecord) -> Iterator[Difference]:
        """A model or config may spell an attribute anew."""
        former = {name_key(each): each for each in old.values.keys() - new.values.keys()}
        names = [(n if n in old.values else former.pop(name_key(n), n), n) for n in new.values]
        for was, now in [*names, *((each, each) for each in former.values())]:
            if was != now:
                self.renamed.add((was, now))
            before, after = old.values.get(was), new.values.get(now)
            why_before = None if before is None else old.evidence[was]
            why_after = None if after is None else new.evidence[now]
            if (attribute := now) not in self.attributes:
                attribute = self._spellings.setdefault(name_key(now), now)
            confidences = (why.confidence if why else None for why in (why_before, why_after))
            self.attributes[attribute].count(*confidences)
            if before != after or type(before) is not type(after):
                cells = _cell(before, why_before), _cell(after, why_after)
                yield Difference(name, attribute, False, _change(why_before, why_after), *cells)

    def _of_facts(self, name: str, old: FusedRecord, new: FusedRecord) -> Iterator[Difference]:
        for relation in sorted(old.facts.keys() | new.facts.keys()):
            for before, after in _paired(old.facts.get(relation, []), new.facts.get(relation, [])):
                self.relations[relation].count(before.confidence, after.confidence)
                if before.value != after.value:
                    change: Change = "respelled" if before.value else "added"
                    change = change if after.value else "removed"
                    yield Difference(name, relation, True, change, before, after)


def side_by_side(old: Iterable[FusedRecord], new: Iterable[FusedRecord]) -> Iterator[Pair]:
    """Both are in order of cluster id."""
    sides = (
        ((each.cluster_id, 0, each) for each in old),
        ((each.cluster_id, 1, each) for each in new),
    )
    for _, own in groupby(merge(*sides), lambda entry: entry[0]):
        found = {side: record for _, side, record in own}
        yield found.get(0), found.get(1)


def _change(old: Evidence | None, new: Evidence | None) -> Change:
    if not (old and new):
        return "removed" if old else "added"
    is_union = "union" in (old.rule, new.rule)
    return "changed" if is_union or set(old.records).isdisjoint(new.records) else "respelled"


def _cell(value: Value | None, why: Evidence | None) -> Cell:
    if not why:
        return Cell()
    sources = dict.fromkeys(each.source for each in why.records if each.source)
    return Cell(value, why.confidence, tuple(filter(None, sources)))


def _paired(old: list[AcceptedFact], new: list[AcceptedFact]) -> Iterator[tuple[Cell, Cell]]:
    def cell(fact: AcceptedFact | None) -> Cell:
        return Cell(fact.object, fact.probability, fact.extractors) if fact else Cell()

    left, kept = {fact.object: fact for fact in old}, {fact.object for fact in new}
    for fact in new:
        spellings = (fact.object, *(text for text in fact.spellings if text not in kept))
        yield cell(next((left.pop(text) for text in spellings if text in left), None)), cell(fact)
    yield from ((cell(fact), Cell()) for fact in left.values())


def _lot(difference: Difference) -> tuple[bool, int]:
    """Examples are drawn by chance, in any order of entities the same. Respellings come last."""
    drawn = difference.cluster_id, difference.attribute, difference.old.value, difference.new.value
    return difference.change == "respelled", crc32(as_text(drawn).encode())
