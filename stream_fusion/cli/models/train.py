"""Implements `stream-fusion train`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from stream_fusion.cli.common import options
from stream_fusion.cli.common.collector import collector_paused
from stream_fusion.cli.common.notes import show_notes
from stream_fusion.cli.views import record_report
from stream_fusion.core import limits
from stream_fusion.core.config import Config, FactConfig
from stream_fusion.core.errors import FusionError
from stream_fusion.core.progress import counted
from stream_fusion.engine.state import keys
from stream_fusion.formats.models.record_model import save_record_model
from stream_fusion.formats.record_files.record_file import RecordFile
from stream_fusion.formats.record_files.truth_files import Truth, read_truth
from stream_fusion.fusion.config_notes import unmatched_names
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.library.stored_records import StoredRecords, with_overrides
from stream_fusion.records.batch import Batch
from stream_fusion.records.holds import Hold
from stream_fusion.records.names import KnownNames
from stream_fusion.settings.models import BrokerSettings


def train(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")],
    records: options.RecordsOrService = None,
    truth: Annotated[Path | None, typer.Option(metavar="FILE", help=options.TRUTH_HELP)] = None,
    config: options.ConfigFile = None,
    cluster_column: options.ClusterColumn = None,
    source_column: options.SourceColumn = None,
    record_column: options.RecordColumn = None,
    time_column: options.TimeColumn = None,
    ignore_column: options.IgnoreColumn = None,
) -> None:
    """Learn a record model. Without --truth, it learns from the sources' agreement alone.

    Without RECORDS, it learns from the service's records, and takes its overrides as truth.
    """
    from stream_fusion.learning import training  # SciPy would slow down `--help`.

    settings = options.config_from(
        config, cluster_column, source_column, record_column, time_column, ignore_column
    )
    if out.is_file():
        raise FusionError(f"{out}: this is a file, but a model is a folder. Pick another --out.")
    with record_report.progress() as progress:
        if records:
            (batch, labels, notes), holds = _from_files(records, truth, settings), None
        else:
            batch, labels, notes, holds = _from_service(context.obj, truth, settings)
        model, report = training.train(batch, labels, settings, progress, holds)
    save_record_model(model, out)

    if report.hyperparameters:
        record_report.show_outcomes(report.held_out, model.statistics.kinds, report.winners)
        stages, share = report.hyperparameters.stages, report.hyperparameters.augmentation
        typer.echo(
            f"Stages of the model: {stages}. Training clusters added by augmentation: {share:.0%}."
        )
    else:
        record_report.show_kinds(model.statistics.kinds)
    record_report.show_findings(report.findings)
    record_report.show_sources(model, report.source_accuracy)
    record_report.show_undecidable(report.undecidable, report.outvoted)
    record_report.show_holds(model.holds)
    show_notes(notes)
    typer.echo(f"Wrote the model to {out}.")


def _from_files(
    records: list[Path], truth: Path | None, config: Config
) -> tuple[Batch, Truth, list[str]]:
    """Read the training records and labels from files, and return them with notes for the user."""
    with collector_paused():
        file = RecordFile(options.inputs_of(records), config)
        batch = file.batch()
    notes = [*file.notes, *file.unmatched, *_attribute_limit_notes(batch, len(file.attributes))]
    return batch, _read_labels(truth, config, batch.columns), notes


def _from_service(
    settings: BrokerSettings, truth: Path | None, config: Config
) -> tuple[Batch, Truth, list[str], tuple[Hold, ...]]:
    """Read the training records from the service, and return them with labels, notes and holds.

    The labels are those of the truth file, with the stewards' overrides on top.
    """
    from stream_fusion.cli.common import (
        stored,  # Kafka's clients would slow down training on files.
    )

    # The workers' model says which spellings mean the same, and so whether an override has lapsed.
    model, _, holds = stored.service_models(settings, config)
    fusers = Fusers(replace(config, constraints=(), facts=FactConfig()), model, holds=holds)
    labelled = _read_labels(truth, config, None)
    with stored.read_state(settings, config, keys.PARTS) as state:
        entities = counted(state.entities(fusers.facts.schema), "Drawing the records")
        stored_records = StoredRecords(entities, labelled, fusers.records)
    if not stored_records.records:
        raise FusionError(
            f"The service {settings.name!r} has no record in any entity. Send some, or name a file."
        )
    batch = stored_records.batch(config)
    known = KnownNames(batch.columns)
    overrides = [
        override for override in stored_records.overrides if known.knows(override.attribute)
    ]
    labels = with_overrides(_read_labels(truth, config, batch.columns), overrides, batch.columns)
    notes = [
        f"Read {stored_records.records:,} records in {stored_records.entities:,} entities, "
        f"and took {len(overrides):,} overrides as truth.",
        *unmatched_names(config, batch.columns, batch.sources.values),
        *_attribute_limit_notes(batch, stored_records.attributes),
    ]
    if labels and not truth:
        notes.append(
            "Reviewed cells are the hardest ones, so this model may be less confident than it "
            "should be. Add the --truth of some ordinary clusters."
        )
    return batch, labels, notes, holds


def _read_labels(truth: Path | None, config: Config, attributes: Iterable[str] | None) -> Truth:
    """Read the truth file if one is given, and refuse one that has no true value."""
    labels = read_truth(truth, config, attributes) if truth else {}
    if truth and not labels:
        raise FusionError(f"{truth}: found no true value. Fill some in, or leave out --truth.")
    return labels


def _attribute_limit_notes(batch: Batch, attributes: int) -> list[str]:
    """Return a note if there are more attributes than a model can have, or else no note."""
    note = (
        f"Of {attributes:,} attributes, the model has the {len(batch.columns):,} that are "
        "commonest or in the config. A vote, weighted by each source's trust, decides the others."
    )
    return [note] if attributes > limits.ATTRIBUTES else []
