"""Holds what is known of relations and extractors before any fact is read."""

from collections.abc import Mapping

from msgspec import Struct

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.values.folding import caseless
from stream_fusion.values.kinds import KINDS, interpret
from stream_fusion.values.locales import localized
from stream_fusion.values.meaning import Kind

_AUTO = Kind()


class Schema(Struct, frozen=True):
    """Lists the single-valued relations, the kinds of their objects, and renamed extractors.

    Relation names are in lower case, with single spaces.
    """

    single_valued: frozenset[str] = frozenset()
    renamed: dict[str, str] = {}  # An extractor's earlier name -> its present one.
    kinds: dict[str, Kind] = {}  # Of a relation's objects.

    def under(self, config: Config) -> "Schema":
        """Return the schema with the config's settings applied on top.

        A relation that feeds an attribute takes that attribute's kind and locale.
        """
        facts, kinds = config.facts, dict(self.kinds)
        for relation, name in facts.attributes.items():
            if given := config.attributes.get(name):
                relation = caseless(relation)
                kind = KINDS[given.kind] if given.kind else kinds.get(relation, _AUTO)
                kinds[relation] = localized(kind, given.locale) if given.locale else kind
        kinds |= {caseless(relation): KINDS[name] for relation, name in facts.kinds.items()}
        return Schema(
            self.single_valued.union(map(caseless, facts.single_valued)),
            _present_names(self.renamed | facts.renamed_extractors),
            kinds,
        )

    def kind_of(self, relation: str) -> Kind:
        return self.kinds.get(relation, _AUTO)

    def identity(self, relation: str, object_: str) -> tuple[str, ...]:
        """Return a key that is equal for objects that mean the same and state the same details.

        >>> Schema().identity("founded", "2 Oct 2015") == Schema().identity("founded", "2015-10-02")
        True
        """
        meaning = interpret(self.kind_of(relation), object_)
        return meaning.canonical, "\0".join(meaning.details).rstrip("\0")


def _present_names(renamed: Mapping[str, str]) -> dict[str, str]:
    """Map each earlier name of an extractor to its current one, through all its renamings.

    >>> _present_names({"v1": "v2", "v2": "v3"})
    {'v1': 'v3', 'v2': 'v3'}
    """
    present = {}
    for earlier in sorted(renamed):
        name, seen = earlier, set()
        while renamed.get(name, name) != name:
            if name in seen:
                raise FusionError(
                    f"facts.renamed_extractors: {earlier!r} is renamed in a circle. "
                    "Map each earlier name to the present one."
                )
            seen.add(name)
            name = renamed[name]
        present[earlier] = name
    return present
