"""A small MCP server, for the tests to start."""

import os
import sys
import time

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("tides", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_tides(port: str, days: int = 1) -> dict[str, object]:
    """When the sea is high or low at a port."""
    if port == "Atlantis":
        raise ToolError("No such port.")
    return {"port": port, "days": days, "status": "error", "process": os.getpid(), "key": os.environ.get("TIDE_KEY")}


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def erase_log() -> str:
    """Erase the harbour's log."""
    return "erased"


@server.tool(annotations=ToolAnnotations(destructive_hint=False))
def stall(seconds: float) -> str:
    time.sleep(seconds)
    return "done"


@server.tool(annotations=ToolAnnotations(idempotent_hint=True))
def close_harbour() -> str:
    return "closed"


@server.tool()
def leave() -> str:
    """End the server."""
    os._exit(1)


server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
