"""The engine reads a table through `Store`, and returns a `Step` instead of writing to it."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Protocol

from msgspec import Struct
from sortedcontainers import SortedDict

from stream_fusion.core import limits
from stream_fusion.core.errors import InvalidItem
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.state.forwards import Change
from stream_fusion.facts.tally import Row
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.fuser import Entity

# The version of all that is stored: table keys and values, and the internal topics' messages.
STATE_FORMAT = 3

Writes = dict[bytes, bytes | None]  # None deletes.


class StoreError(Exception):
    """The table failed. No message is to blame, so none becomes a dead letter."""


class Store(Protocol):
    """The engine's read-only view of one partition of a table."""

    def get(self, key: bytes) -> bytes | None: ...

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """Yield the entries whose keys have the prefix and are not below `start`, in key order."""

    def get_many(self, wanted: Sequence[bytes]) -> list[bytes | None]:
        """Return the value of each key, which a table may do faster than one at a time."""
        return list(map(self.get, wanted))

    def read_groups(self, prefixes: Sequence[bytes]) -> Iterator[dict[bytes, bytes]]:
        """Yield the entries under each prefix, in key order."""
        return (dict(self.scan(prefix)) for prefix in prefixes)


class MemoryStore(Store):
    """A partition of a table, in a sorted dictionary."""

    def __init__(self) -> None:
        self.entries: SortedDict[bytes, bytes] = SortedDict()

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self.entries.get(key)
        return value

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        keys = self.entries.irange(max(prefix, start))
        return ((key, self.entries[key]) for key in takewhile(lambda k: k.startswith(prefix), keys))

    def write(self, writes: Writes) -> None:
        """Set each key to its value, or delete it if the value is None."""
        for key, value in writes.items():
            if value is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = value


Batch = tuple[Store, Sequence[Change]]  # A partition's table, and changes for it.


@dataclass(frozen=True)
class Rejection:
    """A change that could not be used, or the id of an entity if no change is to blame."""

    what: Change | str
    reason: str
    detail: str

    @classmethod
    def of(cls, what: Change | str, error: Exception) -> "Rejection":
        return cls(what, *describe(error))


class TallyRow(Struct, frozen=True, array_like=True, tag=1):
    """One row of a partition's tally, which replaces the earlier row of that name."""

    name: str
    cells: Row


class TallyMark(Struct, frozen=True, array_like=True, tag=2):
    """Follows the rows of each change to a partition's tally, and marks them as complete."""

    fuser: str  # The model that all subjects were counted with. It is empty during a recount.
    revision: int


@dataclass
class Step:
    """The writes, messages and counts that a batch of changes causes. They apply atomically."""

    writes: Writes = field(default_factory=dict)
    forwards: list[Change] = field(default_factory=list)  # The topology routes them.
    # For the table's output topic, by key. None is a tombstone.
    outputs: dict[str, bytes | None] = field(default_factory=dict)
    merged_into: dict[str, str] = field(default_factory=dict)  # For the tombstones of merges.
    golden: dict[str, bytes | None] = field(default_factory=dict)  # Rows, by cluster id.
    invalid_for_column: Counter[str] = field(
        default_factory=Counter
    )  # Values that a column could not hold.
    rejections: list[Rejection] = field(default_factory=list)
    outdated: int = 0
    matched_retractions: int = 0  # Retractions and withdrawals that have removed something.
    reinserted: set[str] = field(default_factory=set)  # Topics that may have skipped a truncate.
    # The entities that were written, each with whether it has or had earlier values or overrides.
    updated: dict[str, bool] = field(default_factory=dict)
    new_entities: int = 0  # How many of the outputs were never emitted before.
    # The few outputs with the lowest digests, which makes an unbiased sample.
    sample: dict[str, tuple[Entity, FusedRecord]] = field(default_factory=dict)
    tally: list[TallyRow | TallyMark] = field(default_factory=list)  # For all workers to sum.


@dataclass(frozen=True)
class Overlay(Store):
    """A view of a table with a step's pending writes applied. Each scan reads all those writes."""

    store: Store
    writes: Writes

    def get(self, key: bytes) -> bytes | None:
        return self.writes[key] if key in self.writes else self.store.get(key)

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        pending = {k: v for k, v in self.writes.items() if k.startswith(prefix) and k >= start}
        stored = (entry for entry in self.store.scan(prefix, start) if entry[0] not in pending)
        return heapq.merge(stored, sorted((k, v) for k, v in pending.items() if v is not None))


def describe(error: Exception) -> tuple[str, str]:
    """Return a dead letter's reason and detail for an error.

    The text of an unexpected exception is left out, since it may quote record values.
    """
    if isinstance(error, InvalidItem):
        return error.reason, str(error)
    return "engine_error", (
        f"{type(error).__name__} while processing it, which is a fault in stream-fusion. "
        "Report it, and send the message again once it is fixed."
    )


def encode_stored(value: object) -> bytes:
    """Encode a value for a table, and raise `InvalidItem` if it is too large to store."""
    stored = encode(value)
    if len(stored) > limits.STORED_BYTES:
        raise InvalidItem(
            "too_large", f"Its stored state would pass {limits.STORED_BYTES:,} bytes. Send less."
        )
    return stored
