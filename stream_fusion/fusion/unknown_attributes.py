"""Finds attributes that only an override names, perhaps because of a misspelling."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.core.names import KnownNames, name_key
from stream_fusion.fusion.changes import OverrideChange
from stream_fusion.records.model import RecordModel


def declared_attributes(config: Config, model: RecordModel | None) -> set[str]:
    """Return the attributes that the config, its topic mappings or the model name."""
    mapped = (name for topic in config.topics for name in topic.attributes)
    return {*config.attribute_names, *mapped, *(model.attributes if model else ())}


def unknown_among(overrides: Iterable[OverrideChange], known: Iterable[str]) -> list[str]:
    """Return the sorted names of the overridden attributes that are not in `known`."""
    names = KnownNames(known)
    return sorted(
        {override.attribute for override in overrides if not names.knows(override.attribute)}
    )


def close_name(name: str, known: Collection[str]) -> str | None:
    """Return the known name that is most like this one, or None if none is close.

    >>> close_name("Nmae", ["name", "city"]), close_name("nickname", ["name", "city"])
    ('name', None)
    """
    by_key = {name_key(other): other for other in sorted(known)}
    return next(map(by_key.get, get_close_matches(name_key(name), by_key, 1, 0.75)), None)


def refusal(place: object, name: str, known: Collection[str], remedy: str) -> FusionError:
    """Build the error for an unknown attribute, with a suggestion if a known name is close."""
    close = close_name(name, known)
    return FusionError(
        f"{place}: no entity, model or config has the attribute {name!r}. "
        + (f"Did you mean {close!r}? " if close else "")
        + f"To add it on purpose, {remedy}."
    )


def refuse_misspellings(
    place: object, overrides: Iterable[OverrideChange], known: Collection[str]
) -> None:
    """Raise FusionError if an override's attribute looks like a misspelling of a known one.

    A name that resembles no other is allowed, because a run over files leaves no state behind.
    """
    for name in unknown_among(overrides, known):
        if close_name(name, known):
            raise refusal(place, name, known, f'put "{name}" = {{}} under [attributes] in a config')
