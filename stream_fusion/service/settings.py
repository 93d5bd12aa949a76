"""The settings of the worker and of the commands that talk to Kafka.

Each is an option, a STREAM_FUSION_* variable and a key of the config's [worker] table.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

DEFAULT_PARTITIONS = 4

_Count = Annotated[int, Meta(ge=1)]
_Seconds = Annotated[float, Meta(gt=0)]


def _help(text: str, metavar: str, **bounds: Any) -> Meta:
    return Meta(description=text, title=metavar, **bounds)


class BrokerSettings(Struct, frozen=True, kw_only=True):
    broker: Annotated[str, _help("Kafka's address; several with commas.", "HOST:PORT")] = (
        "127.0.0.1:9092"
    )
    name: Annotated[
        str,
        _help(
            "The prefix of the topics, and the consumer group.",
            "NAME",
            pattern=r"^[A-Za-z0-9_][A-Za-z0-9._-]{0,199}$",
        ),
    ] = "fusion"
    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT"] | None,
        _help(
            "PLAINTEXT, SSL, SASL_SSL or SASL_PLAINTEXT. Unless it is set, any other TLS or SASL "
            "setting turns TLS on.",
            "NAME",
        ),
    ] = None
    tls_ca: Annotated[
        str | None, _help("PEM certificates to trust, in place of the system's.", "FILE")
    ] = None
    tls_cert: Annotated[str | None, _help("A PEM client certificate.", "FILE")] = None
    tls_key: Annotated[str | None, _help("The client certificate's PEM key.", "FILE")] = None
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None,
        _help("PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.", "NAME"),
    ] = None
    sasl_username: Annotated[str | None, _help("The SASL user.", "NAME")] = None
    sasl_password_file: Annotated[
        str | None,
        _help("A file with the SASL password. Or set STREAM_FUSION_SASL_PASSWORD.", "FILE"),
    ] = None
    embedded_broker: bool = False  # The demo's broker, which has no administration.


class DemoSettings(BrokerSettings, frozen=True, kw_only=True):
    broker: Annotated[str, _help("A real Kafka to run on, not the embedded one.", "HOST:PORT")] = ""


class WorkerSettings(BrokerSettings, frozen=True, kw_only=True):
    model: Annotated[
        str | None, _help("A record model from `train`. Without one, a vote decides.", "DIR")
    ] = None
    fact_model: Annotated[
        str | None, _help("A fact model from `train-facts`. Without one, consensus decides.", "DIR")
    ] = None
    data_dir: Annotated[str, _help("The folder for this worker's tables.", "DIR")] = (
        "stream-fusion-data"
    )
    host: Annotated[str, _help("The address of /metrics, /live and /ready.", "HOST")] = "127.0.0.1"
    port: Annotated[int, _help("Their port.", "PORT", ge=0, le=65535)] = 6066
    consensus_interval: Annotated[
        _Seconds, _help("The time between reruns of the consensus over facts.", "SECONDS")
    ] = 10.0
    fact_retention: Annotated[
        _Seconds | None, _help("Drop facts older than this. Unset, none is dropped.", "SECONDS")
    ] = None
    input_retention: Annotated[
        _Seconds,
        _help("Remove records and facts from the input once applied and this old.", "SECONDS"),
    ] = 7 * 24 * 3600.0
    partitions: Annotated[
        _Count | None,
        _help(
            f"Partitions of new topics, {DEFAULT_PARTITIONS} if unset: the most workers that can "
            "share the load. Fixed at the first start.",
            "N",
        ),
    ] = None
    replication_factor: Annotated[
        _Count | None, _help("Replicas of new topics. Unset, up to 3 as the brokers allow.", "N")
    ] = None
    session_timeout: Annotated[
        float, _help("A worker silent for this long loses its partitions.", "SECONDS", ge=1)
    ] = 15.0
    stall_timeout: Annotated[
        _Seconds, _help("/live fails after this long without progress.", "SECONDS")
    ] = 60.0
    log_level: Annotated[
        Literal["info", "warning", "error"], _help("info, warning or error.", "LEVEL")
    ] = "info"
