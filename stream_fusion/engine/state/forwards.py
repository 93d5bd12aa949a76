"""These are the messages that the tables send to each other, besides the input's changes.

They are stored, so a change to one of them must raise `STATE_FORMAT`. The tags 17 and 18 were once
in use, and must not be given again.
"""

from enum import IntEnum
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from stream_fusion.fusion.changes import (
    Assignment,
    ClaimChange,
    Erasure,
    Merge,
    OverrideChange,
    RecordChange,
    RecordId,
    Stamp,
    Truncation,
    Withdrawal,
)
from stream_fusion.fusion.fused import AcceptedFacts


class Departure(Struct, frozen=True, array_like=True, gc=False, tag=5):
    """A record has left this cluster, because it moved or was deleted."""

    cluster_id: str
    source: str
    record_id: str


class AcceptedChange(Struct, frozen=True, array_like=True, gc=False, tag=6):
    """Carries a cluster's accepted facts, from the claims stored with the subject `root`."""

    cluster_id: str
    root: str
    facts: AcceptedFacts


class PrimaryKeyChange(Struct, frozen=True, array_like=True, gc=False, tag=7):
    """Carries the values of a row whose primary key changed to its new record."""

    stamp: Stamp  # The stamp of the delete under the former key.
    source: str
    record_id: str
    former_id: str
    values: dict[str, Any]
    # If the former record still awaited values itself, it passes them on in a later message.
    is_first: bool
    is_whole: bool


class Watch(Struct, frozen=True, array_like=True, gc=False, tag=11):
    """Tells a record of an override that was made on it, so that it reports where it is.

    The cluster that the override named is its *home*. The override is stored there, and the reports
    go there.
    """

    stamp: Stamp  # The override's.
    source: str
    record_id: str
    attribute: str  # In its compared form.
    home: str
    override_id: str | None  # None for a lift, which only replaces others.
    is_over: bool = False  # The override is gone, and wants no more reports.

    @property
    def is_empty(self) -> bool:
        return self.override_id is None

    def emptied(self) -> "Watch":
        return replace(self, override_id=None)


class Rank(IntEnum):
    """An override's rank among the overrides of its attribute that were made on one record."""

    CURRENT = 0
    OUTRANKED = 1  # It may become current again, if another one is read late.
    REPLACED = 2


class RecordLocation(NamedTuple):
    """Where a record is, as it reports to one override that watches it."""

    exists: bool
    cluster_id: str | None
    rank: Rank = Rank.CURRENT
    is_erased: bool = False
    is_unseen: bool = False  # No change of it has come, not even a delete.


class WatchReport(Struct, frozen=True, array_like=True, gc=False, tag=12):
    """Tells an override's home where one of the override's records now is."""

    cluster_id: str  # The override's home.
    override_id: str
    record: RecordId
    location: RecordLocation


class Placement(Struct, frozen=True, array_like=True, gc=False, tag=13):
    """Applies an override in the cluster that has most of its records.

    The override in it lists only those of its records that exist.
    """

    cluster_id: str
    override_id: str
    override: OverrideChange | None  # None withdraws it.


class Mention(Struct, frozen=True, array_like=True, gc=False, tag=31):
    """Tells a record that a cluster's log of overrides mentions it."""

    source: str
    record_id: str
    home: str
    permanent_lift: OverrideChange | None = None  # The record passes it on to each such log.


class LogPurge(Struct, frozen=True, array_like=True, gc=False, tag=32):
    """Tells a cluster to drop the entries of its log of overrides that mention a record."""

    cluster_id: str
    record: RecordId
    permanent_lift: OverrideChange | None = None  # If set, only its attribute's earlier entries go.


class Inheritance(Struct, frozen=True, array_like=True, gc=False, tag=14):
    """Passes a merged cluster's facts or override on to its survivor.

    Without a part, it says only that the cluster has merged.
    """

    cluster_id: str
    path: tuple[str, ...]  # The clusters that it has passed through, the original one first.
    part: AcceptedChange | OverrideChange | None
    is_withdrawn: bool = False
    is_pinned: bool = False  # It has no part, and every merge on its path is a steward's join.

    def withdrawn(self) -> "Inheritance":
        """Return the message that takes this inheritance back. It holds no values."""
        part = self.part
        if part is not None:
            part = part.emptied() if isinstance(part, OverrideChange) else replace(part, facts={})
        return replace(self, part=part, is_withdrawn=True)


