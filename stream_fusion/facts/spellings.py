"""Works out which claims state the same fact, and how that fact is best spelled."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from stream_fusion.core.group_index import GroupIndex
from stream_fusion.facts.claims import Claim, Extraction
from stream_fusion.facts.schema import Schema
from stream_fusion.values.folding import caseless
from stream_fusion.values.meaning import Kind
from stream_fusion.values.parsed import QUALITY_WEIGHT, ValueParser
from stream_fusion.values.pooling import pool, pool_keys

_PARSER = ValueParser()


class FactKey(NamedTuple):
    """Identifies a fact. All the fields but the subjects are caseless.

    The first four fields name a *slot*: a question to which the object is one answer.
    """

    root: str
    via: tuple[str, ...]  # The first step's relation and object; empty for a first step.
    subject: str
    relation: str
    object: str


class Spellings:
    """Groups the objects of each slot into facts, as a cell's values are pooled into candidates.

    Texts that differ only in case are always one *variant*, because some extractors write in lower
    case.
    """

    def __init__(self, extractions: Sequence[Extraction], schema: Schema) -> None:
        self._schema, self._caseless = schema, cache(caseless)
        self._fact_of: dict[FactKey, FactKey] = {}  # By variant.
        self._variants: dict[tuple[object, ...], list[FactKey]] = defaultdict(list)  # By slot.
        self._identities: dict[tuple[object, ...], dict[object, FactKey]] = {}
        self.text: dict[FactKey, str] = {}  # By variant.
        # A second step's slot depends on the fact that its first step belongs to.
        firsts = self._add([claim for claim in extractions if not claim.via])
        seconds = self._add([claim for claim in extractions if claim.via])
        self.variants = [next(seconds if claim.via else firsts) for claim in extractions]
        self.facts = list(map(self._fact_of.__getitem__, self.variants))

    def variant_of(self, claim: Claim) -> FactKey:
        """Return the extracted variant that means the same as the claim, or else its own key."""
        return self._extracted(self._key_of(claim), claim.object)

    def fact_of(self, variant: FactKey) -> FactKey:
        """Return the key of the variant's fact, which is the key of that fact's best variant."""
        return self._fact_of.get(variant, variant)

    def _key_of(self, claim: Claim) -> FactKey:
        """Return the claim's caseless key, with its first step resolved to an extracted fact."""
        form, via = self._caseless, claim.via
        if via is None:
            return FactKey(
                claim.subject, (), claim.subject, form(claim.relation), form(claim.object)
            )
        first = FactKey(via.subject, (), via.subject, form(via.relation), form(via.object))
        first = self.fact_of(self._extracted(first, via.object))
        return FactKey(
            via.subject, first[3:], claim.subject, form(claim.relation), form(claim.object)
        )

    def _extracted(self, key: FactKey, text: str) -> FactKey:
        """Return the variant in the key's slot that means the same as `text`, or else the key."""
        slot, identity = key[:4], self._schema.identity
        if key in self._fact_of or slot not in self._variants:
            return key
        if slot not in self._identities:
            variants = self._variants[slot]
            self._identities[slot] = {identity(v.relation, self.text[v]): v for v in variants}
        return self._identities[slot].get(identity(key.relation, text), key)

    def _add(self, extractions: list[Extraction]) -> Iterator[FactKey]:
        """Register and pool the extractions' variants, and return each extraction's variant."""
        keys = list(map(self._key_of, extractions))
        said: dict[FactKey, list[str]] = defaultdict(list)
        for key, extraction in zip(keys, extractions, strict=True):
            said[key].append(extraction.object)
        variants = sorted(said)
        for key in variants:
            self._variants[key[:4]].append(key)
            self._fact_of[key], self.text[key] = key, preferred(said[key])
        by_kind: dict[Kind, list[FactKey]] = defaultdict(list)
        for key in variants:
            if len(self._variants[key[:4]]) > 1:
                by_kind[self._schema.kind_of(key.relation)].append(key)
        for kind, competing in by_kind.items():
            self._pool(competing, [len(said[key]) for key in competing], kind)
        return iter(keys)

    def _pool(self, variants: list[FactKey], counts: list[int], kind: Kind) -> None:
        """Point the variants that mean the same at the best of them, by quality and frequency."""
        parsed = _PARSER.parse([self.text[key] for key in variants], kind)
        slot = GroupIndex.by_value(key[:4] for key in variants).of
        order = np.lexsort((pool_keys(parsed), slot))
        pools = pool(slot[order], parsed, order)
        if pools.size < len(variants):
            scores = QUALITY_WEIGHT * parsed["quality"].astype(np.float64) + np.log(counts)
            best = order[pools.best(scores[order])][pools.of]
            for place, head in zip(order.tolist(), best.tolist(), strict=True):
                self._fact_of[variants[place]] = variants[head]


def preferred(texts: Iterable[str]) -> str:
    """Choose among texts that differ in case and spacing: one with capitals, then the commonest.

    >>> preferred(["menlo park", "menlo park", "MENLO PARK", "Menlo Park "])
    'Menlo Park'
    """
    distinct = set(texts := list(map(str.strip, texts)))
    if len(distinct) == 1:
        return distinct.pop()
    counts = Counter(texts)
    return min(
        counts, key=lambda text: (text.islower(), -counts[text], text.isupper(), len(text), text)
    )
