"""Pages that start after a row's key, so that the last one costs as little as the first."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from stream_fusion.core.errors import InvalidItem

Row = TypeVar("Row")
Key = TypeVar("Key")

Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]  # As SQLite has them.
LAST = 2**63 - 1


class Page(msgspec.Struct, Generic[Row]):
    items: list[Row]
    next: Annotated[str | None, msgspec.Meta(description="Give it as `after`, for the next page.")]


def page_of(keyed: Iterable[tuple[Any, Row]], limit: int) -> Page[Row]:
    rows = list(islice(keyed, limit + 1))
    last = cursor_of(rows[limit - 1][0]) if len(rows) > limit else None
    return Page([row for _, row in rows[:limit]], last)


def cursor_of(key: object) -> str:
    return urlsafe_b64encode(msgspec.json.encode(key)).decode().rstrip("=")


def key_in(cursor: str | None, shape: Any, first: Key) -> Key:
    """
    >>> key_in(cursor_of((2, "a")), tuple[int, str], (0, ""))
    (2, 'a')
    """
    if not cursor:
        return first
    try:
        key: Key = msgspec.json.decode(urlsafe_b64decode(f"{cursor}=="), type=shape)
    except (ValueError, msgspec.DecodeError):
        raise InvalidItem("bad_field", "after must be the `next` of an earlier page.") from None
    return key
