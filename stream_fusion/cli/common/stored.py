"""Helps the commands that work on a running service's stored state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stream_fusion.cli.common.notes import WaitingNotes, show_notes
from stream_fusion.client.stored_state import StoredState, stored_state
from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.settings.models import BrokerSettings


@contextmanager
def read_state(settings: BrokerSettings, config: Config, *spaces: bytes) -> Iterator[StoredState]:
    """Yield the service's state in these key spaces, with a note if it is not up to date."""
    with stored_state(settings, config, WaitingNotes(), *spaces) as state:
        if not state.is_current:
            show_notes(["No worker runs, so what was sent since one did is left out."])
        yield state


def workers_models(
    config: Config, model: Path | None, fact_model: Path | None
) -> tuple[Path | None, Path | None]:
    """Return the given model folders, or else those in the config's `[worker]` table."""

    def named(setting: str) -> Path | None:
        return Path(str(folder)) if (folder := config.worker.get(setting)) else None

    return model or named("model"), fact_model or named("fact_model")


def workers_model_if_here(config: Config) -> Path | None:
    """Return the folder of the workers' record model if it is on this machine, or else None.

    This is for commands that can do without the model.
    """
    folder, _ = workers_models(config, None, None)
    return folder if folder and folder.is_dir() else None


def check_same_fuser(theirs: str, ours: str) -> None:
    """Raise an error if the workers' fuser id, which covers models and rules, is not ours."""
    if theirs != ours:
        raise FusionError(
            f"The workers have fused with other models or rules ({theirs}, not {ours}). Give "
            "their --model, --fact-model and --config."
        )
