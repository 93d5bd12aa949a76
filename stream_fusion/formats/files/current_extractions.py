"""Reduce a log of changes, held in columns, to the extractions that are current at its end."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stream_fusion.core.group_index import Flags, Indices
from stream_fusion.engine.state.latest import live_claims
from stream_fusion.facts.columns import Extractions, group_by
from stream_fusion.formats.messages.times import UNDATED, row_stamp
from stream_fusion.fusion.changes import FactChange
from stream_fusion.values.folding import caseless


class Changes(NamedTuple):
    """Holds consecutive changes of extractions in columns."""

    extractions: Extractions
    times: Indices  # UNDATED for a row without a time.
    deleted: Flags

    @classmethod
    def of(cls, changes: Sequence[FactChange]) -> "Changes":
        """Put the changes of a file's rows in columns."""
        return cls(
            Extractions.of([change.extraction for change in changes]),
            np.array([change.stamp.time for change in changes], np.intp),
            np.array([change.deleted for change in changes], bool),
        )


def current_extractions(log: Iterable[Changes]) -> Extractions:
    """Return the extractions that `live_claims` would, asking it only where changes may compete."""
    all_times, all_deleted = [np.zeros(0, np.intp)], [np.zeros(0, bool)]

    def parts() -> Iterator[Extractions]:
        for changes in log:
            all_times.append(changes.times)
            all_deleted.append(changes.deleted)
            yield changes.extractions

    extractions = Extractions.joined(parts())
    times, deleted = np.concatenate(all_times), np.concatenate(all_deleted)
    is_kept = ~_may_compete(extractions, deleted)
    if is_kept.all():
        return extractions
    rows = np.flatnonzero(~is_kept)
    rivals = list(extractions.take(rows))
    stamps = (
        row_stamp(row, None if time == UNDATED else time)
        for row, time in zip(rows.tolist(), times[rows].tolist(), strict=True)
    )
    current = set(live_claims(map(FactChange, stamps, rivals, deleted[rows].tolist()))[0])
    row_of = dict(zip(rivals, rows.tolist(), strict=True))  # Equal rows can stand for each other.
    is_kept[[row_of[extraction] for extraction in current]] = True
    return extractions.take(np.flatnonzero(is_kept))


def _may_compete(extractions: Extractions, deleted: Flags) -> Flags:
    """Flag all changes of the claims that have a retraction, or two changes with one provenance.

    Claims that differ only in their first step are taken as one, which just flags a few more.
    """
    texts = (column.map(caseless).codes for column in (extractions.relation, extractions.object))
    claims = group_by(extractions.subject.codes, extractions.extractor.codes, *texts)
    places = group_by(
        claims.of, extractions.doc.codes, extractions.start.codes, extractions.end.codes
    )
    is_contested = np.zeros(claims.size, bool)
    is_contested[claims.of[deleted | (places.count() > 1)[places.of]]] = True
    return is_contested[claims.of]
