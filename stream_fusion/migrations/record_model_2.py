"""Converts a stored record model of format 2 to format 3."""

from typing import Any

from stream_fusion.migrations.record_model_1 import Arrays

_DOMAIN_FIELDS = {
    "dummies": "placeholders",
    "source_dummies": "source_placeholders",
    "has_misfits": "checks_kind",
    "news": "change_chances",
}


def upgrade(content: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Return the model's content and arrays as format 3 has them.

    Scoring no longer uses general values or the variance of trust. All learned weights stay.
    """
    del arrays["trust_variance"]
    for number, attribute in enumerate(content["attributes"]):
        del arrays[f"{number}.general_values"], arrays[f"{number}.links"]
        attribute["domain"] = {
            _DOMAIN_FIELDS.get(field, field): value for field, value in attribute["domain"].items()
        }
    return content, arrays
