"""Ends the process on a fault. Faust would restart the agent, and go on without its batch."""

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
    """Return the work's result, and end the process if it raises."""
    try:
        return work(*arguments)
    except BaseException as error:
        exit_with(error)


def exit_with_thread(death: threading.ExceptHookArgs) -> NoReturn:
    """End the process when a thread dies, since the worker needs every one."""
    exit_with(death.exc_value or death.exc_type())


def exit_with(error: BaseException) -> NoReturn:
    """Log an error without any record values, and end the process."""
    if isinstance(error, FusionError | StoreError):
        exit_now(str(error))
    exit_now(unexpected(error))


def unexpected(error: BaseException) -> str:
    """Describe an exception by its type and stack. Its text may quote record values."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Unexpected {type(error).__name__}, at:\n{frames}"


def exit_now(cause: str) -> NoReturn:
    """Log the cause, run the `before_exit` functions, and end the process with status 1."""
    log.error("%s Stopping; a restart goes on from the last commit.", cause)
    for cleanup in before_exit:
        (thread := threading.Thread(target=_quietly, args=[cleanup], daemon=True)).start()
        thread.join(_CLEANUP_SECONDS)
    os._exit(1)


def _quietly(work: Callable[[], None]) -> None:
    with suppress(Exception):
        work()
