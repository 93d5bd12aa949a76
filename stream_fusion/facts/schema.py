"""Holds what is known of relations and extractors before any fact is read."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from stream_fusion.core.config import AttributeConfig, Config
from stream_fusion.core.errors import FusionError
from stream_fusion.facts.claims import relation_key
from stream_fusion.values.folding import caseless
from stream_fusion.values.kinds import KINDS, interpret
from stream_fusion.values.locales import localized
from stream_fusion.values.meaning import Kind

_AUTO = Kind()


class Feed(Struct, frozen=True):
    """Names the attribute that a relation supplies claims for."""

    attribute: str
    is_union: bool  # The attribute lists all its claims, and so may hold several objects.


class Schema(Struct, frozen=True, dict=True):
    """Tells which names are one relation, what its objects are, and which extractors were renamed.

    The fields hold relations as the config wrote them, in lower case and with single spaces. The
    methods take any name of a relation.
    """

    single_valued: frozenset[str] = frozenset()
    renamed: dict[str, str] = {}  # An extractor's earlier name -> its present one.
    kinds: dict[str, Kind] = {}  # Of a relation's objects.
    renamed_relations: dict[str, str] = {}  # Other name -> relation.
    feeds: dict[str, Feed] = {}

    def under(self, config: Config) -> "Schema":
        """Return the schema with the config's settings applied on top.

        A relation that feeds an attribute takes that attribute's kind and locale.
        """
        facts, kinds, feeds = config.facts, dict(self.kinds), {}
        settings = {relation_key(name): given for name, given in config.attributes.items()}
        for relation, name in facts.attributes.items():
            relation, given = caseless(relation), settings.get(relation_key(name))
            feeds[relation] = Feed(relation_key(name), bool(given and "union" in given.rules))
            if given and (given.kind or given.locale):
                kinds[relation] = _kind_under(given, kinds.get(relation, _AUTO))
        kinds |= {caseless(relation): KINDS[name] for relation, name in facts.kinds.items()}
        renamed = {caseless(a): caseless(b) for a, b in facts.renamed_relations.items()}
        named = set(map(relation_key, [*renamed, *renamed.values()]))
        renamed |= {a: b for a, b in self.renamed_relations.items() if relation_key(a) not in named}
        schema = Schema(
            self.single_valued.union(map(caseless, facts.single_valued)),
            _present_names("renamed_extractors", self.renamed | facts.renamed_extractors),
            kinds,
            renamed,
            feeds or self.feeds,
        )
        _ = schema.names  # A mistake in the config is refused at once.
        return schema

    def name_of(self, relation: str) -> str:
        """Return the name under which the schema knows a relation, or else its caseless form.

        >>> Schema(renamed_relations={"chief executive": "ceo"}).name_of("Chief_Executive")
        'ceo'
        """
        return self.names.get(relation_key(relation)) or caseless(relation)

    def key_of(self, relation: str) -> str:
        """Return a key that is equal for all names of one relation."""
        return relation_key(self.name_of(relation))

    def is_single_valued(self, relation: str) -> bool:
        """Return whether the relation has one object at a time, as an attribute has one value."""
        return self.name_of(relation) in self._single_valued

    def feeds_an_attribute(self, relation: str) -> bool:
        return self.name_of(relation) in self._feeding

    def kind_of(self, relation: str) -> Kind:
        return self._kinds.get(self.name_of(relation), _AUTO)

    def identity(self, relation: str, object_: str) -> tuple[str, ...]:
        """Return a key that is equal for objects that mean the same and state the same details.

        >>> Schema().identity("founded", "2 Oct 2015") == Schema().identity("founded", "2015-10-02")
        True
        """
        meaning = interpret(self.kind_of(relation), object_)
        return meaning.canonical, "\0".join(meaning.details).rstrip("\0")

    @cached_property
    def names(self) -> dict[str, str]:
        """Map the key of each name in the schema to the one name of its relation.

        Relations that feed one attribute take the name that is the attribute's too, or else the
        first in sorted order. Raise FusionError if the names contradict each other.
        """
        renamed = self.renamed_relations
        lists = renamed, self.kinds, self.single_valued, self.feeds, renamed.values()
        spelled = {relation_key(name): name for names in lists for name in sorted(names)}
        present = _present_names(
            "renamed_relations",
            {key: key for key in spelled}
            | {relation_key(other): relation_key(name) for other, name in renamed.items()},
        )
        attribute_of: dict[str, str] = {}
        feeding = defaultdict(list)
        for relation, feed in self.feeds.items():
            key = present[relation_key(relation)]
            if attribute_of.setdefault(key, feed.attribute) != feed.attribute:
                raise FusionError(
                    f"facts.attributes: {relation!r} is another name of a relation that feeds a "
                    "different attribute. Let each relation feed one."
                )
            feeding[feed.attribute].append(key)
        joined = {
            key: attribute if attribute in keys else min(keys)
            for attribute, keys in feeding.items()
            for key in keys
        }
        return {key: spelled[joined.get(last, last)] for key, last in present.items()}

    @cached_property
    def _single_valued(self) -> set[str]:
        fed = (relation for relation, feed in self.feeds.items() if not feed.is_union)
        return set(map(self.name_of, (*self.single_valued, *fed)))

    @cached_property
    def _feeding(self) -> set[str]:
        return set(map(self.name_of, self.feeds))

    @cached_property
    def _kinds(self) -> dict[str, Kind]:
        """Return the kinds by relation. One that was given under the relation's own name wins."""
        ranked = sorted(self.kinds, key=lambda name: (name == self.name_of(name), name))
        return {self.name_of(name): self.kinds[name] for name in ranked}


def _kind_under(attribute: AttributeConfig, otherwise: Kind) -> Kind:
    """Return the kind that an attribute's settings give, in their locale."""
    kind = KINDS[attribute.kind] if attribute.kind else otherwise
    return localized(kind, attribute.locale) if attribute.locale else kind


def _present_names(setting: str, renamed: Mapping[str, str]) -> dict[str, str]:
    """Map each earlier name to the present one, through all its renamings.

    >>> _present_names("renamed_extractors", {"v1": "v2", "v2": "v3"})
    {'v1': 'v3', 'v2': 'v3'}
    """
    present = {}
    for earlier in sorted(renamed):
        name, seen = earlier, set()
        while renamed.get(name, name) != name:
            if name in seen:
                raise FusionError(
                    f"facts.{setting}: {earlier!r} is renamed in a circle. "
                    "Map each earlier name to the present one."
                )
            seen.add(name)
            name = renamed[name]
        present[earlier] = name
    return present
