"""Learns whether a later value is a real change, from labels and from how sources follow it."""

import numpy as np

from stream_fusion.core.group_index import Floats, GroupIndex
from stream_fusion.records.real_changes import SEVERAL, WAYS, Timeline
from stream_fusion.records.training.labels import Labels

_MAX_CHANCE = 0.95
_STANDARD_ERRORS = 3
_MIN_EVENTS = 10
# Agreement cannot tell how often no source follows a real change. We assume that each other
# source learns of it at this rate, and that many changes never spread, however many sources.
_FOLLOW_RATE, _MAX_FOLLOWED = 0.15, 0.4
_LABELS_WORTH_OF_AGREEMENT = 4
_LEAST_PRIOR = 0.25
_LEAST_FROM_LABELS = 0.75


def chances_of_real_change(labels: Labels, timeline: Timeline) -> tuple[float, ...]:
    """Return for each of `WAYS` the probability that a latest value is a real change.

    The result is empty if no probability is over one half.
    """
    if np.isnan(timeline.times).all():
        return ()
    cells = labels.cells
    priors = np.array([*_after_changes(timeline), *[_after_arrivals(timeline)] * 2])
    is_latest, ways, is_older = timeline.find_latest_values()
    # Only a latest value that the vote would not choose anyway shows what its lateness is worth.
    older, cell = cells.claims.sum(cells.claim_votes * is_older), cells.clusters.of
    is_test = is_latest & (cells.votes <= cells.clusters.max(older)[cell])
    is_test &= cells.clusters.sum(labels.is_right)[cell] > 0
    tests = GroupIndex(ways[is_test], len(WAYS))
    imagined = _LABELS_WORTH_OF_AGREEMENT * np.maximum(priors, _LEAST_PRIOR)
    right = tests.sum(labels.is_right[is_test]) + imagined
    counts = tests.count() + _LABELS_WORTH_OF_AGREEMENT
    chances = right / counts
    # A mere tendency in the labels is left to the model, which can weigh it against the sources.
    is_plain = chances - 2 * np.sqrt(chances * (1 - chances) / counts) > _LEAST_FROM_LABELS
    chances = np.minimum(chances, np.where((priors > 0.5) | is_plain, _MAX_CHANCE, 0.5))
    return tuple(chances.round(3).tolist()) if chances.max() > 0.5 else ()


def _after_changes(timeline: Timeline) -> tuple[float, float]:
    """Return the probability of a real change where one source changed, and where several did.

    Errors strike records one by one. A real change strikes an entity, so its sources change
    together far more often than their rate of change explains.
    """
    cells, cell = timeline.cells, timeline.cells.clusters.of
    sources = cells.clusters.sum(cells.votes * cells.is_real)[cell]
    first_change = timeline.first(timeline.is_change)
    is_event = np.isfinite(first_change) & (first_change == timeline.first()) & (sources > SEVERAL)
    if (events := int(is_event.sum())) < _MIN_EVENTS:
        return 0, 0
    timed = timeline.claim_votes[~np.isnan(timeline.times)].sum()
    rate = min(timeline.claim_votes[timeline.is_change].sum() / timed, 0.99)
    count = sources[is_event]
    alone = count * rate * (1 - rate) ** (count - 1) / (1 - (1 - rate) ** count)
    values = GroupIndex.by(cells.usual["identity"][is_event])
    # Twice its share, since the value that is left behind is not among the choices.
    coincidence = np.minimum(2 * (values.count()[values.of] - 1) / events, 1)
    expected = ((1 - alone) * coincidence).sum()
    followed = (timeline.votes[is_event] > SEVERAL).sum()
    if followed - expected < _STANDARD_ERRORS * np.sqrt(expected + 1):
        return 0, 0
    excess = (followed - expected) / (events - expected)
    spread = min(np.mean(1 - (1 - _FOLLOW_RATE) ** (count - 1)), _MAX_FOLLOWED)
    real_share = min(excess / spread, 1)
    return (real_share - excess) / (1 - excess) if real_share < 1 else 1, 1 - expected / followed


def _after_arrivals(timeline: Timeline) -> float:
    """Return how often later records side with a new one that contradicts several older ones.

    The result is 0 unless that share is clearly over one half.
    """
    cells, cell = timeline.cells, timeline.cells.clusters.of
    first = timeline.first()
    arrival = np.where(np.isfinite(first), first, -np.inf)
    moment = cells.clusters.max(arrival)
    is_new = (first == moment[cell]) & (first < timeline.first(timeline.is_change))
    since = moment[cell][cells.claims.of]
    before: Floats = cells.claims.sum(cells.claim_votes * (timeline.times < since))
    after = cells.claims.sum(cells.claim_votes * (timeline.times > since))
    later = cells.clusters.sum(after)
    is_event = is_new & (cells.clusters.max(before) > SEVERAL)[cell] & (later > 0.5)[cell]
    if (events := int(is_event.sum())) < _MIN_EVENTS:
        return 0
    share = float(np.mean(after[is_event] / later[cell][is_event]))
    return share if share > 0.5 + _STANDARD_ERRORS * 0.5 / np.sqrt(events) else 0
