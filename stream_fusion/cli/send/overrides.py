"""Implements `stream-fusion send-overrides`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from stream_fusion.cli.common import options, stored
from stream_fusion.cli.common.notes import show_notes
from stream_fusion.cli.send.sending import (
    CHECK_SECONDS,
    CheckTime,
    IgnoreTimes,
    TimeOptions,
    send_rows,
)
from stream_fusion.client.topic_io import (
    has_had_a_worker,
    look_up,
    sent_names,
)
from stream_fusion.core.names import KnownNames
from stream_fusion.engine.overrides.new_overrides import bind_to_entity
from stream_fusion.formats.files.override_files import read_overrides
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.fusion.config_notes import listed
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.review_items import all_member_ids
from stream_fusion.fusion.unknown_attributes import declared_attributes, refusal, unknown_among
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.topology import Topics


def send_overrides(
    context: typer.Context,
    overrides: Annotated[
        Path, typer.Argument(metavar="FILE", help="Overrides, or a filled-in review sheet.")
    ],
    steward: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The steward's name, for rows that have none."),
    ] = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The reason, for rows that have none.")
    ] = None,
    new_attribute: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Accept this attribute although no entity has it yet; repeatable."
        ),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also accept the attributes of this model.")
    ] = None,
    config: options.ConfigFile = None,
    ignore_times: IgnoreTimes = False,
    check_time: CheckTime = CHECK_SECONDS,
) -> None:
    """Send a file of stewards' overrides. Each is tied to the records that it was made on."""
    settings: BrokerSettings = context.obj
    changes = read_overrides(overrides, steward, reason)
    rules = options.config_from(config)
    declared = declared_attributes(rules, options.models_from(model, None)[0])
    has_run = has_had_a_worker(settings)
    entities, present = look_up(settings, {c.cluster_id for c in changes}) if has_run else ({}, ())
    if not model and unknown_among(changes, declared.union(present, new_attribute or ())):
        declared = declared_attributes(rules, stored.service_models(settings, rules).records)
    notes = _check_attributes(
        settings, overrides, changes, set(present), declared.union(new_attribute or ())
    )
    bound = (bind_to_entity(change, entities.get(change.cluster_id)) for change in changes)
    topic, times = Topics(settings.name).overrides, TimeOptions(ignore_times, check_time)
    send_rows(settings, topic, bound, "override", len(changes), times, rules.real_ids)
    show_notes([*notes, *(_destination_notes(changes, entities) if has_run else ())])


def _check_attributes(
    settings: BrokerSettings,
    file: Path,
    changes: list[OverrideChange],
    present: set[str],
    declared: set[str],
) -> list[str]:
    """Refuse overrides of unknown attributes, and return notes for the user.

    A lift cannot add an attribute, so it only gets a note. So does everything while the service has
    no record to check against.
    """
    unknown = unknown_among(changes, present | declared)
    for _, name in sent_names(settings) if unknown else ():  # The workers may be behind.
        present.add(name)
        if KnownNames(unknown).knows(name) and not unknown_among(changes, present | declared):
            break
    known = present | declared
    if not (unknown := unknown_among(changes, known)):
        return []
    if not present:
        return [f"The service has no record yet to check these attributes by: {listed(unknown)}."]
    for name in unknown_among((change for change in changes if not change.deleted), known):
        raise refusal(file, name, known, f"give --new-attribute {quote(name)}. Nothing was sent")
    return [f"Lifts name attributes that no entity has: {listed(unknown)}."]


def _destination_notes(
    changes: list[OverrideChange], entities: Mapping[str, FusedRecord]
) -> Iterator[str]:
    """Yield notes on overrides whose entity has merged, does not exist or lacks their records."""
    waiting, idle, moved = set[str](), set[str](), set[str]()
    survivors = {name: record.cluster_id for name, record in entities.items()}
    for change in changes:
        if not (entity := entities.get(change.cluster_id)) and not change.records:
            (idle if change.deleted else waiting).add(change.cluster_id)
        elif change.records and not change.deleted:
            members = all_member_ids(entity) if entity else ()
            here = len(set(change.records).intersection(members or ()))
            if members is not None and 2 * here <= len(change.records):
                moved.add(change.cluster_id)
    for name, survivor in sorted(survivors.items()):
        if name != survivor:
            yield f"{name!r} has merged into {survivor!r}."
    if waiting:
        yield (
            f"Overrides wait for entities that do not exist: {listed(waiting)}. Those for an "
            "erased id are dropped. The others apply to whichever entity gets the id, so if one "
            "is mistyped, send its rows again with `deleted` set to true and no value."
        )
    if idle:
        yield f"Lifts name entities that do not exist: {listed(idle)}."
    if moved:
        yield (
            f"Overrides name records that are not, or no longer, in {listed(moved)}. They follow "
            "those records, and `review` lists any that are suspended."
        )
