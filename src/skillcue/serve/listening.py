"""Opens a server's socket. Shared by HTTP and MCP."""

import errno
import socket

from skillcue.errors import UnavailableError, UsageError


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """A bound socket and its URL. Port 0 takes any that is free."""
    if not 0 <= port <= 65535:
        raise UsageError(f"{port} is not a port. Use a number from 1 to 65535, or 0 for any that is free.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UnavailableError(f"Port {port} is in use. Stop what has it, or pick another with --port.") from error
        raise UnavailableError(f"{host}:{port} cannot be listened on: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
