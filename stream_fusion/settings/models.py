"""The settings of the worker and of the commands that talk to Kafka.

Each is a STREAM_FUSION_* variable. Those with a description are also options, and keys of the
config's [worker] table. Secrets have none.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from stream_fusion.core.errors import FusionError
from stream_fusion.settings.client_properties import checked, refusal

DEFAULT_PARTITIONS = 4
_HOLD_RETENTION = 30 * 24 * 3600.0
_SHORTEST_TRANSACTION_TIMEOUT = 10.0


def _help(text: str, metavar: str, **bounds: Any) -> Any:
    """Return a field with the help text and the placeholder of its option."""
    return Field(description=text, title=metavar, **bounds)


def variable_of(setting: str) -> str:
    """Return the name of a setting's environment variable."""
    return f"{BrokerSettings.model_config['env_prefix']}{setting.upper()}"


class BrokerSettings(BaseSettings):
    """The settings of every command that talks to Kafka."""

    model_config = SettingsConfigDict(
        env_prefix="STREAM_FUSION_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    broker: Annotated[
        str, _help("Kafka's bootstrap addresses, separated by commas.", "HOST:PORT")
    ] = "127.0.0.1:9092"
    name: Annotated[
        str,
        _help(
            "The service's name, which is the prefix of its topics and the id of its consumer "
            "group.",
            "NAME",
            pattern=r"^[A-Za-z0-9_][A-Za-z0-9._-]{0,199}$",
        ),
    ] = "fusion"
    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT"] | None,
        _help(
            "PLAINTEXT, SSL, SASL_SSL or SASL_PLAINTEXT. If unset, any TLS, SASL or OAuth "
            "setting turns TLS on.",
            "NAME",
        ),
    ] = None
    tls_ca: Annotated[
        str | None,
        _help(
            "PEM certificates to trust, instead of the system's. Host names are always checked.",
            "FILE",
        ),
    ] = None
    tls_cert: Annotated[str | None, _help("A PEM client certificate.", "FILE")] = None
    tls_key: Annotated[str | None, _help("The client certificate's PEM key.", "FILE")] = None
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] | None,
        _help("PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM.", "NAME"),
    ] = None
    aws_region: Annotated[
        str | None,
        _help(
            "For AWS_MSK_IAM, the cluster's region, such as eu-west-1.",
            "REGION",
            pattern=r"^[a-z0-9-]+$",
        ),
    ] = None
    sasl_username: Annotated[str | None, _help("The SASL user.", "NAME")] = None
    sasl_password: SecretStr | None = None
    sasl_password_file: Annotated[
        str | None,
        _help("A file with the SASL password. Or set STREAM_FUSION_SASL_PASSWORD.", "FILE"),
    ] = None
    oauth_token_endpoint: Annotated[
        str | None,
        _help(
            "For OAUTHBEARER, the https:// address of the token endpoint, with no credentials "
            "in it.",
            "URL",
            pattern=r"^https?://[^/@\s]+(/\S*)?$",
        ),
    ] = None
    oauth_client_id: Annotated[str | None, _help("The OAuth client id.", "ID")] = None
    oauth_client_secret: SecretStr | None = None
    oauth_client_secret_file: Annotated[
        str | None,
        _help("A file with the client secret. Or set STREAM_FUSION_OAUTH_CLIENT_SECRET.", "FILE"),
    ] = None
    oauth_scope: Annotated[str | None, _help("The OAuth scope to request.", "SCOPE")] = None
    oauth_extensions: Annotated[
        str | None,
        _help(
            "SASL extensions for the broker, such as logicalCluster=a,identityPoolId=b.",
            "PAIRS",
            pattern=r"^[A-Za-z]+=[^,]+(,[A-Za-z]+=[^,]+)*$",
        ),
    ] = None
    oauth_ca: Annotated[
        str | None,
        _help("PEM certificates to trust for the token endpoint, instead of the system's.", "FILE"),
    ] = None
    # The config's [client] table, which may hold a key's password.
    client: Annotated[dict[str, Any], AfterValidator(checked), Field(repr=False)] = {}


class DemoSettings(BrokerSettings):
    """The settings of `demo`, which has no broker by default."""

    broker: Annotated[
        str, _help("A Kafka broker to use instead of the embedded one.", "HOST:PORT")
    ] = ""


class HoldSettings(BrokerSettings):
    """The settings of `hold`."""

    hold_retention: Annotated[
        float,
        _help(
            "The workers' --hold-retention. The command warns if --from is longer ago than this.",
            "SECONDS",
            ge=10,
        ),
    ] = _HOLD_RETENTION


