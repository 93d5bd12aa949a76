"""Learns the placeholders that sources enter when they have no value.

A placeholder is far more frequent than the column's other values, yet tells nothing about the
entity. Other sources second (confirm) it little more often than they give it anyway, and what they
give instead is as varied as the column. A popular real value is seconded like any other. The same
test accepts values that only look like placeholders or invalid values.
"""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices, Numbers
from stream_fusion.records.batch import NO_CLAIM, Batch, Times
from stream_fusion.records.cells import Cells
from stream_fusion.records.domains import Domain
from stream_fusion.records.settings import SETTINGS
from stream_fusion.values.dates import SECONDS_A_DAY
from stream_fusion.values.parsed import ParsedValues, is_real, parse_uncached

_MAX_SUSPECTS = 50
# These have real values that are words: `calm`, `maybe`, `latest`, `present`.
_KINDS_WITH_WORDS = {"number", "boolean", "version", "time"}


@dataclass(frozen=True)
class _Claims:
    """Holds the claims of the cells in which another source has a claim too."""

    values: Indices  # Their hashes.
    sources: Indices
    clusters: Indices
    votes: Floats
    seconded: Floats  # The share of the other sources' votes that agree.
    is_real: Flags

    @classmethod
    def of(cls, batch: Batch, cells: Cells, times: Times) -> "_Claims":
        """Collect the claims, each with the share of the other sources that second it."""
        candidates, sources = cells.claims.of, batch.sources.codes[cells.rows]
        clusters, real = cells.clusters.of[candidates], cells.is_real[candidates]
        voters = np.where(sources == NO_CLAIM, len(batch.sources.values) + cells.rows, sources)
        by_voter = GroupIndex.by(candidates * (voters.max(initial=0) + 1) + voters)
        agreeing = cells.votes[candidates] - by_voter.sum(cells.claim_votes)[by_voter.of]
        all_real = cells.clusters.sum(cells.votes * cells.is_real)[clusters]
        others = np.where(real, all_real - 1, all_real + agreeing)
        # A value that replaces a real one, as a paid balance does, is no stand-in for a gap.
        kept = (others > 0.5) & ~times["is_change"][cells.rows]
        values = cells.parsed["identity"][cells.codes[cells.spellings.of]]
        seconded = agreeing / np.maximum(others, 0.5)
        parts: list[Numbers] = [values, sources, clusters, cells.claim_votes, seconded, real]
        return cls(*(part[kept] for part in parts))

    @cached_property
    def cluster_count(self) -> int:
        return GroupIndex.by(self.clusters).size

    @cached_property
    def distinct(self) -> int:
        """Return the number of distinct real values."""
        return GroupIndex.by(self.values[self.is_real]).size

    def highest_share(self, among: Flags) -> float:
        """Return the highest share that the flagged claims have of any source's real votes."""
        votes = np.bincount(self.sources[among] + 1, self.votes[among], len(self._real_votes))
        return float((votes / np.maximum(self._real_votes, 1e-9)).max())

    @cached_property
    def _real_votes(self) -> Numbers:
        """Return each source's real votes, after those that have no source."""
        return np.bincount(self.sources + 1, self.votes * self.is_real)

    def mean(self, amounts: Floats | Flags, among: Flags) -> float:
        """Return the vote-weighted mean of the amounts, over the flagged claims."""
        return float(self.votes[among] @ amounts[among] / max(self.votes[among].sum(), 1e-9))


