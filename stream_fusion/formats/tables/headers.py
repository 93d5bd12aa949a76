"""Recognize and check the header of a table."""

from collections import Counter
from collections.abc import Iterable, Sequence

from stream_fusion.core.errors import FusionError
from stream_fusion.core.names import name_key
from stream_fusion.formats.io.file_names import name_of

MAX_LINES_ABOVE_HEADER = 50


class MissingColumns(FusionError):
    """No line of a table names the columns that are needed."""


class RequiredColumns:
    """Recognizes a header by the columns that it must have: all, or with `any_one` just one."""

    def __init__(self, names: Sequence[str], any_one: bool) -> None:
        self._keys, self._any_one = set(map(name_key, names)), any_one
        self._shown = names[:1] if any_one else names

    def are_in(self, header: Iterable[str]) -> bool:
        """Return whether the header has the required columns, in any case and spacing."""
        found = self._keys.intersection(map(name_key, header))
        return found == self._keys or (bool(found) and self._any_one)

    def missing(self, path: object, remedy: str) -> MissingColumns:
        """Return the error for a table that has no such header."""
        columns = f"column{'s' * (len(self._shown) > 1)} {', '.join(self._shown)}"
        return MissingColumns(f"{name_of(path)}: found no header with the {columns}. {remedy}")


def check_distinct(place: str, header: list[str]) -> None:
    """Raise an error if two columns have the same name."""
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise FusionError(f"{place}: two columns are named {repeated[0]!r}. Rename one.")
