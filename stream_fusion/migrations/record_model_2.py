"""Converts a stored record model of format 2 to format 3."""

from typing import Any

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.migrations.record_model_1 import Arrays

_DOMAIN_FIELDS = {
    "dummies": "placeholders",
    "source_dummies": "source_placeholders",
    "has_misfits": "checks_kind",
    "news": "change_chances",
}
# Format 3 lacks these features. Each one's weight goes to the feature that says nearly the same,
# times a factor. Between two candidates, log votes differ about three times as much as shares do.
_MERGED_FEATURES = {
    "votes": ("vote_share", 3),
    "spelling_votes": ("vote_share", 3),
    "trusted_share": ("vote_share", 1),
    "most_spelling_votes": ("most_votes", 1),
}
# It lacks these too. They changed next to no result, so their weights are dropped.
_DROPPED_FEATURES = {
    "record_wins",
    "best_record_wins",
    "completeness",
    "common_words",
    "similar_claims",
}


def upgrade(content: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Return the model's content and arrays as format 3 has them.

    Scoring no longer uses general values, the variance of trust, or some of the features.
    """
    del arrays["trust_variance"]
    for number, attribute in enumerate(content["attributes"]):
        del arrays[f"{number}.general_values"], arrays[f"{number}.links"]
        attribute["domain"] = {
            _DOMAIN_FIELDS.get(field, field): value for field, value in attribute["domain"].items()
        }
        arrays[f"{number}.weights"] = _merge_features(attribute, arrays[f"{number}.weights"])
    return content, arrays


def _merge_features(attribute: dict[str, Any], stored: Floats) -> Floats:
    """Rewrite the attribute's stages with the features of format 3, and return its weights.

    The weights are stored end to end: the spelling's, the prior ones, and then each stage's.
    """
    start = sum(attribute["spelling"].values()) + sum(attribute["prior_weights"].values())
    kept = [stored[:start]]
    for stage, widths in enumerate(attribute["stages"]):
        weights: dict[str, Floats] = {}
        for feature, width in widths.items():
            if feature not in _DROPPED_FEATURES:
                target, factor = _MERGED_FEATURES.get(feature, (feature, 1))
                weights[target] = weights.get(target, 0) + factor * stored[start : start + width]
            start += width
        attribute["stages"][stage] = {feature: len(part) for feature, part in weights.items()}
        kept += weights.values()
    return np.concatenate(kept)
