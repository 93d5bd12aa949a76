"""The settings of the service's topics. Missing topics are made, and existing ones are checked."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import combinations
from time import monotonic, sleep
from typing import Any
from uuid import UUID

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, ConfigResourceType

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.kafka.admin import Admin, topic_number
from stream_fusion.kafka.connection import Connection
from stream_fusion.kafka.group import Group
from stream_fusion.kafka.writer import send_unfenced
from stream_fusion.settings.models import DEFAULT_PARTITIONS, TopicSettings
from stream_fusion.stream.config_guard import MADE
from stream_fusion.stream.ports import DeliveryError, Outgoing
from stream_fusion.stream.position import MOVE_BY_BACKUP, deleted_topic_error
from stream_fusion.stream.task import TOMBSTONE_SECONDS
from stream_fusion.stream.topology import TopicLayout, Topics

log = logging.getLogger(__name__)

_NO_LIMIT = 2**62
_KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_COMPACTED = {"cleanup.policy": "compact"}
_CHANGELOG = _COMPACTED | {"delete.retention.ms": str(TOMBSTONE_SECONDS * 1000)}
# Settings that we prefer, but do not insist on. The first gets deleted values off the brokers.
_PROMPT_COMPACTION = {"max.compaction.lag.ms": str(24 * 3600 * 1000), "segment.bytes": str(2**27)}
# The broker compresses these, since one producer also writes the topics that users read, and not
# every client can decompress.
_COMPRESSED = {"compression.type": "lz4"}
_ROOMY = {"max.message.bytes": str(2**21)}


def required_settings(topics: Topics) -> dict[str, dict[str, str]]:
    """Return each of the service's topics, with the settings that keep its data safe."""
    return {
        **dict.fromkeys(topics.feeds.values(), _KEPT),
        **dict.fromkeys(topics.changelogs.values(), _CHANGELOG),
        topics.tallies: _COMPACTED,
        topics.offsets: _COMPACTED,
        topics.watch: _COMPACTED,
        topics.models: _COMPACTED,
        topics.config: _KEPT,
        **dict.fromkeys([*topics.outputs.values(), topics.golden], _COMPACTED),
        topics.dead_letters: {"cleanup.policy": "delete"},
        topics.records: {},
        topics.facts: {},
        topics.overrides: {},
        topics.clusters: {},
    }


def creation_settings(topics: Topics, topic: str) -> dict[str, str]:
    """Return the settings for a new topic: the required ones and those we prefer."""
    required = required_settings(topics)[topic]
    if topic in (
        topics.records,
        topics.facts,
        topics.dead_letters,
        topics.overrides,
        topics.clusters,
    ):
        return _KEPT | _ROOMY
    compacted = required.get("cleanup.policy") == "compact"
    preferred = _ROOMY | (_PROMPT_COMPACTION if compacted else {})
    return required | preferred | (_COMPRESSED if topic in topics.state else {})


def prepare_topics(settings: TopicSettings, connection: Connection, config: Config) -> TopicLayout:
    """Check and make the service's topics, and return their layout.

    The user's own topics are never made, and need not exist yet.
    """
    connection.check_reachable()
    with closing(connection.new_admin()) as admin:
        _check_state_is_whole(admin, Topics(settings.name))
    return connection.administer(lambda admin: _prepare(connection, admin, settings, config))


def _check_state_is_whole(admin: Admin, topics: Topics) -> None:
    """Refuse to make or use empty state topics for a service that has run before."""

    def was_written(topic: str) -> bool:
        return any(admin.ends(admin.partitions(topic)).values())

    def has_messages(topic: str) -> bool:
        return admin.starts(partitions := admin.partitions(topic)) != admin.ends(partitions)

    # The evidence is read first, since another worker may be starting the service right now.
    has_published = any(map(was_written, topics.outputs.values()))
    if has_published or any(map(was_written, topics.state)):
        for topic in topics.state:
            must_have_messages = has_published and topic in topics.changelogs.values()
            if not (has_messages(topic) if must_have_messages else admin.partitions(topic)):
                raise deleted_topic_error(topics, topic)


