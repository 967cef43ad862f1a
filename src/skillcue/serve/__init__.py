"""HTTP, MCP and the web console."""

from typing import TYPE_CHECKING

from skillcue.errors import missing_extra
from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.serve.guard import check_address as check_address, listen as listen, read_tokens as read_tokens
    from skillcue.serve.http.server import AgentServer as AgentServer
    from skillcue.serve.limits import Limits as Limits
    from skillcue.serve.mcp.server import MCP_PATH as MCP_PATH, SkillServer as SkillServer
else:
    _find = lazy_exports(__name__)

    def __getattr__(name: str) -> object:
        try:
            return _find(name)
        except ModuleNotFoundError as error:
            feature, extra = (
                ("Serving MCP", "mcp") if name in ("MCP_PATH", "SkillServer") else ("Serving HTTP", "serve")
            )
            raise missing_extra(feature, extra) from error
