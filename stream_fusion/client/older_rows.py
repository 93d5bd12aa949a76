"""Finding out how many rows of a file were older than what the service had, or retract nothing.

The check is a courtesy. It runs once the rows are sent, has a time limit, and never raises.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress
from time import monotonic
from typing import NamedTuple

from stream_fusion.client.state_reader import TableCopy
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.facts.subject import decode_claim
from stream_fusion.engine.older_changes import OlderChanges, OrderedChange
from stream_fusion.engine.routing import ENTITIES, LOCATIONS
from stream_fusion.engine.state import keys
from stream_fusion.engine.unmatched_retractions import UnmatchedRetractions
from stream_fusion.formats.io.temporary import temporary_database
from stream_fusion.formats.messages.input_items import parse_fact, parse_override, parse_record
from stream_fusion.fusion.changes import Withdrawal
from stream_fusion.kafka.admin import Offsets
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.group import Group
from stream_fusion.kafka.log_reader import LogReader, usable_items
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.intake import Parser
from stream_fusion.stream.ports import DeliveryError, Message
from stream_fusion.stream.topology import Topics

Sent = OrderedChange | Withdrawal

_FETCH_SECONDS = 0.5  # The time limit is checked between fetches.


class OlderRows(NamedTuple):
    """Counts the rows that are older than what the service already has."""

    rows: int
    is_timed_out: bool
    failure: str | None  # With this or a time-out, there may be more such rows.
    unmatched: int = 0  # Retractions that match nothing. It is known only after a whole check.


class OlderRowsCheck:
    """Counts the sent rows that lose to a stored change with a later time."""

    def __init__(
        self,
        settings: BrokerSettings,
        topic: str,
        real_ids: Collection[str],
        seconds: float,
        retractions: UnmatchedRetractions | None = None,
    ) -> None:
        """`topic` is the input topic that the rows go to. With no seconds, nothing is checked."""
        self._settings, self._topic, self._real_ids = settings, topic, real_ids
        self._seconds = seconds
        topics = Topics(settings.name)
        parsers: dict[str, Parser] = {
            topics.records: parse_record,
            topics.facts: parse_fact,
            topics.overrides: parse_override,
        }
        self._parse = parsers[topic]
        self._changelog = topics.changelogs[LOCATIONS if topic == topics.records else ENTITIES]
        self._changes, self._retractions = OlderChanges(), retractions or UnmatchedRetractions(())
        self._starts: Offsets = {}
        self._ends: Offsets = {}
        self._is_timed_out = False
        self._failure: str | None = None

    def watch(self, changes: Iterable[Sent]) -> Iterator[Sent]:
        """Pass the changes on as they are sent. Without times or retractions, it costs nothing."""
        is_started, has_retractions = False, bool(self._retractions)
        for change in changes:
            if (change.stamp.dated or has_retractions) and self._seconds and not is_started:
                is_started = True
                self._with_reader(self._note_offsets)
            if is_started and self._starts:
                self._changes.add_sent(change)
            yield change

    def result(self) -> OlderRows:
        """Read the service's state, and return how many of the sent rows are older."""
        if self._starts:
            self._with_reader(self._read)
        is_whole = self._seconds and not (self._is_timed_out or self._failure)
        unmatched = len(self._retractions) if is_whole else 0
        return OlderRows(self._changes.count(), self._is_timed_out, self._failure, unmatched)

    def _with_reader(self, work: Callable[[LogReader], None]) -> None:
        """Do some work with a connection to Kafka, and note any failure instead of raising it."""
        try:
            with closing(LogReader(Connection(self._settings))) as reader:
                work(reader)
        except (FusionError, DeliveryError) as error:
            self._failure = str(error)

    def _note_offsets(self, reader: LogReader) -> None:
        """Note what there is to read: the table, and the input that no worker has applied yet."""
        admin = reader.admin
        inputs = admin.partitions(self._topic)
        partitions = [*admin.partitions(self._changelog), *inputs]
        starts = admin.starts(partitions)
        if len(partitions) > len(inputs):
            group = Group(reader.connection, self._settings.name, patience=0)
            # Without an answer about the group, all input is read.
            with closing(group), suppress(FusionError, DeliveryError):
                for partition, commit in group.offsets(inputs).items():
                    starts[partition] = max(starts[partition], commit.next)
        # A dead worker's open transaction must not hold the check up.
        self._ends = admin.stable_ends(partitions)
        self._starts = {part: at for part, at in starts.items() if at < self._ends[part]}

    def _read(self, reader: LogReader) -> None:
        """Collect the competing changes from the table's changelog and from the input."""
        with temporary_database("the workers' table") as database:
            table = TableCopy(reader, (), (b"",), database)
            try:
                for messages in self._fetches(reader):
                    if messages[0].topic == self._changelog:
                        table.apply(m for m in messages if self._concerns(m.key or b""))
                    else:
                        self._add_input(messages)
            finally:
                for key, value in table.scan(b""):
                    if self._changes.concerns(key):
                        self._changes.add_entry(key, value)
                    if key.startswith(keys.CLAIMS):
                        self._retractions.match(slot[0] for slot in decode_claim(value).values())

    def _concerns(self, key: bytes) -> bool:
        """Return whether the check needs this entry of the table."""
        return self._changes.concerns(key) or (
            keys.is_claim(key) and self._retractions.may_name(key)
        )

    def _add_input(self, messages: list[Message]) -> None:
        """Add the changes in these input messages to those that the rows compete with."""
        for message in messages:
            for _, change in usable_items(message, self._parse, self._real_ids):
                if isinstance(change, Sent):
                    self._changes.add_stored(change)
                    self._retractions.match([change])

    def _fetches(self, reader: LogReader) -> Iterator[list[Message]]:
        """Yield messages of one partition at a time, until all are read or the time is up.

        Input that is out of range is left out, since the workers have applied and removed it.
        """
        deadline = monotonic() + self._seconds
        for fetch in reader.fetches(self._starts, self._ends, min(self._seconds, _FETCH_SECONDS)):
            if monotonic() > deadline:
                self._is_timed_out = True
                return
            yield from filter(None, fetch.messages.values())
