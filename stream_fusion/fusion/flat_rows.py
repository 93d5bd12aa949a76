"""Converts fused records to flat, typed rows, for the golden topic and for tables in files."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from stream_fusion.core.config import ColumnType, Config, GoldenConfig
from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import as_text
from stream_fusion.core.names import KnownNames, name_key
from stream_fusion.fusion.fused import Evidence, FusedRecord
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.values.identifiers import is_long_identifier
from stream_fusion.values.kinds import LONGEST_PARSED
from stream_fusion.values.meaning import Kind, Value
from stream_fusion.values.standard_forms import standard_form

_DOUBTFUL = 0.1  # A placeholder has less confidence, so surer values need not be parsed again.
_TYPE_OF_KIND: dict[str, ColumnType] = {"number": "number", "boolean": "boolean"}


class FlatColumn(NamedTuple):
    """Names a column of the flat rows, and gives its type."""

    name: str
    type: ColumnType


class _Attribute(NamedTuple):
    """Pairs a column with the attribute that fills it."""

    column: FlatColumn
    name: str  # As the fused records spell it, if the model or the config knows.


class FlatRows:
    """Converts fused records to rows with a fixed list of typed columns.

    A row has the cluster id, and then each attribute with the columns that `[golden]` adds.
    """

    def __init__(
        self,
        fuser: Fuser,
        config: Config,
        attributes: Iterable[str] | Mapping[str, ColumnType],
        values: Mapping[str, Iterable[Value]] | None = None,
    ) -> None:
        """Make a column for each of `attributes`, unless the config lists the columns.

        `attributes` may map each to the type that it has unless the config gives one.
        If the attributes' `values` are known beforehand, a column that the model took for numbers
        becomes text where a number would lose part of an identifier.
        """
        self._values = {fuser.names.usual(name): given for name, given in (values or {}).items()}
        self._settings = settings = config.golden or GoldenConfig()
        self._reader = fuser.scorer.reader
        self._kind = lru_cache(4096)(self._reader.kind)
        self._translator = lru_cache(4096)(self._reader.translator)
        names = settings.columns or [
            name for name in attributes if not fuser.ignored.has_attribute(name)
        ]
        types = {name_key(name): given for name, given in settings.types.items()}
        self._attributes: dict[str, list[_Attribute]] = {}  # By the key of their name.
        self.columns = [FlatColumn("cluster_id", "text")]
        self.attributes: tuple[FlatColumn, ...] = ()  # The columns that hold values.
        fixed = attributes if isinstance(attributes, Mapping) else {}
        for name in names:
            usual = fuser.names.usual(name)
            default = fixed.get(name) or self._default_type(usual)
            column = FlatColumn(name, types.get(name_key(name)) or default)
            self.attributes += (column,)
            self._attributes.setdefault(name_key(usual), []).append(_Attribute(column, usual))
            self.columns.append(column)
            if settings.confidence:
                self.columns.append(FlatColumn(f"{column.name}_confidence", "number"))
            if settings.source:
                self.columns.append(FlatColumn(f"{column.name}_source", "text"))
        self._names = [column.name for column in self.columns]
        self._check(KnownNames(names))

    def row(self, record: FusedRecord, invalid: Counter[str] | None = None) -> list[Any]:
        """Return the record's cells in column order, with None for those that it lacks."""
        return list(map(self.cells(record, invalid).get, self._names))

    def cells(self, record: FusedRecord, invalid: Counter[str] | None = None) -> dict[str, Any]:
        """Return the record's cells by column name, leaving out the attributes that it lacks.

        A value that its column's type cannot hold becomes null, and is counted in `invalid`.
        """
        cells: dict[str, Any] = {"cluster_id": record.cluster_id}
        for key, spelled in {name_key(name): name for name in reversed(record.evidence)}.items():
            for column, usual in self._attributes.get(key, ()):
                name = usual if usual in record.evidence else spelled
                value, evidence = record.values.get(name), record.evidence[name]
                source = _source_of(evidence)
                if value is not None and self._is_placeholder(usual, value, evidence):
                    continue
                if value is not None:
                    if translator := self._translator(usual, source):
                        value = translator.standard(value)
                    convert = _cached_cell if _is_short_text(value) else _cell
                    cells[column.name] = convert(value, self._kind(usual, source), column.type)
                    if cells[column.name] is None:
                        if invalid is not None:
                            invalid[column.name] += 1
                        continue
                if self._settings.confidence:
                    cells[f"{column.name}_confidence"] = evidence.confidence
                if self._settings.source:
                    is_override = evidence.decided_by == "override"
                    cells[f"{column.name}_source"] = "override" if is_override else source
        return cells

    def _is_placeholder(self, name: str, value: Value, evidence: Evidence) -> bool:
        """Return whether the value only stands in for a missing one. An override never does."""
        if evidence.confidence > _DOUBTFUL or evidence.decided_by == "override":
            return False
        reader, source = self._reader, _source_of(evidence) or ""
        own = reader.domain(name).source_placeholders.get(source, ())
        kind, convention = self._kind(name, source), reader.convention(name, source)
        return bool(reader.parse(name, [value], kind, own, convention)["is_placeholder"][0])

    def _default_type(self, name: str) -> ColumnType:
        """Return the type of an attribute's column when the config gives none."""
        settings, kind = self._reader.settings(name), self._kind(name, None).name
        if "union" in settings.rules:
            return "text"
        is_inferred_number = kind == "number" and not settings.kind_name
        if is_inferred_number and any(map(is_long_identifier, self._values.get(name, ()))):
            return "text"
        return _TYPE_OF_KIND.get(kind, "text")

    def _check(self, names: KnownNames) -> None:
        """Raise FusionError if the config types an unknown column, or two columns share a name."""
        for name in self._settings.types:
            if not names.knows(name):
                raise FusionError(f"golden.types: {name!r} is no column. Add it to golden.columns.")
        for name, count in Counter(column.name.casefold() for column in self.columns).items():
            if count > 1:
                raise FusionError(
                    f"Flat rows would have the column {name!r} twice. List the attributes in the "
                    "config's golden.columns, and leave that one out."
                )


def _source_of(evidence: Evidence) -> str | None:
    """Return the source that gave the published spelling, or None for an override.

    The evidence always lists first a record that has this spelling.
    """
    is_claimed = evidence.records and evidence.decided_by != "override"
    return evidence.records[0].source if is_claimed else None


def _cell(value: Any, kind: Kind, column: ColumnType) -> Any:
    """Convert a value to its column's type, or return None if that type cannot hold it."""
    form = standard_form(value, kind, column)
    return as_text(form) if column == "text" else form


def _is_short_text(value: Value) -> bool:
    return type(value) is str and len(value) <= LONGEST_PARSED


_cached_cell = lru_cache(1 << 16)(_cell)  # Dates and amounts repeat, and are slow to parse.
