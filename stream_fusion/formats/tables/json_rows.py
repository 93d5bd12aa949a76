"""Read JSON Lines, and the dicts that a Python caller passes, as rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.formats.io.file_names import at_line, place_of
from stream_fusion.formats.messages.dead_letters import input_to_resend, is_dead_letter
from stream_fusion.formats.messages.json_items import load_json
from stream_fusion.formats.tables.table import Row
from stream_fusion.formats.tables.typed_cells import is_pandas_null


@dataclass(frozen=True)
class InMemoryRows:
    """Holds rows that a Python caller passes in place of a file."""

    name: str
    rows: Iterable[Mapping[str, Any]]

    def __str__(self) -> str:
        return self.name

    def json_lines(self) -> Iterator[str]:
        """Yield each row as JSON, so that it gets the same values, limits and id as in a file."""
        for number, row in enumerate(self.rows, 1):
            try:
                yield msgspec.json.encode(row, enc_hook=_plain).decode()
            except (TypeError, ValueError, RecursionError) as error:
                raise FusionError(f"{place_of(self, number)}: {error}. Pass JSON values.") from None


class DeadLetterRow(Row):
    """Marks a row that was taken out of a dead letter."""


def json_rows(
    path: object, lines: Iterable[str], required: Sequence[str], of_clusters: bool
) -> Iterator[Row]:
    """Yield the objects on each line of JSON, taking the input out of any dead letter."""
    for line, text in enumerate(lines, 1):
        if text.isspace():
            continue
        with at_line(path, line):
            parsed = _load_json(text)
            row = DeadLetterRow if is_dead_letter(parsed) else Row
            if row is DeadLetterRow:
                parsed = _load_json(input_to_resend(parsed, "attribute" in required, of_clusters))
            for item in parsed if isinstance(parsed, list) else [parsed]:
                if not isinstance(item, dict):
                    raise InvalidItem("bad_field", "Each line must hold a JSON object.")
                yield row(line, item)


def _load_json(text: str) -> Any:
    """Parse one line of JSON, with a special remedy if the file is pretty-printed."""
    try:
        return load_json(text.encode())
    except InvalidItem as error:
        if text.strip() not in ("[", "{"):
            raise
        remedy = "This JSON spreads over lines. Put each object on one, as `jq -c '.[]'` does."
        raise InvalidItem(error.reason, remedy) from None


def _plain(value: Any) -> Any:
    """Convert a value that msgspec cannot encode, such as a NumPy number, to a built-in one."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, datetime):  # A subclass, such as pandas' Timestamp or its NaT.
        return value.isoformat() if value == value else None
    if is_pandas_null(value):
        return None
    raise TypeError(f"a {type(value).__name__} has no JSON form")
