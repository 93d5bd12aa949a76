"""Reports config settings that have no effect, perhaps because of a misspelling."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from stream_fusion.core.config import Config
from stream_fusion.core.names import KnownNames
from stream_fusion.facts.claims import relation_key
from stream_fusion.facts.ignored import ignored_relations
from stream_fusion.facts.schema import Schema
from stream_fusion.fusion.accepted import FACT_SOURCE
from stream_fusion.fusion.unmatched_ignores import unmatched_ignores
from stream_fusion.records.constraints import parse_constraints

_MOST_LISTED = 10


def ineffective_settings(config: Config, has_model: bool) -> Iterator[str]:
    """Yield a note if the config has constraints that need a model, and there is none."""
    constraints = parse_constraints(config.constraints)
    if not has_model and not all(constraint.sole_attribute for constraint in constraints):
        yield (
            "The config's constraints on several values have no effect without a model. Run "
            "`stream-fusion train` with this config, and give its --model."
        )


def unmatched_names(
    config: Config,
    attributes: Collection[str],
    sources: Collection[str],
    attributes_by_source: Mapping[str, Collection[str]] | None = None,
) -> Iterator[str]:
    """Yield a note on each setting that applies to none of the records at hand."""
    yield from map(str, unmatched_ignores(config, attributes, sources, attributes_by_source or {}))
    yield from unmatched_settings(config, attributes, sources)


def unmatched_settings(
    config: Config, attributes: Iterable[str], sources: Iterable[str]
) -> Iterator[str]:
    """Yield notes on the configured attributes and sources that no record has.

    This leaves out the `ignore` settings, which get notes of their own.
    """
    named = [name for group in config.group_settings.values() for name in group.attributes]
    named += (name for name, settings in config.attributes.items() if not settings.ignore)
    present = KnownNames([*attributes, *config.facts.attributes.values()])
    if absent := {name for name in named if not present.knows(name)}:
        yield f"The config names {listed(absent)}, which no record has."
    present = KnownNames([*sources, FACT_SOURCE])
    not_ignored = (name for name, settings in config.sources.items() if not settings.ignore)
    if absent := {name for name in not_ignored if not present.knows(name)}:
        yield f"The config has settings for {listed(absent)}, which is no record's source."
    rules = [*config.attributes.values(), *config.group_settings.values()]
    preferred = {name for rule in rules for name in rule.sources}
    if absent := {name for name in preferred if not present.knows(name)}:
        yield f"The config gives priority to {listed(absent)}, which is no record's source."


def unmatched_relations(config: Config, relations: Iterable[str]) -> Iterator[str]:
    """Yield a note on the configured relations that no fact has."""
    facts, present = config.facts, {*map(relation_key, relations), *ignored_relations(config)}
    renaming = Schema(renamed_relations=facts.renamed_relations)
    present |= set(map(renaming.key_of, present))
    named = {*facts.single_valued, *facts.attributes, *facts.kinds, *facts.renamed_relations}
    if absent := {name for name in named if relation_key(name) not in present}:
        yield f"The config names {listed(absent)}, which is no fact's relation."


def listed(names: Collection[str]) -> str:
    """Quote the first few names in sorted order, and say how many more there are."""
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(repr, sorted(names)[:_MOST_LISTED])) + more
