"""Implements `stream-fusion demo`, which runs the whole service on generated data."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import SecretStr
from rich.console import Console
from rich.markup import escape

from stream_fusion.cli.service.demo_service import scratch_topics, worker_process
from stream_fusion.cli.service.embedded_broker import embedded_broker
from stream_fusion.cli.views.demo_view import conflict_table, facts_table
from stream_fusion.client.topic_io import read_fused, read_topic, send_changes
from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.files.fact_files import read_facts
from stream_fusion.formats.files.hold_files import describe_hold
from stream_fusion.formats.record_files.record_file import read_records
from stream_fusion.fusion.changes import InputChange
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.kafka.connection import Connection
from stream_fusion.library.fusing import fuse
from stream_fusion.library.inputs import source_of
from stream_fusion.records.model import RecordModel
from stream_fusion.samples.facts import SINGLE_VALUED, generate_facts
from stream_fusion.samples.history import generate_history
from stream_fusion.samples.records import Row
from stream_fusion.settings.models import DemoSettings, ServeSettings, variable_of
from stream_fusion.stream.models_topic import ModelsTopic
from stream_fusion.stream.topology import Topics
from stream_fusion.values.kinds import interpret
from stream_fusion.values.meaning import Meaning, is_same_value

_COMPANIES = 300
_LABELLED = 100
_WAIT_SECONDS = 90
_BROKEN_SOURCE, _BAD_DAY = "registry", "2025-03-01"
_WORKER_SETTINGS = {"port": 0, "log_level": "error", "consensus_interval": 0.5}
_SEE_PAGES = "\nTo search, explain and correct these in your browser, run [bold]{} demo --serve"


def demo(
    context: typer.Context,
    serve: Annotated[
        bool, typer.Option("--serve", help="Keep running, and serve the stewards' pages.")
    ] = False,
    port: Annotated[
        int,
        typer.Option(min=0, max=65535, metavar="PORT", help="The port of the pages, with --serve."),
    ] = 8080,
) -> None:
    """Run the whole service on generated data, on an embedded broker or on your --broker."""
    settings: DemoSettings = context.obj
    console = Console(highlight=False)
    if settings.broker:
        broker, command = scratch_topics(settings), ["stream_fusion", "worker"]
    else:
        broker, command = embedded_broker(), [embedded_broker.__module__]
    with tempfile.TemporaryDirectory() as scratch, broker as connection:
        folder = Path(scratch)
        console.print(f"Training on {_COMPANIES} generated companies, {_LABELLED} with labels...")
        model = _train(folder)
        console.print(f"Starting a worker on {settings.broker or 'an embedded broker'}...")
        shared = dict(connection.settings) | {
            "model": str(folder / "records"),
            "fact_model": str(folder / "facts"),
            "data_dir": str(folder / "data"),
        }
        with worker_process(command, shared | _WORKER_SETTINGS) as worker:
            _Demo(console, connection, worker, model).run()
            if serve:
                _serve(console, connection, shared | {"port": port})
            else:
                console.print(_SEE_PAGES.format(_command()), soft_wrap=True)


def _command() -> str:
    """Return the command as the user would type it, since `make demo` leaves it off the PATH."""
    if shutil.which("stream-fusion"):
        return "stream-fusion"
    script = Path(sys.executable).with_name("stream-fusion")
    return escape(shlex.quote(min(str(script), os.path.relpath(script), key=len)))


def _serve(console: Console, connection: Connection, given: dict[str, Any]) -> None:
    """Serve the pages on the demo's topics and models, until the user stops it."""
    from stream_fusion.web.server import run_server  # FastAPI would slow --help.

    token = SecretStr(os.environ.get(variable_of("token"), ""))
    settings = ServeSettings.model_construct(**given, token=token)
    console.print("\n[bold]The worker goes on. Correct a value in the pages, or stop with Ctrl-C.")
    run_server(settings, connection, Config(), typer.echo)


def _train(folder: Path) -> RecordModel:
    """Train both models on generated data, save them in the folder, and return the record model."""
    from stream_fusion.library.training import save_model, train, train_facts  # It slows --help.

    rows, truth = generate_history(_COMPANIES, seed=1)
    save_model(model := train(rows, truth[:_LABELLED]), folder / "records")
    facts, labels = generate_facts(_LABELLED, extractors=5, seed=1)
    config = {"facts": {"single_valued": list(SINGLE_VALUED)}}
    save_model(train_facts(facts, labels, config=config), folder / "facts")
    return model


