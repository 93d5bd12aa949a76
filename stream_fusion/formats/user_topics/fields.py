"""Find a row's fields by their names or paths, in any letter case."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

from stream_fusion.core.names import name_key
from stream_fusion.formats.messages.json_items import Item, embedded_json


def field_at(row: Item, path: str, absent: Any = None, marks: Collection[Any] = ()) -> Any:
    """Return a field by its name or by a path such as `address.city`, or else `absent`."""
    if (name := spelling_in(row, path)) in row:
        return row[name]
    if "." not in path:
        return absent
    found: Any = row
    for step in path.split("."):
        if found in marks:  # The whole column is unavailable, and so is each part.
            return found
        if isinstance(found, str) and found.startswith("{"):  # JSON, where no schema says so.
            found = embedded_json(found)
        if not isinstance(found, dict) or (name := spelling_in(found, step)) not in found:
            return None if found is None else absent
        found = found[name]
    return found


def spelling_in(row: Item, name: str) -> str:
    """Return the row's own spelling of a field's name, or the name itself if it has none.

    >>> [spelling_in({"clusterId": 1, "_id": 2}, name) for name in ("cluster_id", "id")]
    ['clusterId', 'id']
    """
    return name if name in row else _spellings(tuple(row)).get(_field_key(name), name)


@lru_cache(256)
def _spellings(names: tuple[str, ...]) -> dict[tuple[bool, str], str]:
    return {_field_key(name): name for name in reversed(names)}


@lru_cache(1024)
def _field_key(name: str) -> tuple[bool, str]:
    """A leading underscore makes another field: MongoDB has `_id`, and Debezium `__deleted`."""
    return name.startswith("_"), name_key(name)
