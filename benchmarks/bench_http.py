"""The HTTP server: 200 conversations at once beside a bare agent, and each endpoint at three sizes of library."""

import asyncio
import contextlib
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import SKILLCUE, Bench, Row, run_process
from http_load import MODEL_SECONDS, USE_A_TOOL, Connection, Server, converse, started

from skillcue import Catalog

CONVERSATIONS, TURNS, ROUNDS = 200, 2, 3
GOAL = 1 / 1.2
PEER = "bare pydantic-ai"
HERE = Path(__file__).parent
_TOOLS = '''
from skillcue import skill

@skill
def add(a: int, b: int) -> int:
    """Load when someone asks for the sum of two whole numbers."""
    return a + b
'''


def measure(bench: Bench) -> Iterator[Row]:
    # Each request is made unique, so that no cache can answer it.
    queries = itertools.cycle(row["query"] for row in bench.rows_of("nvidia"))
    requests = (f"{query} (ticket {number})" for number, query in enumerate(queries))
    for with_tool in (False, True):
        yield from under_load(bench, requests, with_tool=with_tool)
    for size in (20, 1649) if bench.quick else (20, 1649, 16_000):
        yield from endpoints(bench, size, requests)


@contextlib.contextmanager
def serving(library: Path, model: Server) -> Iterator[Server]:
    """`skillcue serve` with its defaults, on a warm index and an empty SQLite store."""
    with tempfile.TemporaryDirectory() as folder:
        (tools := Path(folder, "tools.py")).write_text(_TOOLS)
        shared = ["--skills", library, "--tools", tools, "--json"]
        environment = os.environ | {"SKILLCUE_DATABASE": str(Path(folder, "store.db"))}
        run_process([SKILLCUE, "run", "Build the index and the store", *shared], env=environment)
        command = [SKILLCUE, "serve", "--port", 0, "--model", "scripted", "--base-url", model.url, *shared]
        with started(*command, env=environment) as server:
            yield server


