"""Produces a file's changes and reports on that, for the commands that send a file."""

from collections.abc import Collection, Iterable, Iterator
from typing import Annotated, NamedTuple

import typer
from msgspec.structs import replace

from stream_fusion.cli.common.notes import number_of, show_notes
from stream_fusion.client.older_rows import OlderRows, OlderRowsCheck, Sent
from stream_fusion.client.topic_io import has_had_a_worker, send_changes
from stream_fusion.core.progress import counted
from stream_fusion.engine.state.latest import dated_extraction
from stream_fusion.engine.unmatched_retractions import UnmatchedRetractions, unmatched_notes
from stream_fusion.fusion.changes import FactChange, InputChange
from stream_fusion.settings.models import BrokerSettings

CHECK_SECONDS = 20

IgnoreTimes = Annotated[
    bool,
    typer.Option(
        "--ignore-times",
        help="Leave out updated_at, so that rows older than the stored data are applied too.",
    ),
]
CheckTime = Annotated[
    float,
    typer.Option(
        metavar="SECONDS",
        min=0,
        help="The time limit for counting the rows that are older than the stored data.",
    ),
]


class TimeOptions(NamedTuple):
    """Holds the values of --ignore-times and --check-time."""

    ignore_times: bool
    check_time: float


def send_rows(
    settings: BrokerSettings,
    topic: str,
    changes: Iterable[Sent],
    noun: str,
    total: int,
    times: TimeOptions,
    real_ids: Collection[str],
    retractions: UnmatchedRetractions | None = None,
) -> None:
    """Send a file's changes, and say how many of them are too old to change anything.

    Also say how many of the `retractions` match nothing that the service has.
    """
    if times.ignore_times:
        changes = map(without_time, changes)
    check = OlderRowsCheck(settings, topic, real_ids, times.check_time, retractions)
    send_and_report(settings, topic, check.watch(changes), noun, total)
    show_notes(_about_older_rows(check.result(), times.check_time))


def without_time(change: Sent) -> Sent:
    """Return the change without its `updated_at`. A fact keeps that as its date, if it has none."""
    if isinstance(change, FactChange):
        change = replace(change, extraction=dated_extraction(change))
    return replace(change, stamp=change.stamp._replace(dated=False))


def send_and_report(
    settings: BrokerSettings,
    topic: str,
    changes: Iterable[InputChange],
    noun: str,
    total: int | None = None,
) -> None:
    """Send changes and print their number, with a note if no worker has run yet."""
    count = send_changes(settings, topic, counted(changes, "Sending", total))
    typer.echo(f"Sent {number_of(count, noun)} to {topic}.", err=True)
    if not has_had_a_worker(settings):
        show_notes([f"No worker has run as {settings.name!r} yet. The messages wait for one."])


def _about_older_rows(found: OlderRows, seconds: float) -> Iterator[str]:
    """Yield notes on rows that are older than what is stored, and on an unfinished check."""
    if found.rows:
        verbs = ("is", "changes") if found.rows == 1 else ("are", "change")
        yield (
            f"{number_of(found.rows, 'row')} {verbs[0]} older than what is stored, and so "
            f"{verbs[1]} nothing. To replace what is stored, as when you undo a bad load, send the "
            "file again with --ignore-times."
        )
    yield from unmatched_notes(found.unmatched)
    unchecked = "Not all rows were checked against what the service has"
    if found.is_timed_out:
        yield f"{unchecked}, as that takes over {seconds:g} seconds. Raise --check-time for that."
    elif found.failure:
        yield f"{unchecked}; --check-time 0 skips this check. {found.failure}"
