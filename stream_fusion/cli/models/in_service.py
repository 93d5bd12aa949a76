"""Implements `stream-fusion models`, whose commands work on the models in the service."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from stream_fusion.cli.common import options, stored
from stream_fusion.cli.common.notes import number_of, show_notes
from stream_fusion.client.model_decisions import check_model, publish_model, roll_back
from stream_fusion.client.stored_models import read_models_topic, write_models_topic
from stream_fusion.core.errors import FusionError
from stream_fusion.facts.fuser import FactModel
from stream_fusion.formats.messages.times import format_time
from stream_fusion.formats.models.fact_model import load_fact_model, save_fact_model
from stream_fusion.formats.models.model_folder import kind_in
from stream_fusion.formats.models.record_model import load_record_model, save_record_model
from stream_fusion.formats.tables.spreadsheet import write_csv
from stream_fusion.fusion.config_notes import ineffective_settings
from stream_fusion.learning.service_models import ModelKind, NewColumns, Publication
from stream_fusion.records.holds import merged_holds
from stream_fusion.records.model import RecordModel
from stream_fusion.resolution.decisions import Signature
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.models_topic import ModelsTopic, kind_of

_COLUMNS = "id", "kind", "state", "time", "origin", "fused_as", "is_kept", "reason"


def list_models(context: typer.Context) -> None:
    """Print the service's models and proposals as CSV, oldest first.

    The column `fused_as` lists the ids that appear as `model` in records fused with that model.
    """
    topic = read_models_topic(context.obj)
    write_csv(sys.stdout, [list(_COLUMNS), *_rows(topic)])
    show_notes(() if topic.state.history else stored.no_worker_notes(context.obj))


def publish(
    context: typer.Context,
    model: Annotated[
        str,
        typer.Argument(
            metavar="DIR",
            help="A folder from `train` or `train-facts`, or an id from `models list`.",
        ),
    ],
    new_columns: Annotated[
        bool,
        typer.Option(
            "--new-columns",
            help="Replace the golden topic's columns with those of the record model.",
        ),
    ] = False,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="The reason, which `models list` and the logs show.")
    ] = "",
    config: options.ConfigFile = None,
) -> None:
    """Make a model the current one. Workers and servers switch to it without a restart.

    Give the workers' --config, so that the command can refuse a model that does not fit it.
    """
    settings: BrokerSettings = context.obj
    topic, rules = read_models_topic(settings), options.config_from(config)
    listed = None if Path(model).exists() else _listed(topic, model)
    loaded = topic.load(listed) if listed else _load(Path(model))
    kind, current = kind_of(loaded), topic.state.current(kind_of(loaded))
    # Publishing a model that the service trained tells the service to keep it.
    if current and current.id == loaded.id and current.origin != "trained":
        check_model(loaded, rules)
        messages, done = topic.messages_for_holds(loaded), "was already the current one"
    else:
        messages = publish_model(topic, loaded, listed, rules, Signature(None, reason))
        done = "is now the current one"
    write_models_topic(settings, [*messages, *topic.messages([NewColumns()] * new_columns)])
    typer.echo(f"The {kind} model {loaded.id} {done}.")
    notes = ineffective_settings(rules, True) if kind == "record" else ()
    show_notes([*notes, *stored.no_worker_notes(settings)])


def rollback(
    context: typer.Context,
    kind: Annotated[
        ModelKind | None,
        typer.Option(
            help="The kind of model to withdraw, record or fact. If unset, the kind that was "
            "published last."
        ),
    ] = None,
    config: options.ConfigFile = None,
) -> None:
    """Withdraw the current model, and return to the previous one. Holds are not changed."""
    settings: BrokerSettings = context.obj
    topic = read_models_topic(settings)
    in_use = [
        event
        for event in topic.state.history
        if event is topic.state.current(event.kind) and kind in (None, event.kind)
    ]
    if not in_use:
        wanted = f"{kind} model" if kind else "model"
        raise FusionError(f"The service {settings.name!r} has no {wanted} to roll back.")
    withdrawn = in_use[-1]
    previous, rules = topic.state.previous(withdrawn.kind), options.config_from(config)
    write_models_topic(settings, roll_back(topic, withdrawn, rules, Signature(None, None)))
    without = "a vote decides" if withdrawn.kind == "record" else "the consensus alone decides"
    now = f"{previous.id} is the current one again" if previous else without
    typer.echo(f"The {withdrawn.kind} model {withdrawn.id} is withdrawn, and {now}.")


def get(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")],
    model_id: Annotated[
        str | None,
        typer.Argument(
            metavar="[ID]", help="An id from `models list`. If unset, the current model."
        ),
    ] = None,
    kind: Annotated[
        ModelKind, typer.Option(help="The kind of model to write, record or fact.")
    ] = "record",
) -> None:
    """Write one of the service's models to a folder. A record model includes the current holds.

    With that folder and the workers' config, `fuse` gives the same values as the service.
    """
    settings: BrokerSettings = context.obj
    if out.is_file():
        raise FusionError(f"{out}: this is a file, but a model is a folder. Pick another --out.")
    topic = read_models_topic(settings)
    if not (wanted := _listed(topic, model_id) if model_id else topic.state.current(kind)):
        raise FusionError(
            f"The service {settings.name!r} has no {kind} model{f' {model_id}' * bool(model_id)}. "
            "`models list` shows those that it has, and `holds` prints a file for `fuse --holds`."
        )
    model, inside = topic.load(wanted), ""
    if isinstance(model, RecordModel):
        holds = merged_holds(model.holds, topic.state.holds())
        save_record_model(replace(model, holds=holds), out)
        inside = f", with {number_of(sum(hold.is_applied for hold in holds), 'open hold')},"
    else:
        save_fact_model(model, out)
    typer.echo(f"Wrote the {wanted.kind} model {wanted.id}{inside} to {out}.")
    if wanted.kind == "record" and topic.state.current("fact"):
        show_notes(["The service has a fact model too. --kind fact writes it."])


def _rows(topic: ModelsTopic) -> Iterator[list[str]]:
    """Yield a row for each model that was published or proposed."""
    for model, state in topic.state.listing():
        fused_as = " ".join(topic.state.fuser_ids(model))
        moment = format_time(model.time - model.time % 10**6)
        is_kept = "yes" if topic.has_bytes(model) else "no"
        yield [model.id, model.kind, state, moment, model.origin, fused_as, is_kept, model.reason]


def _listed(topic: ModelsTopic, model_id: str) -> Publication | None:
    """Return the latest model or proposal with this id, or None."""
    models = reversed(topic.state.listing())
    return next((model for model, _ in models if model.id == model_id), None)


def _load(folder: Path) -> RecordModel | FactModel:
    """Read a model of either kind."""
    if not folder.exists():
        raise FusionError(f"{folder}: this is neither a folder nor an id from `models list`.")
    return load_fact_model(folder) if kind_in(folder) == "fact" else load_record_model(folder)
