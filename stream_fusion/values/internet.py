"""Parses email and web addresses into canonical forms."""

import re
from contextlib import suppress
from urllib.parse import unquote

from stream_fusion.values.folding import words
from stream_fusion.values.meaning import Kind, Meaning

_HOST = r"(?:[^\W_][\w-]*+\.)+[^\W\d_][\w-]*+"
_EMAIL = re.compile(
    rf"(?:[^<>@]*+<|mailto:)?(?P<address>(?P<user>[^\s@<>,;:]++)@(?P<host>{_HOST}))\.?>?",
    re.IGNORECASE,
)
_URL = re.compile(
    rf"(?P<scheme>https?://)?(?P<www>www\.)?(?P<host>{_HOST}|[\d.]{{7,15}}|localhost)\.?"
    r"(?::(?P<port>\d{1,5}))?(?P<path>/[^\s?#]*+)?(?P<rest>[?#]\S*)?",
    re.IGNORECASE,
)
_USUAL_PORTS = {"http://": ("80",), "https://": ("443",), "": ("80", "443")}
_ESCAPED_LETTERS = re.compile(r"(?:%[89a-fA-F][0-9a-fA-F])+|%(?:2[dDeE]|5[fF]|7[eE])")
_NO_MAIL = r"(no|keine?|sin|sem|sans|pas[-_.]?de|geen|senza|ingen|brak)[-_.]?(e-?mail|mail|correo)"
_PLACEHOLDER_USER = re.compile(
    r"(test|dummy|fake|none|null|n/?a|unknown|nobody|no[-_.]?(e-?mail|mail|reply|one)?"
    r"|do[-_.]?not[-_.]?reply|asdf|x{3,}|prueba|teste|unbekannt|inconnu|onbekend|keine|aucune?"
    rf"|ninguno|nessuna|nao[-_.]?(tem|possui)|no[-_.]?tiene|max[-_.]?mustermann|{_NO_MAIL})\d*"
)
# Some of those are also people's names or initials, so they need a host of the same sort.
_ALSO_NAMES = {"na", "no", "null"}
_GENERIC_NAME = re.compile(
    rf"{_PLACEHOLDER_USER.pattern}|[ax]|abc|user|name|email|example|domain|net|brak|yok"
)
_PLACEHOLDER_HOST = re.compile(rf"({_NO_MAIL}|none|unknown)\.\w+")


def read_email(text: str, kind: Kind) -> Meaning | None:
    """Parse an email address, or return None if the text is not one.

    Dots and `+tags` are kept, because only some providers ignore them.

    >>> read_email("Ida Moe <Ida@Mail.example>", Kind()).canonical
    'ida@mail.example'
    """
    if "@" not in text or not (found := _EMAIL.fullmatch(text)):
        return None
    user, host = found["user"].lower(), _host(found["host"])
    site = host.partition(".")[0]
    is_placeholder = (
        _PLACEHOLDER_HOST.fullmatch(host)
        or (_PLACEHOLDER_USER.fullmatch(user) and user not in _ALSO_NAMES)
        or (_GENERIC_NAME.fullmatch(user) and _GENERIC_NAME.fullmatch(site))
    )
    flaws = (found["address"] != text) + (text != text.lower()) / 2 + text.isupper() / 2
    return Meaning(
        f"{user}@{host}",
        (),
        words(f"{user}@{host}"),
        quality=-flaws,
        is_placeholder=bool(is_placeholder),
    )


def read_url(text: str, kind: Kind) -> Meaning | None:
    """Parse a web address, or return None if the text is not one.

    Only the host is case-insensitive. Unless the kind is `url`, the text needs a scheme or `www.`.

    >>> read_url("HTTP://www.Birch.example:80/Team/", Kind()).canonical
    'birch.example/Team'
    """
    if not (found := _URL.fullmatch(text)):
        return None
    if not (found["scheme"] or found["www"] or kind.name == "url"):
        return None
    if not found["scheme"] and not any(map(str.isalpha, found["host"])):
        return None
    scheme = (found["scheme"] or "").lower()
    port = "" if found["port"] in (None, *_USUAL_PORTS[scheme]) else f":{found['port']}"
    rest = (found["path"] or "").rstrip("/") + (found["rest"] or "").rstrip("?#")
    address = _host(found["host"]) + port + _ESCAPED_LETTERS.sub(_unescaped, rest)
    quality = bool(scheme) + (scheme == "https://") / 2 - (found["host"] != found["host"].lower())
    return Meaning(address, (), words(address.lower()), quality=quality)


def _unescaped(run: re.Match[str]) -> str:
    """Decode a run of percent escapes, or put it in upper case if it is not valid UTF-8."""
    with suppress(UnicodeError):
        return unquote(run[0], errors="strict")
    return run[0].upper()


def _host(host: str) -> str:
    """Return the host name in lower case, with Punycode decoded."""
    host = host.lower()
    if "xn--" in host:
        with suppress(UnicodeError):
            return host.encode().decode("idna")
    return host
