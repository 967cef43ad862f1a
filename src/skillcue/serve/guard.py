"""Who may reach a server that can run commands. This is plain ASGI, shared by HTTP and MCP."""

import hashlib
import ipaddress
import os
import re
from collections.abc import Callable, Mapping

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from skillcue.errors import UsageError
from skillcue.serve.responses import Refusal

TOKEN_VARIABLE = "SKILLCUE_TOKEN"
_SHORTEST_SECRET = 16
_MAKE_ONE = f'export {TOKEN_VARIABLE}="$USER:$(openssl rand -hex 24)"'
_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9.-]+))(?::\d*)?")


def read_tokens(given: Mapping[str, str] | None = None) -> dict[str, str]:
    """Each secret's user: from `given`, a secret for each name, or else from the environment.

    The variable holds `NAME:SECRET` pairs between commas or spaces. A secret without a name is a user of its own.
    """
    written = [token.rpartition(":") for token in os.environ.get(TOKEN_VARIABLE, "").replace(",", " ").split()]
    pairs = [(name, secret) for name, _, secret in written] if given is None else list(given.items())
    users: dict[str, str] = {}
    for number, (name, secret) in enumerate(pairs, 1):
        if not re.fullmatch(rf"[!-~]{{{_SHORTEST_SECRET},}}", secret):
            cause = f"needs a secret of at least {_SHORTEST_SECRET} ASCII characters"
            raise UsageError(f"Token {number} {cause}. Make one with: {_MAKE_ONE}")
        user = name or f"token-{_digest(secret).hex()[:12]}"
        if users.setdefault(secret, user) != user:
            raise UsageError(f"Token {number} has the same secret as an earlier one. Give each user their own.")
    return users


def check_address(host: str, tokens: Mapping[str, str]) -> None:
    """Refuse to listen beyond this machine without a token."""
    if not tokens and not is_loopback(host):
        cause = f"Anyone who reaches {host or 'this machine'} could run commands here, so that address needs a token"
        raise UsageError(f"{cause}. Make one with: {_MAKE_ONE}")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Guard:
    """Lets a request through with its user in `scope["user"]`, which is "" where there are no tokens.

    Without tokens, both the caller and the Host must be loopback, which defeats DNS rebinding. With them any Host will
    do, since a browser never adds the token by itself. Other sites' pages are refused either way. `public` says
    which paths need no token; their `scope["user"]` is None.
    """

    def __init__(self, app: ASGIApp, tokens: Mapping[str, str], public: Callable[[str], bool] | None = None) -> None:
        self._app, self._public = app, public
        self._users = {_digest(secret): user for secret, user in tokens.items()}  # By digest: timing tells nothing.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._check(scope)
        await (refusal or self._app)(scope, receive, send)

    def _check(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if _from_another_site(headers, host):
            return Refusal(403, "forbidden_origin", "Pages of other sites may not call this server.")
        if not self._users:
            named, caller = _HOST.fullmatch(host), (scope.get("client") or ["localhost"])[0]
            if not (named and is_loopback(named["v6"] or named["name"]) and is_loopback(caller)):
                advice = f"Call it at 127.0.0.1, or start it with {TOKEN_VARIABLE} set."
                return Refusal(403, "forbidden_host", f"Without a token this server answers only locally. {advice}")
            scope["user"] = ""
            return None
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        scope["user"] = self._users.get(_digest(secret.strip())) if scheme.lower() == "bearer" else None
        if scope["user"] is None and not (self._public and self._public(route_path(scope))):
            message = "The token is missing or wrong. Send the header `Authorization: Bearer SECRET`."
            return Refusal(401, "unauthorized", message, {"www-authenticate": "Bearer"})
        return None


def route_path(scope: Scope) -> str:
    """The path within the app, wherever that is mounted."""
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


def _from_another_site(headers: Headers, host: str) -> bool:
    if (origin := headers.get("origin")) is not None:
        return origin.lower() not in (f"http://{host}", f"https://{host}")
    embedded = headers.get("sec-fetch-dest") != "document"  # An image, a script or a frame comes with no Origin.
    return embedded and headers.get("sec-fetch-site") in ("cross-site", "same-site")


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