def with_placeholders(
    domain: Domain, batch: Batch, name: str, cells: Cells, invalid: Indices, true: ParsedValues
) -> Domain:
    """Return the domain with its learned placeholders, and the values that proved real.

    `cells` must treat invalid values as real. `invalid` holds their hashes, and `true` holds the
    labels.
    """
    claims = _Claims.of(batch, cells, batch.times_of(name))
    placeholders, by_source = [], dict[str, tuple[int, ...]]()
    for value in _suspects(claims):
        if (sources := _sources_of_placeholder(claims, value, true)) is None:
            placeholders.append(value)
        for source in sorted(batch.sources.values[code] for code in sources or ()):
            by_source[source] = (*by_source.get(source, ()), value)
    accepted = set(_accepted(claims, cells, invalid, domain.kind.name in _KINDS_WITH_WORDS))
    accepted |= _first_days(cells, domain)
    # A label can be a placeholder copied from a record, but an invalid label that recurs is meant.
    labelled, counts = np.unique(true["identity"][true["is_invalid"]], return_counts=True)
    accepted |= set(labelled[counts > 1].tolist())
    return replace(
        domain,
        placeholders=tuple(placeholders),
        source_placeholders=by_source,
        accepted=tuple(sorted(accepted - set(placeholders))),
        checks_kind=bool((counts == 1).sum() <= max(SETTINGS.max_invalid_labels * len(true), 1)),
    )


