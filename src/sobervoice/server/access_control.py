"""Middleware that accepts loopback clients or a bearer token, and rejects unlisted origins."""

import re
import secrets
from collections.abc import Callable, Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sobervoice.errors import SobervoiceError
from sobervoice.server.limits import RequestError

# Returns whether a token other than the server's authorizes a request, or raises an error with the reason.
type ScopedAuthorizer = Callable[[HTTPConnection, str], bool]

PUBLIC_PATHS = ("/", "/health", "/openapi.json")
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; script-src 'self' blob:; media-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback address or `localhost`."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def normalize_origin(origin: str) -> str:
    """Return `origin` as a browser sends it, or raise if it is not one exact origin."""
    if not (match := re.fullmatch(r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:[0-9]+)?/?", origin.lower())):
        raise SobervoiceError(
            f"--allow-origin={origin!r} must be a scheme and a host, such as https://app.example.com."
        )
    scheme, host, port = match.groups("")
    return f"{scheme}://{host}{'' if (scheme, port) in (('http', ':80'), ('https', ':443')) else port}"


class AccessControlMiddleware:
    """Authorizes each connection and adds security headers to each response."""

    def __init__(
        self,
        app: ASGIApp,
        token: str | None,
        authorize_scoped: ScopedAuthorizer | None,
        allowed_origins: Collection[str],
    ) -> None:
        self._app, self._token, self._authorize_scoped = app, token, authorize_scoped
        self._allowed_origins = allowed_origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass an authorized connection to the application, and reject any other."""

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        try:
            if scope["type"] != "lifespan":
                self._authorize_connection(HTTPConnection(scope))
        except RequestError as error:
            if scope["type"] == "websocket":
                await send({"type": "websocket.close"})  # Closing before the handshake results in a 403.
            else:
                await error.to_response()(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive, send_with_headers)

    def _authorize_connection(self, connection: HTTPConnection) -> None:
        host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
        if (
            origin is not None
            and origin not in self._allowed_origins
            and origin.partition("://")[2].lower() != host.lower()
        ):
            raise RequestError(403, "The Origin header must match Host or --allow-origin; a proxy must forward Host.")
        path = connection.scope["path"]
        if self._token is None:
            # Checking Host prevents DNS rebinding: a site can resolve its name to 127.0.0.1, but Host stays that name.
            if not is_loopback(_parse_hostname(host)) or (
                connection.client and not is_loopback(connection.client.host)
            ):
                raise RequestError(403, "Without a token, the Host must be localhost; start the server with --token.")
        elif path not in PUBLIC_PATHS and not path.startswith("/page/"):
            client_token = _get_client_token(connection)
            if secrets.compare_digest(client_token.encode(), self._token.encode()):
                return
            if not (self._authorize_scoped and self._authorize_scoped(connection, client_token)):
                raise RequestError(401, "This server needs its token; send the header 'Authorization: Bearer TOKEN'.")


def _get_client_token(connection: HTTPConnection) -> str:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token
    # A browser cannot set a WebSocket's headers.
    return connection.query_params.get("token", "") if connection.scope["type"] == "websocket" else ""


def _parse_hostname(host_header: str) -> str:
    try:
        return "" if "@" in host_header else urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return ""
