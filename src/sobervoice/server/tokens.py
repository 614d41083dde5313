"""Expiring tokens that only allow detection and check-ins for one profile, and their revocation during a request."""

import hmac
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from starlette.requests import HTTPConnection

from sobervoice.server.limits import RequestError
from sobervoice.server.profiles import ProfileStore
from sobervoice.server.schemas import ProfileToken
from sobervoice.server.summary_cache import get_file_version

# Raises an error once a request in progress has lost its authorization or its profile.
type AccessCheck = Callable[[], None]

_TOKEN_CHECK_KEY = "sobervoice.token_check"  # In the ASGI scope of a request that a profile's token authorized.
_DETECTION_PATHS = ("/detect", "/stream")
_CHECK_IN_PATH_PATTERN = re.compile(r"/profiles/([^/]+)/(challenges|check-ins)")
_TOKEN_PATTERN = re.compile(r"([0-9]{1,12})\.[0-9a-f]{64}((?:[0-9a-f]{2})*)")


@dataclass(frozen=True)
class ProfileTokens:
    """Issues and verifies tokens, each of which is its expiry time, an HMAC and the profile's name in hexadecimal.

    The name lets the page work from the token alone. Tokens of earlier releases lack it.

    Each profile has its own random key in the store. Every worker can therefore verify a token, deleting the key
    revokes the tokens, and a token reveals nothing about `server_token`.
    """

    server_token: str | None
    store: ProfileStore

    def issue_token(self, requested_name: str, lifetime_s: int) -> ProfileToken:
        """Return a token for the profile `requested_name` that expires after `lifetime_s`."""
        if self.server_token is None:
            raise RequestError(409, "This server has no token of its own, so it needs none; start it with --token.")
        name, expiry_time = self.store.resolve_name(requested_name), int(time.time()) + lifetime_s
        return ProfileToken(
            token=self._sign_token(self.store.ensure_token_key(name), expiry_time) + name.encode().hex(),
            profile=name,
            expires=datetime.fromtimestamp(expiry_time, UTC).isoformat(),
        )

    def authorize(self, connection: HTTPConnection, token: str) -> bool:
        """Return whether `token` is a profile's token, and raise if it is one but does not allow `connection`."""
        if not (match := _TOKEN_PATTERN.fullmatch(token)):
            return False
        requested_name = _get_requested_name(connection)
        name = self.store.find_name(requested_name) if requested_name else None
        if name is None or match[2] not in ("", name.encode().hex()):
            raise _create_revoked_error()
        check_token = self._create_token_check(token[: match.start(2)], name, int(match[1]))
        connection.scope[_TOKEN_CHECK_KEY] = check_token
        check_token()
        return True

    def _create_token_check(self, token: str, name: str, expiry_time: int) -> AccessCheck:
        """Return a check that verifies the signature again only when the key's file has changed."""
        key_path, verified_version = self.store.get_key_path(name), None

        def check_token() -> None:
            nonlocal verified_version
            version = get_file_version(key_path)
            if version is None or version != verified_version:
                key = self.store.read_token_key(name)
                if not key or not hmac.compare_digest(token, self._sign_token(key, expiry_time)):
                    raise _create_revoked_error()
                verified_version = version
            if time.time() > expiry_time:
                raise RequestError(401, "This token has expired; ask for a new one.")

        return check_token

    def _sign_token(self, key: bytes, expiry_time: int) -> str:
        signature = hmac.digest(key, f"{expiry_time} {self.server_token}".encode(), "sha256")
        return f"{expiry_time}.{signature.hex()}"


def create_access_check(connection: HTTPConnection, store: ProfileStore, requested_name: str | None) -> AccessCheck:
    """Return a check of the token of `connection` and of the profile `requested_name`, if that exists now.

    The check reads the store's directory, so it sees changes by other workers and by the command.
    """
    checks: list[AccessCheck] = []
    if check_token := connection.scope.get(_TOKEN_CHECK_KEY):
        checks.append(check_token)
    if requested_name and (name := store.find_name(requested_name)):
        checks.append(store.create_identity_check(name))

    def check_access() -> None:
        for check in checks:
            check()

    return check_access


def has_profile_token(connection: HTTPConnection) -> bool:
    """Return whether a profile's token authorized `connection`."""
    return _TOKEN_CHECK_KEY in connection.scope


def _get_requested_name(connection: HTTPConnection) -> str | None:
    """Return the one profile that `connection` names, or raise a 403 if its route is closed to a profile's token."""
    path = connection.scope["path"]
    if path in _DETECTION_PATHS:
        names = connection.query_params.getlist("profile")
        return names[0] if len(names) == 1 else None
    if connection.scope.get("method") == "POST" and (match := _CHECK_IN_PATH_PATTERN.fullmatch(path)):
        return match[1]
    raise RequestError(403, "A profile's token is valid only for /detect, /stream and doing a check-in.")


def _create_revoked_error() -> RequestError:
    return RequestError(401, "This token was revoked or is not for that profile; give its profile=NAME.")