def _first_days(cells: Cells, domain: Domain) -> set[int]:
    """Return the usual placeholder dates that are real, because all dates are 1 January.

    They must lie among the column's years, and be no more frequent than other dates.
    """
    claimed = cells.parsed[["identity", "magnitude", "is_dated", "is_placeholder"]]
    if domain.kind.name != "time" or not len(cells.rows):
        return set()
    dated = claimed[cells.codes[cells.spellings.of]]
    dated = dated[dated["is_dated"] & (dated["magnitude"] >= SECONDS_A_DAY)]
    days, real = (dated["magnitude"] // SECONDS_A_DAY).astype(int), ~dated["is_placeholder"]
    real_days = np.unique(days[real]).clip(max=date.max.toordinal())
    dates = list(map(date.fromordinal, real_days.tolist()))
    if len(dates) < SETTINGS.placeholder_min_distinct or (
        np.mean([day.month == day.day == 1 for day in dates]) < SETTINGS.convention_share
    ):
        return set()
    firsts = [date(year, 1, 1) for year in range(dates[0].year, dates[-1].year + 1)]
    most = SETTINGS.placeholder_frequency * real.sum() / len(dates)
    firsts = [day for day in firsts if (days == day.toordinal()).sum() <= most]
    plain = parse_uncached([day.isoformat() for day in firsts], domain.kind)
    seen = dated["identity"][~real & np.isin(days, [day.toordinal() for day in firsts])]
    return {*plain["identity"][plain["is_placeholder"]].tolist(), *seen.tolist()}


def _suspects(claims: _Claims) -> list[int]:
    """Return the frequent values that other sources second least often."""
    values = GroupIndex.by(claims.values[claims.is_real])
    if values.size < SETTINGS.placeholder_min_distinct:
        return []
    votes = claims.votes[claims.is_real]
    usual = claims.mean(claims.seconded, claims.is_real)
    shortfall = values.sum(votes * (usual - claims.seconded[claims.is_real]))
    counts = values.sum(votes)
    ranked = np.lexsort((-shortfall, counts < counts.max()))[:_MAX_SUSPECTS]
    hashes = values.common(claims.values[claims.is_real])
    return sorted(hashes[ranked[counts[ranked] >= SETTINGS.placeholder_min_clusters]].tolist())


def _sources_of_placeholder(claims: _Claims, value: int, true: ParsedValues) -> list[int] | None:
    """Return the sources for which the value is a placeholder, or None if it is for all."""
    has_value = claims.is_real & (claims.values == value)
    distinct = claims.distinct
    if claims.highest_share(has_value) < SETTINGS.placeholder_frequency / distinct:
        return []  # No group of sources gives it often enough either.
    if _is_often_true(claims, has_value, int((true["identity"] == value).sum()), len(true)):
        return []
    named, counts = np.unique(claims.sources[has_value], return_counts=True)
    sources = [
        source
        for source in named[
            (counts >= SETTINGS.placeholder_min_clusters) & (named != NO_CLAIM)
        ].tolist()
        if _is_placeholder(claims, has_value, claims.sources == source, distinct)
    ]
    rest = ~np.isin(claims.sources, sources)
    is_shared = len(sources) > 1 and not (has_value & rest).any()
    return None if is_shared or _is_placeholder(claims, has_value, rest, distinct) else sources


def _is_often_true(claims: _Claims, has_value: Flags, labels: int, all_labels: int) -> bool:
    """Return whether the labels have the value too often for it to be a placeholder."""
    share_of_clusters = len(np.unique(claims.clusters[has_value])) / claims.cluster_count
    return labels > 1 and labels / all_labels > share_of_clusters / 2


def _is_placeholder(claims: _Claims, has_value: Flags, of_sources: Flags, distinct: int) -> bool:
    """Return whether the value acts as a placeholder in the claims flagged by `of_sources`."""
    suspect, other = has_value & of_sources, claims.is_real & ~has_value & of_sources
    clusters = np.unique(claims.clusters[suspect])
    share = claims.mean(has_value, claims.is_real & of_sources)
    if (
        len(clusters) < SETTINGS.placeholder_min_clusters
        or share < SETTINGS.placeholder_frequency / distinct
    ):
        return False
    is_sole_source = np.ptp(claims.sources[of_sources]) == 0 and not of_sources.all()
    chance = claims.mean(
        has_value, claims.is_real & ~of_sources if is_sole_source else claims.is_real
    )
    seconded = (claims.mean(claims.seconded, suspect) - chance) / max(1 - chance, 1e-9)
    # This is how often these sources' other values would be seconded if nobody gave this one.
    usual = claims.mean(claims.seconded, other if other.any() else claims.is_real & ~has_value)
    usual = min(usual / max(1 - chance, 1e-9), 1)
    rivals = claims.is_real & ~has_value & ~(of_sources & is_sole_source)
    coincidence = _coincidence(claims, rivals)
    error = np.sqrt(max(usual * (1 - usual), 0.1) / len(clusters))
    return bool(
        usual - coincidence >= SETTINGS.min_usual_agreement
        and seconded < min(usual / 3, usual - SETTINGS.placeholder_z * error)
        # A value that nearly everyone has leaves no room to beat chance.
        and claims.mean(claims.seconded, suspect) < 0.8 * usual
        # Where a source says `UK` or `about 50`, the others say much the same every time.
        and _coincidence(claims, rivals & np.isin(claims.clusters, clusters))
        < SETTINGS.synonym_ratio * coincidence + SETTINGS.synonym_slack
    )


def _coincidence(claims: _Claims, among: Flags) -> float:
    """Return the probability that two of these claims from different clusters are equal."""
    values, clusters = GroupIndex.by(claims.values[among]), GroupIndex.by(claims.clusters[among])
    weights = clusters.share(claims.votes[among])
    within = GroupIndex.by(clusters.of * values.size + values.of).sum(weights)
    pairs = max(clusters.size * (clusters.size - 1), 1)
    return float(((values.sum(weights) ** 2).sum() - (within**2).sum()) / pairs)


def _accepted(claims: _Claims, cells: Cells, invalid: Indices, has_words: bool) -> list[int]:
    """Return the invalid values and known placeholders that are seconded like real values."""
    parsed = cells.parsed
    placeholders = parsed["identity"][~is_real(parsed) & ~np.isnan(parsed["magnitude"])]
    values = GroupIndex.by(claims.values)
    hashes, counts = values.common(claims.values), values.sum(claims.votes)
    seconded = values.sum(claims.votes * claims.seconded) / counts
    sightings = GroupIndex.by(values.of * (claims.clusters.max(initial=0) + 1) + claims.clusters)
    clusters = np.bincount(sightings.common(values.of), minlength=values.size)
    usual = max(claims.mean(claims.seconded, claims.is_real), SETTINGS.min_usual_agreement)
    # 1 January 1970 is a real date where it is no more frequent than other dates.
    is_ordinary = counts <= SETTINGS.placeholder_frequency * counts.sum() / max(values.size, 1)
    is_candidate = (
        np.isin(hashes, placeholders) & is_ordinary | np.isin(hashes, invalid) & has_words
    )
    is_accepted = (
        is_candidate & (clusters >= SETTINGS.accepted_min_clusters) & (seconded > 0.75 * usual)
    )
    return list(hashes[is_accepted].tolist())
