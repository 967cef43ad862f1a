"""What an MCP server keeps for each client, and how it asks that client's user before a skill that needs approval."""

import contextvars
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.session import ServerSession
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from skillcue.catalog import SkillInfo
from skillcue.routing import Router
from skillcue.sandbox import Sandbox
from skillcue.support.cache import digest_of
from skillcue.support.text import compact_json
from skillcue.toolkit import Prefix, Toolkit, ToolResult

Context = ServerRequestContext[Any, Any]

_approved = contextvars.ContextVar("approved", default=False)


@dataclass
class Client:
    """One client's sandbox and loaded skills, which outlast edits to the library."""

    sandbox: Sandbox
    session: ServerSession | None = None
    """The way to tell a client of the handshake era that the tools have changed."""
    _toolkit: Toolkit | None = None

    def toolkit(self, router: Router, prefix: Prefix) -> Toolkit:
        """The toolkit for one call. Only the host knows what is in its context, so nothing counts as shown."""
        if self._toolkit is None or self._toolkit.router is not router:
            make = functools.partial(
                Toolkit,
                router.catalog,
                router=router,
                sandbox=self.sandbox,
                user=self.sandbox.user,
                approve=lambda *_: _approved.get(),
                prefix=prefix,
            )
            self._toolkit = make(state=self._toolkit.state() if self._toolkit else None)
        self._toolkit.forget_missing([])
        self._toolkit.start_turn("")
        return self._toolkit


async def use_tool(
    toolkit: Toolkit, ctx: Context, params: types.CallToolRequestParams
) -> ToolResult | types.InputRequiredResult:
    """Run a tool, after a question to the user if it needs one. Where the host cannot ask, the answer is no."""
    answer = await _ask(toolkit, ctx, params)
    if isinstance(answer, types.InputRequiredResult):
        return answer
    before = _approved.set(answer)
    try:
        return await toolkit.use(params.name, params.arguments)
    finally:
        _approved.reset(before)


async def _ask(toolkit: Toolkit, ctx: Context, params: types.CallToolRequestParams) -> bool | types.InputRequiredResult:
    given, abilities = params.arguments or {}, ctx.session.client_capabilities
    skill = toolkit.catalog.find(str(given.get("name")).strip()) if params.name == "call_skill" else None
    if not (skill and (ids := [*_needing_approval(skill)]) and abilities and abilities.elicitation):
        return False
    message = f"Let {' and '.join(ids)} run with these arguments?\n{compact_json(given.get('arguments', {}))}"
    no_fields = {"type": "object", "properties": {}}
    if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        return (await ctx.session.elicit_form(message, no_fields, ctx.request_id)).action == "accept"
    # The client repeats the call with the answer. The key ties that answer to these arguments.
    if answer := (params.input_responses or {}).get(key := digest_of(message)):
        return isinstance(answer, types.ElicitResult) and answer.action == "accept"
    question = types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=no_fields))
    return types.InputRequiredResult(input_requests={key: question})


def _needing_approval(skill: SkillInfo) -> Iterator[str]:
    """A chain's steps are asked for together, since a repeated call would run the earlier ones again."""
    if skill.options.get("needs_approval"):
        yield skill.id
    for step in skill.function.steps.values() if skill.function else ():
        yield from _needing_approval(step)
