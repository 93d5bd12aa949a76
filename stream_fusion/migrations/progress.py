"""Records in each partition of a table how far its migration has come.

The format in a table's position does not say what its entries are: earlier releases migrated an
entry only when they touched it, and `restore` copies old entries as they are. So every upgrade
recognizes the entries that need it, and a pass runs on any table that has not recorded its end.
"""

import msgspec

from stream_fusion.core.json_codec import encode
from stream_fusion.engine.state.store import STATE_FORMAT, Store, Writes

PROGRESS = b"!migration"  # A restore leaves it out, as it does all the service's own keys.


class Progress(msgspec.Struct, frozen=True):
    """The keys below `cursor` are in this format. If it is None, all keys are."""

    format: int
    cursor: bytes | None


def stored_cursor(store: Store) -> bytes | None:
    """Return the key at which the migration goes on, or None if it has ended."""
    stored = store.get(PROGRESS)
    progress = msgspec.json.decode(stored, type=Progress) if stored else None
    return progress.cursor if progress and progress.format == STATE_FORMAT else b""


def is_migrated(store: Store) -> bool:
    return stored_cursor(store) is None


def migrated_up_to(cursor: bytes | None) -> Writes:
    """Return the write that records that the keys below the cursor are in the current format."""
    return {PROGRESS: encode(Progress(STATE_FORMAT, cursor))}


def end_of_migration() -> Writes:
    """Return the write that records that a whole partition is in the current format."""
    return migrated_up_to(None)
