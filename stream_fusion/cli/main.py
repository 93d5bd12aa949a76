"""Defines the `stream-fusion` command, and loads its subcommands."""

import importlib.metadata
import sys
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from stream_fusion.cli.common.command import Command
from stream_fusion.core import notes, progress
from stream_fusion.core.errors import FusionError

# Each command maps to its module, its function and, if it talks to Kafka, its settings. Only the
# one that is called is imported, so file commands start without Kafka and the worker without
# scikit-learn.
COMMANDS = {
    "demo": "service.demo:demo:DemoSettings",
    "worker": "service.worker:worker:WorkerSettings",
    "serve": "service.serve:serve:ServeSettings",
    "send": "send.records:send:BrokerSettings",
    "send-clusters": "send.clusters:send_clusters:BrokerSettings",
    "send-facts": "send.facts:send_facts:BrokerSettings",
    "send-overrides": "send.overrides:send_overrides:BrokerSettings",
    "send-sample": "send.sample:send_sample:BrokerSettings",
    "tail": "service.tail:tail:BrokerSettings",
    "sample": "fuse.sample:sample",
    "train": "models.train:train:BrokerSettings",
    "evaluate": "models.evaluate:evaluate:BrokerSettings",
    "fuse": "fuse.records:fuse",
    "compare": "models.compare:compare:BrokerSettings",
    "models list": "models.in_service:list_models:BrokerSettings",
    "models publish": "models.in_service:publish:BrokerSettings",
    "models rollback": "models.in_service:rollback:BrokerSettings",
    "models get": "models.in_service:get:BrokerSettings",
    "hold": "stewardship.holds:hold:HoldSettings",
    "holds": "stewardship.holds:list_holds:BrokerSettings",
    "keep": "stewardship.holds:keep:BrokerSettings",
    "release": "stewardship.holds:release:BrokerSettings",
    "explain": "stewardship.explain:explain:BrokerSettings",
    "review": "stewardship.review:review:BrokerSettings",
    "export-truth": "stewardship.export_truth:export_truth:BrokerSettings",
    "export-overrides": "stewardship.export_overrides:export_overrides:BrokerSettings",
    "detach": "stewardship.decide:detach:BrokerSettings",
    "join": "stewardship.decide:join:BrokerSettings",
    "decisions": "stewardship.decide:list_decisions:BrokerSettings",
    "erase": "stewardship.erase:erase:BrokerSettings",
    "backup": "service.backup:backup:BrokerSettings",
    "restore": "service.backup:restore:RestoreSettings",
    "train-facts": "models.train_facts:train_facts:BrokerSettings",
    "fuse-facts": "fuse.facts:fuse_facts",
    "evaluate-facts": "models.evaluate_facts:evaluate_facts",
}


def _load(module: str, name: str) -> Any:
    """Import a module of this package, and return one of its attributes."""
    return getattr(importlib.import_module(f"stream_fusion.{module}"), name)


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


def build_app(names: Iterable[str]) -> typer.Typer:
    """Return the Typer app with these commands, which are keys of `COMMANDS`."""
    # Typer's own tracebacks can show local variables, and so record values.
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    models = typer.Typer(no_args_is_help=True, help="List, publish, roll back and get models.")
    app.add_typer(models, name="models")
    for name in names:
        module, function, *kind = COMMANDS[name].split(":")
        command = _load(f"cli.{module}", function)
        if kind:
            with_settings = _load("cli.common.kafka_command", "with_settings")
            command = with_settings(command, _load("settings.models", *kind))
        group, _, own_name = name.rpartition(" ")
        (models if group else app).command(own_name, cls=Command)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command that the arguments name, and report expected errors without a traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    app = build_app([name for name in COMMANDS if name.split()[:1] == arguments[:1]] or COMMANDS)
    progress.display = (
        _load("cli.common.progress_bars", "Bars")().show if sys.stderr.isatty() else None
    )
    notes.show = _load("cli.common.notes", "NotesOnce")()
    try:
        app(arguments, prog_name="stream-fusion")
    except FusionError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}"
        )
