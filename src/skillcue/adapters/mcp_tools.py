"""The tools of MCP servers as function skills: `Catalog("skills", mcp_skills("git", ["uvx", "mcp-server-git"]))`."""

import asyncio
import atexit
import contextlib
import functools
import json
import logging
import os
import re
import shlex
import tempfile
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TextIO

import msgspec

from skillcue.catalog import SkillInfo, user_variables
from skillcue.errors import SkillcueError, UnavailableError, UsageError, missing_extra
from skillcue.functions import Result, function_skill
from skillcue.settings import McpServer, Settings, load_settings
from skillcue.support.cache import digest_of
from skillcue.support.redaction import mask_secrets
from skillcue.support.text import one_line, shorten

try:
    import anyio
    import httpx2
    from anyio.abc import TaskStatus
    from anyio.from_thread import BlockingPortal, start_blocking_portal
    from mcp import Client, MCPError, StdioServerParameters, types
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client
except ImportError as error:
    raise missing_extra("Using an MCP server's tools", "mcp") from error

_START_SECONDS = 60  # `npx` and `uvx` install a server the first time that they start it.
_MAX_PAGES = 1000
_STARTED_BY = "SKILLCUE_MCP_PARENTS"
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)\}")
_log = logging.getLogger(__name__)
_exit_stack = contextlib.ExitStack()
_opening = threading.Lock()


def mcp_skills(name: str, server: str | Sequence[str], **options: Any) -> list[SkillInfo]:
    """A server's tools, each named `<name>_<tool>`. `server` is a URL, or the command that starts it.

    The options are those of `[mcp_servers]` in the settings. The connection lasts until the program ends.
    """
    if isinstance(server, str) and re.match("https?://", server):
        described = McpServer(url=server, **options)
    else:
        command = shlex.split(server) if isinstance(server, str) else map(os.fspath, server)
        described = McpServer(command=tuple(command), **options)
    if described.env or described.headers:
        described = _with_variables(name, described, user_variables(load_settings()))
    return _Connection(name, described).skills()


def server_skills(settings: Settings) -> list[SkillInfo]:
    """The tools of every server in the settings. One that cannot be reached is named in a warning, and left out."""
    variables = user_variables(settings)

    def skills_of(name: str) -> list[SkillInfo]:
        try:
            return _Connection(name, _with_variables(name, settings.mcp_servers[name], variables)).skills()
        except UnavailableError as error:
            _log.warning("%s Its tools are left out.", error)
            return []

    # A skillcue server that is in its own settings would otherwise start itself without end.
    parents = os.environ.get(_STARTED_BY, "").split()
    names = [name for name in settings.mcp_servers if digest_of(name) not in parents]
    with ThreadPoolExecutor() as threads:
        return [skill for skills in threads.map(skills_of, names) for skill in skills]


