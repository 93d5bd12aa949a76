"""Implements keyset pagination, so that the last page costs as little as the first."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from stream_fusion.core.errors import InvalidItem

Row = TypeVar("Row")
Key = TypeVar("Key")

Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]  # This is SQLite's range.
LAST = 2**63 - 1


class Page(msgspec.Struct, Generic[Row]):
    items: list[Row]
    next: str | None


def page_of(keyed: Iterable[tuple[Any, Row]], limit: int) -> Page[Row]:
    """Return the first `limit` rows of (key, row) pairs, with a cursor if more follow."""
    rows = list(islice(keyed, limit + 1))
    last = encode_cursor(rows[limit - 1][0]) if len(rows) > limit else None
    return Page([row for _, row in rows[:limit]], last)


def encode_cursor(key: object) -> str:
    """Encode a row's key as a cursor that is safe in a URL."""
    return urlsafe_b64encode(msgspec.json.encode(key)).decode().rstrip("=")


def decode_cursor(cursor: str | None, shape: Any, first: Key) -> Key:
    """Decode a cursor into a key of the type `shape`, or return `first` if there is no cursor.

    >>> decode_cursor(encode_cursor((2, "a")), tuple[int, str], (0, ""))
    (2, 'a')
    """
    if not cursor:
        return first
    try:
        key: Key = msgspec.json.decode(urlsafe_b64decode(f"{cursor}=="), type=shape)
    except (ValueError, msgspec.DecodeError):
        raise InvalidItem("bad_field", "after must be the `next` of an earlier page.") from None
    return key
