"""What a config names that has no effect, perhaps by a misspelling."""

from collections.abc import Collection, Iterable, Iterator

from stream_fusion.config import Config
from stream_fusion.engine.fact_claims import FACT_SOURCE
from stream_fusion.records.names import KnownNames, configured_attributes


def idle_settings(config: Config, has_model: bool) -> Iterator[str]:
    if config.constraints and not has_model:
        yield (
            "The config's constraints have no effect without a model. Run `stream-fusion train` "
            "with this config, and give its --model."
        )


def unmatched_names(
    config: Config, attributes: Iterable[str], sources: Iterable[str]
) -> Iterator[str]:
    """Of the records at hand, with these attributes and sources."""
    present = KnownNames([*attributes, *config.facts.attributes.values()])
    if absent := {name for name in configured_attributes(config) if not present.knows(name)}:
        yield f"The config names {listed(absent)}, which no record has."
    present = KnownNames([*sources, FACT_SOURCE])
    preferred = {name for rule in config.attributes.values() for name in rule.sources}
    if absent := {name for name in preferred if not present.knows(name)}:
        yield f"The config gives priority to {listed(absent)}, which is no record's source."


def listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, sorted(names)))