class ServeSettings(BrokerSettings):
    """The settings of `serve`."""

    model: Annotated[
        str | None, _help("A record model to use if the service has never had one.", "DIR")
    ] = None
    fact_model: Annotated[
        str | None, _help("A fact model to use if the service has never had one.", "DIR")
    ] = None
    data_dir: Annotated[
        str, _help("The folder for the index. Each server needs its own.", "DIR")
    ] = "stream-fusion-data"
    host: Annotated[str, _help("The address to listen on.", "HOST")] = "127.0.0.1"
    port: Annotated[int, _help("The port of the API and the pages.", "PORT", ge=0, le=65535)] = 8080
    metrics_port: Annotated[
        int | None,
        _help(
            "A port for /metrics, /live and /ready, which need no token. If unset, they are "
            "not served.",
            "PORT",
            ge=0,
            le=65535,
        ),
    ] = None
    history_retention: Annotated[
        float, _help("How long history, activity and win rates are kept.", "SECONDS", ge=1)
    ] = 90 * 24 * 3600.0
    token: SecretStr | None = None
    users: Annotated[
        str | None, _help("A TOML file with each person's role and token.", "FILE")
    ] = None
    allowed_hosts: Annotated[
        str,
        _help(
            "The host names that the server answers to, besides localhost and its own "
            "address, separated by commas.",
            "NAMES",
            pattern=r"^[\w.:\[\], -]*$",
        ),
    ] = ""
    proxy_header: Annotated[
        str | None,
        _help("The header in which a trusted proxy names the user.", "NAME", pattern=r"^[\w-]+$"),
    ] = None
    proxy_addresses: Annotated[
        str, _help("The trusted proxy's addresses or networks, separated by commas.", "ADDRESSES")
    ] = ""
    log_level: Annotated[
        Literal["info", "warning", "error"],
        _help("info, warning or error. Logs hold no record values or secrets.", "LEVEL"),
    ] = "info"


class TopicSettings(BrokerSettings):
    """The settings of the commands that make the service's topics."""

    partitions: Annotated[
        int | None,
        _help(
            f"The partition count of new topics, {DEFAULT_PARTITIONS} if unset. It limits how many "
            "workers can share the load. After the first start, only `backup` and `restore` can "
            "change it.",
            "N",
            ge=1,
        ),
    ] = None
    replication_factor: Annotated[
        int | None,
        _help(
            "The replication factor of new topics. If unset, 3 or the number of brokers, "
            "whichever is less.",
            "N",
            ge=1,
        ),
    ] = None


class RestoreSettings(TopicSettings):
    """The settings of `restore`."""

    partitions: Annotated[
        int | None,
        _help("The partition count of the new topics. If unset, the backup's count.", "N", ge=1),
    ] = None


