"""The features that choose among a value's spellings, and what they tell about a record."""

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.features.linear import (
    Features,
    SparseFeatures,
    Weights,
    contributions,
    is_highest,
    total,
)
from stream_fusion.records.group_index import GroupIndex

Merits = dict[str, Floats]  # By attribute: each spelling's score.


def spelling_features(context: FeatureContext, attribute: str) -> Features:
    cells, statistics = context.cells[attribute], context.statistics
    votes, size = cells.spelling_votes, cells.spellings.size
    claims, volume = cells.spellings.of, (1 / np.sqrt(votes, dtype=np.float64))[cells.spellings.of]
    places, layouts = context.batch_sources.place_of_row[cells.rows], context.layouts[cells.rows]
    return {
        "votes": np.log(votes),
        "most votes": is_highest(cells.candidates, votes),
        "format bigrams": cells.bigrams(cells.codes),
        "formats": context.shape_sparse_features(cells, GroupIndex(np.arange(size), size)),
        "sources": SparseFeatures(
            claims, places, volume, size, len(statistics.source_index.places) + 1
        ),
        "system of record": cells.spellings.max(context.is_authority[cells.rows]),
        "record formats": SparseFeatures(claims, layouts, volume, size, statistics.layouts.width),
    }


def spelling_merits(context: FeatureContext, weights: dict[str, Weights]) -> Merits:
    merits = {}
    for name, cells in context.cells.items():
        parts = (
            contributions(spelling_features(context, name), weights[name])
            if len(cells.rows)
            else {}
        )
        merits[name] = total(parts, cells.spellings.size).round(9)
    return merits


def truth_likeness(context: FeatureContext, merits: Merits) -> Floats:
    """Per row: the chance, by its spellings alone, that it is the record which the truth follows.

    A record's telltale dates thus vouch for its plain numbers, even where no source is named.
    """
    chances = np.zeros(len(context.cluster_of_row))
    for name in context.statistics.partners:
        cells = context.cells[name]
        rivals = GroupIndex(cells.clusters.of[cells.candidates.of], cells.clusters.size)
        chances[cells.rows] += (rivals.softmax(merits[name]) / cells.spelling_votes)[
            cells.spellings.of
        ]
    return chances
