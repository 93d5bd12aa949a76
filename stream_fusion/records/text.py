"""Values as text, for the places that have no JSON types."""

from stream_fusion.json_codec import encode_sorted
from stream_fusion.records.batch import Value


def as_text(value: Value) -> str:
    """Text as it is, and anything else as JSON.

    >>> as_text("00501"), as_text(501), as_text(["golf", "jazz"])
    ('00501', '501', '["golf","jazz"]')
    """
    return value if isinstance(value, str) else encode_sorted(value).decode()
