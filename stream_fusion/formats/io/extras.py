"""Libraries that only some users need, and that are imported when they do."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_fusion.core.errors import FusionError


@contextmanager
def requiring_extra(extra: str, purpose: object) -> Iterator[None]:
    """Around the import of a module that needs the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise FusionError(
            f"{purpose}: this needs {error.name}, which the extra `{extra}` has. In "
            f"stream-fusion's folder, run: pip install '.[{extra}]'"
        ) from None
