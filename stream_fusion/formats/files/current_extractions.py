"""Reduce a log of changes, held in columns, to the extractions that are current at its end."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_fusion.core.group_index import Flags, Indices
from stream_fusion.engine.state.latest import live_claims
from stream_fusion.engine.unmatched_retractions import UnmatchedRetractions
from stream_fusion.facts.claims import relation_key
from stream_fusion.facts.columns import Encoded, Extractions, group_by
from stream_fusion.formats.messages.times import UNDATED, row_stamp
from stream_fusion.fusion.changes import FactChange, FactInput, Withdrawal
from stream_fusion.values.folding import caseless


class Changes(NamedTuple):
    """Holds consecutive changes of extractions in columns."""

    extractions: Extractions
    times: Indices  # UNDATED for a row without a time.
    deleted: Flags
    withdrawals: Sequence[tuple[int, Withdrawal]] = ()  # Each with the number of rows before it.

    @classmethod
    def of(cls, log: Sequence[FactChange | Withdrawal]) -> "Changes":
        """Put the changes of a file's rows in columns."""
        changes, withdrawals = list[FactChange](), []
        for change in log:
            if isinstance(change, Withdrawal):
                withdrawals.append((len(changes), change))
            else:
                changes.append(change)
        return cls(
            Extractions.of([change.extraction for change in changes]),
            np.array([change.stamp.time for change in changes], np.intp),
            np.array([change.deleted for change in changes], bool),
            withdrawals,
        )


def current_extractions(log: Iterable[Changes]) -> tuple[Extractions, int]:
    """Return the extractions that `live_claims` would, asking it only where changes may compete.

    Also return how many retractions match no extraction.
    """
    all_times, all_deleted = [np.zeros(0, np.intp)], [np.zeros(0, bool)]
    withdrawals: list[Withdrawal] = []

    def parts() -> Iterator[Extractions]:
        size = 0
        for changes in log:
            for row, withdrawal in changes.withdrawals:
                # It goes between two rows, whose offsets below are odd.
                stamp = withdrawal.stamp._replace(offset=2 * (size + row), place=len(withdrawals))
                withdrawals.append(replace(withdrawal, stamp=stamp))
            size += len(changes.times)
            all_times.append(changes.times)
            all_deleted.append(changes.deleted)
            yield _dated(changes.extractions, changes.times)

    extractions = Extractions.joined(parts())
    times, deleted = np.concatenate(all_times), np.concatenate(all_deleted)
    withdrawn = {withdrawal.doc for withdrawal in withdrawals}
    is_kept = ~_may_compete(
        extractions, deleted | extractions.doc.array(withdrawn.__contains__, bool)
    )
    rows = np.flatnonzero(~is_kept)
    rivals = list(extractions.take(rows))
    stamps = (
        row_stamp(2 * row + 1, None if time == UNDATED else time)
        for row, time in zip(rows.tolist(), times[rows].tolist(), strict=True)
    )
    changes: list[FactInput] = [
        *map(FactChange, stamps, rivals, deleted[rows].tolist()),
        *withdrawals,
    ]
    unmatched = UnmatchedRetractions(changes)
    unmatched.match(changes)
    if not rivals:
        return extractions, len(unmatched)
    row_of = dict(zip(rivals, rows.tolist(), strict=True))  # Equal rows can stand for each other.
    is_kept[[row_of[extraction] for extraction in live_claims(changes)[0]]] = True
    return extractions.take(np.flatnonzero(is_kept)), len(unmatched)


def _dated(extractions: Extractions, times: Indices) -> Extractions:
    """Return the extractions with these times standing in for each missing `as_of`."""
    if (times == UNDATED).all():
        return extractions
    updated = Encoded.of(times.tolist()).map(lambda time: None if time == UNDATED else time)
    as_of = extractions.as_of.pair(updated).map(lambda pair: pair[pair[0] is None])
    return dataclasses.replace(extractions, as_of=as_of)


def _may_compete(extractions: Extractions, retracted: Flags) -> Flags:
    """Flag all changes of the claims that have a flagged row, or two changes with one provenance.

    Claims that differ only in their first step are taken as one, which just flags a few more.
    """
    texts = extractions.relation.map(relation_key).codes, extractions.object.map(caseless).codes
    claims = group_by(extractions.subject.codes, extractions.extractor.codes, *texts)
    places = group_by(
        claims.of, extractions.doc.codes, extractions.start.codes, extractions.end.codes
    )
    is_contested = np.zeros(claims.size, bool)
    is_contested[claims.of[retracted | (places.count() > 1)[places.of]]] = True
    return is_contested[claims.of]
