"""The properties of librdkafka that a user may set. None of them bears on the guarantee."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer

KEY_PASSWORD, CIPHERS = "ssl.key.password", "ssl.cipher.suites"
_SHORTEST_DELIVERY = 60_000  # Milliseconds that a command gives a message to reach Kafka.

# Not client.id, by which a restarted worker gets its partitions back; and not client.rack, since
# a follower that lags would give stale ends.
ALLOWED = {
    "network": (
        "client.dns.lookup",
        "broker.address.family",
        "broker.address.ttl",
        "connections.max.idle.ms",
        "metadata.max.age.ms",
        "reconnect.backoff.ms",
        "reconnect.backoff.max.ms",
        "socket.connection.setup.timeout.ms",
        "socket.keepalive.enable",
        "socket.receive.buffer.bytes",
        "socket.send.buffer.bytes",
        "socket.timeout.ms",
    ),
    "TLS": (KEY_PASSWORD, CIPHERS),
    "writing": (
        "batch.num.messages",
        "batch.size",
        "compression.level",
        "compression.type",
        "linger.ms",
    ),
    "reading": (
        "fetch.max.bytes",
        "fetch.min.bytes",
        "fetch.queue.backoff.ms",
        "fetch.wait.max.ms",
        "max.partition.fetch.bytes",
        "queued.max.messages.kbytes",
        "queued.min.messages",
    ),
}
_NAMES = [name for names in ALLOWED.values() for name in names]
_ALIASES = {
    "compression.codec": "compression.type",
    "fetch.message.max.bytes": "max.partition.fetch.bytes",
    "queue.buffering.max.ms": "linger.ms",
}


def usual_name(name: str) -> str:
    """Return a property's main name, if this is one of its aliases."""
    return _ALIASES.get(name, name)


def checked(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return the properties under their main names, if all are allowed and valid.

    Otherwise raise a `ValueError`, whose text holds no secret.
    """
    properties: dict[str, Any] = {}
    for given, value in _flat(table):
        if (name := usual_name(given)) not in _NAMES:
            close = difflib.get_close_matches(name, _NAMES, n=1, cutoff=0.85)
            raise ValueError(
                f"{given!r} cannot be set here: only properties that leave the guarantee and the "
                f"options alone can. {f'Did you mean {close[0]!r}?' if close else 'Remove it.'} "
                f"Allowed: {', '.join(_NAMES)}"
            )
        if name in properties:
            raise ValueError(f"{given!r} sets {name} a second time. Keep one")
        if not isinstance(value, str | int | float):
            raise ValueError(f"{given!r} needs text, a number, or true or false. Give it one")
        properties[name] = str(value).lower() if isinstance(value, bool) else str(value)
    if properties and (reason := refusal(properties, {"message.timeout.ms": _SHORTEST_DELIVERY})):
        raise ValueError(f"{reason}. Correct the value")
    return properties


def refusal(properties: Mapping[str, Any], for_producer: Mapping[str, Any]) -> str | None:
    """Return why librdkafka would not start a consumer or such a producer, or None if it would.

    It checks some properties against each other, and only for the kind of client that uses them.
    """
    quiet = {**properties, "log_level": 0}  # With no address, the clients connect to nothing.
    try:
        Producer(quiet | dict(for_producer)).close()
        Consumer(quiet | {"group.id": "check"}).close()
    except KafkaException as error:
        return str(error.args[0].str()).strip()
    return None


def _flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value of nested tables under its dotted name.

    TOML reads a name with dots as tables within tables, unless it is in quotes.
    """
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
