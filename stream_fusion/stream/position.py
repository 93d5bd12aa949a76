"""The entry that each partition of a table stores about itself, with every write.

It says how far the partition has read its feed, which topics its state belongs to, and who wrote
it. With that, a worker can tell whether topics were deleted, or restored to an earlier state.
"""

import msgspec
from msgspec.structs import replace

from stream_fusion.core.errors import FusionError
from stream_fusion.engine.state.store import STATE_FORMAT
from stream_fusion.formats.messages.envelopes import check_format
from stream_fusion.stream.topology import TopicLayout, Topics

POSITION = b"!position"

# A local copy that has missed more takeovers than this cannot be checked, and is rebuilt.
REMEMBERED_TERMS = 16

MOVE_BY_BACKUP = (
    "Run `stream-fusion backup FOLDER`, and then `stream-fusion restore FOLDER` under another "
    "--name, with the --partitions that you want."
)


class GoldenTopic(msgspec.Struct, frozen=True):
    """The golden topic as a partition first saw it."""

    id: str
    partitions: int
    format: str  # Keys of another format would not replace the ones that it has.


class Position(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a partition of a table stores about itself."""

    format: int
    offset: int  # The next one of its feed to apply.
    partitions: int
    ids: dict[str, str]
    output_id: str = msgspec.field(name="fused_id")
    # As first seen: a key that moved would leave its old message behind.
    output_partitions: int = msgspec.field(name="fused_partitions")
    golden: GoldenTopic | None = None  # Likewise.
    # A version vector. A term lasts from one takeover to the next, and writes are numbered across
    # terms. For each recent term, oldest first, this has the number of its last write.
    terms: dict[str, int] = {}
    transaction: str = ""  # The one that wrote it. See `offset_log.py`.
    changelog_offset: int = 0  # That transaction's messages begin at or after this offset.

    @classmethod
    def first(cls, layout: TopicLayout, table: str) -> "Position":
        """Return the position of a table that has applied nothing yet."""
        return cls(STATE_FORMAT, 0, layout.partitions, layout.ids, *layout.outputs[table])

    @property
    def serial(self) -> int:
        """The number of the write that stored it."""
        return max(self.terms.values(), default=0)

    def advanced(self, term: str, transaction: str, offset: int, start: int) -> "Position":
        """Return the position for the next write, which begins at `start` in the changelog."""
        terms = dict([*(self.terms | {term: self.serial + 1}).items()][-REMEMBERED_TERMS:])
        return replace(
            self, offset=offset, terms=terms, transaction=transaction, changelog_offset=start
        )

    def includes(self, earlier: "Position") -> bool:
        """Whether the write that stored `earlier` is known to be in this position's history."""
        last_term = next(reversed(earlier.terms), "")
        return self.terms.get(last_term, 0) >= earlier.serial

    def check(self, topics: Topics, layout: TopicLayout) -> None:
        """Refuse to go on from state that the other internal topics no longer match."""
        for topic in topics.state:
            if self.ids.get(topic) not in (None, layout.ids.get(topic)):
                raise deleted_topic_error(topics, topic)
        if self.partitions != layout.partitions:
            raise FusionError(
                f"The internal topics had {self.partitions} partitions, and their state is spread "
                f"over those. {MOVE_BY_BACKUP}"
            )


def decode_position(stored: bytes, topic: str) -> Position:
    """Decode a stored position, and refuse one that a newer release wrote."""
    fields = msgspec.json.decode(stored)
    check_format(fields["format"], f"The topic {topic}")
    return msgspec.convert(fields, Position)


def deleted_topic_error(topics: Topics, topic: str) -> FusionError:
    """Explain what can still be saved after one of `Topics.state` was deleted."""
    if topic in topics.feeds.values():
        return FusionError(
            f"The topic {topic} was deleted, with any changes that were on their way to a table. "
            f"The tables are still in Kafka. {MOVE_BY_BACKUP}"
        )
    return FusionError(
        f"The topic {topic} was deleted or emptied, and the service's state with it. Starting "
        "without it would drop overrides and let erased entities return. Keep the workers' data "
        "directories, which may be the last copy: `stream-fusion backup FOLDER --from-data-dir "
        "DIR` saves them. Then run `stream-fusion restore` under another --name, with that backup "
        "or an earlier one."
    )
