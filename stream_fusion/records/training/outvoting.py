"""Finds the attributes in which trust from agreement may only reflect the majority.

A source that is outvoted in most cells either errs, or means something else by the attribute, as
with net and gross. Agreement is the same both ways, and would turn one vote into a lasting rank.
"""

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.records.cells import Cells
from stream_fusion.records.similarity import Support
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.training.source_trust import (
    MIN_DECISIVE_CELLS,
    SourceTrust,
    Votes,
    is_decisive,
    lacks_third_vote,
)
from stream_fusion.records.training.training_set import TrainingSet

# Shares of a source's claims that are upheld.
_OUTVOTED, _LEADING, _CLEAR_LEAD = 0.4, 0.7, 0.05
_FEW_WRONG_VALUES = 3  # Errors that coincide so often are not independent.
_MIN_LABELLED_DISPUTES = 10
_MANY_VOTES = 5.5  # Independent votes in a dispute. So many seldom mean the same wrong thing.


def unfounded_trust(
    supports: dict[str, Support], apart: Votes, grouped: Votes, trust: SourceTrust
) -> set[str]:
    """Return the attributes in which the learned trust has no basis.

    If the sources' rank reverses between attributes, an attribute without a third vote cannot
    borrow the rank from another. Nor does the rank hold in a reversed attribute, if its votes are
    few and its mistakes coincide.
    """
    cells, size = (
        {name: support.pairs.cells for name, support in supports.items()},
        len(trust.variance),
    )
    upheld = np.array(
        [
            _upheld_shares(cells[name], apart[name], support.credit(trust.beliefs[name]), size)
            for name, support in supports.items()
        ]
    )
    is_reversed = {name: _is_reversed(upheld, place) for place, name in enumerate(cells)}
    if not any(is_reversed.values()):
        return set()
    return {
        name
        for name, attribute_cells in cells.items()
        if lacks_third_vote(attribute_cells, grouped[name])
        or (
            is_reversed[name]
            and trust.wrong_values[name] < _FEW_WRONG_VALUES
            and not _has_many_votes(attribute_cells, grouped[name])
        )
    }


def undecidable_attributes(training_set: TrainingSet) -> list[str]:
    """Return the attributes in which neither labels nor agreement can tell who is right.

    They have too few labelled disputes, and either a third vote is rare or all trust is equal.
    """
    context = training_set.context
    return [
        name
        for name, cells in context.cells.items()
        if not _has_labelled_disputes(training_set, name)
        and (
            lacks_third_vote(cells, context.source_votes[name], training_set.is_real)
            or (cells.has_contest and context.statistics.profiles[name].has_equal_trust)
        )
    ]


def outvoted_sources(training_set: TrainingSet, scores: list[Floats]) -> dict[str, list[str]]:
    """Return the sources that a few others mostly outvote, by attribute.

    Attributes with enough labelled disputes are left out.
    """
    outvoted, places = {}, training_set.context.statistics.source_index.places
    for candidates, attribute_scores in zip(training_set.candidates, scores, strict=True):
        name, cells, votes = candidates.attribute, candidates.all_cells, candidates.source_votes
        if _has_labelled_disputes(training_set, name) or _has_many_votes(cells, votes):
            continue
        credit = np.ones(cells.candidates.size)
        credit[cells.is_contested] = candidates.support.credit(
            candidates.cells.clusters.softmax(attribute_scores)
        )
        upheld = _upheld_shares(cells, votes, credit, len(places) + 1)
        if found := [source for source, place in places.items() if upheld[place] < _OUTVOTED]:
            outvoted[name] = found
    return outvoted


def _has_labelled_disputes(training_set: TrainingSet, attribute: str) -> bool:
    """Return whether enough of the attribute's disputed cells have a label."""
    labels = training_set.labels[attribute]
    is_disputed = training_set.is_real & (labels.cells.contests.clusters.count() > 0)
    return bool((is_disputed & labels.is_known).sum() >= _MIN_LABELLED_DISPUTES)


def _upheld_shares(cells: Cells, votes: SourceVotes, credit: Floats, size: int) -> Floats:
    """Return the mean credit of each source's claims in decisive cells, or NaN if too few."""
    counted = (is_decisive(cells, votes)[cells.clusters.of] & cells.is_real)[votes.candidates.of]
    claims = np.bincount(votes.places, counted, size)
    upheld = np.bincount(votes.places, counted * credit[votes.candidates.of], size)
    return np.where(claims >= MIN_DECISIVE_CELLS, upheld / np.maximum(claims, 1), np.nan)


def _is_reversed(upheld: Floats, place: int) -> bool:
    """Return whether a source that is outvoted here does better elsewhere than a leader here."""
    others = np.ma.masked_invalid(np.delete(upheld, place, axis=0))
    elsewhere = others.sum(axis=0) / others.count(axis=0)
    outvoted = elsewhere[upheld[place] < _OUTVOTED].compressed()
    leading = elsewhere[upheld[place] > _LEADING].compressed()
    return bool(outvoted.max(initial=0) > leading.min(initial=1) + _CLEAR_LEAD)


def _has_many_votes(cells: Cells, votes: SourceVotes) -> bool:
    """Return whether the disputed cells have many independent votes, on average."""
    is_disputed = cells.clusters.sum(cells.is_real) > 1
    return bool(
        cells.clusters.sum(votes.independent_votes) @ is_disputed >= _MANY_VOTES * is_disputed.sum()
    )
