"""Finds the relations to ignore: one that feeds an ignored attribute holds the same values."""

from collections.abc import Collection

import numpy as np

from stream_fusion.core.config import Config
from stream_fusion.facts.claims import Claim
from stream_fusion.facts.columns import Extractions
from stream_fusion.values.folding import caseless


def ignored_relations(config: Config) -> frozenset[str]:
    """Return the caseless names of the relations that feed an ignored attribute."""
    ignored = {name for name, settings in config.attributes.items() if settings.ignore}
    fed = config.facts.attributes.items()
    return frozenset(caseless(relation) for relation, name in fed if name in ignored)


def uses_relation(claim: Claim, relations: Collection[str]) -> bool:
    """Return whether the claim or its first step has one of these relations.

    The first step counts too, because the second step of a query quotes it.
    """
    steps = (claim, claim.via) if claim.via else (claim,)
    return bool(relations) and any(caseless(step.relation) in relations for step in steps)


def without_relations(extractions: Extractions, relations: Collection[str]) -> Extractions:
    """Return the extractions that use none of these relations."""
    is_used = extractions.relation.pair(extractions.via).array(
        lambda pair: uses_relation(Claim("", pair[0], "", pair[1]), relations), bool
    )
    return extractions.take(np.flatnonzero(~is_used))
