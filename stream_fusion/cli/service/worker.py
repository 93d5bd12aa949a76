"""Implements `stream-fusion worker`."""

import signal
import sys

import typer

from stream_fusion.cli.common.notes import start_logging
from stream_fusion.cli.common.options import ConfigFile
from stream_fusion.formats.config.config_file import load_config
from stream_fusion.kafka.connection import Connection
from stream_fusion.settings.models import WorkerSettings

_TRAINER = "stream_fusion.cli.service.training_process"


def worker(context: typer.Context, config: ConfigFile = None) -> None:
    """Run a worker of the service. Workers with the same --name share the load.

    Each option can also be set as an environment variable (--data-dir is STREAM_FUSION_DATA_DIR),
    or in the config's worker table.
    """
    settings: WorkerSettings = context.obj
    # Process 1 of a container ignores SIGTERM unless it has a handler. This one serves until the
    # worker installs its own.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    from stream_fusion.worker.main import run_worker  # Faust would slow --help.

    start_logging(settings.log_level)
    run_worker(settings, Connection(settings), load_config(config), _TRAINER)
