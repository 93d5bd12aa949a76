"""Chooses the one record from which a group of attributes, such as an address, is taken."""

from collections.abc import Mapping, Sequence

import numpy as np

from stream_fusion.core.config import GroupConfig
from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.records.batch import NO_CLAIM
from stream_fusion.records.claims import CONFIDENCE_DIGITS, INVALID, Claims
from stream_fusion.records.rules import MERITS, Merit, recency, rows_by_rule
from stream_fusion.records.settings import SETTINGS


def rows_of_group(by_name: Mapping[str, Claims], settings: GroupConfig) -> Indices:
    """Return for each cluster the row that the group takes its values from.

    A row that holds the followed attribute's value comes first. Then the group's rules decide, and
    then the probability that all of the row's values are right.
    """
    members = list(by_name.values())
    claimed = np.any([member.claimed for member in members], axis=0)
    merits: list[Merit] = [np.any([member.real for member in members], axis=0)]
    if settings.follow and settings.follow in by_name:
        merits.insert(0, _holds_the_winner(by_name[settings.follow]))
    invalid_count = np.sum([member.tier == INVALID for member in members], axis=0)
    is_by_time = not {"newest", "oldest"}.isdisjoint(settings.rules)
    # One bad field does not undo a change of address, but a mostly invalid record is garbled.
    merits.append(invalid_count <= is_by_time * np.sum([member.real for member in members], axis=0))
    merits += [_merit(rule, members, settings) for rule in settings.rules]
    merits.append(invalid_count == 0)
    # Rounding lets the same chances tie in whatever order they are added.
    merits.append(np.log([_chance_per_row(member) for member in members]).sum(axis=0).round(9))
    rows = _best_rows(members, claimed, merits)
    if is_by_time and invalid_count[rows].any():
        return _best_rows(
            members, claimed, [(invalid_count == 0) & _agrees(members, rows), *merits]
        )
    return rows


def _best_rows(members: Sequence[Claims], eligible: Flags, merits: Sequence[Merit]) -> Indices:
    """Take the values of the leading row with precedence, from the row that spells them best."""
    first = members[0]
    leading = first.leading(eligible, *merits)
    winner = first.best_rows(leading, first.ranking.precedence)[first.cluster_of_row]
    for member in members:
        candidates = member.ranking.candidate_of_row
        leading = leading & (candidates == candidates[winner])
    return first.best_rows(leading, np.sum([member.best_spelled for member in members], axis=0))


def without_invalid_values(member: Claims, rows: Indices) -> Indices:
    """Replace a chosen row by NO_CLAIM if its value is invalid and a real value exists.

    An invalid value loses to any real one. That one belongs to another record, so the group is left
    with a gap.
    """
    has_real = np.bincount(member.cluster_of_row, member.real, len(rows)) > 0
    return np.where(has_real & (member.tier[rows] == INVALID), NO_CLAIM, rows)


def _agrees(members: Sequence[Claims], chosen: Indices) -> Flags:
    """Flag each row that has all the real values of its cluster's chosen row."""
    other = chosen[members[0].cluster_of_row]
    agrees = np.any([member.real[other] for member in members], axis=0)
    for member in members:
        candidates = member.ranking.candidate_of_row
        agrees &= ~member.real[other] | (candidates == candidates[other])
    return np.asarray(agrees)


def _holds_the_winner(claims: Claims) -> Flags:
    """Flag each row that holds the attribute's winning value, if that value is real."""
    candidates = claims.ranking.candidate_of_row
    rows = rows_by_rule(claims, claims.reader.settings(claims.name))
    holds: Flags = claims.real & (candidates == candidates[rows][claims.cluster_of_row])
    return holds


def _merit(rule: str, members: Sequence[Claims], settings: GroupConfig) -> Merit:
    """Return each row's merit under one rule, taken over all of the group's attributes."""
    if rule in ("newest", "oldest"):
        # A record's group is as new as the last of its values to change.
        ranks = recency(np.stack([member.times for member in members]))
        latest = np.where([member.real for member in members], ranks, -1).max(axis=0)
        return np.asarray(latest if rule == "newest" else -latest)
    if rule == "most_frequent":
        return _votes_for_whole(members)
    merits = [MERITS[rule](member, settings) * member.real for member in members]
    return np.asarray(np.sum(merits, axis=0) if rule == "longest" else np.max(merits, axis=0))


def _votes_for_whole(members: Sequence[Claims]) -> Floats:
    """Return for each row the votes of the sources that give all the same values."""
    alike = GroupIndex(members[0].cluster_of_row, len(members[0].batch.cluster_ids))
    sources = members[0].batch.sources.codes
    has_value = np.any([member.real for member in members], axis=0)
    voters = GroupIndex.runs(alike.of, sources)
    votes = np.where(sources == NO_CLAIM, has_value, voters.share(has_value))
    for member in members:
        alike = GroupIndex.by(alike.of << 32 | (member.ranking.candidate_of_row + 1) * member.real)
    return alike.sum(votes).round(9).take(alike.of)


def _chance_per_row(claims: Claims) -> Floats:
    """Return the probability that each row's value is right.

    A gap counts as right when every claim is wrong, but it always gets less than any claim.
    """
    chance = np.maximum(claims.per_row(claims.confidence, NO_CLAIM), 10.0**-CONFIDENCE_DIGITS)
    least = np.maximum(1 - claims.total_confidence, SETTINGS.least_chance_of_gap)
    np.minimum.at(least, claims.cluster_of_row[claims.real], chance[claims.real])
    return np.where(claims.real, chance, least[claims.cluster_of_row] / 2)
