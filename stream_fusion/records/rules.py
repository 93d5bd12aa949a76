"""Implements the rules that choose an attribute's value in place of the model."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_fusion.core.config import RuleConfig
from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.core.json_codec import as_text
from stream_fusion.records.batch import Times
from stream_fusion.records.claims import REAL, Claims
from stream_fusion.records.config_lookup import source_ranks
from stream_fusion.records.validity import is_listed
from stream_fusion.values.folding import repair
from stream_fusion.values.parsed import order_keys, possible_dates
from stream_fusion.values.quantities import base_quantity

Merit = NDArray[Any]  # Per row. The highest wins.

_DIGITS = re.compile(r"\d+")
_FLAGS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)


def rows_by_rule(claims: Claims, settings: RuleConfig) -> Indices:
    """Return for each cluster the row that the rules take the value from.

    Of the leading rows, the one with precedence chooses the value, and the value's best spelling
    chooses the row.
    """
    leading, candidates = leading_rows(claims, settings), claims.ranking.candidate_of_row
    winners = claims.best_rows(leading, claims.ranking.precedence)
    agrees = candidates == candidates[winners][claims.cluster_of_row]
    return claims.best_rows(leading & agrees, claims.best_spelled)


def leading_rows(claims: Claims, settings: RuleConfig) -> Flags:
    """Flag the rows that are best by the rules, if any, and have or tie with the best score."""
    return claims.tied_for_first(*(MERITS[rule](claims, settings) for rule in settings.rules))


def recency(times: Times) -> Indices:
    """Rank the times, so that a later one is higher. Only ranks from one call compare."""
    order = np.lexsort((times["sequence"].ravel(), times["time"].ravel()))
    ranks = np.empty(len(order), np.intp)
    ranks[order] = GroupIndex.runs(
        times["time"].ravel()[order], times["sequence"].ravel()[order]
    ).of
    return ranks.reshape(times.shape)


def _source_priority(claims: Claims, settings: RuleConfig) -> Merit:
    """Rank each row by its source's place in the list. Unlisted sources come last."""
    sources = claims.batch.sources
    return np.array([*source_ranks(settings, sources.values), 0]).take(sources.codes)


def _newest(claims: Claims, _: RuleConfig) -> Merit:
    return recency(claims.times)


def _oldest(claims: Claims, _: RuleConfig) -> Merit:
    return -recency(claims.times)


def _most_frequent(claims: Claims, _: RuleConfig) -> Merit:
    """Rank each row by the votes for its value."""
    return claims.per_row(claims.votes, 0)


def _longest(claims: Claims, _: RuleConfig) -> Merit:
    """Rank each row by the length of its text, or by the number of items in its list."""
    lengths = [
        0 if value is None else len(value if isinstance(value, list) else repair(as_text(value)))
        for value in claims.values
    ]
    return np.array([*lengths, 0]).take(claims.column.codes)


def _prefer(claims: Claims, _: RuleConfig) -> Merit:
    """Rank each row by its value's place in the preferred list. Other values come last."""
    reader, merit = claims.reader, np.zeros(len(claims.parsed))
    values = list(reader.settings(claims.name).values)
    preferred = reader.parse(claims.name, values)
    flags = [_FLAGS.get(as_text(value).lower()) for value in values]
    if None not in flags and reader.domain(claims.name).kind.name != "exact":
        # Sources write a flag in many ways, and without a kind nothing else pools them.
        said = (as_text(claims.column.values[code]) for code in claims.ranking.spelling.tolist())
        ranks = {flag: len(flags) - flags.index(flag) for flag in flags}
        merit[:] = [ranks.get(_FLAGS.get(text.lower()), 0) for text in said]
    for rank in reversed(range(len(preferred))):
        merit[is_listed(claims.parsed, preferred[rank : rank + 1])] = len(preferred) - rank
    return claims.per_row(merit, 0)


def _min(claims: Claims, _: RuleConfig) -> Merit:
    return _extremes(claims, -1)


def _max(claims: Claims, _: RuleConfig) -> Merit:
    return _extremes(claims, 1)


def _extremes(claims: Claims, sign: int) -> Merit:
    """Rank each row by its value: the highest first for a `sign` of 1, the lowest for -1."""
    places, is_ordered = _places(claims)
    return claims.per_row(np.where(is_ordered, sign * places, -np.inf), -np.inf)


def _median(claims: Claims, _: RuleConfig) -> Merit:
    """Flag the rows whose value has at most half of the votes on either side. Two may tie."""
    places, is_ordered = _places(claims)
    cells = GroupIndex(claims.cluster_of_candidate, len(claims.batch.cluster_ids))
    return claims.per_row(cells.is_median(places, claims.votes * is_ordered), False)


def _places(claims: Claims) -> tuple[Floats, Flags]:
    """Return each candidate's sort key, and whether it takes part in the order.

    Numbers, quantities, times and versions have an order. A cell with none is sorted as text.
    """
    parsed, cluster = claims.parsed, claims.cluster_of_candidate
    cells = GroupIndex(cluster, len(claims.batch.cluster_ids))
    values = [claims.values[code] for code in claims.ranking.spelling.tolist()]
    counts = (claims.tier_of_candidate == REAL) & np.array(
        [value is not None for value in values], bool
    )
    keys = order_keys(parsed, cells.sum(parsed["is_dated"] & counts)[cluster] > 0)
    if unordered := np.flatnonzero(counts & np.isnan(keys) & parsed["is_dated"]).tolist():
        keys[unordered] = possible_dates([values[place] for place in unordered]).mean(axis=0)
    for place in np.flatnonzero(counts & np.isnan(keys) & ~parsed["is_dated"]).tolist():
        if (text := as_text(values[place])).isdecimal():
            keys[place] = float(text)
    is_open = counts & (cells.sum(counts & ~np.isnan(keys))[cluster] == 0)
    if places := np.flatnonzero(is_open & (cells.sum(counts)[cluster] > 1)).tolist():
        sizes, units = zip(
            *(base_quantity(as_text(values[place])) for place in places), strict=True
        )
        # Only quantities of one dimension compare. A cell that has others is sorted as text.
        own = GroupIndex(cluster[places], cells.size)
        is_mixed = own.distinct(GroupIndex.by_value(units).of)[own.of] > 1
        keys[places] = np.where(is_mixed, np.nan, sizes)
    has_key = counts & ~np.isnan(keys)
    is_by_text = cells.sum(has_key)[cluster] == 0
    texts = {place: _natural(as_text(values[place])) for place in np.flatnonzero(is_by_text)}
    keys[sorted(texts, key=texts.__getitem__)] = np.arange(len(texts))
    return np.nan_to_num(keys), np.where(is_by_text, counts, has_key)


def _natural(text: str) -> str:
    """Return a natural sort key, by which `9 kg` comes before `10 kg`."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), text.casefold())


MERITS: dict[str, Callable[[Claims, RuleConfig], Merit]] = {
    "source_priority": _source_priority,
    "newest": _newest,
    "oldest": _oldest,
    "most_frequent": _most_frequent,
    "longest": _longest,
    "prefer": _prefer,
    "min": _min,
    "max": _max,
    "median": _median,
}
