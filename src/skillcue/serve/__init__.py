"""HTTP, MCP and the web console."""

from typing import TYPE_CHECKING

from skillcue.errors import missing_extra

if TYPE_CHECKING:
    from skillcue.serve.server import AgentServer

__all__ = ["AgentServer"]


def __getattr__(name: str) -> object:
    """FastAPI is imported only here, so that MCP works without it."""
    if name != "AgentServer":
        raise AttributeError(f"module 'skillcue.serve' has no attribute {name!r}")
    try:
        from skillcue.serve.server import AgentServer
    except ModuleNotFoundError as error:
        raise missing_extra("Serving HTTP", "serve") from error
    return AgentServer
