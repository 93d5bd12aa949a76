"""Implements the six meta-classifiers of the paper's section 3.2.

They are two kinds of linear classifier, each over three nested sets of features.
"""

import numpy as np
from msgspec import Struct

from stream_fusion.core.group_index import Floats, Numbers
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.facts.claims import relation_key
from stream_fusion.facts.features import Features
from stream_fusion.facts.table import MIDDLE, FactTable

KINDS = ("logistic regression", "SVM")
FEATURE_SETS = ("confidences", "+ relation", "+ provenance")
NAMES = tuple(f"{kind}, {features}" for kind in KINDS for features in FEATURE_SETS)

_PROVENANCE = ("same document", "same offset", "document's share of slot")


class FeatureLayout(Struct, frozen=True):
    """Arranges the feature columns in blocks: votes, confidences, relations and provenance.

    Each of the first three blocks ends in a column for names that training did not see.
    """

    extractors: tuple[str, ...]
    relations: tuple[str, ...]
    ranks: Numbers  # Per extractor and confidence bin, as they were in training.

    @property
    def widths(self) -> tuple[int, int, int]:
        """Return how many columns each feature set takes, counted from the left."""
        confidences = 2 * (len(self.extractors) + 1)
        relations = confidences + len(self.relations) + 1
        return confidences, relations, relations + len(_PROVENANCE)

    def features(self, table: FactTable, provenance: Features) -> SparseFeatures:
        """Build the meta-classifiers' feature matrix, with a row for each fact."""
        new = len(self.extractors)
        column = {name: column for column, name in enumerate(self.extractors)}
        voter = table.per_vote(column, new).astype(np.intp)
        ranks = table.confidence_ranks(dict(zip(self.extractors, self.ranks, strict=True)))
        column = {table.schema.key_of(name): at for at, name in enumerate(self.relations)}
        relation = table.relation.array(
            lambda name: column.get(relation_key(name), len(self.relations))
        )
        facts = np.arange(len(table))
        blocks = [
            (table.fact_of_vote, voter, np.ones(len(voter))),
            (table.fact_of_vote, new + 1 + voter, ranks - MIDDLE),
            (facts, self.widths[0] + relation, np.ones(len(table))),
            *(
                (facts, np.full(len(table), place), provenance[name])
                for place, name in enumerate(_PROVENANCE, self.widths[1])
            ),
        ]
        rows, columns, amounts = map(np.concatenate, zip(*blocks, strict=True))
        return SparseFeatures(rows, columns, amounts, len(table), self.widths[-1])


class Stack(Struct, frozen=True):
    """Holds the fitted weights of the six meta-classifiers, and the layout of their features."""

    layout: FeatureLayout
    weights: Numbers  # A row per classifier.

    def margins(self, features: SparseFeatures) -> Floats:
        """Return a row of margins per fact, with a column per classifier. Above 0 means yes."""
        return np.column_stack([features.margins(weights) for weights in self.weights])
