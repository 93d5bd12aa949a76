"""What commands tell the user beside their results."""

import logging
from collections.abc import Iterable
from time import monotonic

import typer

from stream_fusion.core.json_codec import as_text
from stream_fusion.values.meaning import Value

_FIRST_SECONDS = 2
_NEXT_SECONDS = 10


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(f"Note: {note}", err=True)


def start_logging(level: str) -> None:
    logging.basicConfig(level=logging.ERROR, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("stream_fusion").setLevel(level.upper())


def number_of(number: int, noun: str) -> str:
    """
    >>> number_of(1, "entity"), number_of(1200, "entity"), number_of(0, "record")
    ('1 entity', '1,200 entities', '0 records')
    """
    plural = f"{noun[:-1]}ies" if noun.endswith("ty") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def printable(value: Value) -> str:
    r"""Users' text, with nothing in it that a terminal would act on.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in as_text(value))


class WaitingNotes:
    """Lines, and not a bar, since these commands often run at night into a log."""

    def __init__(self) -> None:
        self._due = monotonic() + _FIRST_SECONDS

    def __call__(self, behind: int) -> None:
        if monotonic() >= self._due:
            self._due = monotonic() + _NEXT_SECONDS
            left = f": {behind:,} messages to go" if behind else ""
            typer.echo(f"Waiting for the workers to catch up{left}.", err=True)