def _prepare(
    connection: Connection, admin: KafkaAdminClient, settings: TopicSettings, config: Config
) -> TopicLayout:
    """Do the work of `prepare_topics` with an admin client."""
    topics, existing = Topics(settings.name), set(admin.list_topics())
    known = _describe(admin, existing.intersection(topics.state))
    counts = (len(topic["partitions"]) for topic in known.values())
    partitions = settings.partitions or next(counts, DEFAULT_PARTITIONS)
    _check_partitions(known, partitions)
    names = [name for name in required_settings(topics) if config.golden or name != topics.golden]
    if not config.golden and topics.golden in existing:
        log.warning(
            "The config has no [golden], so %s is not kept up to date, and keeps erased values. "
            "Delete that topic.",
            topics.golden,
        )
    _check_settings(admin, topics, existing.intersection(names))
    _create_missing(connection, admin, topics, names, partitions, settings.replication_factor)
    described = _describe(admin, topics.state)
    _check_partitions(described, partitions)  # Another worker may have made them meanwhile.
    described |= _describe(
        admin, {*topics.derived, topics.models, topics.golden, *topics.outputs.values()} & {*names}
    )
    _warn_of_limits(
        admin, topics, [topic.topic for topic in config.topics if topic.topic in existing]
    )
    if unidentified := [name for name, topic in described.items() if not topic["topic_id"]]:
        raise FusionError(
            f"Kafka gives the topic {unidentified[0]} no id, to tell it from a successor. Set the "
            "brokers' inter.broker.protocol.version to 2.8 or later."
        )
    ids = {name: str(topic["topic_id"]) for name, topic in described.items()}

    def output(name: str) -> tuple[str, int]:
        return ids.pop(name), len(described[name]["partitions"])

    outputs = {table: output(name) for table, name in topics.outputs.items()}
    return TopicLayout(partitions, ids, outputs, output(topics.golden) if config.golden else None)


def create_topic(
    connection: Connection, topics: Topics, name: str, replicas: int | None = None
) -> None:
    """Make one of the service's topics if it is missing, and wait until it exists."""
    connection.administer(
        lambda admin: _create_missing(
            connection, admin, topics, [name], DEFAULT_PARTITIONS, replicas
        )
    )


def _create_missing(
    connection: Connection,
    admin: KafkaAdminClient,
    topics: Topics,
    names: list[str],
    partitions: int,
    replicas: int | None,
) -> None:
    """Make those of the named topics that are missing, and wait until they exist."""
    existing = set(admin.list_topics())
    missing = [name for name in names if name not in existing]
    for name in missing:
        count = 1 if name in topics.unpartitioned else partitions
        # The list of brokers lacks one that is down for now, so the cluster is asked for each.
        for factor in [replicas] if replicas else [3, 2, 1]:
            settings = creation_settings(topics, name)
            settings = settings | ({"min.insync.replicas": "2"} if factor >= 3 else {})
            error, reason = _create(admin, name, count, factor, settings)
            if error is not errors.InvalidReplicationFactorError:
                break
        if error.retriable:
            raise error(reason)
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise FusionError(
                f"Kafka refused to make the topic {name}: {reason.rstrip('.')} ({error.message}). "
                "Have that allowed, or make the topic yourself as docs/reference/kafka.md lists it."
            )
        if error is errors.NoError and name in (topics.records, topics.facts):
            _note_as_made(connection, admin, topics, name, replicas)
    _describe(admin, missing)


def _note_as_made(
    connection: Connection, admin: KafkaAdminClient, topics: Topics, name: str, replicas: int | None
) -> None:
    """Write an input topic's id to the config topic, so that the workers know they may trim it."""
    topic_id = topic_number(UUID(str(_describe(admin, [name])[name]["topic_id"])))
    try:
        _create_missing(connection, admin, topics, [topics.config], 1, replicas)
        send_unfenced(connection, {}, [Outgoing(topics.config, b"%d" % topic_id, MADE, 0)])
    except (DeliveryError, FusionError) as error:
        log.warning(
            "The workers will not trim the new topic %s, since it could not be noted in %s (%s). "
            "See 'Input topics that you create' in docs/reference/kafka.md.",
            *(name, topics.config, error),
        )


def _create(
    admin: KafkaAdminClient, name: str, partitions: int, replicas: int, settings: dict[str, str]
) -> tuple[Any, str]:
    """Make a topic, and return the broker's last error code and message.

    If the broker refuses a preferred setting, as few of them as possible are left out.
    """
    preferred = [name for name in _PROMPT_COMPACTION | _ROOMY | _COMPRESSED if name in settings]
    choices = (c for size in range(len(preferred) + 1) for c in combinations(preferred, size))
    refusal = None
    for left_out in choices:
        configs = {key: value for key, value in settings.items() if key not in left_out}
        options = {"num_partitions": partitions, "replication_factor": replicas, "configs": configs}
        (answer,) = admin.create_topics({name: options}, raise_errors=False)["topics"]
        error, reason = errors.for_code(answer["error_code"]), answer["error_message"] or ""
        if error is errors.NoError and left_out:
            log.warning("The topic %s was made without %s: %s", name, ", ".join(left_out), refusal)
        if error not in (errors.InvalidConfigurationError, errors.PolicyViolationError):
            break
        refusal = refusal or reason
    return error, reason


