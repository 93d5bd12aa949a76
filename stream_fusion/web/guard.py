"""Checks every request before a route sees it, and adds security headers to every response."""

import asyncio
import logging
import re
from collections.abc import Callable, Collection, Mapping
from time import monotonic

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_fusion.core.limits import MESSAGE_BYTES
from stream_fusion.web.access import Access, User
from stream_fusion.web.sessions import SESSION_SECONDS
from stream_fusion.worker.exit import unexpected

log = logging.getLogger(__name__)

SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"
DECISIONS = "/decide/"  # The forms of decisions are sent to addresses that start with this.

_URL_BYTES = 32 * 1024  # Room for two ids and a fact, escaped.
_SIGN_IN_BYTES = 4096
_DRAFT_BYTES = 64 * 1024
_BODY_SECONDS = 30
_LOOPBACK = "localhost", "127.0.0.1", "::1"
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """This ASGI middleware checks each request's host, origin, user and size."""

    def __init__(
        self,
        app: ASGIApp,
        access: Access,
        hosts: Collection[str],
        style_hash: str,
        refuse: Callable[[Request, int, str], Response],
        count: Callable[[Scope, int, float], None],
    ) -> None:
        self._app, self._access, self._refuse, self._count = app, access, refuse, count
        self._hosts = {*_LOOPBACK, *filter(None, map(_host_in, hosts))}
        policy = (
            f"default-src 'none'; script-src 'self'; style-src 'self' '{style_hash}'; "
            "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
            "frame-ancestors 'none'"
        )
        self._headers = _HEADERS | {"Content-Security-Policy": policy}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve a request, turn any error into a response, and record the request's metrics."""
        request, began, status = Request(scope, receive), monotonic(), 0

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await self._serve(request, answer)
        except ClientDisconnect:
            return
        except HTTPException as refusal:
            await self._refuse(request, refusal.status_code, refusal.detail)(scope, receive, answer)
        except Exception as error:
            log.error("A request failed. %s", unexpected(error))
            if not status:
                await self._refuse(request, 500, _FAULT)(scope, receive, answer)
        self._count(scope, status, monotonic() - began)

    async def _serve(self, request: Request, send: Send) -> None:
        """Check and authenticate a request, read its body, and pass it on to the application."""
        scope, path = request.scope, request.scope["path"]
        self._check_host(request)
        if len(scope["raw_path"]) + len(scope["query_string"]) > _URL_BYTES:
            raise HTTPException(414, f"The address is over {_URL_BYTES:,} bytes. Shorten it.")
        _check_same_origin(request)
        if request.method == "GET" and path == "/" and "token" in request.query_params:
            response = sign_in_response(request, self._access, request.query_params["token"], "/")
            await response(scope, request.receive, send)
            return
        request.state.user = user = self._identify(request)
        is_write = request.method not in ("GET", "HEAD")
        if not (user or (is_write and path == SIGN_IN)):
            if is_write and path.startswith(DECISIONS) and _has_origin_headers(request.headers):
                request.state.body = await _read_body(request, _DRAFT_BYTES)  # To give it back.
            raise HTTPException(401, "Send a token, as Authorization: Bearer TOKEN.")
        if user and is_write and not user.is_steward and path not in (SIGN_IN, SIGN_OUT):
            raise HTTPException(403, "You may read, but only a steward may change anything.")
        request.state.body = await _read_body(request, MESSAGE_BYTES if user else _SIGN_IN_BYTES)
        messages = [{"type": "http.request", "body": request.state.body}]

        async def replay() -> Message:
            return messages.pop() if messages else await request.receive()

        await self._app(scope, replay, send)

    def _check_host(self, request: Request) -> None:
        """Refuse a request whose Host header is not an allowed name.

        This prevents DNS rebinding, in which another site points its own name at this address.
        """
        given = request.headers.getlist("host")
        host = _host_in(given[0]) if len(given) == 1 else None
        if not host or (host not in self._hosts and host != request.scope["server"][0]):
            raise HTTPException(
                400, "This server is not known by that name. List it under --allowed-hosts."
            )

    def _identify(self, request: Request) -> User | None:
        """Return the user of a bearer token, a proxy's header or a session cookie, or None."""
        access, headers = self._access, request.headers
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (user := access.by_token(token)):
            return user
        if request.method not in ("GET", "HEAD") and not _has_origin_headers(headers):
            return None  # A browser adds the other credentials to any site's request.
        if access.proxy_header and request.client:
            given = headers.getlist(access.proxy_header)
            names = [value.encode("latin-1").decode(errors="replace") for value in given]
            if user := access.by_proxy(request.client.host, names):
                return user
        return access.by_session(session_of(request))


def sign_in_response(request: Request, access: Access, token: str, target: str) -> Response:
    """Open a session for a valid token, and return a redirect to `target` that sets its cookie."""
    request.state.target = local_address(target)  # The sign-in page keeps it for a retry.
    if not access.by_token(token):
        raise HTTPException(401, WRONG_TOKEN)
    access.end_session(session_of(request))  # The browser could no longer sign out of it.
    response = RedirectResponse(request.state.target, 303)
    schemes = request.headers.get("x-forwarded-proto"), request.headers.get("origin", "")[:5]
    response.set_cookie(
        cookie_name(request),
        access.open_session(token),
        SESSION_SECONDS,
        secure="https" in schemes,
        httponly=True,
        samesite="lax",
    )
    return response


def local_address(target: str) -> str:
    """Return the target if it is a page of this server, or else "/".

    >>> local_address("/review?step=1"), local_address("//elsewhere")
    ('/review?step=1', '/')
    """
    return target if re.fullmatch(r"/[\w-]*(\?[!-~]*)?", target) else "/"


def cookie_name(request: Request) -> str:
    """Return the session cookie's name.

    It includes the port, because browsers keep one set of cookies for all ports of a host.
    """
    return f"stream-fusion-{request.scope['server'][1]}"


def session_of(request: Request) -> str:
    """Return the value of the request's session cookie, or "" if it has none."""
    return request.cookies.get(cookie_name(request), "")


def _check_same_origin(request: Request) -> None:
    """Refuse a request from another site, unless it only follows a link to a page."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_foreign = site not in ("same-origin", "none")
    else:
        origin = headers.get("origin")
        is_foreign = origin is not None and origin.partition("://")[2] != headers["host"]
    is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    if is_foreign and not is_link:
        raise HTTPException(403, "The request came from another site.")


def _has_origin_headers(headers: Mapping[str, str]) -> bool:
    """Return whether the headers say which site the request came from."""
    return "sec-fetch-site" in headers or "origin" in headers


async def _read_body(request: Request, limit: int) -> bytes:
    """Read a request's body within the limits on size and time."""
    body = bytearray()
    too_large = HTTPException(413, f"The request is over {limit:,} bytes. Send less at a time.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except TimeoutError:
        raise HTTPException(408, "The request did not arrive in time.") from None
    return bytes(body)


def _host_in(authority: str) -> str | None:
    """Return the lower-case host of a "host:port" text, or None if it is malformed.

    >>> _host_in("LocalHost:8080"), _host_in("[::1]:80"), _host_in("a@localhost"), _host_in("[")
    ('localhost', '::1', None, None)
    """
    if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?", authority := authority.strip()):
        return None
    return authority.lower().rpartition("]")[0][1:] or authority.lower().partition(":")[0]


WRONG_TOKEN = "That token is not known here."
_FAULT = "This is a fault of stream-fusion's own. Please report it, with the server's log."
