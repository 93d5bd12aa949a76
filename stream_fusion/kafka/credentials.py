"""The credentials for the brokers: a password, an OAuth or IAM token, or a client certificate."""

import base64
import json
import ssl
import time
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from kafka.net.sasl.oauth import AbstractTokenProvider
from pydantic import SecretStr

from stream_fusion.core.errors import FusionError
from stream_fusion.formats.io.extras import requiring_extra
from stream_fusion.settings.client_properties import CIPHERS, KEY_PASSWORD
from stream_fusion.settings.models import BrokerSettings, variable_of

_TOKEN_SECONDS = 10


class Login(NamedTuple):
    """SASL options, for each client library."""

    librdkafka: dict[str, Any]
    kafka_python: dict[str, Any]

    @property
    def tokens(self) -> "_Tokens | None":
        """The source of this login's tokens, if it uses any."""
        return self.kafka_python.get("sasl_oauth_token_provider")


def login(settings: BrokerSettings, protocol: str) -> Login:
    """Return the SASL options for a password or a token, and refuse incomplete settings."""
    if settings.sasl_mechanism == "AWS_MSK_IAM":
        return _with_iam(settings)
    if settings.sasl_mechanism == "OAUTHBEARER" or settings.oauth_token_endpoint:
        return _with_token(settings, protocol)
    mechanism, user = settings.sasl_mechanism, settings.sasl_username
    password = read_secret(settings.sasl_password_file, settings.sasl_password)
    if not (mechanism and user and password):
        raise FusionError(
            "SASL needs --sasl-mechanism, --sasl-username and a password, from "
            f"--sasl-password-file or {variable_of('sasl_password')}."
        )
    return Login(
        {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": password},
        {"sasl_mechanism": mechanism, "sasl_plain_username": user, "sasl_plain_password": password},
    )


def _with_token(settings: BrokerSettings, protocol: str) -> Login:
    """Return the SASL options for OAuth's client credentials grant."""
    url, client_id = settings.oauth_token_endpoint, settings.oauth_client_id
    secret = read_secret(settings.oauth_client_secret_file, settings.oauth_client_secret)
    if not (settings.sasl_mechanism == "OAUTHBEARER" and url and client_id and secret):
        raise FusionError(
            "OAuth needs --sasl-mechanism OAUTHBEARER, --oauth-token-endpoint, --oauth-client-id "
            "and a secret, from --oauth-client-secret-file or "
            f"{variable_of('oauth_client_secret')}."
        )
    if url.startswith("http:") and protocol != "SASL_PLAINTEXT":
        raise FusionError(
            "--oauth-token-endpoint: http:// would send the secret without TLS. Give an https:// "
            "address, or do without any TLS by --security-protocol SASL_PLAINTEXT."
        )
    # librdkafka renews its tokens itself, whether or not its client is polled.
    properties = {
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.token.endpoint.url": url,
        "sasl.oauthbearer.client.id": client_id,
        "sasl.oauthbearer.client.secret": secret,
        "sasl.oauthbearer.scope": settings.oauth_scope,
        "sasl.oauthbearer.extensions": settings.oauth_extensions,
        "https.ca.location": settings.oauth_ca,
    }
    tokens = _OAuthTokens(settings, url, f"{client_id}:{secret}")
    return Login(properties, {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens})


def _with_iam(settings: BrokerSettings) -> Login:
    """Return the SASL options for Amazon MSK, which takes a signed request as an OAuth token."""
    if not settings.aws_region:
        raise FusionError("AWS_MSK_IAM needs the cluster's region. Give --aws-region.")
    tokens = _IamTokens(settings.aws_region)
    # confluent-kafka calls this on a thread of its own, whether or not its client is polled.
    properties = {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": lambda _: tokens.with_expiry()}
    return Login(properties, {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens})


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Keeps a token for half of its life, and then fetches the next."""

    _current, _renewal = ("", 0.0), 0.0

    def token(self) -> str:
        return self.with_expiry()[0]

    def with_expiry(self) -> tuple[str, float]:
        """Return a token, and the time at which it expires."""
        if (now := time.time()) >= self._renewal:
            self._current = self._fetch()
            self._renewal = (now + self._current[1]) / 2
        return self._current

    def _fetch(self) -> tuple[str, float]:
        """Return a new token and the time at which it expires, or raise a `FusionError`."""
        raise NotImplementedError


class _IamTokens(_Tokens):
    """Has Amazon's signer make tokens, with the credentials that any AWS tool would find."""

    def __init__(self, region: str) -> None:
        with requiring_extra("msk", "--sasl-mechanism AWS_MSK_IAM"):
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        self._sign = partial(MSKAuthTokenProvider.generate_auth_token, region)

    def _fetch(self) -> tuple[str, float]:
        try:
            token, expiry_milliseconds = self._sign()
        except Exception as error:  # Each source of credentials has its own errors.
            # The signer does not check that it has found any.
            cause = "none were found" if isinstance(error, AttributeError) else str(error)
            raise FusionError(
                f"AWS gave no credentials for MSK: {cause.rstrip('.')}. Give this process an IAM "
                "role, AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            ) from None
        return token, expiry_milliseconds / 1000


class _OAuthTokens(_Tokens):
    """The client credentials grant for kafka-python, which has none of its own."""

    def __init__(self, settings: BrokerSettings, url: str, credentials: str) -> None:
        self._settings, self._tls = settings, _trusting(settings.oauth_ca)
        scope = {"scope": settings.oauth_scope} if settings.oauth_scope else {}
        form = urlencode({"grant_type": "client_credentials"} | scope)
        self._request = Request(url, form.encode(), {"Accept": "application/json"})
        basic = base64.b64encode(credentials.encode()).decode()
        self._request.add_unredirected_header("Authorization", f"Basic {basic}")

    def extensions(self) -> dict[str, str]:
        pairs = self._settings.oauth_extensions
        return dict(pair.split("=", 1) for pair in pairs.split(",")) if pairs else {}

    def _fetch(self) -> tuple[str, float]:
        try:
            with urlopen(self._request, timeout=_TOKEN_SECONDS, context=self._tls) as reply:
                answer = json.load(reply)
            return answer["access_token"], time.time() + float(answer.get("expires_in", 0))
        except HTTPError as error:  # Its body may repeat what was sent.
            cause = f"HTTP {error.code} {error.reason}"
        except (OSError, HTTPException) as error:
            cause = str(getattr(error, "reason", error))
        except (ValueError, KeyError, TypeError):
            cause = "its answer holds no access_token"
        raise FusionError(
            f"{self._request.full_url} gave no token: {cause}. Check the --oauth-* settings."
        )


def tls_context(settings: BrokerSettings) -> ssl.SSLContext:
    """Return the TLS context for kafka-python, with any client certificate."""
    context = _trusting(settings.tls_ca)
    if ciphers := settings.client.get(CIPHERS):
        try:
            context.set_ciphers(ciphers)
        except ssl.SSLError:
            raise FusionError(f"{CIPHERS}: {ciphers!r} selects no cipher. Correct it.") from None
    if settings.tls_cert:
        try:  # Given no password at all, OpenSSL would ask for one at the terminal.
            password = settings.client.get(KEY_PASSWORD, "")
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password)
        except OSError as error:
            files = ", ".join(filter(None, (settings.tls_cert, settings.tls_key)))
            raise FusionError(
                f"{files}: {error.strerror}. Give TLS files in PEM form, and for an encrypted key "
                f"its {KEY_PASSWORD} in the config's [client] table."
            ) from None
    return context


def _trusting(certificates: str | None) -> ssl.SSLContext:
    """Return a TLS context that trusts these certificates, or else the system's."""
    try:
        return ssl.create_default_context(cafile=certificates)
    except OSError as error:
        raise FusionError(
            f"{certificates}: {error.strerror}. Give TLS files in PEM form."
        ) from None


def read_secret(file: str | None, variable: SecretStr | None) -> str | None:
    """Return a secret from its file or, if no file is named, from its variable."""
    if file:
        return Path(file).read_text(encoding="utf-8").rstrip("\r\n")
    return variable.get_secret_value() if variable else None
