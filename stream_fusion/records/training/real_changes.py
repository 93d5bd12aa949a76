"""Learns whether a later value is a real change, from labels and from how sources follow it."""

import numpy as np

from stream_fusion.core.group_index import Flags, Floats, GroupIndex
from stream_fusion.records.batch import Batch
from stream_fusion.records.real_changes import SEVERAL, WAYS, Timeline
from stream_fusion.records.settings import SETTINGS
from stream_fusion.records.training.labels import Labels


def chances_of_real_change(labels: Labels, batch: Batch) -> tuple[float, ...]:
    """Return for each of `WAYS` the probability that a latest value is a real change.

    The result is empty if no probability is over one half.
    """
    cells, timeline = labels.cells, Timeline.of(labels.cells, batch)
    if np.isnan(timeline.times).all():
        return ()
    # Only labels show whether a new record, which changed nothing, outdates the older ones.
    priors = np.array([*_after_changes(timeline, batch), 0, 0])
    is_latest, ways, is_older = timeline.find_latest_values()
    # Only a latest value that the vote would not choose anyway shows what its lateness is worth.
    older, cell = cells.claims.sum(cells.claim_votes * is_older), cells.clusters.of
    is_test = is_latest & (cells.votes <= cells.clusters.max(older)[cell])
    is_test &= cells.clusters.sum(labels.is_right)[cell] > 0
    tests = GroupIndex(ways[is_test], len(WAYS))
    imagined = SETTINGS.change_pseudo_labels * np.maximum(priors, SETTINGS.least_change_prior)
    right = tests.sum(labels.is_right[is_test]) + imagined
    counts = tests.count() + SETTINGS.change_pseudo_labels
    chances = right / counts
    # A mere tendency in the labels is left to the model, which can weigh it against the sources.
    is_plain = (
        chances - 2 * np.sqrt(chances * (1 - chances) / counts) > SETTINGS.least_change_from_labels
    )
    chances = np.minimum(
        chances, np.where((priors > 0.5) | is_plain, SETTINGS.max_change_chance, 0.5)
    )
    return tuple(chances.round(3).tolist()) if chances.max() > 0.5 else ()


def _after_changes(timeline: Timeline, batch: Batch) -> tuple[float, float]:
    """Return the probability of a real change where one source changed, and where several did.

    Errors strike records one by one. A real change strikes an entity, so its sources change
    together far more often than their rate of change explains.
    """
    cells, cell = timeline.cells, timeline.cells.clusters.of
    sources = cells.clusters.sum(cells.votes * cells.is_real)[cell]
    first_change = timeline.first(timeline.is_change)
    is_event = np.isfinite(first_change) & (first_change == timeline.first()) & (sources > SEVERAL)
    is_event &= first_change <= _observed_until(timeline, batch)[cell]
    if (events := int(is_event.sum())) < SETTINGS.min_changes:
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
    if followed - expected < SETTINGS.change_z * np.sqrt(expected + 1):
        return 0, 0
    if _is_contradicted(timeline, is_event & (timeline.votes > SEVERAL), first_change):
        return 0, 0
    excess = (followed - expected) / (events - expected)
    spread = min(np.mean(1 - (1 - SETTINGS.follow_rate) ** (count - 1)), SETTINGS.max_followed)
    real_share = min(excess / spread, 1)
    return (real_share - excess) / (1 - excess) if real_share < 1 else 1, 1 - expected / followed


def _observed_until(timeline: Timeline, batch: Batch) -> Floats:
    """Return for each cell the last time at which two of its sources were still sending anything.

    Nobody could follow a later change, so it is censored: it counts neither for nor against.
    """
    cells, sources = timeline.cells, GroupIndex.by(batch.sources.codes)
    sent = np.where(batch.updated["is_stated"], batch.updated["time"], -np.inf)
    last_sent = sources.max(sent)[sources.of[cells.rows]]
    claims = GroupIndex(cells.clusters.of[cells.claims.of], cells.clusters.size)
    is_last = last_sent == claims.max(last_sent)[claims.of]
    is_alone = is_last & (claims.sum(timeline.claim_votes * is_last) < SEVERAL)[claims.of]
    return claims.max(np.where(is_alone, -np.inf, last_sent))


def _is_contradicted(timeline: Timeline, is_followed: Flags, began: Floats) -> bool:
    """Return whether most of what sources say after a followed change is an older value.

    Among many sources, two often make the same mistake. After a real change, whoever looks at the
    entity anew finds the new value, or a still newer one.
    """
    cells = timeline.cells
    cell, candidate = cells.clusters.of, cells.claims.of
    last_began = cells.clusters.max(np.where(is_followed, began, -np.inf))
    is_after = np.isfinite(last_began)[cell[candidate]] & (
        timeline.times > last_began[cell[candidate]]
    )
    is_new = (is_followed & (began == last_began[cell]))[candidate]
    votes = timeline.claim_votes * is_after
    is_old = (timeline.first() < last_began[cell])[candidate]
    return bool(votes[is_old].sum() > votes[is_new].sum())
