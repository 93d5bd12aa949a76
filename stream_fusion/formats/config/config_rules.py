"""Check that the config's kinds, rules and groups make sense together."""

import math
import re
import sys

from msgspec.structs import replace

from stream_fusion.core.config import (
    AttributeConfig,
    Config,
    GroupConfig,
    RuleConfig,
    SourceConfig,
    Validity,
)
from stream_fusion.core.errors import FusionError
from stream_fusion.values.kinds import KINDS, interpret
from stream_fusion.values.locales import localized
from stream_fusion.values.meaning import Kind
from stream_fusion.values.quantities import dimension_of

_GROUP_RULES = ("source_priority", "newest", "oldest", "most_frequent", "longest")


def check_values_and_rules(config: Config) -> None:
    """Raise an error at the first invalid attribute, locale, kind or group in the config."""
    for name, attribute in config.attributes.items():
        _check_attribute(f"attributes.{name}", attribute)
    for name, source in config.sources.items():
        _localized(f"sources.{name}", Kind(), source.locale)
        _check_losses(f"sources.{name}", source)
    for relation, kind in config.facts.kinds.items():
        _check_kind(f"facts.kinds.{relation}", kind)
    group_of: dict[str, str] = {}
    for name, group in config.group_settings.items():
        _check_group(f"groups.{name}", group, config)
        for member in group.attributes:
            if member in group_of:
                raise FusionError(
                    f"groups.{name}: {member!r} is already in the group {group_of[member]!r}. "
                    "List an attribute once."
                )
            group_of[member] = name


def _check_attribute(place: str, attribute: AttributeConfig) -> None:
    """Check one attribute's rules, kind, locale and limits on valid values."""
    _check_rules(place, attribute)
    if "prefer" in attribute.rules and not attribute.values:
        raise FusionError(f'{place}: prefer needs values = ["best", "next", ...].')
    if attribute.values and "prefer" not in attribute.rules:
        raise FusionError(f'{place}: values has no effect without rule = "prefer".')
    if attribute.kind:
        _check_kind(f"{place}.kind", attribute.kind)
    if attribute.unit is not None and not dimension_of(attribute.unit):
        raise FusionError(
            f'{place}.unit: {attribute.unit!r} is no unit. Write it like "kg" or "km/h".'
        )
    if attribute.unit and attribute.kind_name != "number":
        raise FusionError(f"{place}: only numbers have a unit. Leave out the kind or the unit.")
    kind = replace(KINDS[attribute.kind_name or "auto"], measure=attribute.unit)
    kind = _localized(place, kind, attribute.locale)
    if attribute.valid:
        _check_validity(f"{place}.valid", attribute.valid, kind)


def _check_losses(place: str, source: SourceConfig) -> None:
    """Check the widths and the numbers of decimals that a source keeps."""
    for name, width in source.width.items():
        if width is not False and (width is True or width < 1):
            raise FusionError(f"{place}.width.{name}: give a number of characters, or false.")
    for name, places in source.decimals.items():
        if places is True or abs(places) > sys.float_info.dig:
            raise FusionError(
                f"{place}.decimals.{name}: give a number from -15 to 15, such as 2 for cents "
                "or -3 for thousands, or false."
            )


def _check_kind(place: str, name: str) -> None:
    if name not in KINDS:
        raise FusionError(f"{place}: {name!r} is no kind. Use one of {', '.join(KINDS)}.")


def _check_rules(place: str, settings: RuleConfig) -> None:
    """Check that `source_priority` and `sources` come together, and that `union` is alone."""
    if "source_priority" in settings.rules and not settings.sources:
        raise FusionError(f'{place}: source_priority needs sources = ["best", "next", ...].')
    if settings.sources and "source_priority" not in settings.rules:
        raise FusionError(f'{place}: sources has no effect without rule = "source_priority".')
    if "union" in settings.rules and len(settings.rules) > 1:
        raise FusionError(f"{place}: union leaves no tie for another rule. Give it alone.")


def _localized(place: str, kind: Kind, locale: str | None) -> Kind:
    """Return the kind for this locale, or raise an error if the locale is unknown."""
    try:
        return kind if locale is None else localized(kind, locale)
    except ValueError:
        raise FusionError(
            f'{place}.locale: {locale!r} is unknown. Write it like "de_DE".'
        ) from None


def _check_validity(place: str, valid: Validity, kind: Kind) -> None:
    """Check that `min` and `max` are comparable and in order, and that `pattern` compiles."""
    of_items = Kind() if kind.name == "list" else kind
    low, high = (
        math.nan if limit is None else interpret(of_items, limit).magnitude
        for limit in (valid.min, valid.max)
    )
    for name, limit, magnitude in ("min", valid.min, low), ("max", valid.max, high):
        if limit is not None and math.isnan(magnitude):
            raise FusionError(
                f"{place}.{name}: {limit!r} has no order. Give a number, a date written year "
                'first, or a version with kind = "version".'
            )
    if low > high:
        raise FusionError(f"{place}: min is above max, so nothing would be valid. Swap them.")
    try:
        re.compile(valid.pattern or "")
    except re.error as error:
        raise FusionError(f"{place}.pattern: this is no regular expression: {error}.") from None


def _check_group(place: str, group: GroupConfig, config: Config) -> None:
    """Check that a group has enough attributes, and rules that keep them from one record."""
    _check_rules(place, group)
    if len(group.attributes) < 2:
        raise FusionError(f"{place}: a group needs two attributes or more.")
    if group.follow is not None and group.follow not in group.attributes:
        raise FusionError(f"{place}.follow: {group.follow!r} is not among its attributes. Add it.")
    for rule in group.rules:
        if rule not in _GROUP_RULES:
            raise FusionError(
                f"{place}.rule: {rule} compares single values. Give it to one attribute and let "
                f"the group follow that, or use one of {', '.join(_GROUP_RULES)}."
            )
    for name in group.attributes:
        rules = config.attributes.get(name, AttributeConfig()).rules
        if rules and (name != group.follow or "union" in rules):
            raise FusionError(
                f"{place}: {name!r} also has a rule, which could take it from another record. "
                "Remove the rule, give it to the group, or let the group follow that attribute."
            )
