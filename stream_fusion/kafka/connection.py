"""The address and credentials for Kafka, in the form that each client library needs."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from time import monotonic, sleep
from typing import Any, TypeVar

from kafka import KafkaAdminClient
from kafka.errors import KafkaError, KafkaTimeoutError

from stream_fusion.core.errors import FusionError
from stream_fusion.kafka.admin import Admin
from stream_fusion.kafka.credentials import Login, login, tls_context
from stream_fusion.kafka.first_contact import Silent, Unreachable, first_to_answer
from stream_fusion.settings.client_properties import usual_name
from stream_fusion.settings.models import BrokerSettings

T = TypeVar("T")

_ANSWER_SECONDS = 10
_FAILOVER_SECONDS = 60
# What the service needs, with the requests that give it: each one's API key and lowest version.
_NEEDS = {
    "topic ids (Metadata version 10)": {3: 10},
    "transactions": {22: 0, 24: 0, 25: 0, 26: 0},
    "the fencing of transactions by a consumer group (TxnOffsetCommit version 3)": {28: 3},
    "the deletion of messages (DeleteRecords)": {21: 0},
    "the description of topics' settings (DescribeConfigs)": {32: 0},
}

# Every failure of theirs reaches the user as our own error, which their logs would bury.
for _library in "kafka", "librdkafka":
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)


class NoAnswer(FusionError):
    """Kafka does not answer, as opposed to refusing the connection's settings."""


class Connection:
    """Builds the options of Kafka clients from the settings, and explains their failures."""

    def __init__(self, settings: BrokerSettings) -> None:
        self.settings = settings
        self._protocol = settings.security_protocol or _safest_protocol(settings)
        uses_sasl = self._protocol.startswith("SASL")
        self._login = login(settings, self._protocol) if uses_sasl else Login({}, {})
        self._tls = tls_context(settings) if self._protocol.endswith("SSL") else None

    def kafka_python(self) -> dict[str, Any]:
        """Return the options for kafka-python, whose one job is administration."""
        settings = self.settings
        options = {
            "bootstrap_servers": settings.broker.split(","),
            "bootstrap_timeout_ms": _ANSWER_SECONDS * 1000,
            "security_protocol": self._protocol,
            "ssl_context": self._tls,
            "client_dns_lookup": settings.client.get("client.dns.lookup"),
        }
        return _without_unset(options | self._login.kafka_python)

    def librdkafka(self, defaults: Mapping[str, Any] = {}) -> dict[str, Any]:
        """Return librdkafka's properties. The config's [client] table overrides `defaults`."""
        settings = self.settings
        tunable = {"reconnect.backoff.max.ms": 1000, "socket.nagle.disable": True}
        tunable |= {usual_name(name): value for name, value in defaults.items()}
        ours = {
            "bootstrap.servers": settings.broker,
            "security.protocol": self._protocol,
            "ssl.ca.location": settings.tls_ca,
            "ssl.certificate.location": settings.tls_cert,
            "ssl.key.location": settings.tls_key,
            "logger": logging.getLogger("librdkafka"),
            "enable.metrics.push": False,
            "allow.auto.create.topics": False,
            "check.crcs": True,
        }
        return _without_unset(tunable | settings.client | ours | self._login.librdkafka)

    def check_reachable(self) -> None:
        """Raise a `FusionError` that says why, if no broker answers or it lacks what we need."""
        with self.admin():
            pass

    def new_admin(self, tuning: Mapping[str, Any] = {}) -> Admin:
        """Return a client for questions about topics and offsets. The caller must close it."""
        return Admin(self.librdkafka(tuning))

    @contextmanager
    def admin(self) -> Iterator[KafkaAdminClient]:
        """Open kafka-python's admin client, and explain its errors to the user."""
        with self.explained(), self._open_admin() as admin:
            yield admin

    def administer(self, work: Callable[[KafkaAdminClient], T]) -> T:
        """Call `work` with an admin client, and return its result.

        If a broker is lost, the work is done again, until the cluster has had time to drop that
        broker.
        """
        deadline = monotonic() + _FAILOVER_SECONDS
        with self.explained():
            while True:
                try:
                    with self._open_admin() as admin:
                        return work(admin)
                except KafkaError as error:
                    if not error.retriable or monotonic() > deadline:
                        raise
                sleep(0.5)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the libraries' errors into ones that say what to check."""
        try:
            yield
        except Unreachable as error:
            raise self._failure(str(error), isinstance(error, Silent)) from None
        except KafkaError as error:
            is_silent = isinstance(error, KafkaTimeoutError)
            cause = "did not answer" if is_silent else f"failed ({error})"
            raise self._failure(cause, is_silent) from None

    @contextmanager
    def _open_admin(self) -> Iterator[KafkaAdminClient]:
        """Open an admin client on a broker that answers, and refuse one that lacks what we need."""
        options = self.kafka_python() | {"request_timeout_ms": _ANSWER_SECONDS * 1000}
        if tokens := self._login.tokens:
            tokens.token()  # Later on, kafka-python would swallow the reason for a failure.
        number, address = first_to_answer(self.librdkafka(), _ANSWER_SECONDS)
        with closing(KafkaAdminClient(**options | {"bootstrap_servers": address})) as admin:
            # This also opens the connection that further questions will take.
            broker = admin.get_broker_version_data(number)
            if missing := _missing_features(broker.api_versions):
                raise FusionError(
                    f"Kafka at {address} lacks {', and '.join(missing)}. It is only partly "
                    "compatible, or too old: it speaks the protocol of version "
                    f"{broker.broker_version_str}. Use Apache Kafka 2.8 or later, or another "
                    "broker that docs/reference/compatibility.md lists."
                )
            yield admin

    def _failure(self, cause: str, is_silent: bool) -> FusionError:
        return (NoAnswer if is_silent else FusionError)(
            f"Kafka at {self.settings.broker} {cause}. Check that it runs (`make kafka` starts "
            f"one), that --broker names it, and the TLS and SASL settings ({self._protocol})."
        )


def _missing_features(api_versions: Mapping[int, tuple[int, int]]) -> list[str]:
    """Return what a broker lacks, given the oldest and newest version of each of its requests."""
    newest = {key: versions[1] for key, versions in api_versions.items()}
    return [
        feature
        for feature, requests in _NEEDS.items()
        if any(newest.get(key, -1) < version for key, version in requests.items())
    ]


def _without_unset(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that have a value."""
    return {option: value for option, value in options.items() if value is not None}


def _safest_protocol(settings: BrokerSettings) -> str:
    """Return the protocol that the settings imply. Any of TLS or SASL turns TLS on."""
    sasl = settings.sasl_mechanism, settings.sasl_username, settings.sasl_password_file
    if any(sasl) or any(value for name, value in settings if name.startswith("oauth")):
        return "SASL_SSL"
    return "SSL" if settings.tls_ca or settings.tls_cert or settings.tls_key else "PLAINTEXT"
