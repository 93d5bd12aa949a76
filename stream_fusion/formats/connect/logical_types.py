"""The types of Kafka Connect and Debezium that only a schema explains, made readable."""

import math
import struct
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from operator import index
from typing import Any, NamedTuple

from stream_fusion.core.errors import InvalidItem
from stream_fusion.formats.connect.geometry import well_known_text
from stream_fusion.formats.messages.json_items import embedded_json
from stream_fusion.formats.messages.times import format_time

Schema = dict[str, Any]  # As Connect's JSON converter writes it.

DECIMAL = "org.apache.kafka.connect.data.Decimal"

_MAX_DECIMAL_DIGITS = 2000
_DAY = 86_400 * 10**6


class Decoded(NamedTuple):
    content: Any  # In JSON's types, and bytes.
    # Those of the row's nullable columns. None if no schema explains the types.
    defaults: Mapping[str, Any] | None


def with_schema(value: Any, schema: Schema | None) -> Decoded:
    if not schema:
        return Decoded(value, None)
    fields = schema.get("fields", ())
    row = next((each.get("schema", each) for each in fields if each["field"] == "after"), schema)
    defaults = {
        each["field"]: readable(each["default"], each.get("schema", each))
        for each in row.get("fields", ())
        if each.get("default") is not None and each.get("optional")
    }
    return Decoded(readable(value, schema), defaults)


def readable(value: Any, schema: Schema | None) -> Any:
    if value is None or not schema:
        return value
    if isinstance(value, list) and schema.get("type") == "map":  # Its keys are not text.
        return [[readable(k, schema["keys"]), readable(v, schema["values"])] for k, v in value]
    if isinstance(value, list):
        value = [readable(each, schema.get("items")) for each in value]
    elif isinstance(value, dict):
        fields = {each["field"]: each.get("schema", each) for each in schema.get("fields", ())}
        others = schema.get("values")
        value = {name: readable(inner, fields.get(name, others)) for name, inner in value.items()}
    elif isinstance(value, str) and schema.get("type") == "bytes":
        value = b64decode(value, validate=True)
    return converted(value, schema) if "name" in schema else value


def with_hex(value: Any) -> Any:
    r"""Bytes as PostgreSQL writes them.

    >>> with_hex({"a": [b"ab", 1]})
    {'a': ['\\x6162', 1]}
    """
    if isinstance(value, list):
        return list(map(with_hex, value))
    if isinstance(value, dict):
        return {name: with_hex(inner) for name, inner in value.items()}
    return f"\\x{value.hex()}" if isinstance(value, bytes) else value


def as_id(value: Any) -> Any:
    """Bytes in an id are in Base64, as they are in a key that has no schema."""
    return b64encode(value).decode() if isinstance(value, bytes) else value


def self_explained(value: Any) -> Any:
    """Shapes and decimals without a fixed scale are known by their fields, and need no schema."""
    if isinstance(value, list):
        return list(map(self_explained, value))
    if not isinstance(value, dict):
        return value
    with suppress(ArithmeticError, LookupError, TypeError, ValueError):
        if value.keys() == {"scale", "value"}:
            return _variable_decimal(value, {})
        if value.keys() >= {"wkb", "srid"}:
            return _geometry(value, {})
    return {name: self_explained(inner) for name, inner in value.items()}


def converted(value: Any, schema: Schema) -> Any:
    """One value whose parts are readable already."""
    name = schema.get("name") or ""
    if convert := CONVERSIONS.get(name):
        return convert(value, schema)
    if name.startswith("io.debezium.time.") and not isinstance(value, str):
        raise InvalidItem(
            "bad_field",
            f"The type {name} is unknown. Set time.precision.mode=isostring on the connector.",
        )
    return value


def plain(value: Any, is_single: bool = False) -> Any:
    """A value of a binary encoding, with a float as Connect's JSON has it.

    >>> plain(-math.inf), plain(0.10000000149011612, is_single=True)
    ('-Infinity', 0.1)
    """
    if isinstance(value, float) and not math.isfinite(value):
        return str(Decimal(value))
    if is_single:
        with suppress(OverflowError):
            shortened = (float(f"{value:.{digits}g}") for digits in range(1, 10))
            return next(each for each in shortened if _single(each) == _single(value))
    return value


_single = struct.Struct("<f").pack


def day(days: int) -> str:
    try:
        return (date(1970, 1, 1) + timedelta(days)).isoformat()
    except OverflowError:
        return _infinity(days)


def moment(microseconds: int) -> str:
    try:
        return format_time(microseconds).removesuffix("+00:00")
    except OverflowError:
        return _infinity(microseconds)


def _infinity(count: int) -> str:
    """PostgreSQL's open-ended times arrive as counts beyond the calendar."""
    return "infinity" if count > 0 else "-infinity"


def time_of_day(microseconds: int) -> str:
    """
    >>> time_of_day(30_600_000_000), time_of_day(_DAY), time_of_day(-1_500_000)
    ('08:30:00', '24:00:00', '-00:00:01.500000')
    """
    hours, rest = divmod(abs(microseconds), 3600 * 10**6)
    clock = (datetime.min + timedelta(microseconds=rest)).time().isoformat()
    return f"{'-' * (microseconds < 0)}{hours:02}{clock[2:]}"


