"""A library as an MCP server: the toolkit's tools, a prompt for each manual-only skill, and the skills extension."""

import asyncio
import contextlib
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from mcp import MCPError, types
from mcp.server import InitializationOptions, NotificationOptions, Server, apply_extensions
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, PromptsListChanged, ToolsListChanged
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from starlette.types import ASGIApp

from skillcue import __version__
from skillcue.catalog import Catalog
from skillcue.errors import SkillcueError
from skillcue.functions import ToolDefinition
from skillcue.sandbox import Sandbox, expire_workspaces
from skillcue.serve.guard import Guard
from skillcue.serve.mcp_clients import Client, Context, use_tool
from skillcue.serve.mcp_index import host_index
from skillcue.serve.mcp_skills import SkillFiles
from skillcue.serve.watcher import Watcher
from skillcue.support.threads import in_thread
from skillcue.toolkit import Toolkit, ToolResult

PATH = "/mcp"
_CLIENTS_KEPT = 1000
_READ_ONLY = ("search_skills", "load_skill", "read_file")
_ALWAYS_SHOWN = ("search_skills", "load_skill")
_ALWAYS_LOAD = {"anthropic/alwaysLoad": True}  # Or Claude Code shows its model no more of a tool than the name.


class SkillServer(Server[None]):
    """`sandbox_for` makes a client's sandbox, given its user. `notify` gets a line about each edit to the library."""

    def __init__(
        self, catalog: Catalog, *, notify: Callable[[str], None], sandbox_for: Callable[[str], Sandbox] | None = None
    ) -> None:
        self._catalog, self._index, self._notify = catalog, host_index(catalog), notify
        self._watcher: Watcher | None = None
        self._started = asyncio.Event()
        self._sandbox_for = sandbox_for or (lambda user: Sandbox(catalog.settings, user=user))
        self._clients: OrderedDict[tuple[str, str], Client] = OrderedDict()
        self._events = InMemorySubscriptionBus()
        super().__init__(
            "skillcue",
            version=__version__,
            instructions=self._index.instructions,
            lifespan=self._running,
            get_tool_input_schema=lambda name: None,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_prompts=self._list_prompts,
            on_get_prompt=self._get_prompt,
            on_subscriptions_listen=ListenHandler(self._events),
        )
        apply_extensions(self, [SkillFiles(lambda: self._catalog)])

    async def serve_stdio(self) -> None:
        """Serve until the host closes standard input."""
        async with stdio_server() as (reading, writing):
            await self.run(reading, writing, self.create_initialization_options())

    def app(self, tokens: Mapping[str, str]) -> ASGIApp:
        """Streamable HTTP at /mcp. `tokens` gives each secret's user, as `guard.read_tokens` does."""
        left_to_our_guard = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        return Guard(self.streamable_http_app(streamable_http_path=PATH, transport_security=left_to_our_guard), tokens)

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(tools_changed=True, prompts_changed=True))

    @contextlib.asynccontextmanager
    async def _running(self, _: Server[None]) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        starting = asyncio.create_task(self._start())
        try:
            yield
        finally:
            starting.cancel()
            if self._watcher:
                self._watcher.stop()
            for client in self._clients.values():
                client.sandbox.close()

    async def _start(self) -> None:
        """A host allows the handshake a few seconds. Reading every body or fetching the encoder can take longer."""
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

    async def _list_tools(self, ctx: Context, params: Any) -> types.ListToolsResult:
        self._client(ctx)
        return types.ListToolsResult(tools=[*map(_as_tool, self._index.prefix.tools)])

    async def _call_tool(
        self, ctx: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in (names := [tool.name for tool in self._index.prefix.tools]):
            raise MCPError(types.INVALID_PARAMS, f"There is no tool `{params.name}`. The tools: {', '.join(names)}")
        output = await use_tool(await self._toolkit(ctx), ctx, params)
        if not isinstance(output, ToolResult):
            return output
        return types.CallToolResult(content=[_as_content(output.text)], is_error=not output.ok)

    async def _list_prompts(self, ctx: Context, params: Any) -> types.ListPromptsResult:
        """Hosts show prompts as commands, which is the user's one way to a skill that the model may not choose."""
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

    async def _get_prompt(self, ctx: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        toolkit, arguments = await self._toolkit(ctx), (params.arguments or {}).get("arguments", "")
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

    async def _toolkit(self, ctx: Context) -> Toolkit:
        await self._started.wait()
        assert self._watcher, "the start failed"
        return self._client(ctx).toolkit(self._watcher.router, self._index.prefix)

    def _client(self, ctx: Context) -> Client:
        """Standard input is one client. Over HTTP each session is one, or each user where there are no sessions."""
        key = (ctx.request.scope["user"], ctx.request.headers.get("mcp-session-id", "")) if ctx.request else ("", "")
        client = self._clients[key] = self._clients.get(key) or Client(self._sandbox_for(key[0]))
        self._clients.move_to_end(key)
        if len(self._clients) > _CLIENTS_KEPT:
            self._clients.popitem(last=False)[1].sandbox.close()
        if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            client.session = ctx.session
        return client

    def _on_edit(self) -> None:
        assert self._watcher
        self._catalog = self._watcher.catalog
        old, self._index = self._index, host_index(self._catalog)
        self.instructions = self._index.instructions
        with contextlib.suppress(RuntimeError):  # The server has just stopped.
            asyncio.run_coroutine_threadsafe(self._announce(old.prefix.tools != self._index.prefix.tools), self._loop)

    async def _announce(self, tools_changed: bool) -> None:
        """New tools cost a host its cached prefix, so it hears of them only if their text is not the same."""
        for event in (ToolsListChanged(), PromptsListChanged()) if tools_changed else (PromptsListChanged(),):
            await self._events.publish(event)
        for session in [client.session for client in self._clients.values() if client.session]:
            if tools_changed:
                await session.send_tool_list_changed()
            await session.send_prompt_list_changed()


def _as_tool(tool: ToolDefinition) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.parameters,
        annotations=types.ToolAnnotations(read_only_hint=tool.name in _READ_ONLY),
        _meta=_ALWAYS_LOAD if tool.name in _ALWAYS_SHOWN else None,
    )


def _as_content(text: str) -> types.TextContent:
    """Half a character, as in a file's name, cannot be sent as JSON."""
    return types.TextContent(text=text.encode(errors="replace").decode())
