"""Prints what commands tell the user beside their results."""

import logging
from collections.abc import Iterable
from time import monotonic

import typer

from stream_fusion.core.json_codec import as_text
from stream_fusion.values.meaning import Value

_FIRST_SECONDS = 2
_NEXT_SECONDS = 10


def show_notes(notes: Iterable[str]) -> None:
    """Print each note on standard error."""
    for note in notes:
        typer.echo(f"Note: {note}", err=True)


class NotesOnce:
    """Prints each note the first time that it comes, since a command may read a file twice."""

    def __init__(self) -> None:
        self._shown: set[str] = set()

    def __call__(self, notes: Iterable[str]) -> None:
        new = [note for note in notes if note not in self._shown]
        self._shown.update(new)
        show_notes(new)


def start_logging(level: str) -> None:
    """Log stream-fusion's messages from this level up, and only the errors of libraries."""
    logging.basicConfig(level=logging.ERROR, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("stream_fusion").setLevel(level.upper())


def number_of(number: int, noun: str) -> str:
    """Return a number with its noun in the singular or plural.

    >>> number_of(1, "entity"), number_of(1200, "entity"), number_of(0, "record")
    ('1 entity', '1,200 entities', '0 records')
    """
    plural = f"{noun[:-1]}ies" if noun.endswith("ty") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def printable(value: Value) -> str:
    r"""Return a value as text, escaping the characters that a terminal would act on.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in as_text(value))


class WaitingNotes:
    """Reports now and then that a command is waiting for the workers to catch up.

    It prints lines instead of a progress bar, since these commands often run unattended into a log.
    """

    def __init__(self) -> None:
        self._due = monotonic() + _FIRST_SECONDS

    def __call__(self, behind: int) -> None:
        """Print how many messages the workers have yet to read, if a note is due."""
        if monotonic() >= self._due:
            self._due = monotonic() + _NEXT_SECONDS
            left = f": {behind:,} messages to go" if behind else ""
            typer.echo(f"Waiting for the workers to catch up{left}.", err=True)