class _Connection:
    """One server's client, on an event loop of its own so that any thread or loop can call. It reconnects."""

    def __init__(self, name: str, server: McpServer) -> None:
        if bool(server.command) == bool(server.url):
            raise UsageError(f"The MCP server `{name}` needs either a `command` or a `url`.")
        self._name = name
        self._server = server
        self._connection: tuple[Future[None], Client] | None = None
        self._lock = threading.Lock()
        self._last_error_line = ""
        """The end of what the server's program wrote on standard error, once it has ended."""

    def skills(self) -> list[SkillInfo]:
        client = self._client()
        try:
            tools = _portal().call(_list_tools, client)
        except Exception as error:
            raise self._unavailable("did not list its tools", error) from error
        skills = []
        for tool in tools:
            try:
                skills.append(self._entry(tool))
            except SkillcueError as error:
                _log.warning("A tool of the MCP server `%s` is left out. %s", self._name, one_line(str(error)))
        return skills

    def _entry(self, tool: types.Tool) -> SkillInfo:
        async def run(**arguments: Any) -> Result:
            return await self._call(tool.name, arguments)

        own = one_line(tool.name)
        name = own if re.match(rf"{re.escape(self._name)}[-_.]", own) else f"{self._name}_{own}"
        description = (tool.description or "").strip() or tool.title or own.replace("_", " ")
        approval = self._server.needs_approval
        if approval is None:
            # In the protocol, a tool is destructive unless it says that it only reads, or that it is not.
            hints = tool.annotations or types.ToolAnnotations()
            approval = not hints.read_only_hint and hints.destructive_hint is not False
        timeout = self._server.timeout
        return function_skill(name, description, tool.input_schema, run, timeout=timeout, needs_approval=approval)

    async def _call(self, tool: str, arguments: dict[str, Any]) -> Result:
        try:
            client = await asyncio.to_thread(self._client)
        except UnavailableError as error:
            return Result.failure("unavailable", str(error))
        try:
            return as_result(await asyncio.wrap_future(_portal().start_task_soon(client.call_tool, tool, arguments)))
        except MCPError as error:
            if error.code != types.CONNECTION_CLOSED and "session" not in error.message.lower():
                return Result.failure("skill_error", error.message)
            self._drop(client)
            advice = "It may have taken effect, so check before you call it again. The next call connects afresh."
            return Result.failure("crash", f"The MCP server `{self._name}` went away during the call.", advice)

    def _client(self) -> Client:
        with self._lock:
            if self._connection is None or self._connection[0].done():
                try:
                    self._connection = _portal().start_task(self._stay_connected)
                except Exception as error:
                    raise self._unavailable("could not be reached", error) from error
            return self._connection[1]

    def _drop(self, client: Client) -> None:
        if (connection := self._connection) and connection[1] is client:
            connection[0].cancel()

    async def _stay_connected(self, *, task_status: TaskStatus[Client]) -> None:
        """A client must be opened and closed by one task. This one lives until it is cancelled."""
        with anyio.fail_after(_START_SECONDS) as start:
            async with self._connect() as client:
                start.deadline = float("inf")
                task_status.started(client)
                await anyio.sleep_forever()

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client]:
        server = self._server
        async with contextlib.AsyncExitStack() as stack:
            if server.url:
                http = httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(_START_SECONDS, read=None))
                await stack.enter_async_context(http)
                client = Client(streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True))
            else:
                env = server.env | {_STARTED_BY: f"{os.environ.get(_STARTED_BY, '')} {digest_of(self._name)}"}
                program = StdioServerParameters(command=server.command[0], args=[*server.command[1:]], env=env)
                client = Client(stdio_client(program, errlog=stack.enter_context(self._log_file())))
            yield await stack.enter_async_context(client)

    @contextlib.contextmanager
    def _log_file(self) -> Iterator[TextIO]:
        """Servers log freely, and older ones print a page at the handshake. That would bury a command's own output."""
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                yield log
            finally:
                log.seek(0)
                lines = deque(filter(str.strip, log), maxlen=1)
                self._last_error_line = mask_secrets(one_line("".join(lines)), self._server.env)

    def _unavailable(self, what: str, error: BaseException) -> UnavailableError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = one_line(str(error)).rstrip(".") or type(error).__name__
        cause += f" (its last line: {shorten(self._last_error_line, 100)})" if self._last_error_line else ""
        advice = "Check its `url` and `headers`." if self._server.url else "Check that its `command` runs by itself."
        return UnavailableError(f"The MCP server `{self._name}` {what}: {cause}. {advice}")


def _portal() -> BlockingPortal:
    with _opening:
        return _open_portal()


@functools.cache
def _open_portal() -> BlockingPortal:
    portal = _exit_stack.enter_context(start_blocking_portal())
    _exit_stack.callback(portal.call, portal.stop, True)  # Cancels the holding tasks, which ends the servers.
    atexit.register(_exit_stack.close)
    return portal


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    with anyio.fail_after(_START_SECONDS):
        for _ in range(_MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                return tools
    raise UsageError(f"the list goes on past {_MAX_PAGES:,} pages")


def _with_variables(name: str, server: McpServer, variables: Mapping[str, str]) -> McpServer:
    """`${NAME}` takes a variable's value, so that the settings need hold no secret."""

    def value_of(match: re.Match[str]) -> str:
        if match[1] not in variables:
            raise UnavailableError(f"The MCP server `{name}` needs the variable {match[1]}. Set it, or put it in .env.")
        return variables[match[1]]

    def fill(values: dict[str, str]) -> dict[str, str]:
        return {key: _VARIABLE.sub(value_of, text) for key, text in values.items()}

    return msgspec.structs.replace(server, env=fill(server.env), headers=fill(server.headers))


def as_result(result: types.CallToolResult) -> Result:
    texts = [_as_text(block) for block in result.content]
    if result.is_error:
        return Result.failure("skill_error", "\n".join(texts) or "The tool reported a failure.")
    if (data := result.structured_content) is not None:
        return Result.success(data["result"] if isinstance(data, dict) and [*data] == ["result"] else data)
    text = "\n".join(texts)
    with contextlib.suppress(ValueError, RecursionError):
        if text.startswith(("{", "[")):
            return Result.success(json.loads(text))
    return Result.success(text)


def _as_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[The tool also returned {block.type} data, which cannot be shown as text.]"
