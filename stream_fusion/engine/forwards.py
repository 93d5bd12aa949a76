"""What one table sends to another, beside the input's changes. See `STATE_FORMAT`."""

from typing import Any

from msgspec import Struct

from stream_fusion.fusion.changes import InputChange, OverrideChange, RecordChange, Stamp
from stream_fusion.fusion.fused import AcceptedFacts


class Departure(Struct, frozen=True, array_like=True, gc=False, tag=5):
    """A record has left this cluster: it moved, or was deleted."""

    cluster_id: str
    source: str
    record_id: str


class AcceptedChange(Struct, frozen=True, array_like=True, gc=False, tag=6):
    """The accepted facts about a cluster, of those that are stored with the subject `root`."""

    cluster_id: str
    root: str
    facts: AcceptedFacts


class Handover(Struct, frozen=True, array_like=True, gc=False, tag=7):
    """The values of a row whose primary key changed, on their way to its new record."""

    stamp: Stamp  # Of the delete.
    source: str
    record_id: str
    former_id: str
    values: dict[str, Any]
    # If the former record still awaited values itself, it passes them on in a later part.
    is_first: bool
    is_whole: bool


LocationChange = RecordChange | Handover
EntityChange = RecordChange | Departure | OverrideChange | AcceptedChange
Change = InputChange | Departure | AcceptedChange