class WorkerSettings(TopicSettings):
    """The settings of `worker`."""

    model: Annotated[
        str | None,
        _help(
            "A record model from `train`, to publish to the service. If unset, the worker "
            "uses the service's model, or a vote if there is none.",
            "DIR",
        ),
    ] = None
    fact_model: Annotated[
        str | None,
        _help(
            "A fact model from `train-facts`, to publish to the service. If unset, the worker "
            "uses the service's fact model, or consensus alone if there is none.",
            "DIR",
        ),
    ] = None
    learning: Annotated[
        Literal["auto", "watch", "off"] | None,
        _help(
            "What the service does by itself. `auto` trains models and holds bad changes. "
            "`watch` holds bad changes, and only proposes models. `off` does neither. If "
            "unset, the mode is `auto` until someone gives a record model, and then `watch`.",
            "MODE",
        ),
    ] = None
    hold_retention: Annotated[
        float,
        _help(
            "How long a replaced value is kept, so that a hold can restore it.", "SECONDS", ge=10
        ),
    ] = _HOLD_RETENTION
    allow_config_change: Annotated[
        bool,
        _help(
            "Start even if the config stops ignoring something, drops one of your topics or the "
            "golden topic, or is missing where the service had one.",
            "",
        ),
    ] = False
    schema_registry: Annotated[
        str | None,
        _help(
            "The addresses of a Schema Registry with Confluent's API, separated by commas.",
            "URL",
            pattern=r"^https?://[^\s,/]+[^\s,]*(,\s*https?://[^\s,/]+[^\s,]*)*$",
        ),
        Field(repr=False),  # It may hold a password.
    ] = None
    schema_registry_username: Annotated[
        str | None,
        _help(
            "The user for the registry's basic authentication. Or put user:password@ in the "
            "address.",
            "NAME",
        ),
    ] = None
    schema_registry_password: SecretStr | None = None
    schema_registry_password_file: Annotated[
        str | None,
        _help(
            "A file with the registry user's password. Or set "
            "STREAM_FUSION_SCHEMA_REGISTRY_PASSWORD.",
            "FILE",
        ),
    ] = None
    schema_registry_token: SecretStr | None = None
    schema_registry_token_file: Annotated[
        str | None,
        _help(
            "A file with a bearer token for the registry, which is read again for each request. "
            "Or set STREAM_FUSION_SCHEMA_REGISTRY_TOKEN.",
            "FILE",
        ),
    ] = None
    schema_registry_oauth: Annotated[
        bool, _help("Log in to the registry with bearer tokens from --oauth-token-endpoint.", "")
    ] = False
    schema_registry_cluster: Annotated[
        str | None, _help("With a token, Confluent Cloud's id of the registry.", "ID")
    ] = None
    schema_registry_identity_pool: Annotated[
        str | None, _help("With a token, Confluent Cloud's id of the identity pool.", "ID")
    ] = None
    schema_registry_ca: Annotated[
        str | None,
        _help(
            "PEM certificates to trust for the registry, instead of SSL_CERT_FILE or "
            "certifi's. Host names are always checked.",
            "FILE",
        ),
    ] = None
    schema_registry_cert: Annotated[
        str | None, _help("A PEM client certificate for the registry.", "FILE")
    ] = None
    schema_registry_key: Annotated[
        str | None, _help("The PEM key of the registry's client certificate.", "FILE")
    ] = None
    data_dir: Annotated[
        str, _help("The folder for this worker's tables. Each worker needs its own.", "DIR")
    ] = "stream-fusion-data"
    host: Annotated[str, _help("The address of /metrics, /live and /ready.", "HOST")] = "127.0.0.1"
    port: Annotated[
        int, _help("The port of /metrics, /live and /ready.", "PORT", ge=0, le=65535)
    ] = 6066
    consensus_interval: Annotated[
        float, _help("The time between reruns of the consensus over facts.", "SECONDS", gt=0)
    ] = 10.0
    fact_retention: Annotated[
        float | None,
        _help(
            "How long after its time a fact, label or retraction is dropped. If unset, all "
            "are kept.",
            "SECONDS",
            gt=0,
        ),
    ] = None
    marker_retention: Annotated[
        float | None,
        _help(
            "How long a deleted record's id is remembered, to block older changes. If unset, "
            "it is never forgotten.",
            "SECONDS",
            gt=0,
        ),
    ] = None
    input_retention: Annotated[
        float,
        _help(
            "The age at which processed records and facts are removed from the input topics.",
            "SECONDS",
            gt=0,
        ),
    ] = 7 * 24 * 3600.0
    erasure_time: Annotated[
        float,
        _help(
            "The time within which erased values are removed from the topics and tables.",
            "SECONDS",
            ge=1,
        ),
    ] = 7 * 24 * 3600.0
    session_timeout: Annotated[
        float,
        _help(
            "A worker that is silent for this long loses its partitions. Its transactions "
            "time out after the same time, but at least 10 seconds.",
            "SECONDS",
            ge=1,
        ),
    ] = 15.0
    stall_timeout: Annotated[
        float,
        _help(
            "/live fails after this long without progress. One message may take half as long.",
            "SECONDS",
            gt=0,
        ),
    ] = 60.0
    log_level: Annotated[
        Literal["info", "warning", "error"],
        _help("info, warning or error. Logs hold no record values or secrets.", "LEVEL"),
    ] = "info"

    @property
    def transaction_timeout(self) -> float:
        """The seconds after which the brokers abort one of this worker's transactions."""
        return max(self.session_timeout, _SHORTEST_TRANSACTION_TIMEOUT)

    @model_validator(mode="after")
    def _check_client_for_transactions(self) -> Self:
        """Refuse client properties that do not fit into the time of a transaction."""
        timeout = int(self.transaction_timeout * 1000)
        transactional = {"transactional.id": "check", "transaction.timeout.ms": timeout}
        transactional |= {"message.timeout.ms": timeout}  # Else it is checked at the first message.
        if self.client and (reason := refusal(self.client, transactional)):
            raise FusionError(
                f"[client]: {reason}. A worker's transactions and messages time out after "
                f"{timeout} ms. Lower the property, or raise --session-timeout."
            )
        return self
