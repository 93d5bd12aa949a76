"""Works out which claims state the same fact, and how that fact is best spelled."""

from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from stream_fusion.core.group_index import GroupIndex, Indices
from stream_fusion.facts.claims import Claim, Triple, relation_key
from stream_fusion.facts.columns import Encoded, Extractions, group_by, one_of_each
from stream_fusion.facts.schema import Schema
from stream_fusion.values.folding import caseless
from stream_fusion.values.parsed import QUALITY_WEIGHT, ValueParser
from stream_fusion.values.pooling import pool, pool_keys

_PARSER = ValueParser()
_NO_STEP: tuple[str, ...] = ()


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

    def __init__(self, extractions: Extractions, schema: Schema) -> None:
        self._schema = schema
        self._identities: dict[tuple[object, ...], dict[object, FactKey]] = {}
        via = extractions.via.map(lambda _: _NO_STEP)
        if any(extractions.via.values):
            # A second step's slot depends on the fact that its first step belongs to.
            rows = np.flatnonzero(~extractions.via.array(bool, bool))
            via = extractions.via.map(Spellings(extractions.take(rows), schema)._step_of).sorted()
        relation = _relation_names(extractions, schema).sorted()
        object_ = extractions.object.map(caseless).sorted()
        key: list[Encoded[Any]] = [extractions.root, via, extractions.subject.sorted()]
        key += relation, object_
        variants = group_by(*(column.codes for column in key))
        rows = one_of_each(variants)
        self.variant_of_extraction = variants.of
        # These have a row for each variant, in order of key.
        self.key_columns = [Encoded(column.codes[rows], column.values) for column in key]
        self.texts = preferred(variants, extractions.object)
        self.heads = self._pool(variants.count())  # The best variant of the same fact.

    @cached_property
    def text(self) -> dict[FactKey, str]:
        """Return the preferred text of each variant."""
        return dict(zip(self.keys, self.texts.tolist(), strict=True))

    @cached_property
    def keys(self) -> list[FactKey]:
        """Return the key of each variant."""
        return list(map(FactKey, *(column.tolist() for column in self.key_columns)))

    @cached_property
    def _fact_of(self) -> dict[FactKey, FactKey]:
        return dict(zip(self.keys, Encoded(self.heads, self.keys).tolist(), strict=True))

    @cached_property
    def _variants(self) -> dict[tuple[object, ...], list[FactKey]]:
        """Return the variants of each slot."""
        return {slot: list(keys) for slot, keys in groupby(self.keys, lambda key: key[:4])}

    @cached_property
    def _relations(self) -> dict[tuple[str, bool, str], str]:
        """Return the names that `_relation_names` chose, by root, step and key."""
        return {(k.root, bool(k.via), relation_key(k.relation)): k.relation for k in self.keys}

    def variant_of(self, claim: Claim) -> FactKey:
        """Return the extracted variant that means the same as the claim, or else its own key."""
        return self._extracted(claim.root, self._step_of(claim.via), claim)

    def fact_of(self, variant: FactKey) -> FactKey:
        """Return the key of the variant's fact, which is the key of that fact's best variant."""
        return self._fact_of.get(variant, variant)

    def _step_of(self, via: Triple | None) -> tuple[str, ...]:
        """Return the relation and object of the fact that a first step belongs to."""
        return self.fact_of(self._extracted(via.subject, _NO_STEP, via))[3:] if via else _NO_STEP

    def _extracted(self, root: str, via: tuple[str, ...], triple: Triple) -> FactKey:
        """Return the variant in the triple's slot that means the same as it, or else its key."""
        name = self._schema.name_of(triple.relation)
        relation = self._relations.get((root, bool(via), relation_key(name)), name)
        key = FactKey(root, via, triple.subject, relation, caseless(triple.object))
        slot, identity = key[:4], self._schema.identity
        if key in self._fact_of or slot not in self._variants:
            return key
        if slot not in self._identities:
            variants = self._variants[slot]
            self._identities[slot] = {identity(v.relation, self.text[v]): v for v in variants}
        return self._identities[slot].get(identity(key.relation, triple.object), key)

    def _pool(self, counts: Indices) -> Indices:
        """Point the variants that mean the same at the best of them, by quality and frequency."""
        slots = group_by(*(column.codes for column in self.key_columns[:4]))
        has_rivals, heads = slots.count()[slots.of] > 1, np.arange(len(counts))
        kinds = self.key_columns[3].map(self._schema.kind_of)
        for code in np.unique(kinds.codes[has_rivals]).tolist():
            rivals = np.flatnonzero(has_rivals & (kinds.codes == code))
            texts = self.texts.take(rivals)
            parsed = _PARSER.parse(list(texts.values), kinds.values[code])
            order = np.lexsort((pool_keys(parsed)[texts.codes], slots.of[rivals]))
            rivals, codes = rivals[order], texts.codes[order]
            pools = pool(slots.of[rivals], parsed, codes)
            quality = parsed["quality"].astype(np.float64)[codes]
            best = pools.best(QUALITY_WEIGHT * quality + np.log(counts[rivals]))
            heads[rivals] = rivals[best][pools.of]
        return heads


def spelling_rank(relation: str) -> tuple[bool, str]:
    """Return a sort key for the spellings of one relation, which puts underscores first."""
    return "_" not in relation, relation


def _relation_names(extractions: Extractions, schema: Schema) -> Encoded[str]:
    """Return each row's relation in one spelling for its root's first steps, and one for the rest.

    A relation that the schema names has that spelling for all roots.
    """
    names = extractions.relation.map(schema.name_of)
    keys = names.map(relation_key)
    if len(keys.values) == len(names.values):
        return names
    ranked = names.map(spelling_rank).sorted()
    groups = group_by(extractions.root.codes, extractions.via.array(bool), keys.codes)
    first = ranked.codes[groups.best(-ranked.codes)]
    return Encoded(first, [name for _, name in ranked.values]).take(groups.of)


def preferred(groups: GroupIndex, texts: Encoded[str]) -> Encoded[str]:
    """Choose among each group's texts, which differ in case and spacing.

    One with capitals is preferred, and then the commonest.

    >>> texts = Encoded.of(["menlo park", "menlo park", "MENLO PARK", "Menlo Park "])
    >>> preferred(GroupIndex.by_value("aaaa"), texts).tolist()
    ['Menlo Park']
    """
    texts = texts.map(str.strip)
    chosen = groups.common(texts.codes)
    if (chosen[groups.of] == texts.codes).all():
        return Encoded(chosen, texts.values)
    alike = groups.split(texts.codes)
    group, codes = alike.common(groups.of), alike.common(texts.codes)
    rivals = np.flatnonzero(np.bincount(group)[group] > 1)
    spelled = Encoded(codes, texts.values).take(rivals)
    ties = spelled.map(lambda text: (text.isupper(), len(text), text)).sorted().codes
    ranks = ties, -alike.count()[rivals], spelled.array(str.islower), group[rivals]
    rivals = rivals[np.lexsort(ranks)]
    winners = rivals[np.diff(group[rivals], prepend=-1) > 0]
    chosen[group[winners]] = codes[winners]
    return Encoded(chosen, texts.values)
