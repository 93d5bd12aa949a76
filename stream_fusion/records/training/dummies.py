"""Finds the values that sources enter when they have none, and clears those that only look so.

A dummy is far more frequent than the column's other values, yet tells nothing about the entity:
other sources second it little more often than they say it anyway, and what they say instead is as
varied as the column. A popular real value is seconded like any other.
"""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices, Numbers
from stream_fusion.records.batch import NO_CLAIM, Batch, Times
from stream_fusion.records.cells import Cells
from stream_fusion.records.domains import Domain
from stream_fusion.values.parsed import ParsedValues, is_real

_MIN_DISTINCT = 20  # Among fewer values, a source's favourite is a bias, which trust weighs.
_TIMES_THE_MEAN = 8
_MIN_CLUSTERS = 8
_MAX_SUSPECTS = 50
_MIN_USUAL_AGREEMENT = 0.4  # Where sources seldom agree, their disagreeing tells nothing.
_STANDARD_ERRORS = 3
_SYNONYM_RATIO, _SYNONYM_SLACK = 1.5, 0.005
_MIN_SIGHTINGS = 3  # For a misfit to be accepted.
_MAX_TRUE_MISFITS = 0.05
# These have real values that are words: `calm`, `maybe`, `latest`, `present`.
_KINDS_WITH_WORDS = {"number", "boolean", "version", "time"}


@dataclass(frozen=True)
class _Claims:
    """The claims in cells where another source speaks too."""

    values: Indices  # Their hashes.
    sources: Indices
    clusters: Indices
    votes: Floats
    seconded: Floats  # The share of the other sources' votes that agree.
    is_real: Flags

    @classmethod
    def of(cls, batch: Batch, cells: Cells, times: Times) -> "_Claims":
        candidates, sources = cells.claims.of, batch.sources.codes[cells.rows]
        clusters, real = cells.clusters.of[candidates], cells.is_real[candidates]
        speakers = np.where(sources == NO_CLAIM, len(batch.sources.values) + cells.rows, sources)
        own = GroupIndex.by(candidates * (speakers.max(initial=0) + 1) + speakers)
        agreeing = cells.votes[candidates] - own.sum(cells.claim_votes)[own.of]
        all_real = cells.clusters.sum(cells.votes * cells.is_real)[clusters]
        others = np.where(real, all_real - 1, all_real + agreeing)
        # A value that replaces a real one, as a paid balance does, is no stand-in for a gap.
        kept = (others > 0.5) & ~times["is_change"][cells.rows]
        values = cells.parsed["identity"][cells.codes[cells.spellings.of]]
        seconded = agreeing / np.maximum(others, 0.5)
        parts: list[Numbers] = [values, sources, clusters, cells.claim_votes, seconded, real]
        return cls(*(part[kept] for part in parts))

    def mean(self, amounts: Floats | Flags, among: Flags) -> float:
        return float(self.votes[among] @ amounts[among] / max(self.votes[among].sum(), 1e-9))


def with_dummies(
    domain: Domain, batch: Batch, name: str, cells: Cells, misfits: Indices, true: ParsedValues
) -> Domain:
    """`cells` takes the misfits for real, and `true` holds the labels."""
    claims = _Claims.of(batch, cells, batch.times_of(name))
    dummies, source_dummies = [], dict[str, tuple[int, ...]]()
    for value in _suspects(claims):
        if (sources := _sources_of_dummy(claims, value, true)) is None:
            dummies.append(value)
        for source in sorted(batch.sources.values[code] for code in sources or ()):
            source_dummies[source] = (*source_dummies.get(source, ()), value)
    accepted = set(_accepted(claims, cells, misfits, domain.kind.name in _KINDS_WITH_WORDS))
    # A label can be a dummy that was copied from a record, but a misfit that recurs is meant.
    labelled, counts = np.unique(true["identity"][true["is_misfit"]], return_counts=True)
    accepted |= set(labelled[counts > 1].tolist())
    return replace(
        domain,
        dummies=tuple(dummies),
        source_dummies=source_dummies,
        accepted=tuple(sorted(accepted - set(dummies))),
        has_misfits=bool((counts == 1).sum() <= max(_MAX_TRUE_MISFITS * len(true), 1)),
    )


def _suspects(claims: _Claims) -> list[int]:
    """The values that are least often seconded, of the frequent ones."""
    values = GroupIndex.by(claims.values[claims.is_real])
    if values.size < _MIN_DISTINCT:
        return []
    votes = claims.votes[claims.is_real]
    usual = claims.mean(claims.seconded, claims.is_real)
    shortfall = values.sum(votes * (usual - claims.seconded[claims.is_real]))
    counts = values.sum(votes)
    ranked = np.lexsort((-shortfall, counts < counts.max()))[:_MAX_SUSPECTS]
    hashes = values.common(claims.values[claims.is_real])
    return sorted(hashes[ranked[counts[ranked] >= _MIN_CLUSTERS]].tolist())