def _duration(microseconds: int) -> str:
    """
    >>> _duration(_DAY + 7_384_500_000), _duration(-3 * _DAY), _duration(0)
    ('P1DT2H3M4.5S', '-P3D', 'PT0S')
    """
    days, rest = divmod(abs(microseconds), _DAY)
    hours, rest = divmod(rest, 3600 * 10**6)
    minutes, rest = divmod(rest, 60 * 10**6)
    parts = (hours, "H"), (minutes, "M"), (Decimal(rest) / 10**6, "S")
    clock = "".join(f"{count}{unit}" for count, unit in parts if count) or "0S" * (not days)
    return f"{'-' * (microseconds < 0)}P{f'{days}D' * bool(days)}{'T' * bool(clock)}{clock}"


def decimal_text(unscaled: bytes, scale: int) -> str:
    if max(abs(scale), len(unscaled) * 4 // 3) > _MAX_DECIMAL_DIGITS:
        raise ValueError("too many digits")
    return format(Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}"), "f")


def _bytes(value: bytes | str) -> bytes:
    return value if isinstance(value, bytes) else b64decode(value, validate=True)


def _decimal(value: Any, schema: Schema) -> Any:
    if not isinstance(value, bytes | str):
        return value
    return decimal_text(_bytes(value), int(schema["parameters"]["scale"]))


def _variable_decimal(value: dict[str, Any], _: Schema) -> str:
    return decimal_text(_bytes(value["value"]), int(value["scale"]))


def _bits(value: bytes | str, schema: Schema) -> str:
    data, length = _bytes(value), int((schema.get("parameters") or {}).get("length", 0))
    # A column of varying length gives only its limit.
    is_fixed = length <= 8 * _MAX_DECIMAL_DIGITS
    return format(int.from_bytes(data, "little"), "b").zfill(length if is_fixed else 0)


def _geometry(value: dict[str, Any], _: Schema) -> str:
    if not value.get("wkb"):
        return f"POINT({value['x']} {value['y']})"
    prefix = f"SRID={value['srid']};" if value.get("srid") else ""
    return prefix + well_known_text(_bytes(value["wkb"]))


def _json(value: Any, _: Schema) -> Any:
    return embedded_json(value) if isinstance(value, str) else value


def _counted(as_text: Callable[[int], str], nanoseconds: int, count: Any, _: Schema) -> str:
    return as_text(index(count) * nanoseconds // 1000)


def _structured(value: dict[str, Any], _: Schema) -> str:
    """Debezium's time.precision.mode=structured gives each part a field."""
    if special := value.get("specialValue"):
        return _infinity(1 if special.startswith("POSITIVE") else -1)
    parts = []
    if "year" in value:
        parts.append("{year:04}-{month:02}-{day:02}".format_map(value))
    if "hour" in value:
        seconds = value["hour"] * 3600 + value["minute"] * 60 + value["second"]
        parts.append(time_of_day(seconds * 10**6 + (value.get("nanos") or 0) // 1000))
    if (offset := value.get("offsetSeconds")) is not None:
        parts[-1] += "+-"[offset < 0] + time_of_day(abs(offset) * 10**6).removesuffix(":00")
    return "T".join(parts)


def _structured_duration(value: dict[str, Any], _: Schema) -> str:
    """As interval.handling.mode=string writes it."""
    seconds = value["seconds"] + Decimal(value.get("nanos") or 0) / 10**9
    return "P{years}Y{months}M{days}DT{hours}H{minutes}M".format_map(value) + f"{seconds:f}S"


_TIME, _CONNECT, _DATA = "io.debezium.time.", "org.apache.kafka.connect.data.", "io.debezium.data."
_UNITS = {"": 10**6, "Micro": 1000, "Nano": 1}
_COUNTED = {"Timestamp": moment, "Time": time_of_day, "Duration": _duration}
CONVERSIONS: dict[str, Callable[[Any, Schema], Any]] = {
    **dict.fromkeys((f"{_TIME}Date", f"{_CONNECT}Date"), lambda days, _: day(days)),
    **{
        f"{_TIME}{unit}{name}": partial(_counted, as_text, nanoseconds)
        for name, as_text in _COUNTED.items()
        for unit, nanoseconds in _UNITS.items()
    },
    f"{_CONNECT}Timestamp": partial(_counted, moment, 10**6),
    f"{_CONNECT}Time": partial(_counted, time_of_day, 10**6),
    f"{_TIME}Year": lambda year, _: year,
    **{
        f"{_TIME}Structured{name}": _structured
        for name in ("Date", "Time", "Timestamp", "ZonedTime", "ZonedTimestamp")
    },
    f"{_TIME}StructuredDuration": _structured_duration,
    DECIMAL: _decimal,
    f"{_DATA}VariableScaleDecimal": _variable_decimal,
    f"{_DATA}Bits": _bits,
    f"{_DATA}Json": _json,
    **{f"{_DATA}geometry.{name}": _geometry for name in ("Point", "Geometry", "Geography")},
}
