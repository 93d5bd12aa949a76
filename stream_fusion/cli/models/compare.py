"""Implements `stream-fusion compare`."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_fusion.cli.common import options, stored
from stream_fusion.cli.common.collector import collector_paused
from stream_fusion.cli.common.notes import show_notes
from stream_fusion.cli.views import comparison_report
from stream_fusion.core import progress
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.state import keys
from stream_fusion.formats.files.fused_files import write_json_lines
from stream_fusion.formats.io.file_names import STANDARD_STREAM
from stream_fusion.formats.record_files.truth_files import read_truth
from stream_fusion.formats.tables.row_types import Columns
from stream_fusion.formats.tables.writer import checked_format, write_table
from stream_fusion.fusion.comparison import Comparison, Difference, Pair, side_by_side
from stream_fusion.fusion.config_notes import ineffective_settings
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.fusion.truth_scores import TruthScores
from stream_fusion.library.file_run import FileRun
from stream_fusion.library.stored_comparison import fuse_with_both
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.models_topic import Models

_COLUMNS: Columns = {
    **dict.fromkeys(("cluster_id", "attribute", "relation", "change"), "text"),
    "old_value": "text",
    "old_confidence": "number",
    "old_sources": "text",
    "new_value": "text",
    "new_confidence": "number",
    "new_sources": "text",
}


def compare(
    context: typer.Context,
    records: options.RecordsOrService = None,
    new_model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The record model to try.")
    ] = None,
    new_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The config to try.")
    ] = None,
    new_fact_model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The fact model to try.")
    ] = None,
    model: options.ModelDir = None,
    config: options.ConfigFile = None,
    fact_model: options.FactModelDir = None,
    examples: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="The number of examples to show for each attribute."),
    ] = 3,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help=f"Write every difference: {options.ANY_OUTPUT}"),
    ] = None,
    truth: Annotated[Path | None, typer.Option(metavar="FILE", help=options.TRUTH_HELP)] = None,
    facts: options.FactsFiles = None,
    overrides: options.OverridesFiles = None,
    clusters: options.ClustersFile = None,
    previous: options.PreviousFile = None,
    cluster_column: options.ClusterColumn = None,
    source_column: options.SourceColumn = None,
    record_column: options.RecordColumn = None,
    time_column: options.TimeColumn = None,
    ignore_column: options.IgnoreColumn = None,
) -> None:
    """Show what another model or config would change, by attribute and with examples.

    --model, --fact-model and --config describe the current setup, and each --new-... option
    replaces one of them. Without RECORDS, the current models are the service's, and the service's
    holds apply to both sides.
    """
    if not (new_model or new_config or new_fact_model):
        raise FusionError("Say what to try, with --new-model, --new-config or --new-fact-model.")
    if out:
        checked_format(out)
        options.check_not_an_input(
            out, records, config, new_config, facts, overrides, clusters, previous, truth
        )
    columns = cluster_column, source_column, record_column, time_column, ignore_column
    rules, new_rules = (options.config_from(p, *columns) for p in (config, new_config or config))
    if records:
        current = Models(*options.models_from(model, fact_model))
    else:
        options.refuse_without_records(facts, overrides, clusters, previous)
        current = stored.service_models(context.obj, rules, model, fact_model)
        # A worker publishes the models that its config names only if they are new.
        named = zip(*map(stored.configured_models, (rules, new_rules)), strict=True)
        changed = [folder if folder != before else None for before, folder in named]
        new_model, new_fact_model = new_model or changed[0], new_fact_model or changed[1]
    tried = options.models_from(new_model, new_fact_model)
    old = Fusers(rules, *current)
    new = Fusers(new_rules, tried[0] or current.records, tried[1] or current.facts, current.holds)
    comparison = Comparison(examples)
    labels = read_truth(truth, new_rules) if truth else {}
    scores = TruthScores(labels, (new if new.model else old).records)
    if records:
        with collector_paused():
            before, after = (
                FileRun(options.inputs_of(records), side, overrides, facts, clusters, previous)
                for side in (old, new)
            )
            pairs = side_by_side(before.fused(), after.fused())
            _write(out, comparison.differences(scores.noting(pairs)))
        show_notes(after.notes())
    else:
        _write(out, comparison.differences(scores.noting(_service_pairs(context.obj, old, new))))
        show_notes(ineffective_settings(new_rules, new.model is not None))
    comparison_report.show(comparison, on_stderr=out == STANDARD_STREAM)
    if truth:
        comparison_report.show_precision(list(scores.counts()), on_stderr=out == STANDARD_STREAM)


def _service_pairs(settings: BrokerSettings, old: Fusers, new: Fusers) -> Iterator[Pair]:
    """Yield each of the service's entities as the old and the new setup fuse it.

    Raise an error if the old setup is not the one that the workers use.
    """
    spaces = [keys.PARTS, *([] if old.decides_facts_as(new) else [keys.CLAIMS])]
    with stored.read_state(settings, old.config, *spaces) as state:
        stored.check_same_fusers(settings, state.fuser_ids, old)
        entities = progress.counted(state.parts(), "Comparing")
        yield from fuse_with_both(old, new, entities, state.claims)


def _write(out: Path | None, differences: Iterator[Difference]) -> None:
    """Consume the differences, which fills in the comparison, and write them to `out` if given."""
    if not out:
        deque(differences, 0)
    elif checked_format(out) == "jsonl":
        write_json_lines(out, map(_row, differences))
    else:
        write_table(out, _COLUMNS, map(_row, differences))


def _row(difference: Difference) -> dict[str, Any]:
    """Return a difference as a row of the output file."""
    row: dict[str, Any] = {"cluster_id": difference.cluster_id}
    row["relation" if difference.is_fact else "attribute"] = difference.attribute
    row["change"] = difference.change
    for side, cell in ("old", difference.old), ("new", difference.new):
        row |= {f"{side}_value": cell.value, f"{side}_confidence": cell.confidence}
        row[f"{side}_sources"] = ", ".join(cell.sources) or None
    return row
