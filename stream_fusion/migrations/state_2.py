"""Upgrades a service's state from format 2, which release 0.2.0 wrote."""

import msgspec

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.entities.erasure import set_id_state
from stream_fusion.engine.entities.part_edits import PartEdits
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.forwards import Exclusion, FactErasure
from stream_fusion.engine.state.order import log_time
from stream_fusion.engine.state.parts import survivor_of
from stream_fusion.engine.state.store import Step
from stream_fusion.fusion.changes import Erasure, Stamp

_REQUESTS_FOR_VALUES = b"[17,", b"[18,"  # `migrate_locations` does their work.
_decode_envelope = msgspec.json.Decoder(tuple[int, int | None, list[msgspec.Raw]]).decode


def upgrade_envelope(message: bytes) -> bytes:
    """Return a feed's message without the changes that this release no longer has."""
    if not message.startswith(b"[2,"):
        return message
    version, received, changes = _decode_envelope(message)
    kept = [change for change in changes if not bytes(change).startswith(_REQUESTS_FOR_VALUES)]
    return msgspec.json.encode((version, received, kept))


def infer_id_state(parts: PartEdits) -> None:
    """Work out whether an erased id has been reopened, and send its state to all partitions.

    Format 2 noted neither a lift nor a new record, so the entity's parts must tell.
    """
    erasure = parts.get(keys.ERASURE_PART, Erasure)
    if erasure is None or parts.get(keys.ERASED_ID_PART, FactErasure) is not None:
        return
    excluded = {(exclusion.source, exclusion.record_id) for exclusion in parts.all(Exclusion)}
    has_new_record = not excluded.issuperset(parts.members())
    # A lift left no exclusion, and the records that came back may have merged away since.
    has_merged_since_lift = survivor_of(parts.current.values()) and not excluded
    reopened_at = log_time(erasure.stamp) if has_new_record or has_merged_since_lift else None
    set_id_state(parts, FactErasure(erasure.stamp, parts.cluster_id, reopened_at), is_new=False)


def upgrade_erased_entry(key: bytes, value: bytes, step: Step) -> None:
    """Replace an entry of `keys.ERASED` that holds only the stamp of the erasure.

    Only the id's own partition knows whether the id is open, and it may migrate later. Until its
    message comes, the id counts as reopened at the erasure, which keeps out what format 2 did.
    If the message says that the id is closed, the facts that came meanwhile are removed.
    """
    if isinstance(msgspec.json.decode(value)[1], int):  # In a `FactErasure`, this is the stamp.
        stamp = msgspec.json.decode(value, type=Stamp)
        step.writes[key] = encode(FactErasure(stamp, keys.name_in(key), log_time(stamp)))
