"""Each MCP tool's round trip on stdio with the official client, and the start beside the SDK's own skills server."""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness import SKILLCUE, Bench, Row
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.extensions.skills.client import SkillsClientExtension

from skillcue import Catalog, Router
from skillcue.functions import module_skills
from skillcue.support.text import estimate_tokens
from skillcue.toolkit.index import index_tokens

CALLS = 30
FUNCTION = '''
from skillcue import skill

@skill
def add(first: int, second: int) -> int:
    """Load to add two whole numbers."""
    return first + second
'''
# Skills(folder) refuses a whole library over one skill outside the format, so those are left out for it beforehand.
PEER = """
import sys
from mcp.extensions.skills.server import Skills
from mcp.server import MCPServer
MCPServer("peer", extensions=[Skills(*open(sys.argv[1]).read().splitlines())]).run()
"""


def measure(bench: Bench) -> Iterator[Row]:
    (tools := bench.scratch / "mcp_function.py").write_text(FUNCTION)
    requests = [row["query"] for row in bench.rows_of("toole")[:CALLS]]
    for size in (20, 1649, *(() if bench.quick else (16_000,))):
        yield from asyncio.run(_rows(bench.to_index(size), tools, requests))


async def _rows(library: Path, tools: Path, requests: list[str]) -> list[Row]:
    catalog = Catalog(library)
    Router(Catalog(library, module_skills(str(tools)))).prepare().route("Build the index, and fetch the encoder.")
    ids, size = [entry.id for entry in catalog if not entry.manual_only][:CALLS], f"{len(catalog):,} skills"
    ours = [SKILLCUE, "mcp", "--skills", library, "--tools", tools]
    names_differ = len({entry.name for entry in catalog}) == len(catalog)  # The SDK's server needs that.
    peers = [_peer(catalog, tools.with_name("accepted"))] if names_differ else []
    starts = [[await _start(command) for command in (ours, *peers)] for _ in range(3)]
    start, peer_start, *_ = [*map(statistics.median, zip(*starts, strict=True)), None]
    rows = [Row(f"Start and handshake, {size}", start, peer_start, "SDK's Skills(folder)")]
    calls = {
        "search_skills": [{"query": request} for request in requests],
        "load_skill": [{"name": id} for id in ids],
        "search_skills within": [{"query": "how to start", "within": id} for id in ids],
        "read_file": [{"path": f"{id}/SKILL.md"} for id in ids],
        "call_skill": [{"name": "add", "arguments": {"first": n, "second": 1}} for n in range(CALLS)],
        "write_file": [{"path": f"{n}.txt", "content": "text " * 200} for n in range(CALLS)],
        "execute_shell_command": [{"command": "true"}] * 10,
    }
    async with _client(ours) as client:
        told = (client.instructions or "") + (await client.list_tools()).model_dump_json(exclude_none=True)
        await client.call_tool("search_skills", {"query": "Wait for the index to open."})
        for job, arguments in calls.items():
            seconds = [await _timed(client, job.split()[0], given) for given in arguments]
            rows.append(Row(f"{job}, {size}", statistics.median(seconds), peak_mb=_peak_mb()))
        began = time.perf_counter()
        await client.extension(SkillsClientExtension).list_skills()
        rows.append(Row(f"skills/list, every page, {size}", time.perf_counter() - began, peak_mb=_peak_mb()))
    listing = sum(map(index_tokens, catalog))
    return [
        *rows,
        Row(f"Instructions and tools, {size}", estimate_tokens(told), listing, "every description", unit="tokens"),
    ]


def _peer(catalog: Catalog, list_file: Path) -> list[object]:
    from mcp.extensions.skills.catalog import SkillCatalog

    accepted = []
    for entry in catalog:
        try:
            SkillCatalog(entry.folder)
        except ValueError:
            continue
        accepted.append(str(entry.folder))
    list_file.write_text("\n".join(accepted))
    return [sys.executable, "-c", PEER, list_file]


def _client(command: list[object]) -> Client:
    program, *words = map(str, command)
    server = StdioServerParameters(command=program, args=words, env=dict(os.environ))
    return Client(stdio_client(server, errlog=subprocess.DEVNULL), mode="legacy", extensions=[SkillsClientExtension()])


async def _start(command: list[object]) -> float:
    began = time.perf_counter()
    async with _client(command):
        return time.perf_counter() - began


async def _timed(client: Client, tool: str, arguments: dict) -> float:
    began = time.perf_counter()
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        raise RuntimeError(result.content[0].text)
    return time.perf_counter() - began


def _peak_mb() -> float:
    """The server's peak so far, as Linux counts it."""
    import psutil

    [server] = [child for child in psutil.Process().children() if "mcp" in child.cmdline()]
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
