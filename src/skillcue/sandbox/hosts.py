"""How a host is written in a grant: `name`, `*.name` or an address, each with an optional port; or `*`."""

import ipaddress
import re
from urllib.parse import urlsplit

from skillcue.errors import UsageError

_NAME = re.compile(r"\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*")


def parse_host(text: str) -> tuple[str, int | None]:
    """The name and port of a host. A URL stands for its host."""
    try:
        parts = urlsplit(text.strip() if "://" in text else f"//{text.strip()}")
        name = (parts.hostname or "").rstrip(".").encode("idna").decode()
        if (_NAME.fullmatch(name) or is_address(name)) and parts.username is None and parts.port != 0:
            return name, parts.port
    except ValueError:
        pass
    raise UsageError(f"`{text}` is not a host. Write it as api.example.com, *.example.com or localhost:8080.")


def format_host(name: str, port: int | None) -> str:
    return (f"[{name}]" if ":" in name else name) + (f":{port}" if port else "")


def is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def covers(granted: str, name: str, port: int | None) -> bool:
    """Whether a granted host includes this one."""
    pattern, only_port = parse_host(granted)
    matches = pattern in (name, "*") or (
        pattern.startswith("*") and name.endswith(pattern[1:]) and not is_address(name)
    )
    return matches and only_port in (None, port)


def describe_host(granted: str) -> str:
    """All that the grant opens, in words."""
    name, port = parse_host(granted)
    where = {"*": "any host"}.get(name, name.replace("*.", "every host under "))
    return f"{where}, {f'port {port}' if port else 'any port'}"
