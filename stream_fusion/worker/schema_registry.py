"""The Schema Registry, through confluent-kafka's client. It needs the extra `registry`."""

import logging
import re
import ssl
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from stream_fusion.core.config import Encoding
from stream_fusion.core.errors import FusionError, Unavailable
from stream_fusion.formats.registry.wire import Registered, SchemaId
from stream_fusion.kafka.credentials import login, read_secret
from stream_fusion.settings.models import WorkerSettings, variable_of
from stream_fusion.worker.health import Health

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_TIMEOUT_SECONDS = 3.0
_RETRY_SECONDS = 1.0
_REST = 3  # Times as long as a failed request took, so that other topics get most of the time.
_ENCODINGS: dict[str | None, Encoding] = {"PROTOBUF": "protobuf", "JSON": "json-schema"}
_NO_SUCH_SCHEMA = range(40400, 40500)  # A 404 without such a code is of a wrong address.
_INCOMPATIBLE = 409
_CANNOT_LIST = 403, 404, 405  # This registry or this user cannot list a schema's subjects.


class SchemaRegistry:
    """A client that raises `Unavailable` for every failure that may pass."""

    def __init__(self, settings: WorkerSettings) -> None:
        addresses = (settings.schema_registry or "").split(",")
        parts = [urlsplit(address.strip()) for address in addresses]
        # Without any credentials, since it is logged.
        self._name = ",".join(f"{p.scheme}://{p.netloc.rpartition('@')[2]}{p.path}" for p in parts)
        options = _options(settings)
        has_password = parts[0].password or "basic.auth.user.info" in options
        bearer = _bearer_options(settings, has_password=bool(has_password))
        if (has_password or bearer) and any(part.scheme == "http" for part in parts):
            secret = "token" if bearer else "password"
            log.warning("The %s of %s travels without TLS. Use https://.", secret, self._name)
        # Its log has each request's address.
        logging.getLogger("confluent_kafka.schema_registry").setLevel(logging.CRITICAL)
        try:
            self._client = SchemaRegistryClient.new_client(options | bearer)
        except OSError as error:
            raise FusionError(
                f"--schema-registry-ca, -cert or -key: {error.strerror}. Give files in PEM form."
            ) from None
        except ValueError:
            raise FusionError(
                "--schema-registry: give credentials either in the address or by their options, "
                "and --schema-registry-key only with --schema-registry-cert."
            ) from None
        self._failure, self._retry_at = "", 0.0

    def find(self, schema_id: SchemaId, subject: str) -> Registered | None:
        """Return the schema with this id, or None if the registry has no such schema."""
        return self._ask(lambda: self._find(schema_id, subject))

    def register(self, subject: str, avro_schema: str, health: Health) -> int:
        """Register an Avro schema and return its id, waiting while the registry is away."""
        while True:
            try:
                schema_id = self._ask(lambda: self._register(subject, avro_schema))
            except Unavailable as error:
                if health.awaited != str(error):
                    log.warning("%s The golden topic's schema waits for it.", error)
                health.awaited = str(error)
                health.progressed()
                time.sleep(_RETRY_SECONDS)
            else:
                health.awaited = None
                return schema_id

    def _find(self, schema_id: SchemaId, subject: str) -> Registered | None:
        """Fetch a schema with those that it refers to, or return None if the registry lacks it."""
        try:
            if isinstance(schema_id, int):
                schema = self._client.get_schema(schema_id, subject)
            else:
                schema = self._client.get_schema_by_guid(str(schema_id))
            references: dict[str, str] = {}
            if schema.references:
                self._add_references(schema, self._context(schema_id, subject), references, set())
        except SchemaRegistryError as error:
            # A registry without GUIDs does not know their path, and never will have one.
            is_unknown_path = error.http_status_code == 404 and not isinstance(schema_id, int)
            if error.error_code in _NO_SUCH_SCHEMA or is_unknown_path:
                return None
            raise
        encoding = _ENCODINGS.get(schema.schema_type)
        return Registered(encoding, _text_of(schema), references, _encrypts_fields(schema))

    def _context(self, schema_id: SchemaId, subject: str) -> str:
        """Return the context that holds a schema, such as `:.staging:`. The default one is ""."""
        if not isinstance(schema_id, int):
            return ""
        try:
            versions = self._client.get_schema_versions(schema_id, subject)
        except SchemaRegistryError as error:
            if error.http_status_code not in _CANNOT_LIST:
                raise
            return ""
        return _context_of(versions[0].subject or "") if versions else ""

    def _add_references(
        self, schema: Any, context: str, found: dict[str, str], met: set[str]
    ) -> None:
        """Add to `found` the text of each schema that this one refers to, at any depth.

        A subject without a context of its own lies in that of the schema that refers to it.
        """
        for reference in schema.references or ():
            if reference.name not in met:
                met.add(reference.name)
                subject = (
                    reference.subject
                    if _context_of(reference.subject)
                    else context + reference.subject
                )
                inner = self._client.get_version(subject, reference.version, True).schema
                self._add_references(inner, _context_of(subject), found, met)
                found[reference.name] = _text_of(inner)

    def _register(self, subject: str, avro_schema: str) -> int:
        """Register an Avro schema under the subject, and return its id."""
        try:
            return self._client.register_schema(subject, Schema(avro_schema, "AVRO"))
        except SchemaRegistryError as error:
            if error.http_status_code != _INCOMPATIBLE:
                raise
        raise FusionError(
            f"{self._name} finds the golden topic's schema incompatible with the earlier ones of "
            f"the subject {subject}, as when a column's type has changed. Keep the former type in "
            "golden.types, or set that subject's compatibility to NONE."
        )

    def _ask(self, question: Callable[[], Answer]) -> Answer:
        """Return the answer to a request. For a while after a failure, raise without asking."""
        if (started := time.monotonic()) >= self._retry_at:
            try:
                answer = question()
            except (FusionError, MemoryError):
                raise
            except Exception as error:  # Whatever answers in its place may send anything.
                self._failure = f"The Schema Registry {self._name} {_cause(error)}."
                self._retry_at = (now := time.monotonic()) + (now - started) * _REST
            else:
                if self._failure:
                    log.info("The Schema Registry %s answers again.", self._name)
                self._failure = ""
                return answer
        raise Unavailable(self._failure)


