"""Learns what sources leave unsaid: the unit of a bare number, or that a date is only its year."""

from collections.abc import Callable
from datetime import date
from typing import Any

import numpy as np
from msgspec.structs import replace

from stream_fusion.core.group_index import Flags, Floats, GroupIndex
from stream_fusion.records.batch import NO_CLAIM, Batch
from stream_fusion.records.cells import Cells
from stream_fusion.records.domains import ClaimReader, Domain
from stream_fusion.values.dates import SECONDS_A_DAY
from stream_fusion.values.kinds import interpret
from stream_fusion.values.numbers import HUNDREDTHS
from stream_fusion.values.parsed import is_real

_MIN_CLUSTERS = 8
_NEARLY_ALL = 0.9
_MIN_AGREEMENT = 1 / 3
_SCALE = 10
_MIN_EXCESS = 0.3  # Of first days that another source makes more exact, over other days.
_STANDARD_ERRORS = 3
_TIMES_CHANCE = 2


class _Claims:
    """Holds the real claims that have a magnitude, among the values flagged by `is_kept`."""

    def __init__(self, batch: Batch, cells: Cells, is_kept: Flags) -> None:
        codes = cells.codes[cells.spellings.of]
        is_kept = is_kept & is_real(cells.parsed) & ~np.isnan(cells.parsed["magnitude"])
        kept = is_kept[codes]
        self.codes = codes[kept]
        self.magnitudes = cells.parsed["magnitude"][self.codes]
        self.clusters = cells.clusters.of[cells.claims.of[kept]]
        self.sources = batch.sources.codes[cells.rows[kept]]

    def beside(self, amounts: Flags | Floats, key: Any = 0) -> Floats:
        """Sum for each claim the amounts of the claims in its cell that have the same key."""
        keys = np.unique(np.broadcast_to(key, len(self.codes)), return_inverse=True)[1]
        alike = GroupIndex.by(self.clusters.astype(np.int64) << 32 | keys)
        return np.asarray(alike.sum(amounts)[alike.of])

    def are_many(self, among: Flags) -> bool:
        """Return whether the flagged claims cover enough clusters to be evidence."""
        return len(np.unique(self.clusters[among])) >= _MIN_CLUSTERS

    def sources_that(self, test: Callable[[Flags], bool], among: Flags) -> list[int]:
        """Return the sources that have enough flagged claims, and whose claims pass the test."""
        named, counts = np.unique(self.sources[among], return_counts=True)
        frequent = named[(counts >= _MIN_CLUSTERS) & (named != NO_CLAIM)].tolist()
        return [source for source in frequent if test(self.sources == source)]


def with_omissions(reader: ClaimReader, batch: Batch, name: str) -> Domain:
    """Return the attribute's domain, with the omitted unit or date padding that it shows."""
    domain = reader.domains[name]
    if domain.kind.name == "number":
        return _with_unit(domain, batch, name, reader.cells(batch, name))
    if domain.kind.name == "time":
        cells = reader.cells(batch, name)
        has_day = cells.parsed["is_dated"] & (cells.parsed["details"][:, 0] != 0)
        claims = _Claims(batch, cells, has_day)
        return _with_padding(domain, batch, claims) if len(claims.codes) else domain
    return domain


def _with_unit(domain: Domain, batch: Batch, name: str, cells: Cells) -> Domain:
    """Return the domain with the unit of its bare numbers, if the claims show one.

    Bare numbers have the column's unit if they equal the numbers that state it, or are rare.
    """
    units = cells.parsed["details"][:, 0]
    claims = _Claims(batch, cells, np.ones(len(units), bool))
    units = units[claims.codes]
    if not claims.are_many(units != 0):
        return domain
    hashes, counts = np.unique(units[units != 0], return_counts=True)
    is_bare, is_stated = units == 0, units == hashes[counts.argmax()]
    example = batch.columns[name].values[cells.origins[claims.codes[is_stated.argmax()]]]
    unit = interpret(domain.kind, example).details[0]
    # Among several currencies, a bare amount may be in any.
    if unit not in HUNDREDTHS and len(hashes) > 1:
        return domain
    sizes = np.abs(claims.magnitudes)  # Brackets leave the sign open.
    stated = claims.beside(is_stated * sizes) / np.maximum(claims.beside(is_stated), 1)
    is_compared = is_bare & (stated > 0) & (sizes > 0)
    # A source that rounds otherwise or is often wrong still has the unit.
    is_near = (sizes < _SCALE * stated) & (stated < _SCALE * sizes)

    def has_other_scale(of_source: Flags) -> bool:
        compared = is_compared & of_source
        return claims.are_many(compared) and is_near[compared].mean() < _MIN_AGREEMENT

    others = claims.sources_that(has_other_scale, is_compared)
    is_other = np.isin(claims.sources, others)
    if claims.are_many(same_scale := is_compared & ~is_other):
        is_shown = (claims.beside(is_stated, sizes)[same_scale] > 0).mean() >= _MIN_AGREEMENT
    else:
        is_shown = is_stated.mean() > _NEARLY_ALL
    if not is_shown:
        return domain
    # Labels and new sources are read as most bare numbers are.
    if is_other[is_bare].sum() > is_bare.sum() / 2:
        rest = claims.sources[is_bare & ~is_other & (claims.sources != NO_CLAIM)]
        return _changed(domain, batch, np.unique(rest).tolist(), unit=unit)
    return _changed(_for_all(domain, unit=unit), batch, others, unit=None)


