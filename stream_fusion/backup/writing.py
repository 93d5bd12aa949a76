"""Writing a backup, from Kafka or from the data directories of stopped workers."""

import heapq
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

import msgspec

from stream_fusion.backup.folder import BackupWriter, Manifest, Row
from stream_fusion.backup.parts import APPLIED_CLUSTERS, IN_FLIGHT, MODELS, unread_parts
from stream_fusion.backup.snapshot import Snapshot
from stream_fusion.client.catching_up import CatchingUp, Progress
from stream_fusion.client.state_reader import TableCopy
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.routing import ENTITIES, TABLES
from stream_fusion.formats.io.temporary import temporary_database
from stream_fusion.kafka.admin import Offsets
from stream_fusion.kafka.log_reader import LogReader
from stream_fusion.stream.config_guard import (
    CONFIG,
    ConfigSummary,
    check_not_restoring,
    current_summary,
    decode_summary,
)
from stream_fusion.stream.ports import Message, Offset, Partition
from stream_fusion.stream.position import Position, deleted_topic_error
from stream_fusion.stream.topology import Topics
from stream_fusion.worker.data_dir import latest_copies

_RECENT_CHANGES_LOST = (
    "The backup lacks some of the latest changes, because an internal topic is gone or a worker "
    "was killed before it wrote them to its data directory. After a restore, send the recent input "
    "again, and repeat recent erasures."
)
_MODELS_LOST = (
    "The models topic was deleted, so the backup lacks the models and holds that it had. After a "
    "restore, publish the models and make the holds again."
)


@dataclass
class BackupReport:
    """Counts what a backup holds, with notes for the user."""

    entries: int = 0  # Of the tables.
    unread: int = 0  # Input messages.
    notes: list[str] = field(default_factory=list)


def write_backup(
    reader: LogReader,
    topics: Topics,
    writer: BackupWriter,
    data_dirs: Sequence[Path],
    waiting: Progress,
) -> BackupReport:
    """Write a backup with all that was sent to the service's input topics before now."""
    admin, report = reader.admin, BackupReport()
    configs = [(message.key or b"", message.value) for message in reader.whole(topics.config)]
    check_not_restoring(topics, configs)
    inputs = [partition for topic in unread_parts(topics) for partition in admin.partitions(topic)]
    input_ends = admin.stable_ends(inputs)
    # Unread input is copied as it is, with any ignored attributes. So running workers go first.
    CatchingUp(reader, topics, ()).wait_for_entities(waiting)
    commits = reader.group.offsets({*inputs, *reader.group.commits()})
    with ExitStack() as stack:
        tables = {}
        for table in TABLES:
            changelog = () if data_dirs else admin.partitions(topics.changelogs[table])
            database = stack.enter_context(temporary_database("the workers' table"))
            tables[table] = TableCopy(reader, changelog, (b"",), database)
            tables[table].catch_up()
        for table, number, entries in latest_copies(data_dirs, topics):
            tables[table].apply(Message("", number, 0, 0, *entry) for entry in entries)
        database = stack.enter_context(temporary_database("the changes in flight"))
        snapshot = Snapshot(reader, topics, tables, database)
        position = _any_position(snapshot, bool(data_dirs))
        lost = _lost_topics(reader, topics, position)
        if not data_dirs and (lost_changelogs := lost & {*topics.changelogs.values()}):
            raise deleted_topic_error(topics, min(lost_changelogs))
        snapshot.take(set(topics.feeds.values()) - lost)
        if snapshot.has_gaps or lost & {*topics.feeds.values()}:
            report.notes.append(_RECENT_CHANGES_LOST)
        for table in TABLES:
            report.entries += writer.write(table, tables[table].entries())
            writer.write(IN_FLIGHT[table], map(_row_of, snapshot.in_flight(table)))
        summary = current_summary(configs)
        if not configs and (stored := tables[ENTITIES].get(CONFIG)):
            summary = decode_summary(stored)
    offsets = {
        key: at for key, at in (commits | snapshot.offsets).items() if key.topic not in topics.state
    }
    report.unread = _write_input(reader, topics, writer, offsets, input_ends)
    writer.write(MODELS, map(_row_of, reader.whole(topics.models)))
    if topics.models in lost:
        report.notes.append(_MODELS_LOST)
    writer.finish(_manifest(topics, position, summary, offsets))
    return report


