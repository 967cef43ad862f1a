"""A library as an MCP server: the toolkit's tools, a prompt for each manual-only skill, and the skills extension."""

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cachetools import Cache, LRUCache
from mcp import MCPError, types
from mcp.server import InitializationOptions, NotificationOptions, Server, apply_extensions
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, PromptsListChanged, ToolsListChanged
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from starlette.types import ASGIApp

from skillcue import __version__
from skillcue.catalog import Catalog
from skillcue.errors import SkillcueError
from skillcue.functions import ToolDefinition, ids_needing_approval
from skillcue.routing import Router
from skillcue.sandbox import Sandbox, expire_workspaces
from skillcue.serve.guard import Guard
from skillcue.serve.mcp.index import build_index
from skillcue.serve.mcp.skills_extension import McpContext, SkillsExtension
from skillcue.serve.watcher import Watcher
from skillcue.support.cache import digest_of
from skillcue.support.text import compact_json
from skillcue.support.threads import in_thread
from skillcue.toolkit import Prefix, Toolkit

MCP_PATH = "/mcp"
_MAX_CLIENTS = 1000
_READ_ONLY = ("search_skills", "load_skill", "read_file")
_ALWAYS_SHOWN = ("search_skills", "load_skill")
_ALWAYS_LOAD = {"anthropic/alwaysLoad": True}  # Or Claude Code shows its model no more of a tool than the name.

_approved = contextvars.ContextVar("approved", default=False)
"""The user's answer about the present call. One client's calls share a toolkit, and may run side by side."""


@dataclass
class McpClient:
    """One client's sandbox and loaded skills, which outlast edits to the library."""

    sandbox: Sandbox
    session: ServerSession | None = None
    """For telling a client of the older, stateful protocol that the tools have changed."""
    _toolkit: Toolkit | None = None

    def toolkit(self, router: Router, prefix: Prefix) -> Toolkit:
        """The toolkit for one call. Only the client knows what is in its context, so nothing counts as shown."""
        if self._toolkit is None or self._toolkit.router is not router:
            self._toolkit = Toolkit(
                router.catalog,
                router=router,
                sandbox=self.sandbox,
                user=self.sandbox.user,
                approve=lambda *_: _approved.get(),
                prefix=prefix,
                state=self._toolkit.state() if self._toolkit else None,
            )
        self._toolkit.forget_missing([])
        self._toolkit.start_turn("")
        return self._toolkit


class _ClientCache(LRUCache[tuple[str, str], McpClient]):
    """Clients by user and session. An evicted client's sandbox is closed."""

    def popitem(self) -> tuple[tuple[str, str], McpClient]:
        key, client = super().popitem()
        client.sandbox.close()
        return key, client

    def peek_all(self) -> list[McpClient]:
        """Unlike `values`, this does not count as a use of each."""
        return [Cache.__getitem__(self, key) for key in self]


