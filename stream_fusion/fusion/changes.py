"""The changes that the engine applies, whether they come from a file or a topic.

These structs travel in the internal topics and lie in the state tables: see `STATE_FORMAT`.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from stream_fusion.facts.claims import Extraction, Label

_NO_TEXT = {"relation": "", "object": "", "via": None}

RecordId = tuple[str, str]  # A source, which may be empty, and a record id.


class Stamp(NamedTuple):
    """Where a change lies in the log, and its time. `engine.state.order` compares these.

    The defaults are what format 1, which ordered all changes by time, stands for.
    """

    time: int  # Microseconds since 1970, UTC. It gives recency, whether or not it orders.
    partition: int
    offset: int  # In a file, the row.
    place: int  # In the message's array.
    topic: str
    timestamp: int | None = None  # Kafka's, in microseconds.
    dated: bool = True  # Whether `time` is an `updated_at` that outranks the log.
    topic_id: int = 0  # A topic that is made again starts its offsets again.
    is_stated: bool = False  # Though not `dated`, `time` is when the source made the change.

    @classmethod
    def in_log(
        cls, topic: str, partition: int, offset: int, timestamp: int, topic_id: int = 0
    ) -> "Stamp":
        return cls(timestamp, partition, offset, 0, topic, timestamp, False, topic_id)

    def at(self, time: int, dated: bool = True) -> "Stamp":
        return Stamp(time, *self[1:6], dated, self.topic_id, not dated)

    def of_item(self, place: int) -> "Stamp":
        time, partition, offset, _, topic, timestamp, dated, topic_id, is_stated = self
        return Stamp(time, partition, offset, place, topic, timestamp, dated, topic_id, is_stated)


def sequence_of(partition: Any, offset: Any, place: Any) -> Any:
    """A place in the log as one number. It takes arrays too."""
    return partition % 2**10 << 53 | offset % 2**38 << 15 | place % 2**15


class ValueTimestamp(NamedTuple):
    """The change with which a record first gave a value. The first four fields are `Times`."""

    time: int
    sequence: int  # Its place in the log, which settles equal times.
    is_stated: bool  # The time is the source's own, and not merely when the change reached us.
    is_change: bool  # The record had another real value before.
    floor: int  # The time of the last change without this value, or 0 if none is known.

    @classmethod
    def of(cls, stamp: Stamp, floor: int = 0, is_change: bool = False) -> "ValueTimestamp":
        sequence = sequence_of(stamp.partition, stamp.offset, stamp.place)
        return cls(stamp.time, sequence, stamp.dated or stamp.is_stated, is_change, floor)


class Origin(NamedTuple):
    """Where a change lies in its database. It orders a row against a truncate."""

    table: int  # A digest.
    time: int | None = None  # Of the commit, in milliseconds. A snapshot's row has none.
    lsn: int = 0  # Its place in PostgreSQL's log.
    is_insert: bool = False


class Arrival(NamedTuple):
    """How a record entered its cluster. Both times are Kafka's, in microseconds."""

    time: int  # Of the change or the assignment that put it there.
    deleted_at: int | None = None  # Set if the record has come back after a delete.


class RecordChange(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False, tag=1):
    """Replaces a record whole. Without a cluster id it waits for one; a delete has no values."""

    stamp: Stamp
    source: str  # Empty for a record without one.
    record_id: str
    cluster_id: str | None
    values: dict[str, Any]
    unavailable: tuple[str, ...] | None = None  # Attributes that keep their newest known value.
    # When a row's primary key changes: its old id on the insert, and its new id on the delete.
    former_id: str | None = None
    next_id: str | None = None
    # A digest of the Kafka key, where that may tell apart rows that the record id does not.
    key: int | None = None
    key_must_match: bool = False  # Then it may not replace or delete a record of another key.
    # The locator fills it in. A value that it lacks dates from this change.
    history: dict[str, ValueTimestamp] | None = None
    is_blank: bool = False  # It has no values, and yet is no delete.
    origin: Origin | None = None  # Only from Debezium's whole events.
    # The locator adds it for the entity, unless the record entered plainly with this change.
    arrival: Arrival | None = None

    @property
    def is_empty(self) -> bool:
        return self.cluster_id is None and not (self.values or self.unavailable or self.is_blank)

    def emptied(self) -> "RecordChange":
        """The change's place and time, with none of what it said."""
        return RecordChange(self.stamp, self.source, self.record_id, None, {})