def _describe(admin: KafkaAdminClient, names: Iterable[str]) -> dict[str, Any]:
    """Return Kafka's description of each topic, waiting for those that were just made."""
    wanted, deadline = sorted(names), monotonic() + 30
    while wanted:
        found = {topic["name"]: topic for topic in admin.describe_topics(wanted)}
        if not (late := [name for name in wanted if not found[name]["partitions"]]):
            return found
        if monotonic() > deadline:
            raise FusionError(f"The topic {late[0]} cannot be described. Check this user's ACLs.")
        sleep(0.1)
    return {}


def _check_partitions(described: dict[str, Any], partitions: int) -> None:
    """Refuse internal topics that do not have this number of partitions."""
    for name, topic in described.items():
        if len(topic["partitions"]) != partitions:
            raise FusionError(
                f"The topic {name} has {len(topic['partitions'])} partitions, but {partitions} are "
                "expected. The internal topics must all keep the count that they were made with. "
                f"If --partitions says otherwise, leave it unset. Else: {MOVE_BY_BACKUP}"
            )


def has_lost_its_start(admin: Admin, group: Group, topic: str) -> bool:
    """Return whether messages were deleted from a partition that the group has never read."""
    shortened = [key for key, start in admin.starts(admin.partitions(topic)).items() if start]
    if group.offsets(shortened).keys() >= set(shortened):
        return False
    # After a restore or a long stop, the group has no offsets. The workers then go on from their
    # own record, and report any gap themselves.
    topics = Topics(group.name)
    has_record = any(admin.ends(admin.partitions(topics.offsets)).values())
    if has_record and not group.offsets(admin.partitions(topics.records)):
        return False
    # Compaction alone moves the start too, but it keeps the latest message of each key.
    with suppress(FusionError):  # The workers need no more than the right to read the topic.
        return "delete" in admin.settings(topic)["cleanup.policy"]
    return True


def _settings_of(admin: KafkaAdminClient, names: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return each topic's settings by name."""
    resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
    found = admin.describe_configs(resources, config_filter="all")["topic"]
    return {
        name: {setting: entry["value"] for setting, entry in settings.items()}
        for name, settings in found.items()
    }


def _warn_of_limits(admin: KafkaAdminClient, topics: Topics, own_topics: Sequence[str]) -> None:
    """Warn of each input topic from which Kafka may drop unread messages."""
    for name in topics.records, topics.facts, topics.overrides, topics.clusters, *own_topics:
        with suppress(errors.TopicAuthorizationFailedError):  # Reading is all that is needed there.
            settings = _settings_of(admin, [name]).get(name, {})
            for risk in _risks(settings, is_own=name in own_topics):
                log.warning("The topic %s has %s", name, risk)


def _risks(settings: dict[str, str], is_own: bool) -> Iterator[str]:
    """Describe how a topic with these settings can lose messages."""
    policy, behind = settings.get("cleanup.policy", ""), "If the workers are down or behind by more"
    for limit in "retention.ms", "retention.bytes":
        if "delete" in policy and settings[limit] != "-1":
            yield (
                f"{limit}={settings[limit]}. {behind}, Kafka drops messages unread, and they are "
                "lost. Set it to -1, or above the longest outage."
            )
    if "compact" in policy:
        yield (
            f"delete.retention.ms={settings['delete.retention.ms']}. {behind}, Kafka drops its "
            "tombstones unread, and deleted records stay. Set it above the longest outage."
        )
    if "compact" in policy and not is_own:
        yield (
            f"cleanup.policy={policy}. Where two records or facts share a key, Kafka may drop one "
            "unread. Set it to delete, unless each has a key of its own."
        )


def _check_settings(admin: KafkaAdminClient, topics: Topics, names: set[str]) -> None:
    """Refuse a topic whose settings keep less than the required ones."""
    required = {name: wanted for name in names if (wanted := required_settings(topics)[name])}
    if not required:
        return
    found = _settings_of(admin, required)
    for name, wanted in sorted(required.items()):
        if not found.get(name):
            raise FusionError(f"The settings of {name} cannot be read. Check this user's ACLs.")
        for setting, value in wanted.items():
            if not _is_as_safe(setting, actual := found[name][setting], value):
                raise FusionError(
                    f"The topic {name} has {setting}={actual}, under which it could lose data. "
                    f"Set {setting}={value} on it, or use another --name."
                )


def _is_as_safe(setting: str, actual: str, wanted: str) -> bool:
    """Whether a setting's actual value keeps at least as much as the wanted one."""
    if setting == "cleanup.policy":
        return {policy.strip() for policy in actual.split(",")} == {wanted}
    return _limit(actual) >= _limit(wanted)


def _limit(value: str) -> int:
    """Return a retention limit as a number that can be compared.

    Kafka writes "no limit" as -1, or as a number that is never reached.
    """
    return _NO_LIMIT if int(value) < 0 else min(int(value), _NO_LIMIT)
