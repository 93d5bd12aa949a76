"""The features that no stage changes, for the contested candidates."""

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.context import FeatureContext
from stream_fusion.records.features.linear import Features, SparseFeatures, is_highest
from stream_fusion.records.group_index import GroupIndex

# A word that this share of the votes holds counts neither for nor against a value. It is below
# one half because sources drop words far more often than they add them.
_NEUTRAL_WORD_SHARE = 0.3


def candidate_features(context: FeatureContext, attribute: str, likeness: Floats) -> Features:
    cells = context.cells[attribute].contests
    return (
        _vote_features(cells)
        | _source_features(context, attribute)
        | _value_features(context, attribute)
        | _record_features(context, attribute, likeness)
        | _constraint_features(context, attribute)
    )


def agreement_features(cells: Cells, trusted_votes: Floats) -> Features:
    """All that decides when there are no labels."""
    shares = cells.clusters.share(trusted_votes)
    pieces = cells.usual["pieces"]
    owners, slots = np.nonzero(pieces)
    same_piece = GroupIndex.by(cells.clusters.of[owners] << 32 | pieces[owners, slots])
    backing = same_piece.sum(shares[owners])[same_piece.of]
    of_candidate = GroupIndex(owners, len(shares))
    gains = np.minimum(backing - _NEUTRAL_WORD_SHARE, _NEUTRAL_WORD_SHARE)
    return {
        "trusted votes": trusted_votes,
        "trusted share of votes": shares,
        "common words": of_candidate.sum(gains),
        "similar claims": of_candidate.sum(backing - shares[owners])
        / np.maximum(of_candidate.count(), 1),
    }


def _vote_features(cells: Cells) -> Features:
    spelled_alike = cells.candidates.max(cells.spelling_votes)
    return {
        "votes": np.log(cells.votes),
        "share of votes": cells.shares,
        "most votes": is_highest(cells.clusters, cells.votes),
        "votes for one spelling": np.log(spelled_alike),
        "most votes for one spelling": is_highest(cells.clusters, spelled_alike),
    }


def _source_features(context: FeatureContext, attribute: str) -> Features:
    cells, source_votes = context.cells[attribute], context.source_votes[attribute]
    trust = context.statistics.profiles[attribute].trust
    owners = source_votes.candidates.only(cells.is_contested)
    heard = cells.is_contested[source_votes.candidates.of]
    sparse_features = SparseFeatures(
        owners.of, source_votes.places[heard], source_votes.volume[heard], owners.size, len(trust)
    )
    trusted_votes = source_votes.trusted_votes(trust)[cells.is_contested]
    return agreement_features(cells.contests, trusted_votes) | {
        "sources": sparse_features,
        "system of record": cells.contests.claims.max(context.is_authority[cells.contests.rows]),
    }


def _value_features(context: FeatureContext, attribute: str) -> Features:
    cells, profile = context.cells[attribute].contests, context.statistics.profiles[attribute]
    size, cores = cells.candidates.size, cells.usual["canonical"]
    places = profile.common_values.find(cores)
    magnitudes = cells.usual["magnitude"]
    has_order = ~np.isnan(magnitudes)
    return {
        "format bigrams": cells.bigrams(cells.usual_codes),
        "formats": context.shape_sparse_features(cells, cells.candidates),
        "distance from the other values": np.sqrt(context.remoteness[attribute]),
        "frequency in the column": np.log(profile.frequencies.of(cores)),
        "the value itself": SparseFeatures(
            np.arange(size), places, np.ones(size), size, profile.common_values.width
        ),
        "highest value": is_highest(cells.clusters, np.where(has_order, magnitudes, -np.inf)),
        "lowest value": is_highest(cells.clusters, np.where(has_order, -magnitudes, -np.inf)),
    }


def _record_features(context: FeatureContext, attribute: str, likeness: Floats) -> Features:
    cells = context.cells[attribute].contests
    claims, rows = cells.claims, cells.rows
    distances = np.sqrt(context.row_remoteness[rows] + context.remoteness[attribute][claims.of])
    volume, layouts = (cells.votes**-0.5)[claims.of], context.statistics.layouts
    return {
        "distance from the other records": claims.sum(distances) / cells.votes,
        "completeness of its records": claims.sum(context.completeness[rows]) / cells.votes,
        "records spelled like the truth": cells.clusters.share(claims.sum(likeness[rows])),
        "record formats": SparseFeatures(
            claims.of, context.layouts[rows], volume, claims.size, layouts.width
        ),
    }


def _constraint_features(context: FeatureContext, attribute: str) -> Features:
    constraints, cells = context.statistics.constraints, context.cells[attribute].contests
    if not constraints:
        return {}
    means = np.zeros((2, cells.candidates.size, len(constraints)))
    for number, constraint in enumerate(constraints):
        if any(field.attribute == attribute for field in constraint.fields):
            for scope, violations in enumerate(context.violations[number]):
                means[scope, :, number] = cells.claims.sum(violations[cells.rows]) / cells.votes
    return {"constraints in the cluster": means[0], "constraints across clusters": means[1]}
