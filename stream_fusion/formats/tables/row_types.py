"""Define the form in which every table writer gets its columns and rows."""

from collections.abc import Iterable, Mapping
from typing import Any

from stream_fusion.core.config import ColumnType

Columns = Mapping[str, ColumnType]  # In a "text" column, a list or an object is written as JSON.
Rows = Iterable[Mapping[str, Any]]  # A row may leave out its blank cells.
