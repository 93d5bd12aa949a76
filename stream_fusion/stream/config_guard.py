"""Keeps a worker with a missing or weaker config from publishing what the service ignores.

Each worker appends a summary of its config to `<name>.internal.config` before it joins the group.
A summary takes effect if it drops nothing from the one before it, or if it was given with
`--allow-config-change`. The order of the topic settles a race between two workers that start.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.core.json_codec import encode
from stream_fusion.fusion.ignored import Ignored
from stream_fusion.stream.ports import Broker, Outgoing, Partition
from stream_fusion.stream.topology import Topics

CONFIG = b"!config"  # The key of a summary, in the topic and in each partition of the tables.
RESTORE = b"!restore"  # The key of a `RestoreMarker` in the topic.
MADE = b"!made"  # The key of the id of an input topic that the service made, and so may trim.

_GOLDEN_DROPPED = "leave the golden topic out of date, with values that are erased later"
_Entries = Iterable[tuple[bytes, bytes | None]]


class ConfigSummary(msgspec.Struct, frozen=True):
    """The parts of a config that must not be dropped by accident. It holds no secrets."""

    is_given: bool = False
    ignored: Ignored = Ignored()
    topics: tuple[str, ...] = ()
    has_golden: bool = False
    is_forced: bool = False

    @classmethod
    def of(cls, config: Config) -> "ConfigSummary":
        """Return the summary of a config."""
        topics = tuple(topic.topic for topic in config.topics)
        return cls(config != Config(), Ignored.of(config), topics, config.golden is not None)

    def exposed_by(self, new: "ConfigSummary") -> list[str]:
        """Describe each thing that this config ignores and the new one does not."""
        old, kept = self.ignored, new.ignored
        # A topic's field that was mapped to an ignored attribute would come in under its own name.
        reads_same_topics = not set(self.topics).isdisjoint(new.topics)
        unmapped = old.fields - kept.fields - kept.attributes if reads_same_topics else ()
        exposed = [
            *(f"attribute {name!r}" for name in old.attributes - kept.attributes),
            *(f"source {name!r}" for name in old.sources - kept.sources),
            *(f"relation {name!r}" for name in old.relations - kept.relations),
            *(
                f"attribute {attribute!r} of the source {source!r}"
                for source, attribute in old.source_attributes
                if not kept.has_claim(source, attribute)
            ),
            *(f"field {name!r}" for name in unmapped),
            *(f"topic {name}" for name in (old.topics - kept.topics).intersection(new.topics)),
        ]
        return [f"stop ignoring the {thing}" for thing in sorted(exposed)]

    def dropped_by(self, new: "ConfigSummary") -> list[str]:
        """Describe all that a change to the new config needs `--allow-config-change` for."""
        return [
            *(["run without a config"] if self.is_given and not new.is_given else []),
            *self.exposed_by(new),
            *(f"stop reading the topic {name}" for name in self.topics if name not in new.topics),
            *([_GOLDEN_DROPPED] if self.has_golden and not new.has_golden else []),
        ]


decode_summary = msgspec.json.Decoder(ConfigSummary).decode


def current_summary(entries: _Entries) -> ConfigSummary:
    """Return the summary that is in effect, from the topic's keys and values in order."""
    current = ConfigSummary()
    for summary in (decode_summary(value) for key, value in entries if key == CONFIG and value):
        if summary.is_forced or not current.dropped_by(summary):
            current = replace(summary, is_forced=False)
    return current


class RestoreMarker(msgspec.Struct, frozen=True):
    """It says that the service was filled from a backup, or that this is under way."""

    backup_id: str
    partitions: int
    is_finished: bool = False


def restore_marker(entries: _Entries) -> RestoreMarker | None:
    """Return the config topic's last restore marker, or None if there was no restore."""
    stored = dict(entries).get(RESTORE)
    return msgspec.json.decode(stored, type=RestoreMarker) if stored else None


def check_not_restoring(topics: Topics, entries: _Entries) -> None:
    """Refuse to go on while a restore has begun and not finished."""
    if (marker := restore_marker(entries)) and not marker.is_finished:
        raise FusionError(
            f"The restore of {topics.name!r} has not finished. Wait for it or, if it was "
            "interrupted, run the same `stream-fusion restore` again."
        )


class ConfigGuard:
    """Compares one worker's config with the service's."""

    def __init__(self, topics: Topics, config: Config, allow_change: bool = False) -> None:
        self._topics, self._allow_change = topics, allow_change
        self.summary = ConfigSummary.of(config)
        self.made_topic_ids: set[int] = set()  # As of the last start or takeover.

    def register(self, broker: Broker) -> None:
        """Make this worker's config the service's, or refuse to start."""
        entries = self._read(broker)
        check_not_restoring(self._topics, entries)
        if (current := current_summary(entries)) != self.summary:
            self.check_change(current)
            proposal = encode(replace(self.summary, is_forced=self._allow_change))
            broker.append([Outgoing(self._topics.config, proposal, CONFIG, 0)])
            self.check_change(current_summary(self._read(broker)))

    def check_change(self, earlier: ConfigSummary) -> None:
        """Refuse this worker's config if it drops something that the earlier one had."""
        if not self._allow_change and (dropped := earlier.dropped_by(self.summary)):
            raise FusionError(
                f"This worker would {', and '.join(dropped)}, unlike the workers of "
                f"{self._topics.name!r} before it. Give it their --config. If you mean to make "
                "this change, start it once with --allow-config-change."
            )

    def check_lost_models(self) -> None:
        """Refuse to go on after the models topic was deleted, unless the user has allowed it."""
        if not self._allow_change:
            raise FusionError(
                f"The topic {self._topics.models} was deleted, with the service's models and "
                "holds. Restore a backup or, to go on without them, start the workers once with "
                "--allow-config-change."
            )

    def check_still_current(self, broker: Broker) -> None:
        """Stop a running worker if one that started later ignores more than it does."""
        if exposed := current_summary(self._read(broker)).exposed_by(self.summary):
            raise FusionError(
                "Another worker has started with a stricter config, and this one would "
                f"{', and '.join(exposed)}. Start it with the same --config."
            )

    def _read(self, broker: Broker) -> list[tuple[bytes, bytes | None]]:
        runs = broker.read({Partition(self._topics.config, 0): 0})
        found = [entry for _, entries, _ in runs for entry in entries]
        self.made_topic_ids |= {int(value) for key, value in found if key == MADE and value}
        return found
