"""Finds the relations to ignore: one that feeds an ignored attribute holds the same values."""

from collections.abc import Collection

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.facts.claims import Claim, relation_key
from stream_fusion.facts.columns import Extractions
from stream_fusion.facts.schema import Schema


def ignored_relations(config: Config) -> frozenset[str]:
    """Return the keys of all names of the relations that feed an ignored attribute."""
    ignored = {relation_key(name) for name, given in config.attributes.items() if given.ignore}
    schema = Schema().under(config)
    fed = {schema.name_of(name) for name, feed in schema.feeds.items() if feed.attribute in ignored}
    return frozenset(key for key, name in schema.names.items() if name in fed)


def uses_relation(claim: Claim, relations: Collection[str]) -> bool:
    """Return whether the claim or its first step has one of these relations.

    The first step counts too, because the second step of a query quotes it.
    """
    steps = (claim, claim.via) if claim.via else (claim,)
    return bool(relations) and any(relation_key(step.relation) in relations for step in steps)


def without_relations(extractions: Extractions, relations: Collection[str]) -> Extractions:
    """Return the extractions that use none of these relations."""
    is_used = extractions.relation.pair(extractions.via).array(
        lambda pair: uses_relation(Claim("", pair[0], "", pair[1]), relations), bool
    )
    return extractions.take(np.flatnonzero(~is_used))
