"""Ending the process on a fault. Faust would restart the agent and commit past the message."""

import logging
import os
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from stream_fusion.engine.store import StoreError
from stream_fusion.errors import FusionError

log = logging.getLogger(__name__)


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _exit_with(error)


def exit_with_thread(death: threading.ExceptHookArgs) -> NoReturn:
    """Every thread has a job that the worker cannot do without."""
    _exit_with(death.exc_value or death.exc_type())


def _exit_with(error: BaseException) -> NoReturn:
    if isinstance(error, FusionError | StoreError):
        exit_now(str(error))
    # The exception's own text is left out, since it may quote record values.
    frames = "".join(traceback.format_tb(error.__traceback__))
    exit_now(f"Unexpected {type(error).__name__}, at:\n{frames}")


def exit_now(cause: str) -> NoReturn:
    log.error("%s Stopping; a restart goes on from the last commit.", cause)
    os._exit(1)
