"""Helps the commands that work on a running service's stored state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from stream_fusion.cli.common.notes import WaitingNotes, show_notes
from stream_fusion.cli.common.options import models_from
from stream_fusion.client.stored_models import read_models_topic
from stream_fusion.client.stored_state import StoredState, stored_state
from stream_fusion.client.topic_io import has_had_a_worker
from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.learning.service_models import ModelKind
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.models_topic import Models


@contextmanager
def read_state(settings: BrokerSettings, config: Config, *spaces: bytes) -> Iterator[StoredState]:
    """Yield the service's state in these key spaces, with a note if it is not up to date."""
    with stored_state(settings, config, WaitingNotes(), *spaces) as state:
        if not state.is_current:
            show_notes(["No worker runs, so what was sent since one did is left out."])
        yield state


def service_models(
    settings: BrokerSettings,
    config: Config,
    model: Path | None = None,
    fact_model: Path | None = None,
) -> Models:
    """Return the service's current models and its holds. A given folder replaces that model.

    The config's `[worker]` table counts for a kind of model that the service has never had, if that
    folder is on this machine.
    """
    topic, named = read_models_topic(settings), configured_models(config)
    first = (
        folder if folder and folder.is_dir() and not topic.has_had(kind) else None
        for folder, kind in zip(named, get_args(ModelKind), strict=True)
    )
    records, facts, holds = topic.models_or(Models(*models_from(*first)))
    given = models_from(model, fact_model)
    return Models(given[0] or records, given[1] or facts, holds)


def configured_models(config: Config) -> tuple[Path | None, Path | None]:
    """Return the folders of the record model and the fact model in the `[worker]` table."""

    def named(setting: str) -> Path | None:
        return Path(str(folder)) if (folder := config.worker.get(setting)) else None

    return named("model"), named("fact_model")


def no_worker_notes(settings: BrokerSettings) -> list[str]:
    """Return a note if no worker has ever run under this name, which may be mistyped."""
    return [] if has_had_a_worker(settings) else [f"No worker has run as {settings.name!r} yet."]


def check_same_fusers(settings: BrokerSettings, theirs: set[str], ours: Fusers) -> None:
    """Raise an error unless the workers' fuser ids stand for our config and the service's models.

    Workers that are stopped, or a moment behind, may still have an earlier model.
    """
    if not (others := theirs - {ours.records.id}):
        return
    topic = read_models_topic(settings)
    same_rules = {
        u.id for u in topic.state.fusers.values() if u.settings == ours.records.settings_id
    }
    if (
        not others <= same_rules
        or Fusers(ours.config, *topic.models()).records.id != ours.records.id
    ):
        raise FusionError(
            f"The workers have fused with other models or rules ({min(others)}, not "
            f"{ours.records.id}). Give their --config, and no --model."
        )
    show_notes(["The workers have yet to take up the service's current models, which this uses."])
