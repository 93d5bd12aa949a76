"""Implements `stream-fusion explain`."""

from typing import Annotated

import typer
from rich.console import Console

from stream_fusion.cli.common import options, stored
from stream_fusion.cli.common.notes import show_notes
from stream_fusion.cli.views.explanation_view import render
from stream_fusion.client.stored_entity import read_stored_entity
from stream_fusion.client.stored_state import read_settings
from stream_fusion.client.topic_io import look_up
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.entities.ignoring import strip_part
from stream_fusion.engine.state.parts import entity_of
from stream_fusion.fusion import explanation
from stream_fusion.fusion.batching import batch_of
from stream_fusion.fusion.explanation import Explanation
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.library.file_run import FileRun
from stream_fusion.settings.models import BrokerSettings


def explain(
    context: typer.Context,
    cluster_id: Annotated[str, typer.Argument(metavar="CLUSTER_ID", help="The entity's id.")],
    records: options.RecordsOrService = None,
    model: options.ModelDir = None,
    config: options.ConfigFile = None,
    facts: options.FactsFiles = None,
    fact_model: options.FactModelDir = None,
    overrides: options.OverridesFiles = None,
    clusters: options.ClustersFile = None,
    previous: options.PreviousFile = None,
    holds: options.HoldsFile = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Show every candidate and record, with record ids.")
    ] = False,
    cluster_column: options.ClusterColumn = None,
    source_column: options.SourceColumn = None,
    record_column: options.RecordColumn = None,
    time_column: options.TimeColumn = None,
    ignore_column: options.IgnoreColumn = None,
) -> None:
    """Show an entity's candidate values, their sources and probabilities, and why each one won.

    Give the same models and config that you gave `fuse`. Without RECORDS, the command uses the
    service's records, models and holds, and needs only the workers' config.
    """
    settings: BrokerSettings = context.obj
    rules = options.config_from(
        config, cluster_column, source_column, record_column, time_column, ignore_column
    )
    if records:
        fusers = Fusers(rules, *options.models_from(model, fact_model), options.holds_from(holds))
        inputs = options.inputs_of(records)
        run = FileRun(inputs, fusers, overrides, facts, clusters, previous, only_entity=cluster_id)
        name = run.survivor_of(cluster_id)
        show_notes(run.config_notes())
        merged = run.merged_from.get(name, ())
        found = explanation.explain(run.fuser, name, run.batch, run.overrides, run.facts, merged)
    else:
        options.refuse_without_records(facts, overrides, clusters, previous, holds)
        fusers = Fusers(rules, *stored.service_models(settings, rules, model, fact_model))
        found = _from_workers(settings, fusers, cluster_id)
    if found is None:
        place = ", ".join(map(str, records or ())) or f"the service {settings.name!r}"
        raise FusionError(f"{place} has no entity {cluster_id!r}. Ids are compared exactly.")
    if (survivor := found.fused.cluster_id) != cluster_id:
        typer.echo(f"{cluster_id!r} has merged into {survivor!r}.")
    console = Console(highlight=False)
    for part in render(found, everything):
        console.print(part)


def _from_workers(settings: BrokerSettings, fusers: Fusers, cluster_id: str) -> Explanation | None:
    """Explain an entity from the workers' stored state, following merges.

    Return None if there is no such entity.
    """
    published = look_up(settings, [cluster_id])[0].get(cluster_id)
    cluster_id = published.cluster_id if published else cluster_id
    state = read_stored_entity(settings, cluster_id)
    # The published record may name an earlier model, if the current one has not changed it.
    ignored, fuser_ids = read_settings(settings, cluster_id)
    if published:
        stored.check_same_fusers(settings, fuser_ids, fusers)
    parts = (strip_part(part, ignored) for part in (state.parts if state else ()))
    entity = entity_of(cluster_id, list(filter(None, parts)), fusers.facts.schema)
    batch = batch_of({cluster_id: entity.records})
    facts = {cluster_id: entity.facts}
    return explanation.explain(
        fusers.records, cluster_id, batch, entity.overrides, facts, entity.merged_from
    )