@dataclass
class _Demo:
    """Sends generated data to a running worker, and prints what it makes of it."""

    console: Console
    connection: Connection
    worker: subprocess.Popen[bytes]
    model: RecordModel
    sent: list[Row] = field(default_factory=list)

    def run(self) -> None:
        """Show a conflict, facts, a change of address, the precision, and a broken source."""
        rows, truth = generate_history(_COMPANIES, seed=2)
        votes = self._correct_cells(fuse(rows), truth)
        learned = self._correct_cells(fuse(rows, self.model), truth)
        # Show a company where the model makes a difference. The figures below are for all.
        ranked = sorted(learned, key=lambda name: sum(votes[name]) - sum(learned[name]))
        versions = Counter((row["cluster_id"], row["source"]) for row in rows)
        busy = {name for (name, _), count in versions.items() if count > 1}
        featured = next(name for name in ranked if name not in busy)
        self._show_conflict([row for row in rows if row["cluster_id"] == featured])

        self.console.print(
            f"\n[bold]Now all {len(rows):,} rows of {_COMPANIES} new companies, "
            "with placeholders, duplicates and moves."
        )
        fused = self._send_records([row for row in rows if row["cluster_id"] != featured])
        self._show_facts(featured)
        self._show_move(rows, ranked, fused)
        self.console.print("\n[bold]Precision on the fused topic, against the generated truth")
        for name, hits in (
            ("Learned model", self._correct_cells(fused, truth)),
            ("Majority vote", votes),
        ):
            cells = [hit for cluster in hits.values() for hit in cluster]
            self.console.print(f"  {name}  {sum(cells) / len(cells):.1%} of {len(cells):,} cells")
        self._show_broken_source(truth)

    def _show_broken_source(self, truth: list[Row]) -> None:
        """Let a source fill one column with another's values, and show how the service copes."""
        latest = {row["record_id"]: row for row in self.sent if row["source"] == _BROKEN_SOURCE}
        bad = [row | {"city": row["company"], "updated_at": _BAD_DAY} for row in latest.values()]
        self.console.print(
            f"\n[bold]Now {_BROKEN_SOURCE} breaks: a bad load puts {len(bad)} names into city."
        )
        self.sent += bad
        self._send(self._topics.records, read_records(source_of("records", bad), Config()))
        expected = {row["cluster_id"] for row in bad}

        def is_held(fused: list[FusedRecord]) -> bool:
            held = {f.cluster_id for f in fused if any(e.hold for e in f.evidence.values())}
            return held >= expected

        fused = self._wait_for(is_held)
        topic = ModelsTopic(self._topics.models)
        messages = read_topic(self.connection.settings, topic.topic, connection=self.connection)
        topic.add((message.key, message.value) for message in messages)
        for hold in topic.state.holds():
            self.console.print(f"  The service holds {describe_hold(hold)}.\n  {hold.reason}")
        cities = [{"cluster_id": row["cluster_id"], "city": row["city"]} for row in truth]
        for name, records in ("Without", fuse(self.sent, self.model)), ("With", fused):
            hits = [hit for cell in self._correct_cells(records, cities).values() for hit in cell]
            self.console.print(
                f"  {name} the hold, the cities are {sum(hits) / len(hits):.1%} right."
            )

    def _show_conflict(self, rows: list[Row]) -> None:
        """Send one company's rows in two halves, and show its fused record after each."""
        half = len(rows) // 2
        for heading, arriving in (
            (f"{len(rows) - half} sources describe one company.", rows[half:]),
            (f"{half} more disagree, and the fused record changes.", rows[:half]),
        ):
            (fused,) = self._send_records(arriving)
            self.console.print(f"\n[bold]{heading}", conflict_table(self.sent, fused), sep="\n")

    def _show_move(self, rows: list[Row], ranked: list[str], fused: list[FusedRecord]) -> None:
        """Show the first company in `ranked` whose city some source has changed."""
        first = {(row["cluster_id"], row["source"]): row for row in reversed(rows)}
        moved = [
            row for row in rows if row["city"] != first[row["cluster_id"], row["source"]]["city"]
        ]
        name = min((row["cluster_id"] for row in moved), key=ranked.index)
        latest = {row["source"]: row for row in rows if row["cluster_id"] == name}
        changed_sources = ", ".join(
            sorted({row["source"] for row in moved if row["cluster_id"] == name})
        )
        (record,) = (record for record in fused if record.cluster_id == name)
        heading = (
            f"\n[bold]Another has moved. These sources have changed its address: {changed_sources}."
        )
        self.console.print(heading, conflict_table(list(latest.values()), record), sep="\n")

    def _show_facts(self, subject: str) -> None:
        """Send the generated facts, and show the verdicts on one company's."""
        facts = generate_facts(_COMPANIES, extractors=5, seed=2)[0]
        self._send(self._topics.facts, read_facts(source_of("facts", facts)))
        self.console.print(f"\n[bold]Five extractors report {len(facts):,} facts. On that company:")
        fused = self._wait_for(
            lambda fused: any(f.cluster_id == subject and f.facts for f in fused)
        )
        (record,) = (record for record in fused if record.cluster_id == subject)
        self.console.print(facts_table([f for f in facts if f["subject"] == subject], record))

    def _send_records(self, rows: list[Row]) -> list[FusedRecord]:
        """Send rows, and return all fused records once the worker has caught up."""
        self.sent += rows
        self._send(
            self._topics.records,
            read_records(source_of("records", rows), Config()),
        )
        evidence = [record.evidence for record in fuse(self.sent, self.model)]
        return self._wait_for(lambda fused: [record.evidence for record in fused] == evidence)

    def _wait_for(self, is_done: Callable[[list[FusedRecord]], bool]) -> list[FusedRecord]:
        """Poll the fused topic until `is_done` accepts its records, and return them."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while self.worker.poll() is None and time.monotonic() < deadline:
            with suppress(FusionError):  # The worker may not have made the topic yet.
                if is_done(fused := list(read_fused(self.connection.settings, self.connection))):
                    return fused
            time.sleep(0.3)
        raise FusionError("The demo's worker gave no result. Its own error, if any, is above.")

    def _correct_cells(
        self, fused: Sequence[FusedRecord], truth: list[Row]
    ) -> dict[str, list[bool]]:
        """Return, for each cell of each cluster, whether its value means what the true one does."""
        true = {row["cluster_id"]: row for row in truth}

        def meaning(attribute: str, value: str) -> Meaning:
            return interpret(self.model.statistics.domains[attribute].kind, value)

        return {
            record.cluster_id: [
                is_same_value(meaning(name, value), meaning(name, true[record.cluster_id][name]))
                for name, value in record.values.items()
                if name in true[record.cluster_id]
            ]
            for record in fused
        }

    @property
    def _topics(self) -> Topics:
        return Topics(self.connection.settings.name)

    def _send(self, topic: str, changes: Iterable[InputChange]) -> None:
        send_changes(self.connection.settings, topic, changes, self.connection)
