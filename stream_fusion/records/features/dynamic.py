"""The features that depend on the previous stage's predictions."""

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.features.linear import Features
from stream_fusion.records.group_index import GroupIndex

Beliefs = dict[str, Floats]  # By attribute: each contested candidate's probability.


def dynamic_features(context: FeatureContext, beliefs: Beliefs) -> dict[str, Features]:
    partners = context.statistics.partners
    clusters = GroupIndex(context.cluster_of_row, len(context.batch.cluster_ids))
    wins = {name: _wins(context.cells[name], beliefs.get(name, np.zeros(0))) for name in partners}
    shares_of_winners = {name: clusters.share(won) for name, won in wins.items()}
    all_wins = sum(wins.values(), np.zeros(len(clusters.of)))
    features: dict[str, Features] = {}
    for attribute, belief in beliefs.items():
        cells = context.cells[attribute].contests
        together = np.zeros((len(belief), len(partners)))
        for place, name in enumerate(partners):
            if name != attribute:
                together[:, place] = cells.claims.sum(shares_of_winners[name][cells.rows])
        elsewhere = (all_wins - wins.get(attribute, 0))[cells.rows] / len(partners)
        features[attribute] = {
            "running value": belief,
            "co-occurrence": together,
            "wins of its records": cells.claims.sum(elsewhere) / cells.votes,
            "wins of its best record": cells.claims.max(elsewhere),
        }
    return features


def _wins(cells: Cells, belief: Floats) -> Floats:
    """Per row: the probability that it holds the attribute's value."""
    probabilities = cells.is_real.astype(np.float64)
    probabilities[cells.is_contested] = belief
    return cells.spread(probabilities[cells.claims.of])