class Truncation(Struct, frozen=True, array_like=True, gc=False, tag=21):
    """Deletes the source's earlier records, except those that came from another table."""

    stamp: Stamp
    source: str
    origin: Origin

    record_id: ClassVar[str] = ""  # It goes to every partition, and so needs no key.


class FactChange(Struct, frozen=True, array_like=True, gc=False, tag=2):
    stamp: Stamp
    extraction: Extraction
    deleted: bool = False
    retries: int = 0  # See `engine.erased_ids.MAX_RETRIES`.

    @property
    def is_empty(self) -> bool:
        return self.deleted or not self.extraction.relation

    def emptied(self) -> "FactChange":
        return replace(self, extraction=replace(self.extraction, **_NO_TEXT))


class LabelChange(Struct, frozen=True, array_like=True, gc=False, tag=3):
    stamp: Stamp
    label: Label
    deleted: bool = False
    retries: int = 0  # See `engine.erased_ids.MAX_RETRIES`.

    @property
    def is_empty(self) -> bool:
        return self.deleted or not self.label.relation

    def emptied(self) -> "LabelChange":
        return replace(self, label=replace(self.label, **_NO_TEXT))


class OverrideChange(Struct, frozen=True, array_like=True, gc=False, tag=4):
    """A steward's decision. A null value removes the attribute from the fused record."""

    stamp: Stamp
    cluster_id: str
    attribute: str
    value: Any = None
    # The source values that it was made against. None makes it permanent.
    source_values: list[Any] | None = None
    deleted: bool = False
    # Those that it was made on, and follows. None: its entity's, once it arrives there.
    records: tuple[RecordId, ...] | None = None
    steward: str | None = None
    reason: str | None = None
    seen: str | None = None  # Digests of the sources' values that the steward had in view.
    retries: int = 0  # See `engine.erased_ids.MAX_RETRIES`.

    @property
    def is_empty(self) -> bool:
        return self.deleted

    def emptied(self) -> "OverrideChange":
        cell = self.stamp, self.cluster_id, self.attribute
        return OverrideChange(*cell, deleted=True, records=self.records)


class Assignment(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False, tag=8):
    """Puts a record in a cluster, whatever the record itself says. With no cluster, lifts that."""

    stamp: Stamp
    source: str
    record_id: str
    cluster_id: str | None
    pinned: bool = False  # A steward's decision, which outranks the assignments that are not.
    origin: str | None = None  # The cluster that the steward took it from.
    steward: str | None = None
    reason: str | None = None

    @property
    def is_empty(self) -> bool:
        return self.cluster_id is None

    def emptied(self) -> "Assignment":
        return Assignment(self.stamp, self.source, self.record_id, None, self.pinned)


class Merge(Struct, frozen=True, array_like=True, gc=False, tag=9):
    """While the cluster has no record, its id stands for the survivor. Without one, lifts that."""

    stamp: Stamp
    cluster_id: str
    merged_into: str | None

    @property
    def is_empty(self) -> bool:
        return self.merged_into is None

    def emptied(self) -> "Merge":
        return Merge(self.stamp, self.cluster_id, None)


def merge_chain(name: str, merges: Mapping[str, str]) -> list[str]:
    """The id, and those that it has merged into in turn. In a circle, the last is a repeat."""
    chain, passed = [name], set()
    while name in merges and name not in passed:
        passed.add(name)
        chain.append(name := merges[name])
    return chain


def final_survivor(name: str, merges: Mapping[str, str]) -> str:
    return merge_chain(name, merges)[-1]


class Erasure(Struct, frozen=True, array_like=True, gc=False, tag=10):
    """Removes an entity, and keeps its records out. A lifted one lets them in again."""

    stamp: Stamp
    cluster_id: str
    records: tuple[RecordId, ...] | None = None  # None: its entity's, once it arrives there.
    lifted: bool = False


IdentityChange = Assignment | Merge | Erasure
InputChange = RecordChange | FactChange | LabelChange | OverrideChange | IdentityChange
ClaimChange = FactChange | LabelChange
