"""The HTTP proxy through which a job reaches its granted hosts, and no others. It does not open TLS."""

import base64
import contextlib
import ipaddress
import re
import select
import socket
import threading
import urllib.request
from collections.abc import Iterator
from urllib.parse import SplitResult, unquote, urlsplit

from skillcue.errors import UsageError
from skillcue.sandbox.hosts import covers, format_host, is_address, parse_host

_MOST_CONNECTIONS = 128
_LONGEST_HEAD = 1 << 16
_CONNECTING_SECONDS = 30
_REQUEST = re.compile(rb"([A-Z]+) ((?:http://)?[^/?# \r\n]+)(\S*) (HTTP/1\.[01])(?:\r\n|$)")
_HOP_HEADERS = (b"connection:", b"proxy-connection:", b"proxy-authorization:", b"keep-alive:")


@contextlib.contextmanager
def serving(listener: socket.socket, hosts: tuple[str, ...]) -> Iterator[list[str]]:
    """Serve the listener for the length of the block, which gets the growing list of hosts that were refused."""
    refused: list[str] = []
    slots = threading.Semaphore(_MOST_CONNECTIONS)
    ending, ended = socket.socketpair()

    def serve(client: socket.socket, ended: socket.socket) -> None:
        with client, ended, contextlib.suppress(OSError):
            _serve(client, hosts, refused, ended)
        slots.release()

    def accept() -> None:
        with listener, ended, contextlib.suppress(OSError):
            while ended not in _readable(listener, ended):
                if slots.acquire(timeout=0.1):
                    threading.Thread(target=serve, args=(listener.accept()[0], ended.dup()), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with ending:
        yield refused


def _serve(client: socket.socket, hosts: tuple[str, ...], refused: list[str], ended: socket.socket) -> None:
    head, body = _read_head(client)
    if not (request := _REQUEST.match(head)):
        return _answer(client, 400, "This is not a request for an HTTP proxy.")
    method, authority, path, version = request.groups()
    tunnel = method in (b"CONNECT", b"RELAY")  # The second comes from shims/proxy.cjs, and expects no reply.
    try:
        name, port = parse_host(authority.decode())
    except (UsageError, UnicodeError):
        return _answer(client, 400, "The request names no host.")
    port = port or (443 if tunnel else 80)
    if not any(covers(host, name, port) for host in hosts):
        refused += [format_host(name, None if port in (80, 443) else port)] if len(refused) < 100 else []
        return _answer(client, 403, f"The sandbox has no grant for {format_host(name, port)}.")

    try:
        server = _connect(name, port, hosts)
    except OSError as error:
        return _answer(client, 502, f"{format_host(name, port)} cannot be reached: {error.strerror or error}.")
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
    """Whoever owns a name chooses its address, so only an exact grant of an address or `localhost` leads here."""
    literal = name == "localhost" or is_address(name)
    named = literal and any(parse_host(host) in ((name, port), (name, None)) for host in hosts)
    if not literal and (outer := _outer_proxy(name)):
        return _tunnel(outer, format_host(name, port))
    failure: OSError = PermissionError(0, "its address is this machine's or link-local, which needs its own grant")
    for *_, address in socket.getaddrinfo(name, port, type=socket.SOCK_STREAM):
        if named or not _is_local(str(address[0])):
            try:
                return socket.create_connection((str(address[0]), port), _CONNECTING_SECONDS)
            except OSError as error:
                failure = error
    raise failure


def _is_local(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return parsed.is_loopback or parsed.is_link_local or parsed.is_unspecified


def _outer_proxy(name: str) -> SplitResult | None:
    """The proxy that the user's own environment names."""
    proxies = urllib.request.getproxies()
    url = proxies.get("https") or proxies.get("http")
    return urlsplit(url if "://" in url else f"//{url}") if url and not urllib.request.proxy_bypass(name) else None


def _tunnel(outer: SplitResult, host: str) -> socket.socket:
    login = base64.b64encode(unquote(f"{outer.username}:{outer.password or ''}").encode()).decode()
    header = f"Proxy-Authorization: Basic {login}\r\n" if outer.username else ""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(socket.create_connection((outer.hostname, outer.port or 80), _CONNECTING_SECONDS))
        server.sendall(f"CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n{header}\r\n".encode())
        if (status := _read_head(server)[0][9:12]) != b"200":
            raise ConnectionError(0, f"your own proxy answered {status.decode(errors='replace')}")
        stack.pop_all()
    return server


def _relay(client: socket.socket, server: socket.socket, ended: socket.socket, *, closing: bool) -> None:
    server.settimeout(None)
    peers = {client: server, server: client}
    while server in peers and ended not in (ready := _readable(ended, *peers)):
        for source in ready:
            if not (data := source.recv(1 << 16)):
                peers.pop(source).shutdown(socket.SHUT_WR)
                continue
            if closing and source is server:
                data, closing = data.replace(b"\r\n", b"\r\nConnection: close\r\n", 1), False
            peers[source].sendall(data)


def _readable(*sockets: socket.socket) -> list[socket.socket]:
    poll = select.poll()
    for each in sockets:
        poll.register(each, select.POLLIN)
    ready = {descriptor for descriptor, _ in poll.poll()}
    return [each for each in sockets if each.fileno() in ready]


def _read_head(source: socket.socket) -> tuple[bytes, bytes]:
    data = b""
    while b"\r\n\r\n" not in data and len(data) < _LONGEST_HEAD and (more := source.recv(_LONGEST_HEAD)):
        data += more
    head, whole, rest = data.partition(b"\r\n\r\n")
    return (head, rest) if whole else (b"", b"")


def _answer(client: socket.socket, status: int, text: str) -> None:
    """The text is also the status line's reason, which is all that most clients show of a refused tunnel."""
    head = f"HTTP/1.1 {status} {text}\r\nContent-Length: {len(text.encode()) + 1}\r\nConnection: close"
    client.sendall(f"{head}\r\n\r\n{text}\n".encode())
