"""The `stream-fusion` command."""

import importlib.metadata
import sys
from typing import Annotated, Any

import typer

from stream_fusion import progress
from stream_fusion.cli.command import Command
from stream_fusion.errors import FusionError

# Command -> its module, its function and, if it talks to Kafka, its class. Only the one called is
# imported, which keeps Kafka out of the file commands' start and scikit-learn out of the worker's.
COMMANDS = {
    "demo": "demo:demo:DemoCommand",
    "worker": "worker:worker:WorkerCommand",
    "serve": "serve:serve:ServeCommand",
    "send": "send:send:BrokerCommand",
    "send-clusters": "send_clusters:send_clusters:BrokerCommand",
    "send-facts": "send:send_facts:BrokerCommand",
    "send-overrides": "send_overrides:send_overrides:BrokerCommand",
    "send-sample": "send_sample:send_sample:BrokerCommand",
    "tail": "tail:tail:BrokerCommand",
    "sample": "sample:sample",
    "train": "train:train:BrokerCommand",
    "evaluate": "evaluate:evaluate",
    "fuse": "fuse:fuse",
    "compare": "compare:compare:BrokerCommand",
    "explain": "explain:explain:BrokerCommand",
    "review": "review:review:BrokerCommand",
    "export-truth": "export_truth:export_truth:BrokerCommand",
    "export-overrides": "export_overrides:export_overrides:BrokerCommand",
    "detach": "decide:detach:BrokerCommand",
    "join": "decide:join:BrokerCommand",
    "decisions": "decide:list_decisions:BrokerCommand",
    "erase": "erase:erase:BrokerCommand",
    "backup": "backup:backup:BrokerCommand",
    "restore": "backup:restore:RestoreCommand",
    "train-facts": "train_facts:train_facts:BrokerCommand",
    "fuse-facts": "fuse_facts:fuse_facts",
    "evaluate-facts": "evaluate_facts:evaluate_facts",
}


def _load(module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"stream_fusion.cli.{module}"), name)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(importlib.metadata.version("stream-fusion"))
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Turn conflicting records and facts into one trusted record per entity."""


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Typer's own tracebacks can show local variables, and so record values.
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in COMMANDS.keys() & arguments[:1] or COMMANDS:
        module, function, *kind = COMMANDS[name].split(":")
        app.command(name, cls=_load("broker", *kind) if kind else Command)(_load(module, function))
    progress.display = _load("progress_bars", "Bars")().show if sys.stderr.isatty() else None
    try:
        app(arguments, prog_name="stream-fusion")
    except FusionError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}"
        )
