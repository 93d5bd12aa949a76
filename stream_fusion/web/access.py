"""Authenticates users by a token, by a session that a token opened, or by a proxy's header."""

import logging
import re
import secrets
import tomllib
from hashlib import sha256
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec

from stream_fusion.core.errors import FusionError
from stream_fusion.core.limits import NAME_LENGTH
from stream_fusion.settings.models import ServeSettings, variable_of
from stream_fusion.web.sessions import Sessions

log = logging.getLogger(__name__)

Role = Literal["reader", "steward"]

_SHORTEST_TOKEN = 16


class User(NamedTuple):
    """Holds an authenticated user's name and role."""

    name: str
    role: Role
    is_named: bool = True  # This is False for whoever has the shared token.

    @property
    def is_steward(self) -> bool:
        return self.role == "steward"


class _ListedUser(msgspec.Struct, forbid_unknown_fields=True):
    """Describes one user's table in the users file."""

    role: Role
    token: Annotated[str, msgspec.Meta(min_length=_SHORTEST_TOKEN, pattern=r"^[!-~]+$")] | None = (
        None
    )


class Access:
    """Maps credentials to users. If no credential is configured, it generates a shared token."""

    def __init__(self, settings: ServeSettings, sessions: Sessions) -> None:
        self._sessions = sessions
        listed = _read_users(Path(settings.users)) if settings.users else {}
        self._roles = {name.casefold(): entry.role for name, entry in listed.items()}
        tokens = [
            (entry.token, User(name, entry.role)) for name, entry in listed.items() if entry.token
        ]
        shared = settings.token.get_secret_value().strip() if settings.token else None
        if shared and len(shared) < _SHORTEST_TOKEN:
            log.warning("%s is short enough to be guessed. Use a longer one.", variable_of("token"))
        self.proxy_header = settings.proxy_header
        self._proxies = _proxy_networks(settings)
        if settings.users and not (tokens or shared or self.proxy_header):
            raise FusionError(f"{settings.users}: nobody has a token. Add some, or --proxy-header.")
        self.made_token = None
        if not (tokens or shared or self.proxy_header):
            shared = self.made_token = secrets.token_urlsafe(24)
        tokens += [(shared, User("steward", "steward", is_named=False))] if shared else []
        self._by_digest = {_digest(token): user for token, user in tokens}
        if len(self._by_digest) < len(tokens):
            raise FusionError(f"{settings.users}: two have the same token. Give each their own.")

    def by_token(self, token: str) -> User | None:
        """Return the user who has this token, or None.

        Digests are compared, so the time taken tells nothing of a token.
        """
        return self._by_digest.get(_digest(token))

    def by_proxy(self, peer: str | None, names: list[str]) -> User | None:
        """Return the user whom a trusted proxy's header names, or None.

        `names` has the header's values. Two values are refused, since they mean that the proxy has
        passed on a header from the client. A user who is not in the users file is a reader.
        """
        if len(names) != 1 or not 0 < len(name := names[0].strip()) <= NAME_LENGTH:
            return None
        if not (peer and any(ip_address(peer) in network for network in self._proxies)):
            return None
        return User(name, self._roles.get(name.casefold(), "reader"))

    def open_session(self, token: str) -> str:
        """Open a session for this token, and return its cookie value."""
        return self._sessions.open(_digest(token))

    def by_session(self, session: str) -> User | None:
        """Return the user whose token opened this session, or None if it is not open."""
        users = self._by_digest.items()
        return next((user for key, user in users if self._sessions.is_open(session, key)), None)

    def end_session(self, session: str) -> None:
        """End a session, whichever token opened it."""
        for key in self._by_digest:
            self._sessions.end(session, key)


def _digest(token: str) -> bytes:
    return sha256(token.strip().encode()).digest()


def _proxy_networks(settings: ServeSettings) -> list[IPv4Network | IPv6Network]:
    """Parse and validate the addresses from which the proxy's header is trusted."""
    given = [address.strip() for address in settings.proxy_addresses.split(",") if address.strip()]
    if bool(given) != bool(settings.proxy_header):
        raise FusionError(
            "--proxy-header and --proxy-addresses go together: the header counts only from the "
            "proxy. Give both, or neither."
        )
    try:
        networks = [ip_network(address) for address in given]
    except ValueError as error:
        raise FusionError(f"--proxy-addresses: {error}. Write it like 10.0.4.0/24.") from None
    if any(not network.prefixlen for network in networks):
        raise FusionError("--proxy-addresses: anyone could name any user. List only the proxy.")
    return networks


def _read_users(path: Path) -> dict[str, _ListedUser]:
    """Read and validate the users file.

    No error quotes the file, whose text may be a token.
    """
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        place = re.search(r"line \d+", str(error))
        raise FusionError(f"{path}{f', {place[0]}' if place else ''}: {_BAD_USER_TABLE}") from None
    listed = {}
    for number, (name, table) in enumerate(tables.items(), 1):
        try:
            listed[name] = msgspec.convert(table, _ListedUser)
        except msgspec.ValidationError:
            raise FusionError(f"{path}, entry {number}: {_BAD_USER_TABLE}") from None
        if not name.strip() or len(name) > NAME_LENGTH:
            raise FusionError(f"{path}, entry {number}: a name has 1 to {NAME_LENGTH} characters.")
    return listed


_BAD_USER_TABLE = (
    'this is not a table like ["kim"], with role = "reader" or "steward" and perhaps a token of '
    f"{_SHORTEST_TOKEN} or more ASCII characters without spaces. Correct it."
)
