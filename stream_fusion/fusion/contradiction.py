"""Detects whether the sources have come to contradict an override since it was made.

An override keeps only short digests of the values that its steward saw, so that no deleted value
lives on in it.
"""

from collections.abc import Iterable, Mapping
from zlib import crc32

from stream_fusion.core.json_codec import as_text
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.evidence import MAX_ALTERNATIVES
from stream_fusion.fusion.fused import Alternative
from stream_fusion.values.folding import caseless
from stream_fusion.values.meaning import Value


def digests(values: Iterable[Value | None]) -> str | None:
    """Return the digests of these values as text for an override's `seen`, or None if empty."""
    return " ".join(sorted({_digest(_folded(value)) for value in values})) or None


def is_contradicted(
    override: OverrideChange,
    candidates: Mapping[int, Alternative],
    candidate_of_text: Mapping[str, int],
) -> bool:
    """Return whether no source agrees with an override, and the sources may have changed since.

    They count as unchanged only if the steward is known to have seen what they now say. An override
    with `source_values` is never contradicted, because it lapses instead.
    """
    claimed = {_folded(text): candidate for text, candidate in candidate_of_text.items()}
    claimed |= {_folded(other.value): candidate for candidate, other in candidates.items()}
    override_values = [
        override.value,
        *(override.value if isinstance(override.value, list) else ()),
    ]
    if override.source_values is not None or any(
        _folded(value) in claimed for value in override_values
    ):
        return False
    by_digest = {_digest(text): candidate for text, candidate in claimed.items()}
    seen = set(map(by_digest.get, (override.seen or "").split()))
    shown = list(candidates)[:MAX_ALTERNATIVES]
    return bool(shown) and (None in seen or not seen.issuperset(shown))


def _folded(value: Value | None) -> str:
    return "" if value is None else caseless(as_text(value))


def _digest(text: str) -> str:
    return f"{crc32(text.encode()) % 2**16:04x}"
