"""Showing that a command waits for the workers."""

from time import monotonic

import typer

_FIRST_SECONDS = 2
_NEXT_SECONDS = 10


class WaitingNotes:
    """Lines, and not a bar, since these commands often run at night into a log."""

    def __init__(self) -> None:
        self._due = monotonic() + _FIRST_SECONDS

    def __call__(self, behind: int) -> None:
        if monotonic() >= self._due:
            self._due = monotonic() + _NEXT_SECONDS
            left = f": {behind:,} messages to go" if behind else ""
            typer.echo(f"Waiting for the workers to catch up{left}.", err=True)
