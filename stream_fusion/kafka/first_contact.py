"""Finds a broker that answers, or the reason why none does.

librdkafka passes over a silent broker and says why a connection failed. kafka-python does neither.
"""

from contextlib import suppress
from time import monotonic
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

# A listener that expects more than it gets hangs up without a word. The protocol tells what.
_MAY_EXPECT = {
    "PLAINTEXT": "; it may expect TLS or SASL authentication",
    "SASL_PLAINTEXT": "; it may expect TLS",
    "SSL": "; it may expect SASL authentication",
}
_ROUNDS = 3  # One hang-up may be a broker that is going down, so each must do it this often.


class Unreachable(Exception):
    """No broker can be used. The text continues a sentence that begins "Kafka at ..."."""


class Silent(Unreachable):
    """No broker answers. None has refused either, so Kafka may only be away."""


def first_to_answer(properties: dict[str, Any], seconds: float) -> tuple[int, str]:
    """Return the id and address of the first broker that answers within the time."""
    failures = _Failures(properties["security.protocol"])
    with Producer(properties | {"error_cb": failures.note}) as client:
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
    raise Silent(f"did not answer: {failures.last}" if failures.last else "did not answer")


class _Failures:
    """Collects librdkafka's reasons why connections failed."""

    def __init__(self, protocol: str) -> None:
        self.refusal = self.last = ""
        self._hang_up = f"it closes each connection{_MAY_EXPECT.get(protocol, '')}"
        self._rounds = 0

    def note(self, error: KafkaError) -> None:
        """Note an error, and whether it is a refusal that no further try can mend."""
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            # librdkafka reports every failure of a connection, except a plain hang-up.
            if not self.last or "SSL handshake failed: Disconnected" in self.last:
                self._rounds += 1
                if self._rounds >= _ROUNDS:
                    self.refusal = self.refusal or self.last or self._hang_up
            return
        self.last = error.str().partition(" (after ")[0]
        if (
            error.code() in (KafkaError._SSL, KafkaError._AUTHENTICATION)
            or "SSL alert" in self.last
        ):
            self.refusal = self.refusal or self.last
