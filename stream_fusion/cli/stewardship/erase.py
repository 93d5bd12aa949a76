"""Implements `stream-fusion erase`."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import groupby
from typing import Annotated

import typer

from stream_fusion.cli.common.notes import number_of
from stream_fusion.cli.common.options import ConfigFile, config_from
from stream_fusion.client.stored_entity import StoredEntity, following_entity
from stream_fusion.client.topic_io import read_topic, send_changes
from stream_fusion.core.config import TopicConfig
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.entities.erasure_leftovers import leftovers
from stream_fusion.engine.facts.erased_ids import is_content_id
from stream_fusion.engine.overrides.placement import first_records
from stream_fusion.engine.routing import ENTITIES
from stream_fusion.engine.state.parts import entity_of, survivor_of
from stream_fusion.facts.schema import Schema
from stream_fusion.formats.dead_letter_search.search import dead_letters_about
from stream_fusion.fusion.changes import Erasure, RecordId
from stream_fusion.kafka.group import Group
from stream_fusion.kafka.log_reader import LogReader, reading
from stream_fusion.resolution.clustering import UNSENT
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.topology import Topics

_WAIT_SECONDS = 120
_POLL_SECONDS = 0.3
_NO_WORKER = "No worker is running, so it waits in Kafka and takes effect when one starts."


def erase(
    context: typer.Context,
    cluster_id: Annotated[str, typer.Argument(metavar="CLUSTER_ID", help="The entity's id.")],
    yes: Annotated[
        bool,
        typer.Option(
            "--yes", help="Erase the entity. Without this option, the command only reports."
        ),
    ] = False,
    lift: Annotated[
        bool, typer.Option("--lift", help="Accept this id's records, facts and overrides again.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Permanently erase an entity's records, overrides and facts, and block their return."""
    settings: BrokerSettings = context.obj
    user_topics = config_from(config).topics
    with (
        reading(settings, "Run this again, which also shows what has been done.") as reader,
        following_entity(reader, Topics(settings.name), cluster_id) as read,
    ):
        if (stored := read()) is None:
            raise FusionError(
                f"The service {settings.name!r} stores nothing of {cluster_id!r}. Ids are compared "
                "exactly. If its input is still on the way, try again once the workers have it."
            )
        states = _poll_states(reader.group, cluster_id, read)
        if lift:
            _lift(settings, cluster_id, stored, states)
            return
        if survivor := survivor_of(stored.parts):
            raise FusionError(
                f"{cluster_id!r} was merged into {survivor!r}. Erase that, which reaches both ids."
            )
        _show(cluster_id, stored)
        records = {*stored.records, *stored.deleted_records, *stored.kept_out}
        try:
            if yes:
                _erase(settings, cluster_id, stored, records, states)
        finally:  # A second try would no longer know the merged ids.
            for warning in _warnings(cluster_id, records):
                typer.echo(warning)
            cluster_ids = [cluster_id, *stored.merged_ids]
            dead_letters = _list_dead_letters(settings, cluster_ids, sorted(records), user_topics)
            others = _list_leftovers(reader, Topics(settings.name), cluster_ids, records)
    if not yes:
        typer.echo(
            "From the first erasure on, applied input stays in Kafka for only a quarter of the "
            "workers' --erasure-time (42 hours by default). Take a backup if you rely on it."
        )
        typer.echo("Nothing was sent. To erase it, which cannot be undone, add --yes.")
    elif dead_letters or others:
        typer.echo(
            "Warning: the erasure does not reach what is listed above. "
            f"Dead letters: {dead_letters:,}. "
            f"Other entities' facts and overrides: {others:,}. None of them expires. Remove them "
            "as docs/how-to/erasure.md says, and run this again to check."
        )


def _show(cluster_id: str, stored: StoredEntity) -> None:
    """Print what the service stores of the entity."""
    entity = entity_of(cluster_id, stored.parts, Schema())
    counts = (
        number_of(len(stored.records), "record"),
        number_of(len(entity.overrides), "override"),
        number_of(
            sum(fact.is_accepted for facts in entity.facts.values() for fact in facts),
            "accepted fact",
        ),
    )
    claims = f"Extractions and labels: {stored.claims:,}."
    typer.echo(f"{cluster_id!r} has {counts[0]}, {counts[1]} and {counts[2]}. {claims}")
    for noun, records in ("Record", stored.records), ("Deleted record", stored.deleted_records):
        for source, record_id in records:
            typer.echo(f"  {noun} {record_id!r}" + (f" of {source!r}" if source else ""))
    for name in stored.merged_ids:
        typer.echo(f"  Merged id {name!r}")
    if stored.kept_out:
        typer.echo(f"An earlier erasure keeps {number_of(len(stored.kept_out), 'record')} out.")


def _warnings(cluster_id: str, records: Collection[RecordId]) -> Iterator[str]:
    """Yield a warning for each case in which no record id can keep the erased data out."""
    if without_id := sum(bool(is_content_id(record_id)) for _, record_id in records):
        yield (
            f"Warning: {number_of(without_id, 'record')} came from rows without a record_id, so "
            "no id can keep them out. If such a row is sent again with a cell changed, it stays "
            f"out only while its cluster id is {cluster_id!r} or one that was merged into it. "
            "Remove the rows from the source's files."
        )
    if not records:
        yield (
            f"Warning: no record id is known for {cluster_id!r}, so no id can keep its rows out if "
            "a source sends them under another cluster id. Remove them from the sources and from "
            "older exports."
        )


