"""The signals that no stage changes, for the contested candidates."""

import numpy as np

from stream_fusion.records.batch import Floats
from stream_fusion.records.cells import Cells
from stream_fusion.records.features.scene import Scene
from stream_fusion.records.features.signals import Marks, Signals, is_highest
from stream_fusion.records.partition import Partition

# A word that this share of the votes holds counts neither for nor against a value. It is below
# one half because sources drop words far more often than they add them.
_NEUTRAL_WORD_SHARE = 0.3


def candidate_signals(scene: Scene, attribute: str, likeness: Floats) -> Signals:
    cells = scene.cells[attribute].contests
    return (
        _vote_signals(cells)
        | _source_signals(scene, attribute)
        | _value_signals(scene, attribute)
        | _record_signals(scene, attribute, likeness)
        | _constraint_signals(scene, attribute)
    )


def agreement_signals(cells: Cells, trusted_votes: Floats) -> Signals:
    """All that decides when there are no labels."""
    shares = cells.clusters.share(trusted_votes)
    pieces = cells.usual["pieces"]
    owners, slots = np.nonzero(pieces)
    same_piece = Partition.by(cells.clusters.of[owners] << 32 | pieces[owners, slots])
    backing = same_piece.sum(shares[owners])[same_piece.of]
    of_candidate = Partition(owners, len(shares))
    gains = np.minimum(backing - _NEUTRAL_WORD_SHARE, _NEUTRAL_WORD_SHARE)
    return {
        "trusted votes": trusted_votes,
        "trusted share of votes": shares,
        "common words": of_candidate.sum(gains),
        "similar claims": of_candidate.sum(backing - shares[owners])
        / np.maximum(of_candidate.count(), 1),
    }


def _vote_signals(cells: Cells) -> Signals:
    spelled_alike = cells.candidates.max(cells.spelling_votes)
    return {
        "votes": np.log(cells.votes),
        "share of votes": cells.shares,
        "most votes": is_highest(cells.clusters, cells.votes),
        "votes for one spelling": np.log(spelled_alike),
        "most votes for one spelling": is_highest(cells.clusters, spelled_alike),
    }


def _source_signals(scene: Scene, attribute: str) -> Signals:
    cells, voices = scene.cells[attribute], scene.voices[attribute]
    trust = scene.background.profiles[attribute].trust
    owners = voices.candidates.only(cells.is_contested)
    heard = cells.is_contested[voices.candidates.of]
    marks = Marks(owners.of, voices.places[heard], voices.volume[heard], owners.size, len(trust))
    trusted_votes = voices.trusted_votes(trust)[cells.is_contested]
    return agreement_signals(cells.contests, trusted_votes) | {
        "sources": marks,
        "system of record": cells.contests.claims.max(scene.is_authority[cells.contests.rows]),
    }


def _value_signals(scene: Scene, attribute: str) -> Signals:
    cells, profile = scene.cells[attribute].contests, scene.background.profiles[attribute]
    size, cores = cells.candidates.size, cells.usual["canonical"]
    places = profile.common_values.find(cores)
    magnitudes = cells.usual["magnitude"]
    has_order = ~np.isnan(magnitudes)
    return {
        "format bigrams": cells.bigrams(cells.usual_codes),
        "formats": scene.shape_marks(cells, cells.candidates),
        "distance from the other values": np.sqrt(scene.remoteness[attribute]),
        "frequency in the column": np.log(profile.frequencies.of(cores)),
        "the value itself": Marks(
            np.arange(size), places, np.ones(size), size, profile.common_values.width
        ),
        "highest value": is_highest(cells.clusters, np.where(has_order, magnitudes, -np.inf)),
        "lowest value": is_highest(cells.clusters, np.where(has_order, -magnitudes, -np.inf)),
    }


def _record_signals(scene: Scene, attribute: str, likeness: Floats) -> Signals:
    cells = scene.cells[attribute].contests
    claims, rows = cells.claims, cells.rows
    distances = np.sqrt(scene.row_remoteness[rows] + scene.remoteness[attribute][claims.of])
    volume, layouts = (cells.votes**-0.5)[claims.of], scene.background.layouts
    return {
        "distance from the other records": claims.sum(distances) / cells.votes,
        "completeness of its records": claims.sum(scene.completeness[rows]) / cells.votes,
        "records spelled like the truth": cells.clusters.share(claims.sum(likeness[rows])),
        "record formats": Marks(claims.of, scene.layouts[rows], volume, claims.size, layouts.width),
    }


def _constraint_signals(scene: Scene, attribute: str) -> Signals:
    constraints, cells = scene.background.constraints, scene.cells[attribute].contests
    if not constraints:
        return {}
    means = np.zeros((2, cells.candidates.size, len(constraints)))
    for number, constraint in enumerate(constraints):
        if any(field.attribute == attribute for field in constraint.fields):
            for scope, violations in enumerate(scene.violations[number]):
                means[scope, :, number] = cells.claims.sum(violations[cells.rows]) / cells.votes
    return {"constraints in the cluster": means[0], "constraints across clusters": means[1]}
