"""Lay out fused records as a table of the golden topic's flat, typed rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import date

from msgspec import msgpack

from stream_fusion.core.config import Config
from stream_fusion.formats.tables.row_types import Columns, Rows
from stream_fusion.fusion.flat_rows import FlatRows
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.values.meaning import Value


class FlatTable:
    """Turns fused records into typed rows, and counts the values that do not fit their type."""

    def __init__(
        self, fusers: Fusers, config: Config, values: Mapping[str, Iterable[Value]]
    ) -> None:
        """Choose the columns and their types from each attribute's possible `values`.

        Unless the config lists the columns, they are these attributes and the model's.
        """
        names = {
            *map(fusers.records.names.usual, values),
            *(fusers.model.attributes if fusers.model else ()),
        }
        self._flat = FlatRows(fusers.records, config, sorted(names), values)
        self._invalid_counts: Counter[str] = Counter()
        self.columns: Columns = dict(self._flat.columns)

    def rows(self, records: Iterable[FusedRecord]) -> Rows:
        return (self._flat.cells(record, self._invalid_counts) for record in records)

    def encode_rows(self, records: Iterable[FusedRecord]) -> bytes:
        """Encode the records' rows and their counts of blanked values, for another process."""
        invalid: Counter[str] = Counter()
        return msgpack.encode(([self._flat.cells(record, invalid) for record in records], invalid))

    def decode_rows(self, parts: Iterable[bytes]) -> Rows:
        """Yield the rows that `encode_rows` has encoded, as `rows` would."""
        dates = {name for name, kind in self.columns.items() if kind == "date"}
        for rows, invalid in map(msgpack.decode, parts):
            self._invalid_counts.update(invalid)
            for row in rows:
                for name in filter(row.get, dates):  # MessagePack has no dates.
                    row[name] = date.fromisoformat(row[name])
                yield row

    def notes(self) -> Iterator[str]:
        """Yield a note for each column in which the rows so far had values left blank."""
        for name, count in sorted(self._invalid_counts.items()):
            yield (
                f"Values of {name!r} that are no {self.columns[name]}, and are left blank: "
                f'{count:,}. To keep them, set it to "text" under golden.types in the config.'
            )
