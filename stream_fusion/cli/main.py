"""Defines the `stream-fusion` command, and loads its subcommands."""

import importlib.metadata
import sys
from typing import Annotated, Any

import typer

from stream_fusion.cli.common.command import Command
from stream_fusion.core import progress
from stream_fusion.core.errors import FusionError

# Each command maps to its module, its function and, if it talks to Kafka, its class. Only the one
# that is called is imported, so file commands start without Kafka and the worker without
# scikit-learn.
COMMANDS = {
    "demo": "service.demo:demo:DemoCommand",
    "worker": "service.worker:worker:WorkerCommand",
    "serve": "service.serve:serve:ServeCommand",
    "send": "send.records:send:BrokerCommand",
    "send-clusters": "send.clusters:send_clusters:BrokerCommand",
    "send-facts": "send.records:send_facts:BrokerCommand",
    "send-overrides": "send.overrides:send_overrides:BrokerCommand",
    "send-sample": "send.sample:send_sample:BrokerCommand",
    "tail": "service.tail:tail:BrokerCommand",
    "sample": "fuse.sample:sample",
    "train": "models.train:train:BrokerCommand",
    "evaluate": "models.evaluate:evaluate",
    "fuse": "fuse.records:fuse",
    "compare": "models.compare:compare:BrokerCommand",
    "explain": "stewardship.explain:explain:BrokerCommand",
    "review": "stewardship.review:review:BrokerCommand",
    "export-truth": "stewardship.export_truth:export_truth:BrokerCommand",
    "export-overrides": "stewardship.export_overrides:export_overrides:BrokerCommand",
    "detach": "stewardship.decide:detach:BrokerCommand",
    "join": "stewardship.decide:join:BrokerCommand",
    "decisions": "stewardship.decide:list_decisions:BrokerCommand",
    "erase": "stewardship.erase:erase:BrokerCommand",
    "backup": "service.backup:backup:BrokerCommand",
    "restore": "service.backup:restore:RestoreCommand",
    "train-facts": "models.train_facts:train_facts:BrokerCommand",
    "fuse-facts": "fuse.facts:fuse_facts",
    "evaluate-facts": "models.evaluate_facts:evaluate_facts",
}


def _load(module: str, name: str) -> Any:
    """Import a module of this package, and return one of its attributes."""
    return getattr(importlib.import_module(f"stream_fusion.cli.{module}"), name)


def _show_version(is_asked: bool) -> None:
    """Print the version and exit, if --version was given."""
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
    """Run the command that the arguments name, and report expected errors without a traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # Typer's own tracebacks can show local variables, and so record values.
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in COMMANDS.keys() & arguments[:1] or COMMANDS:
        module, function, *kind = COMMANDS[name].split(":")
        app.command(name, cls=_load("common.kafka_command", *kind) if kind else Command)(
            _load(module, function)
        )
    progress.display = _load("common.progress_bars", "Bars")().show if sys.stderr.isatty() else None
    try:
        app(arguments, prog_name="stream-fusion")
    except FusionError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}"
        )