class Redirect(Struct, frozen=True, array_like=True, gc=False, tag=30):
    """Tells a record that a steward has joined its cluster to another, where it now belongs."""

    source: str
    record_id: str
    joined_id: str
    into: str | None  # None once the join is lifted.


class Exclusion(Struct, frozen=True, array_like=True, gc=False, tag=15):
    """Keeps a record of an erased entity out, or lets it in again."""

    stamp: Stamp
    source: str
    record_id: str
    lifted: bool
    # Set if the erasure did not name the record, and the entity inferred that it is one of its own.
    # The record is then kept out only if it is in this cluster, or was deleted from it.
    only_in: str | None = None


class FactErasure(Struct, frozen=True, array_like=True, gc=False, tag=16):
    """The state of an erased cluster id. Its own partition sends it whenever it changes.

    Every partition gets it, since a second step about the entity may be stored with any subject.
    """

    stamp: Stamp  # Of the last erasure.
    cluster_id: str
    reopened_at: int | None = None  # Facts and overrides count again from this log time.
    lift: Stamp | None = None


class KeptOut(Struct, frozen=True, array_like=True, gc=False, tag=26):
    """Tells an erased id's partition where in the log a change is that the id has kept out."""

    cluster_id: str
    stamp: Stamp


class Reread(Struct, frozen=True, array_like=True, gc=False, tag=27):
    """Asks the worker to read items of one input partition again, since their id has reopened."""

    cluster_id: str
    topic: str
    topic_id: int
    partition: int
    items: tuple[tuple[int, int], ...]  # Each one's offset and place in its message, in log order.


class StoredWithdrawal(Struct, frozen=True, array_like=True, gc=False, tag=29):
    """A `Withdrawal` as the tables keep it, with a digest in the place of each text.

    As a message, it tells the document's own partition that it has retracted a fact somewhere.
    """

    stamp: Stamp
    doc: str
    scope: tuple[str | None, ...]  # The extractor, subject, relation, object and first step.
    is_unmatched: bool  # It was meant to retract something, and is not yet known to have.

    @property
    def cluster_id(self) -> str:
        """Return the key that chooses the document's own partition."""
        return self.doc


class Sweep(Struct, frozen=True, array_like=True, gc=False, tag=22):
    """Continues the sweep after a truncate, from this record of the source onwards."""

    source: str
    record_id: str


class DeletedRecord(Struct, frozen=True, array_like=True, gc=False, tag=23):
    """A record was deleted from this cluster, so an erasure of the cluster must keep it out."""

    cluster_id: str
    source: str
    record_id: str
    is_withdrawn: bool = False  # The record has come back, or its delete marker has expired.


class ExpiredMarker(Struct, frozen=True, array_like=True, gc=False, tag=24):
    """Asks the locations table to withdraw a `DeletedRecord`, in order with its other messages."""

    source: str
    record_id: str
    deleted_from: str


class ExpiredValues(Struct, frozen=True, array_like=True, gc=False, tag=25):
    """Asks the locations table to drop the earlier values that a record replaced before a time."""

    source: str
    record_id: str
    cutoff: int  # Kafka's timestamp, in microseconds.
    held: tuple[str, ...]  # A hold still needs the earlier values of these attributes.


LocationChange = (
    RecordChange
    | ExpiredValues
    | Assignment
    | PrimaryKeyChange
    | Watch
    | Exclusion
    | Redirect
    | Mention
)
EntityChange = (
    RecordChange
    | Departure
    | OverrideChange
    | Placement
    | AcceptedChange
    | Merge
    | Inheritance
    | Erasure
    | DeletedRecord
)
Change = (
    LocationChange
    | EntityChange
    | ClaimChange
    | Withdrawal
    | StoredWithdrawal
    | WatchReport
    | LogPurge
    | FactErasure
    | KeptOut
    | Reread
    | Truncation
    | Sweep
    | ExpiredMarker
)
