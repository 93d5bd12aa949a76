"""Reads the records and the labels for `train` and `evaluate`, from files or from the service."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from stream_fusion.cli.common import options
from stream_fusion.cli.common.collector import collector_paused
from stream_fusion.cli.common.notes import number_of
from stream_fusion.core import limits
from stream_fusion.core.config import Config, FactConfig
from stream_fusion.core.errors import FusionError
from stream_fusion.core.progress import counted
from stream_fusion.engine.file_identities import Identities
from stream_fusion.engine.state import keys
from stream_fusion.formats.record_files.cluster_files import ClusterFile
from stream_fusion.formats.record_files.record_file import RecordFile
from stream_fusion.formats.record_files.truth_files import Truth, read_truth
from stream_fusion.fusion.config_notes import unmatched_names
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.library.stored_records import StoredRecords
from stream_fusion.records.batch import Batch
from stream_fusion.records.holds import Hold
from stream_fusion.records.model import RecordModel
from stream_fusion.settings.models import BrokerSettings


def from_files(
    records: list[Path],
    clusters: Path | None,
    truth: Path | None,
    config: Config,
    model: RecordModel | None = None,
) -> tuple[Batch, Truth, list[str]]:
    """Read the training records and labels from files, and return them with notes for the user."""
    with collector_paused():
        file = RecordFile(options.inputs_of(records), config, clusters is not None)
        if clusters:
            changes = ClusterFile(clusters, config).changes()
            file.assign(
                Identities(file.clusters(), changes, [], Fusers(config).facts.schema).clusters
            )
        batch = file.batch(model)
    notes = [*file.notes, *file.unmatched, *_attribute_limit_notes(batch, len(file.attributes))]
    return batch, _read_labels(truth, config, batch.columns), notes


def from_service(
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
    overrides = stored_records.overrides(batch)
    labels = stored_records.labels(_read_labels(truth, config, batch.columns), batch)
    notes = [
        f"Read {stored_records.records:,} records in {stored_records.entities:,} entities, "
        f"and took {number_of(len(overrides), 'override')} as truth.",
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
