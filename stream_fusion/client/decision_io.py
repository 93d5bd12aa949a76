"""Writes decisions as input items with a `context`, and reads those back."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cmp_to_key
from hashlib import blake2b
from itertools import groupby

import msgspec
from msgspec.structs import replace

from stream_fusion.client.state_reader import read_table
from stream_fusion.core.config import Config
from stream_fusion.core.json_codec import decoder, encode
from stream_fusion.engine.entities.emitting import read_parts
from stream_fusion.engine.routing import ENTITIES
from stream_fusion.engine.state import keys
from stream_fusion.engine.state.order import is_later
from stream_fusion.engine.state.parts import Part
from stream_fusion.formats.messages.input_items import parse_override, to_item
from stream_fusion.formats.messages.json_items import Item
from stream_fusion.fusion.changes import InputChange, LabelChange, OverrideChange, Stamp
from stream_fusion.kafka.log_reader import reading, usable_items
from stream_fusion.resolution.clustering import Clustering
from stream_fusion.resolution.decision_log import Context, OverrideLog, Plan, Recorded
from stream_fusion.resolution.plans import Planner
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.topology import Topics

_decode_context: Callable[[bytes], Context] = decoder(Context)


def items_by_topic(plan: Plan, topics: Topics) -> Iterator[tuple[str, list[Item]]]:
    """Yield a plan's changes as input items, in the order in which their topics get them."""
    for topic, entries in groupby(plan, lambda entry: _topic_of(entry.change, topics)):
        yield topic, [to_item(change) | {"context": context} for change, context in entries]


def context_of(item: Item, stamp: Stamp) -> Context:
    """Return an item's context. Without a usable one, its place in the log is its reference."""
    context = Context()
    with suppress(msgspec.ValidationError):
        context = _decode_context(encode(item.get("context") or {}))
    return replace(context, ref=context.ref or blake2b(encode(stamp), digest_size=8).hexdigest())


def read_planner(settings: BrokerSettings, config: Config, state: Clustering) -> Planner:
    """Return a planner that has the overrides topic, and reads entities from the workers' table."""
    topics = Topics(settings.name)

    @cache
    def parts_of(name: str) -> list[Part]:
        with reading(settings) as reader:
            if not reader.admin.partitions(topics.changelogs[ENTITIES]):
                return []
            with read_table(
                reader, topics, ENTITIES, [keys.named(keys.PARTS, name)], name
            ) as table:
                return list(read_parts(table, name).values())

    return Planner(state, _read_log(settings, config, state), parts_of)


def _read_log(settings: BrokerSettings, config: Config, state: Clustering) -> OverrideLog:
    """Return what the overrides topic still has, without what an erasure has removed since."""
    with reading(settings) as reader:
        log = [
            Recorded(change, context_of(item, change.stamp))
            for message in reader.whole(Topics(settings.name).overrides)
            for item, change in usable_items(message, parse_override, config.real_ids)
            if isinstance(change, OverrideChange) and not state.is_erased_since(change)
        ]
    return sorted(log, key=cmp_to_key(_by_log_order))


def _by_log_order(one: Recorded[OverrideChange], other: Recorded[OverrideChange]) -> int:
    return 1 if is_later(one.change.stamp, other.change.stamp) else -1


def _topic_of(change: InputChange, topics: Topics) -> str:
    if isinstance(change, OverrideChange):
        return topics.overrides
    return topics.facts if isinstance(change, LabelChange) else topics.clusters