def _erase(
    settings: BrokerSettings,
    cluster_id: str,
    stored: StoredEntity,
    records: set[RecordId],
    states: Iterator[StoredEntity],
) -> None:
    """Send the erasure, and wait until the workers have applied it.

    Records that join the entity meanwhile are erased too, and are added to `records`.
    """
    # A deleted record is named too, since it may come back before a worker reads the erasure.
    named = {*stored.records, *stored.deleted_records}
    _send(settings, cluster_id, sorted(named), lifted=False)
    for now in states:
        records.update(now.records, now.kept_out)
        if joined := sorted(set(now.records) - named):
            typer.echo(f"Erasing {number_of(len(joined), 'record')} that joined meanwhile.")
            _send(settings, cluster_id, joined, lifted=False)
            named.update(joined)
        elif now.last_erasure != stored.last_erasure and not (now.records or now.is_published):
            typer.echo(
                f"Erased {cluster_id!r}. Its values leave Kafka's and the workers' files within "
                "the workers' --erasure-time."
            )
            return
    typer.echo(f"Sent the erasure. {_NO_WORKER} Run this again then, for records on their way.")


def _lift(
    settings: BrokerSettings, cluster_id: str, stored: StoredEntity, states: Iterator[StoredEntity]
) -> None:
    """Send the lift of an erasure, and wait until the workers have applied it."""
    if not ((records := stored.kept_out) or stored.is_erased):
        raise FusionError(f"No erasure of {cluster_id!r} keeps anything out. Nothing was sent.")
    _send(settings, cluster_id, records, lifted=True)
    for now in states:
        if not now.is_erased and set(records).isdisjoint(now.kept_out):
            typer.echo(
                f"Lifted for {number_of(len(records), 'record')}, and for the facts and overrides "
                f"of {cluster_id!r}. Send the values again."
            )
            return
    typer.echo(f"Sent the lift. {_NO_WORKER} Send the values again after that.")


def _poll_states(
    workers: Group, cluster_id: str, read: Callable[[], StoredEntity | None]
) -> Iterator[StoredEntity]:
    """Yield the entity's state again and again, for as long as workers run."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while workers.has_members():
        if time.monotonic() > deadline:
            raise FusionError(
                f"Kafka has the message, but its effect on {cluster_id!r} has not shown in "
                f"{_WAIT_SECONDS} seconds. Check the workers' lag and logs, and run this again."
            )
        time.sleep(_POLL_SECONDS)
        yield read() or StoredEntity([], 0, False)


def _send(
    settings: BrokerSettings, cluster_id: str, records: Sequence[RecordId], *, lifted: bool
) -> None:
    """Send an erasure, or its lift, in as many items as its records need.

    It names the records, so that it never erases other records that have the cluster id by then.
    """
    erasures = [Erasure(UNSENT, cluster_id, chunk, lifted) for chunk in _chunks(records)]
    send_changes(settings, Topics(settings.name).clusters, erasures)


def _chunks(records: Sequence[RecordId]) -> Iterator[tuple[RecordId, ...]]:
    """Split records into chunks that fit in one item. No records give one empty chunk."""
    yield (chunk := first_records(records))
    while records := records[len(chunk) :]:
        yield (chunk := first_records(records))


def _list_dead_letters(
    settings: BrokerSettings,
    cluster_ids: list[str],
    records: list[RecordId],
    user_topics: Sequence[TopicConfig],
) -> int:
    """List the dead letters that mention the ids, and return their number."""
    topic = Topics(settings.name).dead_letters
    messages = (((m.partition, m.offset), m.value) for m in read_topic(settings, topic))
    places, binary = dead_letters_about(messages, cluster_ids, records, user_topics)
    if places:
        typer.echo(f"These messages of {topic} mention its ids. They stay until you remove them:")
    else:
        typer.echo(f"No dead letter mentions its ids{' as text' if binary else ''}.")
    for partition, group in groupby(places, key=lambda place: place[0]):
        typer.echo(
            f"  Partition {partition}, offsets {', '.join(str(offset) for _, offset in group)}"
        )
    if binary:
        typer.echo(
            f"Not fully searched: {number_of(binary, 'binary letter')} in {topic}, such as Avro or "
            "Protobuf. An id that is held there as a number is not found, so decode or remove them."
        )
    return len(places)


def _list_leftovers(
    reader: LogReader, topics: Topics, cluster_ids: list[str], records: set[RecordId]
) -> int:
    """List what other entities hold about this one, and return the number of lines."""
    changelog = reader.whole(topics.changelogs[ENTITIES])
    found = leftovers(((m.key, m.value) for m in changelog if m.key), cluster_ids, records)
    if found:
        typer.echo(
            "These facts of other entities name it, and these overrides were made partly on its "
            "records. They stay until you retract or lift them:"
        )
    for kind, name, cluster_id in found:
        typer.echo(f"  {kind} {name!r} of {cluster_id!r}")
    return len(found)
