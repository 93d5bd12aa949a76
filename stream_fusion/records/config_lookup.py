"""Finds the config's settings for the attributes and sources, as the data spells them.

Training and scoring meet the config's names only here, and compare all other names exactly.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from stream_fusion.core.config import AttributeConfig, Config, RuleConfig
from stream_fusion.core.names import KnownNames, name_key
from stream_fusion.records.constraints import Constraint, parse_constraints
from stream_fusion.records.ignored import IgnoredClaims
from stream_fusion.values.lossy_copies import Loss

_DEFAULTS = AttributeConfig()


class ConfigLookup:
    """Holds the config's settings under the keys of their names.

    If the config spells a source in several ways, the settings of the exact spelling come first.

    >>> config = Config(attributes={"tax_id": AttributeConfig("min")})
    >>> ConfigLookup(config).attribute("Tax ID").rule
    'min'
    """

    def __init__(self, config: Config) -> None:
        self._attributes = {name_key(name): given for name, given in config.attributes.items()}
        self._limits: dict[str, list[Constraint]] = defaultdict(list)
        for constraint in parse_constraints(config.constraints):
            if attribute := constraint.sole_attribute:
                self._limits[name_key(attribute)].append(constraint)
        self._locales = {
            name: given.locale for name, given in config.sources.items() if given.locale
        }
        self._scales: dict[str, dict[str, float]] = defaultdict(dict)  # By attribute and source.
        for source, given in config.sources.items():
            for attribute, scale in given.scale.items():
                self._scales[name_key(attribute)][source] = scale
        self._losses: dict[str, dict[str, Loss | None]] = defaultdict(dict)  # Likewise.
        for source, given in config.sources.items():
            for attribute, width in given.width.items():
                self._losses[name_key(attribute)][source] = Loss(width=width) if width else None
            for attribute, places in given.decimals.items():
                loss = None if places is False else Loss(places=places)
                self._losses[name_key(attribute)][source] = loss
        self._with_loss = {key: KnownNames(losses) for key, losses in self._losses.items()}
        self._with_locale = KnownNames(self._locales)
        self._with_scale = {key: KnownNames(scales) for key, scales in self._scales.items()}
        self.has_locales, self.has_scales = bool(self._locales), bool(self._scales)

    def attribute(self, name: str) -> AttributeConfig:
        """Return the attribute's section of the config, or the defaults."""
        return self._attributes.get(name_key(name), _DEFAULTS)

    def limits(self, attribute: str) -> Sequence[Constraint]:
        """Return the constraints that check a value of this attribute alone."""
        return self._limits.get(name_key(attribute), ())

    def locale(self, source: str) -> str | None:
        """Return the locale in which the source writes, if the config gives one."""
        return self._locales.get(self._with_locale.usual(source))

    def scale(self, attribute: str, source: str) -> float | None:
        """Return the factor for the source's numbers, if the config gives one."""
        sources = self._with_scale.get(key := name_key(attribute))
        return self._scales[key].get(sources.usual(source)) if sources else None

    def has_losses(self, attribute: str) -> bool:
        """Return whether the config gives any source a width or decimals in this attribute."""
        return bool(self._losses) and name_key(attribute) in self._losses

    def loss(self, attribute: str, source: str, learned: Loss | None) -> Loss | None:
        """Return what the source drops from its values by the config, or else `learned`."""
        sources = self._with_loss.get(key := name_key(attribute))
        return self._losses[key].get(sources.usual(source), learned) if sources else learned


def compared_attributes(config: Config, others: Iterable[str]) -> KnownNames:
    """Return the attributes whose values a setting or a constraint may look at, and `others`."""
    constraints = parse_constraints(config.constraints)
    constrained = [field.attribute for rule in constraints for field in rule.fields]
    return KnownNames([*config.attribute_names, *constrained, *others])


def named_attributes(config: Config, modelled: Iterable[str] = ()) -> KnownNames:
    """Return the attributes that the model or the config names, which need a column in a batch.

    Any other attribute is decided by a plain vote, so a batch may keep it among its sparse cells.
    """
    ignored = [name for _, name in IgnoredClaims.of(config).source_attributes]
    return compared_attributes(config, [*modelled, *ignored])


def groups_in_use(learned: Iterable[Sequence[str]], config: Config) -> list[list[str]]:
    """Return the learnt groups, without the attributes that the config decides in another way."""
    settings = ConfigLookup(config).attribute
    grouped = KnownNames(
        name for group in config.group_settings.values() for name in group.attributes
    )

    def is_free(name: str) -> bool:
        return not (settings(name).independent or settings(name).rules or grouped.knows(name))

    groups = (list(filter(is_free, names)) for names in learned)
    return [names for names in groups if len(names) > 1]


def source_ranks(rule: RuleConfig, sources: Iterable[str]) -> list[int]:
    """Return each source's priority in the rule. The first is the highest, and unlisted is 0."""
    ranks = {source: rank for rank, source in enumerate(reversed(rule.sources), 1)}
    return [ranks.get(source, 0) for source in map(KnownNames(rule.sources).usual, sources)]


def wins_by_rule(source: str, attribute: str, config: Config) -> bool:
    """Return whether the config gives this source the highest priority for the attribute."""
    groups = config.group_settings.values()
    rules: list[RuleConfig] = [g for g in groups if KnownNames(g.attributes).knows(attribute)]
    return any(
        rule.rules[:1] == ("source_priority",) and KnownNames(rule.sources[:1]).knows(source)
        for rule in (ConfigLookup(config).attribute(attribute), *rules)
    )