def _any_position(snapshot: Snapshot, is_from_data_dirs: bool) -> Position:
    """Return one partition's position, after checking that no partition's state is missing."""
    topics, positions = snapshot.topics, {table: snapshot.positions(table) for table in TABLES}
    found = [position for by_number in positions.values() for position in by_number.values()]
    if not (found or is_from_data_dirs or snapshot.reader.admin.partitions(topics.fused)):
        raise FusionError(f"No worker has run as {topics.name!r}. Check --name and --broker.")
    for table, by_number in positions.items():
        if found and len(by_number) == found[0].partitions:
            continue
        if is_from_data_dirs:
            raise FusionError(
                f"These data directories lack partitions of the {table} table of {topics.name!r}. "
                "Give --from-data-dir once for each worker."
            )
        if by_number:
            raise FusionError(f"The workers of {topics.name!r} are still starting. Try again.")
        raise deleted_topic_error(topics, topics.changelogs[table])
    return found[0]


def _lost_topics(reader: LogReader, topics: Topics, position: Position) -> set[str]:
    """Return the topics with state that were deleted since the position, even if made again."""
    names = [name for name in (*topics.state, topics.models) if name in position.ids]
    described = reader.connection.administer(lambda admin: admin.describe_topics(names))
    return {t["name"] for t in described if str(t["topic_id"]) != position.ids[t["name"]]}


def _write_input(
    reader: LogReader,
    topics: Topics,
    writer: BackupWriter,
    offsets: dict[Partition, Offset],
    ends: Offsets,
) -> int:
    """Write the unread input, advance `offsets` past it, and return the number of its messages."""
    unread, topic_ids = 0, reader.admin.topic_ids(unread_parts(topics))
    for topic, part in unread_parts(topics).items():
        applied = {partition: 0 for partition in ends if partition.topic == topic}
        for partition in applied.keys() & offsets.keys():
            if offsets[partition].topic_id in (0, topic_ids.get(topic)):
                applied[partition] = offsets[partition].next
        unread += writer.write(part, _in_log_order(reader, applied, ends))
        offsets |= {
            key: Offset(max(at, ends[key]), topic_ids[topic]) for key, at in applied.items()
        }
        if topic == topics.clusters:
            writer.write(
                APPLIED_CLUSTERS, _in_log_order(reader, dict.fromkeys(applied, 0), applied)
            )
    return unread


def _in_log_order(reader: LogReader, starts: Offsets, ends: Offsets) -> Iterator[Row]:
    """Merge partitions as the workers order them: by offset within one, and else by timestamp."""

    def read(partition: Partition) -> Iterator[Message]:
        messages = reader.onwards({partition: starts[partition]})
        return takewhile(lambda message: message.offset < ends[partition], messages)

    logs = [read(partition) for partition in sorted(starts) if starts[partition] < ends[partition]]
    return map(_row_of, heapq.merge(*logs, key=lambda message: message.timestamp))


def _row_of(message: Message) -> Row:
    return message.key, message.timestamp, message.value


def _manifest(
    topics: Topics, position: Position, summary: ConfigSummary, offsets: Mapping[Partition, Offset]
) -> Manifest:
    """Return the manifest of a new backup, as yet without its files' digests."""
    return Manifest(
        id=uuid.uuid4().hex,
        name=topics.name,
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        partitions=position.partitions,
        config=msgspec.to_builtins(summary),
        offsets=[(*partition, *offset) for partition, offset in sorted(offsets.items())],
    )
