"""Explain how to install an optional library when it is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_fusion.core.errors import FusionError


@contextmanager
def requiring_extra(extra: str, purpose: object) -> Iterator[None]:
    """Turn a failed import in the block into an error that says which extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise FusionError(
            f"{purpose}: this needs {error.name}, which the extra `{extra}` has. In "
            f"stream-fusion's folder, run: pip install '.[{extra}]'"
        ) from None
