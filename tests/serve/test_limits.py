import asyncio
import contextlib
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from scripted import Call, ScriptedModel
from serving import eventually, serve_command, serving

from skillcue import skill
from skillcue.serve.limits import Limits


@pytest.fixture
def gate():
    """A skill that lasts until `gate.open` is set, and counts its calls."""

    @skill
    async def wait() -> str:
        """Load when asked to wait."""
        wait.entered += 1
        try:
            while not wait.open.is_set():
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            wait.cancelled += 1
            raise
        return "over"

    wait.open, wait.entered, wait.cancelled = threading.Event(), 0, 0
    yield wait
    wait.open.set()


def waits_if_asked(request):
    return Call("wait") if request.user.startswith("wait") and not request.results else "Done."


@contextlib.contextmanager
def hanging_up(client, path, body):
    """Send a request, and hang up at the end of the block."""
    data = json.dumps(body).encode()
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n".encode())
        connection.sendall(data)
        yield


def test_a_body_past_the_limit_gets_413_whether_or_not_it_gives_its_length(gate):
    with serving(gate, limits=Limits(body_mb=1)) as client:
        assert client.post("/load", json={"id": "wait", "arguments": "x" * 1_000_000}).status_code == 200
        for content in (b" " * 1_100_000, iter([b" " * 100_000] * 11)):
            response = client.post("/chat", content=content)
            assert (response.status_code, response.json()["error"]["type"]) == (413, "too_large")


def test_requests_wait_in_a_bounded_queue_and_the_rest_get_429(gate):
    with serving(gate, limits=Limits(requests=2, queue=1)) as client, ThreadPoolExecutor(5) as pool:
        calls = [pool.submit(client.post, "/call", json={"id": "wait"}) for _ in range(5)]
        eventually(lambda: sum(call.done() for call in calls) == 2 and gate.entered >= 2)
        assert (gate.entered, client.get("/health").status_code) == (2, 200)
        gate.open.set()
        answers = sorted((call.result().status_code, call.result().headers.get("retry-after")) for call in calls)
        assert answers == [(200, None)] * 3 + [(429, "1")] * 2
        assert client.get("/skills").status_code == 200


def test_callers_without_a_token_take_no_place_in_the_queue(gate):
    secret, unfinished = "s" * 20, b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
    with serving(gate, tokens={"ana": secret}, limits=Limits(requests=1, queue=0)) as client:
        with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=20) as stranger:
            stranger.sendall(unfinished)
            assert stranger.recv(12) == b"HTTP/1.1 200"
            assert client.get("/skills", headers={"authorization": f"Bearer {secret}"}).status_code == 200
        assert client.get("/openapi.json").json()["security"] == [{"token": []}]


def test_one_conversation_cannot_fill_the_queue(gate):
    with ScriptedModel(waits_if_asked) as model, serving(gate, model=model) as client, ThreadPoolExecutor(17) as pool:
        turns = [pool.submit(client.post, "/chat", json={"message": "wait", "conversation_id": "c"}) for _ in range(17)]
        eventually(lambda: any(turn.done() for turn in turns))
        assert client.post("/chat", json={"message": "hello"}).status_code == 200
        gate.open.set()
        assert sorted(turn.result().status_code for turn in turns) == [200] * 16 + [429]


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_cancels_its_turn_and_frees_the_conversation(gate, stream):
    with ScriptedModel(waits_if_asked) as model, serving(gate, model=model) as client:
        with hanging_up(client, "/chat", {"message": "wait", "conversation_id": "c", "stream": stream}):
            eventually(lambda: gate.entered)
        eventually(lambda: gate.cancelled)
        assert client.post("/chat", json={"message": "hello", "conversation_id": "c"}).json()["turn"] == 1
        assert [turn["trace"]["stop"] for turn in client.get("/traces").json()["traces"]] == ["done", "error"]
    assert len(model.requests) == 2


def test_commands_are_bounded_and_end_when_their_client_hangs_up(write_skill):
    write_skill("shell", "Load when asked to run something.")

    def sleepers():
        found = []
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found += [child] if child.cmdline() == ["sleep", "47"] else []
        return len(found)

    model = ScriptedModel(lambda _: Call("execute_shell_command", command="sleep 47"))
    with model, serving("skills", model=model, limits=Limits(sandboxes=2)) as client:
        with contextlib.ExitStack() as clients:
            for _ in range(40):  # More than asyncio's own pool has threads.
                clients.enter_context(hanging_up(client, "/chat", {"message": "Run it"}))
            eventually(lambda: len(model.requests) == 40 and sleepers() >= 2)
            time.sleep(0.3)
            assert sleepers() == 2
        eventually(lambda: sleepers() == 0, seconds=20)


def test_sigterm_lets_a_turn_finish_and_takes_no_more(write_skill):
    write_skill("notes")
    go_on = threading.Event()

    def refused(client):
        with contextlib.suppress(httpx.TransportError):
            return not client.get("/health")
        return True

    model = ScriptedModel(lambda _: go_on.wait(30) and "Finished.")
    with model, serve_command("--model", "m", "--base-url", model.url) as client, ThreadPoolExecutor() as pool:
        turn = pool.submit(client.post, "/chat", json={"message": "hello"})
        eventually(lambda: model.requests)
        client.process.terminate()
        eventually(lambda: refused(client))
        go_on.set()
        assert turn.result().json()["response"] == "Finished."
        client.process.wait(30)


def test_a_turn_that_outlasts_the_drain_is_ended_and_its_conversation_freed(gate):
    body = {"message": "wait", "conversation_id": "c"}
    with ScriptedModel(waits_if_asked) as model, ThreadPoolExecutor() as pool:
        with serving(gate, model=model, limits=Limits(drain_seconds=1)) as client:
            turn = pool.submit(client.post, "/chat", json=body)
            eventually(lambda: gate.entered)
            client.server.stop()
            assert (turn.result().status_code, turn.result().json()["error"]["type"]) == (503, "shutting_down")
        assert gate.cancelled == 1
        with serving(gate, model=model) as client:
            assert client.post("/chat", json=body | {"message": "hello"}, timeout=5).json()["turn"] == 1