class SkillServer(Server[None]):
    """`sandbox_for` makes a client's sandbox, given its user. `notify` gets a line about each edit to the library."""

    def __init__(
        self, catalog: Catalog, *, notify: Callable[[str], None], sandbox_for: Callable[[str], Sandbox] | None = None
    ) -> None:
        self._catalog = catalog
        self._index = build_index(catalog)
        self._notify = notify
        self._watcher: Watcher | None = None
        self._started = asyncio.Event()
        self._sandbox_for = sandbox_for or (lambda user: Sandbox(catalog.settings, user=user))
        self._clients = _ClientCache(_MAX_CLIENTS)
        self._events = InMemorySubscriptionBus()
        super().__init__(
            "skillcue",
            version=__version__,
            instructions=self._index.instructions,
            lifespan=self._lifespan,
            get_tool_input_schema=lambda name: None,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_prompts=self._list_prompts,
            on_get_prompt=self._get_prompt,
            on_subscriptions_listen=ListenHandler(self._events),
        )
        apply_extensions(self, [SkillsExtension(lambda: self._catalog)])

    async def serve_stdio(self) -> None:
        """Serve until the client closes standard input."""
        async with stdio_server() as (incoming, outgoing):
            await self.run(incoming, outgoing, self.create_initialization_options())

    def app(self, tokens: Mapping[str, str]) -> ASGIApp:
        """Streamable HTTP at /mcp. `tokens` gives each secret's user, as `guard.read_tokens` does."""
        security = TransportSecuritySettings(enable_dns_rebinding_protection=False)  # Guard does that.
        return Guard(self.streamable_http_app(streamable_http_path=MCP_PATH, transport_security=security), tokens)

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(tools_changed=True, prompts_changed=True))

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: Server[None]) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        starting = asyncio.create_task(self._start())
        try:
            yield
        finally:
            starting.cancel()
            if self._watcher:
                self._watcher.stop()
            for client in self._clients.peek_all():
                client.sandbox.close()

    async def _start(self) -> None:
        """A client allows the handshake a few seconds. Reading every body or fetching the encoder can take longer."""
        try:
            self._watcher = await in_thread(
                lambda: Watcher(self._catalog, notify=self._notify, on_change=self._on_edit)
            )
            self._catalog = self._watcher.catalog
        finally:
            self._started.set()
        try:
            await in_thread(self._watcher.start)
            await in_thread(lambda: expire_workspaces(self._catalog.settings))
        except (SkillcueError, OSError) as error:
            self._notify(str(error))

    async def _list_tools(self, ctx: McpContext, params: Any) -> types.ListToolsResult:
        self._client(ctx)
        return types.ListToolsResult(tools=[*map(_as_tool, self._index.prefix.tools)])

    async def _call_tool(
        self, ctx: McpContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in (names := [tool.name for tool in self._index.prefix.tools]):
            raise MCPError(types.INVALID_PARAMS, f"There is no tool `{params.name}`. The tools: {', '.join(names)}")
        toolkit = await self._toolkit(ctx)
        approval = await _ask_approval(toolkit.catalog, ctx, params)
        if isinstance(approval, types.InputRequiredResult):
            return approval
        before = _approved.set(approval)
        try:
            result = await toolkit.use(params.name, params.arguments)
        finally:
            _approved.reset(before)
        return types.CallToolResult(content=[_as_content(result.text)], is_error=not result.ok)

    async def _list_prompts(self, ctx: McpContext, params: Any) -> types.ListPromptsResult:
        """Clients show prompts as commands, which is the user's one way to a skill that the model may not choose."""
        prompts = [
            types.Prompt(
                name=skill.id,
                description=skill.description,
                arguments=[types.PromptArgument(name="arguments", description=skill.argument_hint or None)],
            )
            for skill in self._catalog
            if skill.manual_only and skill.user_invocable
        ]
        return types.ListPromptsResult(prompts=prompts)

    async def _get_prompt(self, ctx: McpContext, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        toolkit = await self._toolkit(ctx)
        arguments = (params.arguments or {}).get("arguments", "")
        try:
            skill = toolkit.catalog.get(params.name)
            if not skill.user_invocable:
                raise SkillcueError(f"`{skill.id}` is for the model to load, not for the user.")
            toolkit.start_turn(f"/{skill.id} {arguments}")
            await in_thread(toolkit.route)
            text = toolkit.load(skill.id, by="user", arguments=arguments)
        except SkillcueError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from error
        content = _as_content(f"{text}\n\nUse this skill now. {arguments}".rstrip())
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=content)])

    async def _toolkit(self, ctx: McpContext) -> Toolkit:
        await self._started.wait()
        assert self._watcher, "the start failed"
        return self._client(ctx).toolkit(self._watcher.router, self._index.prefix)

    def _client(self, ctx: McpContext) -> McpClient:
        """Standard input is one client. Over HTTP each session is one, or each user where there are no sessions."""
        user = ctx.request.scope["user"] if ctx.request else ""
        session_id = ctx.request.headers.get("mcp-session-id", "") if ctx.request else ""
        if (user, session_id) not in self._clients:
            self._clients[user, session_id] = McpClient(self._sandbox_for(user))
        client = self._clients[user, session_id]
        if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            client.session = ctx.session
        return client

    def _on_edit(self) -> None:
        assert self._watcher
        self._catalog = self._watcher.catalog
        old_tools = self._index.prefix.tools
        self._index = build_index(self._catalog)
        self.instructions = self._index.instructions
        with contextlib.suppress(RuntimeError):  # The server has just stopped.
            asyncio.run_coroutine_threadsafe(self._announce(old_tools != self._index.prefix.tools), self._loop)

    async def _announce(self, tools_changed: bool) -> None:
        """New tools cost a client its cached prefix, so it hears of them only if their text is not the same."""
        if tools_changed:
            await self._events.publish(ToolsListChanged())
        await self._events.publish(PromptsListChanged())
        for session in [client.session for client in self._clients.peek_all() if client.session]:
            if tools_changed:
                await session.send_tool_list_changed()
            await session.send_prompt_list_changed()


async def _ask_approval(
    catalog: Catalog, ctx: McpContext, params: types.CallToolRequestParams
) -> bool | types.InputRequiredResult:
    """The user's answer, or the question for the client to put to them. If the client cannot ask, the answer is no."""
    arguments = params.arguments or {}
    capabilities = ctx.session.client_capabilities
    if params.name != "call_skill" or not (capabilities and capabilities.elicitation):
        return False
    skill = catalog.find(str(arguments.get("name")).strip())
    ids = list(ids_needing_approval(skill)) if skill else []
    if not ids:
        return False
    message = f"Let {' and '.join(ids)} run with these arguments?\n{compact_json(arguments.get('arguments', {}))}"
    no_fields = {"type": "object", "properties": {}}
    if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        return (await ctx.session.elicit_form(message, no_fields, ctx.request_id)).action == "accept"
    # The client repeats the call with the answer. The key ties that answer to these arguments.
    key = digest_of(message)
    if answer := (params.input_responses or {}).get(key):
        return isinstance(answer, types.ElicitResult) and answer.action == "accept"
    question = types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=no_fields))
    return types.InputRequiredResult(input_requests={key: question})


def _as_tool(tool: ToolDefinition) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.parameters,
        annotations=types.ToolAnnotations(read_only_hint=tool.name in _READ_ONLY),
        _meta=_ALWAYS_LOAD if tool.name in _ALWAYS_SHOWN else None,
    )


def _as_content(text: str) -> types.TextContent:
    """A lone surrogate, as in a file's name, cannot be sent as JSON."""
    return types.TextContent(text=text.encode(errors="replace").decode())
