"""Who may reach a server that can run commands: its socket, its tokens and its checks. Shared by HTTP and MCP."""

import errno
import hashlib
import ipaddress
import os
import re
import socket
from collections.abc import Callable, Mapping

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from skillcue.errors import UnavailableError, UsageError
from skillcue.support.text import well_formed

TOKEN_VARIABLE = "SKILLCUE_TOKEN"
_MIN_SECRET_LENGTH = 16
_TOKEN_ADVICE = f'Make one with: export {TOKEN_VARIABLE}="$USER:$(openssl rand -hex 24)"'
_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9.-]+))(?::\d*)?")


def read_tokens(secrets: Mapping[str, str] | None = None) -> dict[str, str]:
    """Each secret's user: from `secrets`, which maps names to secrets, or else from the environment.

    The variable holds `NAME:SECRET` pairs between commas or spaces. A secret without a name is a user of its own.
    """
    if secrets is None:
        tokens = [token.rpartition(":") for token in os.environ.get(TOKEN_VARIABLE, "").replace(",", " ").split()]
        pairs = [(name, secret) for name, _, secret in tokens]
    else:
        pairs = list(secrets.items())
    users: dict[str, str] = {}
    for number, (name, secret) in enumerate(pairs, 1):
        if not re.fullmatch(rf"[!-~]{{{_MIN_SECRET_LENGTH},}}", secret):
            cause = f"needs a secret of at least {_MIN_SECRET_LENGTH} ASCII characters"
            raise UsageError(f"Token {number} {cause}. {_TOKEN_ADVICE}")
        user = name or f"token-{_digest(secret).hex()[:12]}"
        if users.setdefault(secret, user) != user:
            raise UsageError(f"Token {number} has the same secret as an earlier one. Give each user their own.")
    return users


def check_address(host: str, tokens: Mapping[str, str]) -> None:
    """Refuse to listen beyond this machine without a token."""
    if not tokens and not is_loopback(host):
        cause = f"Anyone who reaches {host or 'this machine'} could run commands here, so that address needs a token"
        raise UsageError(f"{cause}. {_TOKEN_ADVICE}")


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """A bound socket and its URL. Port 0 takes any that is free."""
    if not 0 <= port <= 65535:
        raise UsageError(f"{port} is not a port. Use a number from 1 to 65535, or 0 for any that is free.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UnavailableError(f"Port {port} is in use. Stop what has it, or pick another with --port.") from error
        raise UnavailableError(f"{host}:{port} cannot be listened on: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"[{host}]" if family == socket.AF_INET6 else host
    return listener, f"http://{address}:{listener.getsockname()[1]}"


def error_response(
    status: int, kind: str, message: str, headers: Mapping[str, str] | None = None, **fields: str
) -> Response:
    """An error in the form that OpenAI's clients also understand. `kind` is for programs, the message for people."""
    return JSONResponse({"error": {"type": kind, "message": well_formed(message), **fields}}, status, headers)


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Guard:
    """Middleware that lets a request through with its user in `scope["user"]`, which is "" without tokens.

    Without tokens, both the caller and the Host must be loopback, which defeats DNS rebinding. With them any Host will
    do, since a browser never adds the token by itself. Other sites' pages are refused either way. `public` says
    which paths need no token; their `scope["user"]` is None.
    """

    def __init__(self, app: ASGIApp, tokens: Mapping[str, str], public: Callable[[str], bool] | None = None) -> None:
        self._app = app
        self._public = public
        # Looked up by digest, so that the time a lookup takes says nothing about a secret.
        self._users = {_digest(secret): user for secret, user in tokens.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error = None if scope["type"] == "lifespan" else self._check(scope)
        await (error or self._app)(scope, receive, send)

    def _check(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if _is_cross_site(headers, host):
            return error_response(403, "forbidden_origin", "Pages of other sites may not call this server.")
        if not self._users:
            if not _is_local(scope, host):
                advice = f"Call it at 127.0.0.1, or start it with {TOKEN_VARIABLE} set."
                return error_response(
                    403, "forbidden_host", f"Without a token this server answers only locally. {advice}"
                )
            scope["user"] = ""
            return None
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        scope["user"] = self._users.get(_digest(secret.strip())) if scheme.lower() == "bearer" else None
        if scope["user"] is None and not (self._public and self._public(route_path(scope))):
            message = "The token is missing or wrong. Send the header `Authorization: Bearer SECRET`."
            return error_response(401, "unauthorized", message, {"www-authenticate": "Bearer"})
        return None


def route_path(scope: Scope) -> str:
    """The path within the app, wherever that is mounted."""
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


def _is_local(scope: Scope, host: str) -> bool:
    """Whether both the Host header and the caller are loopback. A Unix socket's caller has no address."""
    match = _HOST.fullmatch(host)
    caller = scope["client"][0] if scope.get("client") else "localhost"
    return match is not None and is_loopback(match["v6"] or match["name"]) and is_loopback(caller)


def _is_cross_site(headers: Headers, host: str) -> bool:
    if (origin := headers.get("origin")) is not None:
        return origin.lower() not in (f"http://{host}", f"https://{host}")
    embedded = headers.get("sec-fetch-dest") != "document"  # An image, a script or a frame comes with no Origin.
    return embedded and headers.get("sec-fetch-site") in ("cross-site", "same-site")


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
