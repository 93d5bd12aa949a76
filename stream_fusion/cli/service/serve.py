"""Implements `stream-fusion serve`."""

from typing import Annotated

import typer

from stream_fusion.cli.common.notes import start_logging
from stream_fusion.cli.common.options import ConfigFile
from stream_fusion.formats.config.config_file import load_config
from stream_fusion.kafka.connection import Connection
from stream_fusion.settings.models import ServeSettings


def serve(
    context: typer.Context,
    rebuild: Annotated[
        bool,
        typer.Option("--rebuild", help="Drop the index, with its history, and read Kafka anew."),
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Serve an API to look entities up, and pages on which stewards see why and correct them.

    Requests need the token in STREAM_FUSION_TOKEN, or one from --users. With neither, it makes a
    token and prints a link. It follows the service's models and holds; give it the workers' config.
    """
    settings: ServeSettings = context.obj
    from stream_fusion.web.server import run_server  # FastAPI would slow --help.

    start_logging(settings.log_level)
    run_server(settings, Connection(settings), load_config(config), typer.echo, rebuild)
