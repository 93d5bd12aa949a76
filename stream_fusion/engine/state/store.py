"""What the engine needs of a table, and what it hands back in place of writing to one."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import Struct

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
    def get(self, key: bytes) -> bytes | None: ...

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """The entries whose keys have the prefix and are not below `start`, in key order."""


Batch = tuple[Store, Sequence[Change]]  # A partition's table, and changes for it.


@dataclass(frozen=True)
class Rejection:
    """What could not be used: a change or, with no change to blame, a whole entity."""

    what: Change | str
    reason: str
    detail: str

    @classmethod
    def of(cls, what: Change | str, error: Exception) -> "Rejection":
        return cls(what, *describe(error))


class TallyRow(Struct, frozen=True, array_like=True, tag=1):
    """A row of a partition's tally, in the place of its earlier self."""

    name: str
    cells: Row


class TallyMark(Struct, frozen=True, array_like=True, tag=2):
    """It follows the rows of each change to a partition's tally."""

    fuser: str  # The model that all subjects were counted with. Empty if there is no such one.
    revision: int


@dataclass
class Step:
    """All that follows from a batch of changes. It takes effect whole or not at all."""

    writes: Writes = field(default_factory=dict)
    forwards: list[Change] = field(default_factory=list)  # The topology routes them.
    # For the table's output topic, by key. None is a tombstone.
    outputs: dict[str, bytes | None] = field(default_factory=dict)
    merged_into: dict[str, str] = field(default_factory=dict)  # For the tombstones of merges.
    golden: dict[str, bytes | None] = field(default_factory=dict)  # Rows, by cluster id.
    unfit: Counter[str] = field(default_factory=Counter)  # Values that a column could not hold.
    rejections: list[Rejection] = field(default_factory=list)
    outdated: int = 0
    reinserted: set[str] = field(default_factory=set)  # Topics that may have skipped a truncate.
    new_entities: int = 0  # Of the outputs, those that were never emitted before.
    # The few outputs with the lowest digests, which makes a fair draw.
    sample: dict[str, tuple[Entity, FusedRecord]] = field(default_factory=dict)
    tally: list[TallyRow | TallyMark] = field(default_factory=list)  # For all workers to sum.


@dataclass(frozen=True)
class Overlay:
    """A table as it will be after a step's writes so far. A scan reads all of those."""

    store: Store
    writes: Writes

    def get(self, key: bytes) -> bytes | None:
        return self.writes[key] if key in self.writes else self.store.get(key)

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        own = {k: v for k, v in self.writes.items() if k.startswith(prefix) and k >= start}
        stored = (entry for entry in self.store.scan(prefix, start) if entry[0] not in own)
        return heapq.merge(stored, sorted((k, v) for k, v in own.items() if v is not None))


def describe(error: Exception) -> tuple[str, str]:
    """A dead letter's reason and detail. A stray exception's text may quote record values."""
    if isinstance(error, InvalidItem):
        return error.reason, str(error)
    return "engine_error", (
        f"{type(error).__name__} while processing it, which is a fault in stream-fusion. "
        "Report it, and send the message again once it is fixed."
    )


def encode_stored(value: object) -> bytes:
    stored = encode(value)
    if len(stored) > limits.STORED_BYTES:
        raise InvalidItem(
            "too_large", f"Its stored state would pass {limits.STORED_BYTES:,} bytes. Send less."
        )
    return stored
