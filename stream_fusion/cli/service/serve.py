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
        typer.Option(
            "--rebuild", help="Delete the index, including its history, and rebuild it from Kafka."
        ),
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Serve the HTTP API, and the pages on which stewards review and correct entities.

    Requests need the token in STREAM_FUSION_TOKEN, or a token from --users. If neither is set, the
    server generates a token at each start and prints a sign-in link. The server uses the service's
    models and holds. Give it the workers' config.
    """
    settings: ServeSettings = context.obj
    from stream_fusion.web.server import run_server  # FastAPI would slow --help.

    start_logging(settings.log_level)
    run_server(settings, Connection(settings), load_config(config), typer.echo, rebuild)
