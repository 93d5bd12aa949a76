"""Ending the process on a fault. Faust would restart the agent, and go on without its batch."""

import logging
import os
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

from stream_fusion.core.errors import FusionError
from stream_fusion.engine.state.store import StoreError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

before_exit: list[Callable[[], None]] = []  # Each gets a few seconds, and may fail.
_CLEANUP_SECONDS = 5


def exit_on_error(work: Callable[..., Result], *arguments: Any) -> Result:
    try:
        return work(*arguments)
    except BaseException as error:
        exit_with(error)


def exit_with_thread(death: threading.ExceptHookArgs) -> NoReturn:
    """Every thread has a job that the worker cannot do without."""
    exit_with(death.exc_value or death.exc_type())


def exit_with(error: BaseException) -> NoReturn:
    if isinstance(error, FusionError | StoreError):
        exit_now(str(error))
    exit_now(unexpected(error))


def unexpected(error: BaseException) -> str:
    """The exception's own text is left out, since it may quote record values."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Unexpected {type(error).__name__}, at:\n{frames}"


def exit_now(cause: str) -> NoReturn:
    log.error("%s Stopping; a restart goes on from the last commit.", cause)
    for cleanup in before_exit:
        (thread := threading.Thread(target=_quietly, args=[cleanup], daemon=True)).start()
        thread.join(_CLEANUP_SECONDS)
    os._exit(1)


def _quietly(work: Callable[[], None]) -> None:
    with suppress(Exception):
        work()
