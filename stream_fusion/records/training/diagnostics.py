"""Finds the attributes in which trust may only reflect the majority, so that `train` can warn.

A source that is outvoted in most cells either errs, or means something else by the attribute, as
with net and gross. Agreement looks the same both ways, so only labels or a rule can decide.
"""

import numpy as np

from stream_fusion.core.group_index import Floats
from stream_fusion.records.cells import Cells
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.source_votes import SourceVotes
from stream_fusion.records.training.source_trust import is_decisive
from stream_fusion.records.training.training_set import TrainingSet


def undecidable_attributes(training_set: TrainingSet) -> list[str]:
    """Return the attributes in which too few disputes have a label or a third independent vote."""
    undecidable = []
    for candidates in training_set.candidates:
        name, cells = candidates.attribute, candidates.all_cells
        is_disputed = training_set.is_real & (cells.clusters.sum(cells.is_real) > 1)
        decisive = (is_disputed & is_decisive(cells, candidates.source_votes)).sum()
        lacks_third_vote = decisive < min(SETTINGS.min_decisive_cells, is_disputed.sum() / 2)
        if lacks_third_vote and not _has_labelled_disputes(training_set, name):
            undecidable.append(name)
    return undecidable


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
        credit[cells.is_contested] = candidates.support(candidates.cells).credit(
            candidates.cells.clusters.softmax(attribute_scores)
        )
        upheld = _upheld_shares(cells, votes, credit, len(places) + 1)
        if found := [
            source for source, place in places.items() if upheld[place] < SETTINGS.outvoted_share
        ]:
            outvoted[name] = found
    return outvoted


def _has_labelled_disputes(training_set: TrainingSet, attribute: str) -> bool:
    """Return whether enough of the attribute's disputed cells have a label."""
    labels = training_set.labels[attribute]
    is_disputed = training_set.is_real & (labels.cells.contests.clusters.count() > 0)
    return bool((is_disputed & labels.is_known).sum() >= SETTINGS.min_labelled_disputes)


def _upheld_shares(cells: Cells, votes: SourceVotes, credit: Floats, size: int) -> Floats:
    """Return the mean credit of each source's claims in decisive cells, or NaN if too few."""
    counted = (is_decisive(cells, votes)[cells.clusters.of] & cells.is_real)[votes.candidates.of]
    claims = np.bincount(votes.places, counted, size)
    upheld = np.bincount(votes.places, counted * credit[votes.candidates.of], size)
    return np.where(claims >= SETTINGS.min_decisive_cells, upheld / np.maximum(claims, 1), np.nan)


def _has_many_votes(cells: Cells, votes: SourceVotes) -> bool:
    """Return whether the disputed cells have many independent votes, on average."""
    is_disputed = cells.clusters.sum(cells.is_real) > 1
    return bool(
        cells.clusters.sum(votes.independent_votes) @ is_disputed
        >= SETTINGS.many_votes * is_disputed.sum()
    )
