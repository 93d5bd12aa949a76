"""These rules say what an erased cluster id keeps out.

An erasure closes the id to facts and overrides. A lift reopens it, and so does a record that is
not erased and takes the id. What was sent while the id was closed stays out after that too.
"""

import re
from collections.abc import Collection

import msgspec

from stream_fusion.engine.state.forwards import FactErasure, KeptOut
from stream_fusion.engine.state.order import is_later, log_time
from stream_fusion.fusion.changes import RecordChange, Stamp

# The form of the ids that `row_ids.py` derives from the content of rows that have none.
is_content_id = re.compile(r"[0-9a-f]{20}-[1-9]\d*").fullmatch

# Decodes an entry of `keys.ERASED`.
decode_erased = msgspec.json.Decoder(FactErasure).decode


def keeps_out(erasure: FactErasure, stamp: Stamp) -> bool:
    """Return whether a fact or an override with this stamp was sent before the id reopened."""
    if erasure.reopened_at is None or is_later(erasure.stamp, stamp):
        return True
    return log_time(stamp) < erasure.reopened_at


def note_kept_out(erasure: FactErasure, stamp: Stamp) -> list[KeptOut]:
    """Return a note of the change's place, if a reopening that is yet to be read could admit it."""
    return [] if is_later(erasure.stamp, stamp) else [KeptOut(erasure.cluster_id, stamp)]


def entered_at(record: RecordChange) -> int:
    """Return the log time of the change that put the record in its cluster."""
    return record.arrival.time if record.arrival else log_time(record.stamp)


def was_deleted_at(record: RecordChange, erasure: Stamp) -> bool:
    """Return whether the record was absent at the erasure, and has come back since."""
    if not record.arrival or record.arrival.deleted_at is None:
        return False
    return record.arrival.deleted_at <= log_time(erasure) <= record.arrival.time


def bars_content_ids(erased_ids: Collection[str], is_open: bool) -> bool:
    """Return whether rows without an id of their own count as rows of the erased entity.

    Changing one cell gives such a row a new id, so only its cluster id can identify it. They count
    if the entity had such rows. An id that had no records, as a merged one, may have had them too.
    """
    return any(map(is_content_id, erased_ids)) if erased_ids else not is_open


def keeps_out_more(new: FactErasure, old: FactErasure) -> bool:
    """Return whether an id's new state may keep out facts that its old state admitted."""
    if new.stamp != old.stamp:
        return True
    if old.reopened_at is None:
        return False
    return new.reopened_at is None or new.reopened_at > old.reopened_at