def _sources_of_dummy(claims: _Claims, value: int, true: ParsedValues) -> list[int] | None:
    """The sources for which the value is a dummy, or None if it is one for all."""
    says = claims.is_real & (claims.values == value)
    if _is_often_true(claims, says, int((true["identity"] == value).sum()), len(true)):
        return []
    distinct = len(np.unique(claims.values[claims.is_real]))
    named, counts = np.unique(claims.sources[says], return_counts=True)
    sources = [
        source
        for source in named[(counts >= _MIN_CLUSTERS) & (named != NO_CLAIM)].tolist()
        if _is_dummy(claims, says, claims.sources == source, distinct)
    ]
    rest = ~np.isin(claims.sources, sources)
    is_shared = len(sources) > 1 and not (says & rest).any()
    return None if is_shared or _is_dummy(claims, says, rest, distinct) else sources


def _is_often_true(claims: _Claims, says: Flags, labels: int, all_labels: int) -> bool:
    share_of_clusters = len(np.unique(claims.clusters[says])) / len(np.unique(claims.clusters))
    return labels > 1 and labels / all_labels > share_of_clusters / 2


def _is_dummy(claims: _Claims, says: Flags, speakers: Flags, distinct: int) -> bool:
    own, other = says & speakers, claims.is_real & ~says & speakers
    clusters = np.unique(claims.clusters[own])
    share = claims.mean(says, claims.is_real & speakers)
    if len(clusters) < _MIN_CLUSTERS or share < _TIMES_THE_MEAN / distinct:
        return False
    is_sole_source = np.ptp(claims.sources[speakers]) == 0 and not speakers.all()
    chance = claims.mean(says, claims.is_real & ~speakers if is_sole_source else claims.is_real)
    seconded = (claims.mean(claims.seconded, own) - chance) / max(1 - chance, 1e-9)
    # As the speakers' other values would be seconded if nobody gave this one.
    usual = claims.mean(claims.seconded, other if other.any() else claims.is_real & ~says)
    usual = min(usual / max(1 - chance, 1e-9), 1)
    rivals = claims.is_real & ~says & ~(speakers & is_sole_source)
    coincidence = _coincidence(claims, rivals)
    error = np.sqrt(max(usual * (1 - usual), 0.1) / len(clusters))
    return bool(
        usual - coincidence >= _MIN_USUAL_AGREEMENT
        and seconded < min(usual / 3, usual - _STANDARD_ERRORS * error)
        # A value that nearly everyone has leaves no room to beat chance.
        and claims.mean(claims.seconded, own) < 0.8 * usual
        # Where a source says `UK` or `about 50`, the others say much the same every time.
        and _coincidence(claims, rivals & np.isin(claims.clusters, clusters))
        < _SYNONYM_RATIO * coincidence + _SYNONYM_SLACK
    )


def _coincidence(claims: _Claims, among: Flags) -> float:
    """The chance that two of these claims, from different clusters, have the same value."""
    values, clusters = GroupIndex.by(claims.values[among]), GroupIndex.by(claims.clusters[among])
    weights = clusters.share(claims.votes[among])
    within = GroupIndex.by(clusters.of * values.size + values.of).sum(weights)
    pairs = max(clusters.size * (clusters.size - 1), 1)
    return float(((values.sum(weights) ** 2).sum() - (within**2).sum()) / pairs)


def _accepted(claims: _Claims, cells: Cells, misfits: Indices, has_words: bool) -> list[int]:
    """Misfits and known dummies that sources second as they do real values."""
    parsed = cells.parsed
    dummies = parsed["identity"][~is_real(parsed) & ~np.isnan(parsed["magnitude"])]
    values = GroupIndex.by(claims.values)
    hashes, counts = values.common(claims.values), values.sum(claims.votes)
    seconded = values.sum(claims.votes * claims.seconded) / counts
    sightings = GroupIndex.by(values.of * (claims.clusters.max(initial=0) + 1) + claims.clusters)
    clusters = np.bincount(sightings.common(values.of), minlength=values.size)
    usual = max(claims.mean(claims.seconded, claims.is_real), _MIN_USUAL_AGREEMENT)
    # 1 January 1970 is a real date where it is no more frequent than other dates.
    is_ordinary = counts <= _TIMES_THE_MEAN * counts.sum() / max(values.size, 1)
    is_candidate = np.isin(hashes, dummies) & is_ordinary | np.isin(hashes, misfits) & has_words
    is_accepted = is_candidate & (clusters >= _MIN_SIGHTINGS) & (seconded > 0.75 * usual)
    return list(hashes[is_accepted].tolist())
