"""Converts a stored record model of format 1 to format 2."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_fusion.values.kinds import KINDS

Arrays = dict[str, NDArray[Any]]

# Format 1 stored a feature's weights under its label.
_FEATURE_IDS = {
    "format bigrams": "format_bigrams",
    "formats": "formats",
    "distance from the other values": "value_distance",
    "running value": "running_value",
    "frequency in the column": "frequency",
    "the value itself": "value",
    "highest value": "highest",
    "lowest value": "lowest",
    "votes": "votes",
    "share of votes": "vote_share",
    "most votes": "most_votes",
    "votes for one spelling": "spelling_votes",
    "most votes for one spelling": "most_spelling_votes",
    "co-occurrence": "co_occurrence",
    "wins of its records": "record_wins",
    "wins of its best record": "best_record_wins",
    "completeness of its records": "completeness",
    "records spelled like the truth": "truth_likeness",
    "record formats": "record_formats",
    "distance from the other records": "record_distance",
    "constraints in the cluster": "cluster_violations",
    "constraints across clusters": "dataset_violations",
    "sources": "sources",
    "trusted votes": "trusted_votes",
    "trusted share of votes": "trusted_share",
    "system of record": "system_of_record",
    "common words": "common_words",
    "similar claims": "similar_claims",
}
# Format 2 pools more spellings. This weight picks among them without undoing what labels taught.
_QUALITY_WEIGHT = 0.5


def upgrade(content: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Return the model's content and arrays as format 2 has them.

    The parameters that format 2 added get values that do not change the model's accuracy.
    """
    trusts = []
    for number, attribute in enumerate(content["attributes"]):
        trusts.append(arrays[f"{number}.trust"])
        coverage = [*arrays.pop(f"{number}.coverage").tolist(), 0.0, 0.0]
        attribute["calibration"] = {"sharpness": 1.0, "is_tempered": False, "coverage": coverage}
        attribute |= {"wrong_values": 4.0, "similarity": {}}
        for name in ("general_values", "links", "confused_values", "base_rates", "corrections"):
            arrays[f"{number}.{name}"] = np.zeros(0, np.intp)
        # It has not learned which words are real among its numbers and times.
        kind = msgspec.to_builtins(KINDS[attribute.pop("kind")])
        attribute["domain"] = {"kind": kind, "has_misfits": kind.get("name") == "code"}
        attribute["spelling"] = {"quality": 1} | _by_id(attribute["spelling"])
        arrays[f"{number}.weights"] = np.append(_QUALITY_WEIGHT, arrays[f"{number}.weights"])
        attribute["prior_weights"] = _by_id(attribute.pop("untaught"))
        attribute["stages"] = list(map(_by_id, attribute["stages"]))
    arrays["copier_groups"] = arrays.pop("blocs")
    arrays["source_trust"] = np.mean(trusts, axis=0)
    arrays["trust_variance"] = np.zeros(len(trusts[0]))
    return content, arrays


def _by_id(widths: dict[str, int]) -> dict[str, int]:
    """Return the features' widths by id, given them by their labels in format 1."""
    return {_FEATURE_IDS[label]: width for label, width in widths.items()}
