"""Which hosts a grant covers, and the HTTP proxy through which a job reaches those and no others.

A granted host is `name`, `*.name` or an address, each with an optional port; or `*`. The proxy does not open TLS.
"""

import base64
import contextlib
import ipaddress
import re
import select
import socket
import threading
from collections.abc import Iterator
from urllib.parse import SplitResult, unquote, urlsplit

from skillcue.errors import UsageError

_MAX_CONNECTIONS = 128
_MAX_REFUSED_HOSTS = 100
_MAX_HEAD_BYTES = 1 << 16
_CONNECT_SECONDS = 30
_HOST_NAME = re.compile(r"\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_REQUEST = re.compile(rb"([A-Z]+) ((?:http://)?[^/?# \r\n]+)(\S*) (HTTP/1\.[01])(?:\r\n|$)")
_HOP_HEADERS = (b"connection:", b"proxy-connection:", b"proxy-authorization:", b"keep-alive:")


def parse_host(text: str) -> tuple[str, int | None]:
    """The name and port of a host. A URL stands for its host."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(text.strip() if "://" in text else f"//{text.strip()}")
        name = (parts.hostname or "").rstrip(".").encode("idna").decode()
        if (_HOST_NAME.fullmatch(name) or _is_address(name)) and parts.username is None and parts.port != 0:
            return name, parts.port
    raise UsageError(f"`{text}` is not a host. Write it as api.example.com, *.example.com or localhost:8080.")


def format_host(name: str, port: int | None) -> str:
    if ":" in name:
        name = f"[{name}]"
    return f"{name}:{port}" if port else name


def describe_host(granted: str) -> str:
    """All that a granted host opens, in words."""
    name, port = parse_host(granted)
    where = "any host" if name == "*" else name.replace("*.", "every host under ")
    return f"{where}, port {port}" if port else f"{where}, any port"


def covers(granted: str, name: str, port: int | None) -> bool:
    """Whether a granted host includes this one."""
    pattern, only_port = parse_host(granted)
    is_subdomain = pattern.startswith("*") and name.endswith(pattern[1:]) and not _is_address(name)
    return (pattern in (name, "*") or is_subdomain) and only_port in (None, port)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


@contextlib.contextmanager
def serve_proxy(listener: socket.socket, hosts: tuple[str, ...]) -> Iterator[list[str]]:
    """Serve the listener for the length of the block, which gets the growing list of hosts that were refused."""
    refused: list[str] = []
    slots = threading.Semaphore(_MAX_CONNECTIONS)
    ending, ended = socket.socketpair()  # Closing the first wakes every thread that waits on the second.

    def serve(client: socket.socket, ended: socket.socket) -> None:
        with client, ended, contextlib.suppress(OSError):
            _serve(client, hosts, refused, ended)
        slots.release()

    def accept() -> None:
        with listener, ended, contextlib.suppress(OSError):
            while ended not in _wait_readable(listener, ended):
                if slots.acquire(timeout=0.1):
                    threading.Thread(target=serve, args=(listener.accept()[0], ended.dup()), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with ending:
        yield refused


def _serve(client: socket.socket, hosts: tuple[str, ...], refused: list[str], ended: socket.socket) -> None:
    head, body = _read_head(client)
    if not (request := _REQUEST.match(head)):
        return _send_error(client, 400, "This is not a request for an HTTP proxy.")
    method, authority, path, version = request.groups()
    tunnel = method in (b"CONNECT", b"RELAY")  # The second comes from shims/proxy.cjs, and expects no reply.
    try:
        name, port = parse_host(authority.decode())
    except (UsageError, UnicodeError):
        return _send_error(client, 400, "The request names no host.")
    port = port or (443 if tunnel else 80)
    if not any(covers(host, name, port) for host in hosts):
        if len(refused) < _MAX_REFUSED_HOSTS:
            refused.append(format_host(name, None if port in (80, 443) else port))
        return _send_error(client, 403, f"The sandbox has no grant for {format_host(name, port)}.")

    try:
        server = _connect(name, port, hosts)
    except OSError as error:
        return _send_error(client, 502, f"{format_host(name, port)} cannot be reached: {error.strerror or error}.")
    with server:
        if method == b"CONNECT":
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        elif not tunnel:
            # The client must not use the connection again, since its next request could be for another host.
            headers = [line for line in head.split(b"\r\n")[1:] if not line.lower().startswith(_HOP_HEADERS)]
            lines = [b" ".join((method, path or b"/", version)), *headers, b"Connection: close"]
            body = b"\r\n".join(lines) + b"\r\n\r\n" + body
        server.sendall(body)
        _relay(client, server, ended, closing=not tunnel)
    return None


def _connect(name: str, port: int, hosts: tuple[str, ...]) -> socket.socket:
    """Whoever owns a name chooses its address, so a local address needs an exact grant of itself or `localhost`."""
    literal = name == "localhost" or _is_address(name)
    exact = literal and any(parse_host(host) in ((name, port), (name, None)) for host in hosts)
    if not literal and (upstream := _find_upstream_proxy(name)):
        return _tunnel(upstream, format_host(name, port))
    failure: OSError = PermissionError(0, "its address is this machine's or link-local, which needs its own grant")
    for *_, address in socket.getaddrinfo(name, port, type=socket.SOCK_STREAM):
        if exact or not _is_local(str(address[0])):
            try:
                return socket.create_connection((str(address[0]), port), _CONNECT_SECONDS)
            except OSError as error:
                failure = error
    raise failure


def _is_local(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return parsed.is_loopback or parsed.is_link_local or parsed.is_unspecified


def _find_upstream_proxy(name: str) -> SplitResult | None:
    """The proxy that the user's own environment names."""
    import urllib.request

    proxies = urllib.request.getproxies()
    url = proxies.get("https") or proxies.get("http")
    if not url or urllib.request.proxy_bypass(name):
        return None
    return urlsplit(url if "://" in url else f"//{url}")


def _tunnel(upstream: SplitResult, host: str) -> socket.socket:
    address = (upstream.hostname, upstream.port or 80)
    login = base64.b64encode(unquote(f"{upstream.username}:{upstream.password or ''}").encode()).decode()
    header = f"Proxy-Authorization: Basic {login}\r\n" if upstream.username else ""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(socket.create_connection(address, _CONNECT_SECONDS))
        server.sendall(f"CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n{header}\r\n".encode())
        if (status := _read_head(server)[0][9:12]) != b"200":
            raise ConnectionError(0, f"your own proxy answered {status.decode(errors='replace')}")
        stack.pop_all()
    return server


def _relay(client: socket.socket, server: socket.socket, ended: socket.socket, *, closing: bool) -> None:
    """Copy bytes both ways until the server is done. `closing` adds `Connection: close` to its response."""
    server.settimeout(None)
    peers = {client: server, server: client}
    while server in peers and ended not in (ready := _wait_readable(ended, *peers)):
        for source in ready:
            if not (data := source.recv(1 << 16)):
                peers.pop(source).shutdown(socket.SHUT_WR)
                continue
            if closing and source is server:
                data = data.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
                closing = False
            peers[source].sendall(data)


def _wait_readable(*sockets: socket.socket) -> list[socket.socket]:
    poll = select.poll()
    for each in sockets:
        poll.register(each, select.POLLIN)
    ready = {descriptor for descriptor, _ in poll.poll()}
    return [each for each in sockets if each.fileno() in ready]


def _read_head(source: socket.socket) -> tuple[bytes, bytes]:
    """An HTTP head and the bytes that came after it. Both are empty if no whole head arrives."""
    data = b""
    while b"\r\n\r\n" not in data and len(data) < _MAX_HEAD_BYTES and (more := source.recv(_MAX_HEAD_BYTES)):
        data += more
    head, whole, rest = data.partition(b"\r\n\r\n")
    return (head, rest) if whole else (b"", b"")


def _send_error(client: socket.socket, status: int, text: str) -> None:
    """The text is also the status line's reason, which is all that most clients show of a refused tunnel."""
    head = f"HTTP/1.1 {status} {text}\r\nContent-Length: {len(text.encode()) + 1}\r\nConnection: close"
    client.sendall(f"{head}\r\n\r\n{text}\n".encode())