def _options(settings: WorkerSettings) -> dict[str, Any]:
    """Return the client's options, and refuse incomplete credentials."""
    user = settings.schema_registry_username
    password = read_secret(
        settings.schema_registry_password_file, settings.schema_registry_password
    )
    if bool(user) != bool(password):
        raise FusionError(
            "The Schema Registry needs both --schema-registry-username and a password, from "
            f"--schema-registry-password-file or {variable_of('schema_registry_password')}."
        )
    options = {
        "url": settings.schema_registry,
        "basic.auth.user.info": user and f"{user}:{password}",
        "ssl.ca.location": settings.schema_registry_ca,
        "ssl.certificate.location": settings.schema_registry_cert,
        "ssl.key.location": settings.schema_registry_key,
        "timeout": _TIMEOUT_SECONDS,
        "max.retries": 0,  # The loop tries again, and works on other topics meanwhile.
    }
    return {name: value for name, value in options.items() if value is not None}


class _NoToken(Exception):
    """No bearer token can be had for now. The text says why, and holds no secret."""


def _bearer_options(settings: WorkerSettings, has_password: bool) -> dict[str, Any]:
    """Return the client's options for bearer tokens, or none if the settings ask for none."""
    file, variable = settings.schema_registry_token_file, settings.schema_registry_token
    uses_oauth = settings.schema_registry_oauth
    if has_password + bool(file or variable) + uses_oauth > 1:
        raise FusionError(
            "Give the Schema Registry only one of a password, a token and --schema-registry-oauth."
        )
    # With AWS_MSK_IAM, the brokers' token is a signed login to Kafka, which no registry may see.
    if uses_oauth and not (
        settings.oauth_token_endpoint and settings.sasl_mechanism == "OAUTHBEARER"
    ):
        raise FusionError(
            "--schema-registry-oauth needs the brokers' --oauth-* settings, and --sasl-mechanism "
            "OAUTHBEARER. With another login to Kafka, give --schema-registry-token-file."
        )
    if not (file or variable or uses_oauth):
        return {}
    tokens = login(settings, settings.security_protocol or "").tokens if uses_oauth else None
    pool = settings.schema_registry_identity_pool
    place = {"bearer.auth.logical.cluster": settings.schema_registry_cluster or ""}
    place |= {"bearer.auth.identity.pool.id": pool} if pool else {}

    def fields(_: object) -> dict[str, Any]:
        try:
            token = tokens.token() if tokens else read_secret(file, variable)
        except (FusionError, OSError) as error:
            raise _NoToken(str(error).rstrip(".")) from None
        return place | {"bearer.auth.token": token}

    return {
        "bearer.auth.credentials.source": "CUSTOM",
        "bearer.auth.custom.provider.function": fields,
        "bearer.auth.custom.provider.config": {},
    }


def _context_of(subject: str) -> str:
    found = re.match(r":\.[^:]*:", subject)
    return found[0] if found else ""


def _text_of(schema: Any) -> str:
    if not isinstance(schema.schema_str, str):
        raise TypeError("The answer holds no schema")
    return schema.schema_str


def _encrypts_fields(schema: Schema) -> bool:
    rules = schema.rule_set.domain_rules if schema.rule_set else None
    return any(rule.type == "ENCRYPT" and not rule.disabled for rule in rules or ())


def _cause(error: BaseException) -> str:
    """Describe a failure without the error's own text, which may repeat the request."""
    if isinstance(error, _NoToken):
        return f"needs a token, and there is none: {error}"
    if isinstance(error, SchemaRegistryError):
        status = error.http_status_code
        if status in (401, 403):
            return (
                f"refuses us (HTTP {status}): check --schema-registry-username and its password, "
                "or the token"
            )
        return f"answers HTTP {status}" + ": check the address's path" * (status == 404)
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"is not trusted ({error.verify_message}): check --schema-registry-ca"
    if isinstance(error, ssl.SSLError):
        return f"refuses our TLS ({error.reason}): check the address and --schema-registry-cert"
    if isinstance(error, ValueError | TypeError | AttributeError | LookupError):
        return "answers as no registry does: check the address"
    inner = error.__cause__ or error.__context__
    return _cause(inner) if inner else "does not answer"
