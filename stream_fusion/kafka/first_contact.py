"""Finds a broker that answers, or the reason why none does.

librdkafka passes over a silent broker and says why a connection failed. kafka-python does neither.
"""

import re
from contextlib import suppress
from time import monotonic
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

_FAILURE = re.compile(r"\[.*?\]: (\S+): (.*) \(after \d+ms in state (\w+)", re.DOTALL)
# A listener that expects more than it gets hangs up without a word. When it does tells what.
_EXPECTED = {"APIVERSION_QUERY": "TLS", "UP": "SASL authentication"}


class Unreachable(Exception):
    """No broker can be used. The text continues a sentence that begins "Kafka at ..."."""


def first_to_answer(properties: dict[str, Any], seconds: float) -> tuple[int, str]:
    """Return the id and address of the first broker that answers within the time."""
    failures = _Failures(set(properties["bootstrap.servers"].split(",")))
    with Producer(properties | {"error_cb": failures.error, "logger": failures}) as client:
        started = monotonic()
        while (waited := monotonic() - started) < seconds:
            with suppress(KafkaException):
                # Short at first, to hear of a refusal soon; then long enough for a slow link.
                cluster = client.list_topics(timeout=min(waited, seconds - waited) + 0.2)
                if broker := cluster.brokers.get(cluster.orig_broker_id):
                    host = f"[{broker.host}]" if ":" in broker.host else broker.host
                    return broker.id, f"{host}:{broker.port}"
            client.poll(0)
            if failures.refusal:
                raise Unreachable(f"cannot be used: {failures.refusal}")
    raise Unreachable(f"did not answer: {failures.last}" if failures.last else "did not answer")


class _Failures:
    """Collects librdkafka's reasons why connections failed."""

    def __init__(self, addresses: set[str]) -> None:
        self.refusal = self.last = ""
        self._count = len(addresses)
        self._hung_up: set[str] = set()

    def error(self, error: KafkaError) -> None:
        """Note a failed TLS handshake or login, which no further try can mend."""
        reason = error.str().partition(" (after ")[0]
        if error.code() in (KafkaError._SSL, KafkaError._AUTHENTICATION) or "SSL alert" in reason:
            self.refusal = self.refusal or reason

    def log(self, _level: int, _form: str, _facility: str, _client: str, line: str) -> None:
        """Note a broker that hangs up, which librdkafka reports only in its log."""
        if not (failure := _FAILURE.match(line)):
            return
        broker, reason, state = failure.groups()
        self.last = f"{broker}: {reason}"
        if "Disconnected" in reason:
            self.last += f"; it may expect {_EXPECTED[state]}" if state in _EXPECTED else ""
            self._hung_up.add(broker.rpartition("/")[0])
            if len(self._hung_up) >= self._count:  # One alone may be going down.
                self.refusal = self.refusal or self.last