def under_load(bench: Bench, requests: Iterator[str], *, with_tool: bool) -> Iterator[Row]:
    """With a tool, the model loads a skill in each turn, and the bare agent's one tool returns a median skill."""
    library = bench.library(1649)
    median = sorted(Catalog(library), key=lambda entry: os.path.getsize(entry.path))[1649 // 2]
    job, waited = ("a turn that loads a skill", 2 * MODEL_SECONDS) if with_tool else ("a plain turn", MODEL_SECONDS)

    def hold(server: Server, count: int, turns: int) -> tuple[float, float, float]:
        suffix = f" {USE_A_TOOL}" * with_tool
        conversations, cpu = [[next(requests) + suffix for _ in range(turns)] for _ in range(count)], server.cpu_seconds
        seconds, each = asyncio.run(converse(server.url, conversations))
        return seconds, statistics.median(each), (server.cpu_seconds - cpu) / len(each)

    def in_turns(count: int, turns: int) -> list[list[float]]:
        rounds = [[hold(server, count, turns) for server in (ours, bare)] for _ in range(ROUNDS)]
        return [list(map(statistics.median, zip(*own, strict=True))) for own in zip(*rounds, strict=True)]

    with (
        started(sys.executable, HERE / "http_load.py", median.id) as model,
        started(sys.executable, HERE / "peer_http.py", model.url, *[median.path] * with_tool) as bare,
        serving(library, model) as ours,
    ):
        for server in (ours, bare):
            hold(server, 20, 1)
        (_, alone, _), (_, bare_alone, _) = in_turns(1, TURNS)
        yield Row(f"{job}, alone", alone, bare_alone, PEER, GOAL)
        yield Row(f"{job}, alone: added to the model's time", alone - waited, bare_alone - waited, PEER)
        for count in (20, CONVERSATIONS):
            (seconds, latency, cpu), (bare_seconds, bare_latency, bare_cpu) = in_turns(count, TURNS)
            yield Row(f"{job}, {count} conversations: median", latency, bare_latency, PEER, GOAL)
        turns = CONVERSATIONS * TURNS
        name = f"{job}, {CONVERSATIONS} conversations: {turns} turns ({turns / seconds:.0f} a second)"
        yield Row(name, seconds, bare_seconds, f"{PEER} ({turns / bare_seconds:.0f} a second)", GOAL, "s", ours.peak_mb)
        yield Row(f"{job}, {CONVERSATIONS} conversations: the server's CPU for each", cpu, bare_cpu, PEER)


def endpoints(bench: Bench, size: int, requests: Iterator[str]) -> Iterator[Row]:
    library = bench.to_index(size)
    ids = itertools.cycle(entry.id for entry in Catalog(library))
    with started(sys.executable, HERE / "http_load.py", "") as model, serving(library, model) as server:
        yield Row(f"{size:,} skills: start, to the first request", server.start_seconds, peak_mb=server.peak_mb)
        timings = asyncio.run(_time_endpoints(server, requests, ids, library))
        yield from (Row(f"{size:,} skills: {name}", seconds, peak_mb=peak) for name, seconds, peak in timings)


async def _time_endpoints(server: Server, requests: Iterator[str], ids: Iterator[str], library: Path) -> list[tuple]:
    connection, timings = await Connection().open(server.url), []

    async def timed(name: str, calls: list[tuple], less: float = 0) -> list[bytes]:
        seconds, answers = [], []
        for call in calls:
            began = time.perf_counter()
            answers.append(await connection.send(*call))
            seconds.append(time.perf_counter() - began - less)
        timings.append((name + ", less the model's time" * bool(less), statistics.median(seconds), server.peak_mb))
        return answers

    def posts(path: str, body, count: int = 15) -> list[tuple]:
        return [("POST", path, body()) for _ in range(count)]

    for path in ("/health", "/openapi.json", "/v1/models", "/skills"):
        await timed(f"GET {path}", [("GET", path)] * 15)
    await timed("POST /route", posts("/route", lambda: {"request": next(requests)}, 100))
    await timed("POST /load", posts("/load", lambda: {"id": next(ids)}))
    await timed("POST /search", posts("/search", lambda: {"query": next(requests), "within": next(ids)}))
    await timed("POST /call", posts("/call", lambda: {"id": "add", "arguments": {"a": 1, "b": 2}}))
    path, less = "/v1/chat/completions", MODEL_SECONDS
    await timed(
        f"POST {path}", posts(path, lambda: {"messages": [{"role": "user", "content": next(requests)}]}, 5), less
    )
    await timed("POST /chat, streamed", posts("/chat", lambda: {"message": next(requests), "stream": True}, 5), less)
    chats = posts("/chat", lambda: {"message": next(requests), "files": {"a.txt": "aGVsbG8="}}, 5)
    replies = list(map(json.loads, await timed("POST /chat, with a file", chats, less)))
    for path in ("/conversations", "/traces"):
        await timed(f"GET {path}", [("GET", path)] * 15)
    await timed("GET /traces/ID", [("GET", f"/traces/{reply['trace']['id']}") for reply in replies])
    stored = [f"/conversations/{reply['conversation_id']}" for reply in replies]
    await timed("GET /conversations/ID", [("GET", path) for path in stored])
    await timed("GET /conversations/ID/file", [("GET", f"{path}/file?path=a.txt") for path in stored])
    await timed("DELETE /conversations/ID", [("DELETE", path) for path in stored])
    timings.append(("an edit, until it is served", await _time_an_edit(connection, library, next(ids)), server.peak_mb))
    connection.close()
    return timings


async def _time_an_edit(connection: Connection, library: Path, id: str) -> float:
    file, mark = Path(Catalog(library).get(id).path), os.urandom(8).hex().encode()
    original, began = file.read_bytes(), time.perf_counter()
    try:
        file.write_bytes(original + b"\n" + mark)
        async with asyncio.timeout(120):
            while mark not in await connection.send("POST", "/load", {"id": id}):
                await asyncio.sleep(0.02)
        return time.perf_counter() - began
    finally:
        file.write_bytes(original)
