"""Rules that choose an attribute's value in place of the model."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

import msgspec
import numpy as np

from stream_fusion.config import AttributeConfig
from stream_fusion.json_codec import decode
from stream_fusion.records.batch import Indices, Value
from stream_fusion.records.claims import Claims
from stream_fusion.records.names import KnownNames
from stream_fusion.records.text import as_text


def rows_by_rule(claims: Claims, settings: AttributeConfig) -> Indices:
    """Per cluster, the row that a rule takes the value from. The model's order settles ties."""
    merit = _MERITS[settings.rule](claims, settings)
    likelihood = -claims.ranking.candidate_of_row
    return claims.best_rows(claims.claimed, claims.real, merit, likelihood, claims.best_spelled)


def unions(claims: Claims) -> list[list[Value]]:
    """Per cluster, each item of its records' lists once, in sorted order."""
    items = [_items(value) for value in claims.column.values]
    rows = np.flatnonzero(claims.real)
    codes = claims.column.codes[rows].tolist()
    merged = []
    for start, end in pairwise(np.searchsorted(rows, claims.batch.starts).tolist()):
        distinct = {key: item for code in set(codes[start:end]) for key, item in items[code]}
        merged.append([distinct[key] for key in sorted(distinct)])
    return merged


def _items(value: Value) -> list[tuple[tuple[str, bool], Value]]:
    """A list's items with their sort keys. Any other value is a list of one."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(msgspec.DecodeError, RecursionError):
            parsed = decode(value)  # A list in a CSV cell.
            value = value if any(isinstance(item, list | dict) for item in parsed) else parsed
    listed = value if isinstance(value, list) else [value]
    trimmed = [item.strip() if isinstance(item, str) else item for item in listed]
    return [
        ((as_text(item), isinstance(item, str)), item) for item in trimmed if item not in (None, "")
    ]


def _source_priority(claims: Claims, settings: AttributeConfig) -> Indices:
    merit = {source: rank for rank, source in enumerate(reversed(settings.sources), 1)}
    sources, usual = claims.batch.sources, KnownNames(settings.sources).usual
    return np.array([*(merit.get(usual(name), 0) for name in sources.values), 0])[sources.codes]


def _newest(claims: Claims, _: AttributeConfig) -> Indices:
    return claims.batch.recency


def _most_frequent(claims: Claims, _: AttributeConfig) -> Indices:
    return claims.per_row(np.bincount(claims.ranking.candidate_of_row[claims.claimed]), 0)


def _longest(claims: Claims, _: AttributeConfig) -> Indices:
    lengths = [
        len(value if isinstance(value, list) else as_text(value)) for value in claims.column.values
    ]
    return np.array([*lengths, 0])[claims.column.codes]


_MERITS: dict[str | None, Callable[[Claims, AttributeConfig], Indices]] = {
    "source_priority": _source_priority,
    "newest": _newest,
    "most_frequent": _most_frequent,
    "longest": _longest,
}
