"""Read the TOML config, and check all of it at start."""

import difflib
import math
import tomllib
import types
import typing
from collections import Counter
from datetime import date, time
from pathlib import Path
from typing import Any

import msgspec

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.core.names import first_respelled
from stream_fusion.formats.config.config_rules import check_values_and_rules
from stream_fusion.formats.config.value_maps import with_value_maps
from stream_fusion.formats.io.text_input import open_text
from stream_fusion.formats.messages.ids import NO_ENTITY
from stream_fusion.formats.user_topics.declared_types import TYPE_NAMES, schema_of
from stream_fusion.records.constraints import parse_constraints


def load_config(path: Path | None) -> Config:
    """Return the checked config in a TOML file, or the defaults if there is no path."""
    if path is None:
        return Config()
    with open_text(path) as file:
        text = file.read()
    try:
        return parse_config(tomllib.loads(text), path.parent)
    except tomllib.TOMLDecodeError as error:
        raise FusionError(f"{path}: this is not valid TOML: {error}.") from None
    except FusionError as error:
        raise FusionError(f"{path}: {error}") from None


def parse_config(settings: dict[str, Any], folder: Path = Path()) -> Config:
    """Return the checked config in a dict that is laid out as the TOML file is.

    The files that it names are looked for in `folder`.
    """
    settings = _with_dates_as_text(settings)
    _check_shape(settings, Config, "")
    config = with_value_maps(msgspec.convert(settings, Config), folder)
    _check_scales(config)
    _check_spellings(config)
    check_values_and_rules(config)
    _check_topics(config)
    if NO_ENTITY in config.real_ids:
        raise FusionError(f"real_ids: {NO_ENTITY!r} is reserved. Take it out.")
    parse_constraints(config.constraints)
    return config


def _with_dates_as_text(given: Any) -> Any:
    """Replace TOML's dates and times with ISO text, since records have no such types."""
    if isinstance(given, dict):
        return {key: _with_dates_as_text(value) for key, value in given.items()}
    if isinstance(given, list):
        return list(map(_with_dates_as_text, given))
    return given.isoformat() if isinstance(given, date | time) else given


def _check_shape(given: Any, shape: Any, place: str) -> None:
    """Check a setting against its type, and raise an error that names its place.

    msgspec would refuse the same settings, but without listing the allowed ones.
    """
    shape = _matching_union_member(shape, given)
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if isinstance(given, dict) and hasattr(shape, "__struct_fields__"):
        _check_section(given, shape, place)
    elif isinstance(given, dict) and origin is dict:
        for key, value in given.items():
            _check_shape(value, arguments[1], f"{place}.{key}")
    elif isinstance(given, list) and origin is tuple:
        for number, value in enumerate(given, 1):
            _check_shape(value, arguments[0], f"{place}[{number}]")
    elif allowed := _choices(shape):
        _check_choice(given, allowed, place)
    else:
        try:
            msgspec.convert(given, shape)
        except msgspec.ValidationError as error:
            expected = str(error).replace("`", "").replace(" | null", "")
            raise FusionError(f"{place}: {expected.replace('object', 'table')}.") from None


def _matching_union_member(shape: Any, given: Any) -> Any:
    """Return the table or list type of a union that matches the setting, or else `shape`."""
    is_union = typing.get_origin(shape) in (typing.Union, types.UnionType)
    for part in typing.get_args(shape) if is_union else ():
        if isinstance(given, dict) and hasattr(part, "__struct_fields__"):
            return part
        if isinstance(given, dict) and typing.get_origin(part) is dict:
            return part
        if isinstance(given, list) and typing.get_origin(part) is tuple:
            return part
    return shape


def _check_section(given: dict[str, Any], section: type[msgspec.Struct], place: str) -> None:
    """Check that a table has only known keys, valid values and every required key."""
    fields = {field.name: field for field in msgspec.structs.fields(section)}
    for key, value in given.items():
        _check_choice(key, list(fields), place or "top level")
        _check_shape(value, fields[key].type, f"{place}.{key}".lstrip("."))
    for key, field in fields.items():
        if field.required and key not in given:
            raise FusionError(f"{place}: {key} is missing. Add it.")


def _choices(shape: Any) -> list[str]:
    """Return the literal values that a type allows, or an empty list if it has none."""
    if typing.get_origin(shape) is typing.Literal:
        return list(typing.get_args(shape))
    choices = (choice for part in typing.get_args(shape) for choice in _choices(part))
    return list(dict.fromkeys(choices))


def _check_choice(given: Any, allowed: list[str], place: str) -> None:
    """Raise an error that suggests the closest choice if the value is not allowed."""
    if given not in allowed:
        close = difflib.get_close_matches(str(given).lower(), allowed, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise FusionError(f"{place}: {given!r} is unknown.{hint} Allowed: {', '.join(allowed)}.")


def _check_spellings(config: Config) -> None:
    """Raise an error if the config spells one attribute in two ways."""
    if pair := first_respelled(config.attribute_names):
        raise FusionError(f"{pair[0]!r} and {pair[1]!r} name one attribute. Spell it one way.")


def _check_scales(config: Config) -> None:
    """Raise an error if a source's factor would leave nothing of its numbers."""
    for source, settings in config.sources.items():
        for name, scale in settings.scale.items():
            if not scale or not math.isfinite(scale):
                raise FusionError(
                    f"sources.{source}.scale.{name}: {scale} is no factor. "
                    "Give a number such as 0.01, or 1 to leave the numbers as they are."
                )


def _check_topics(config: Config) -> None:
    """Raise an error if a topic has an empty setting or an unknown type, or is listed twice."""
    for number, topic in enumerate(config.topics, 1):
        for setting in ("topic", "source", "cluster_id", "record_id", "unavailable"):
            if not getattr(topic, setting):
                raise FusionError(f"topics[{number}].{setting} is empty. Give it a name.")
        for field, name in (topic.types or {}).items():
            if not schema_of(name):
                raise FusionError(
                    f"topics[{number}].types.{field}: {name!r} is unknown. Use one of "
                    f"{', '.join(TYPE_NAMES)}, with a number for the scale or the length."
                )
    for name, count in Counter(topic.topic for topic in config.topics).items():
        if count > 1:
            raise FusionError(f"topics: {name!r} is listed {count} times. Keep one.")