def _with_padding(domain: Domain, batch: Batch, claims: _Claims) -> Domain:
    """Return the domain, noting the sources that pad a year or a month to its first day."""
    ordinals = (claims.magnitudes // SECONDS_A_DAY).astype(np.int64)
    days = (ordinals - date(1970, 1, 1).toordinal()).astype("M8[D]")
    years, months = days.astype("M8[Y]"), days.astype("M8[M]")
    is_midnight = claims.magnitudes % SECONDS_A_DAY == 0
    for field, periods, is_first, length in (
        ("pads_years", years, days == years, 365),
        ("pads_months", months, (days == months) & (days != years), 30),
    ):
        pads = _test_of_padding(claims, days, periods, is_first & is_midnight, length)
        sources = claims.sources_that(pads, is_first)
        if pads(~np.isin(claims.sources, sources)):
            domain = _for_all(domain, **{field: True})
        domain = _changed(domain, batch, sources, **{field: True})
    return domain


def _test_of_padding(
    claims: _Claims, days: Any, periods: Any, is_first: Flags, length: int
) -> Callable[[Flags], bool]:
    """Return a function that tells whether the flagged claims pad dates to a first day.

    A padded day is too frequent, and other sources give a later day in its period. They confirm a
    day that really is frequent, such as the start of contracts, like any other.
    """
    if not claims.are_many(is_first):
        return lambda _: False
    everyone = np.ones(len(days), bool)
    rivals = claims.beside(everyone) - 1
    in_period = claims.beside(everyone, periods) - claims.beside(everyone, days)
    # Beside a padded day, a real one would seem refined too.
    is_plain = (rivals > 0) & (claims.beside(days == periods) == 0)
    # The share of rivals tells more among many sources, and any rival where most of them pad.
    measures = in_period / np.maximum(rivals, 1), in_period > 0
    usual = np.array([measure[is_plain].mean() if is_plain.any() else 0 for measure in measures])

    def pads(of_sources: Flags) -> bool:
        tested = is_first & of_sources & (rivals > 0)
        if not claims.are_many(tested & (in_period > 0)):
            return False
        error = np.sqrt(usual * (1 - usual) / len(np.unique(claims.clusters[tested])))
        excess = np.array([measure[tested].mean() for measure in measures]) - usual
        is_refined = (excess > np.maximum(_MIN_EXCESS, _STANDARD_ERRORS * error)).any()
        return bool(is_refined and is_first[of_sources].mean() > _TIMES_CHANCE / length)

    return pads


def _for_all(domain: Domain, **changes: Any) -> Domain:
    """Apply the changes to the domain's kind, and to the kind of every source."""
    kinds = {source: replace(kind, **changes) for source, kind in domain.source_kinds.items()}
    return replace(domain, kind=replace(domain.kind, **changes), source_kinds=kinds)


def _changed(domain: Domain, batch: Batch, sources: list[int], **changes: Any) -> Domain:
    """Apply the changes to the kinds of these sources only."""
    kinds = dict(domain.source_kinds)
    for source in map(batch.sources.values.__getitem__, sources):
        kinds[source] = replace(kinds.get(source, domain.kind), **changes)
    kept = {source: kinds[source] for source in sorted(kinds) if kinds[source] != domain.kind}
    return replace(domain, source_kinds=kept)
