"""`stream-fusion erase`."""

import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Annotated

import typer

from stream_fusion.cli.notes import number_of
from stream_fusion.engine.parts import entity_of, survivor_of
from stream_fusion.engine.placing import first_records
from stream_fusion.errors import FusionError
from stream_fusion.facts.schema import Schema
from stream_fusion.formats.letter_search import letters_about
from stream_fusion.fusion.changes import Erasure, RecordId
from stream_fusion.resolution.clustering import UNSENT
from stream_fusion.service.kafka.catching_up import Workers
from stream_fusion.service.kafka.clients import read_topic, send_changes
from stream_fusion.service.kafka.log_reader import reading
from stream_fusion.service.kafka.stored_entity import StoredEntity, read_stored_entity
from stream_fusion.service.settings import BrokerSettings
from stream_fusion.stream.topology import Topics

_WAIT_SECONDS = 120
_POLL_SECONDS = 0.3
_NO_WORKER = "No worker is running, so it waits in Kafka and takes effect when one starts."


def erase(
    context: typer.Context,
    cluster_id: Annotated[str, typer.Argument(metavar="CLUSTER_ID", help="The entity.")],
    yes: Annotated[
        bool, typer.Option("--yes", help="Erase it. Without this, nothing is sent.")
    ] = False,
    lift: Annotated[
        bool, typer.Option("--lift", help="Let the records erased under this id in again.")
    ] = False,
) -> None:
    """Erase an entity's records, overrides and facts for good, and keep its records out."""
    settings: BrokerSettings = context.obj
    if (stored := read_stored_entity(settings, cluster_id)) is None:
        raise FusionError(
            f"The service {settings.name!r} stores nothing of {cluster_id!r}. Ids are compared "
            "exactly. If its input is still on the way, try again once the workers have it."
        )
    if lift:
        _lift(settings, cluster_id, stored)
        return
    if survivor := survivor_of(stored.parts):
        raise FusionError(
            f"{cluster_id!r} was merged into {survivor!r}. Erase that, which reaches both ids."
        )
    _show(cluster_id, stored)
    records = {*stored.records, *stored.kept_out}
    try:
        if yes:
            _erase(settings, cluster_id, stored, records)
    finally:  # A second try would no longer know the merged ids.
        _name_dead_letters(settings, [cluster_id, *stored.merged_ids], sorted(records))
    if not yes:
        typer.echo("Nothing was sent. To erase it, which cannot be undone, add --yes.")


def _show(cluster_id: str, stored: StoredEntity) -> None:
    entity = entity_of(cluster_id, stored.parts, Schema())
    counts = (
        number_of(len(stored.records), "record"),
        number_of(len(entity.overrides), "override"),
        number_of(sum(map(len, entity.facts.values())), "accepted fact"),
    )
    claims = f"Extractions and labels: {stored.claims:,}."
    typer.echo(f"{cluster_id!r} has {counts[0]}, {counts[1]} and {counts[2]}. {claims}")
    for source, record_id in stored.records:
        typer.echo(f"  Record {record_id!r}" + (f" of {source!r}" if source else ""))
    for name in stored.merged_ids:
        typer.echo(f"  Merged id {name!r}")
    if stored.kept_out:
        typer.echo(f"An earlier erasure keeps {number_of(len(stored.kept_out), 'record')} out.")


def _erase(
    settings: BrokerSettings, cluster_id: str, stored: StoredEntity, records: set[RecordId]
) -> None:
    """Adds to `records` those that join meanwhile."""
    earlier, deadline = stored.last_erasure, time.monotonic() + _WAIT_SECONDS
    _send(settings, cluster_id, stored.records, lifted=False)
    named = set(stored.records)
    for _ in _while_workers_run(settings):
        stored = _read_again(settings, cluster_id, deadline)
        if joined := sorted(set(stored.records) - named):
            typer.echo(f"Erasing {number_of(len(joined), 'record')} that joined meanwhile.")
            _send(settings, cluster_id, joined, lifted=False)
            named.update(joined)
            records.update(joined)
        elif stored.last_erasure != earlier and not (stored.records or stored.is_published):
            typer.echo(
                f"Erased {cluster_id!r}. Its values leave Kafka's and the workers' files within "
                "the workers' --erasure-time."
            )
            return
    typer.echo(f"Sent the erasure. {_NO_WORKER} Run this again then, for records on their way.")


def _lift(settings: BrokerSettings, cluster_id: str, stored: StoredEntity) -> None:
    if not (records := stored.kept_out):
        raise FusionError(f"No erasure of {cluster_id!r} keeps a record out. Nothing was sent.")
    deadline = time.monotonic() + _WAIT_SECONDS
    _send(settings, cluster_id, records, lifted=True)
    for _ in _while_workers_run(settings):
        if set(records).isdisjoint(_read_again(settings, cluster_id, deadline).kept_out):
            typer.echo(f"Lifted for {number_of(len(records), 'record')}. Send the values again.")
            return
    typer.echo(f"Sent the lift. {_NO_WORKER} Send the values again after that.")


def _while_workers_run(settings: BrokerSettings) -> Iterator[None]:
    with reading(settings, "It has the message; run this again to see its effect.") as reader:
        workers = Workers(reader.connection, settings.name)
        while workers.are_running():
            yield


def _read_again(settings: BrokerSettings, cluster_id: str, deadline: float) -> StoredEntity:
    if time.monotonic() > deadline:
        raise FusionError(
            f"Kafka has the message, but its effect on {cluster_id!r} has not shown in "
            f"{_WAIT_SECONDS} seconds. Check the workers' lag and logs, and run this again."
        )
    time.sleep(_POLL_SECONDS)
    return read_stored_entity(settings, cluster_id) or StoredEntity([], 0, False)


def _send(
    settings: BrokerSettings, cluster_id: str, records: Sequence[RecordId], *, lifted: bool
) -> None:
    """It names the records, so that it never takes those that have the id by then."""
    erasures = [Erasure(UNSENT, cluster_id, some, lifted) for some in _within_limit(records)]
    send_changes(settings, Topics(settings.name).clusters, erasures)


def _within_limit(records: Sequence[RecordId]) -> Iterator[tuple[RecordId, ...]]:
    yield (some := first_records(records))
    while records := records[len(some) :]:
        yield (some := first_records(records))


def _name_dead_letters(
    settings: BrokerSettings, cluster_ids: list[str], records: list[RecordId]
) -> None:
    topic = Topics(settings.name).dead_letters
    messages = (((each.partition, each.offset), each.value) for each in read_topic(settings, topic))
    places, binary = letters_about(messages, cluster_ids, records)
    if places:
        typer.echo(f"These messages of {topic} mention its ids. They stay until you remove them:")
    else:
        typer.echo(f"No dead letter mentions its ids{' as text' if binary else ''}.")
    for partition, own in groupby(places, key=lambda place: place[0]):
        typer.echo(f"  Partition {partition}, offsets {', '.join(str(at) for _, at in own)}")
    if binary:
        typer.echo(
            f"Not fully searched: {number_of(binary, 'binary letter')} in {topic}, such as Avro or "
            "Protobuf. An id that is held there as a number is not found, so decode or remove them."
        )
