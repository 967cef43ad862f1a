"""Servers that share a store, one of which is killed."""

import contextlib
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from scripted import Call, ScriptedModel
from serving import eventually, postgres_database, serve_command, serving

from skillcue import skill

TURNS = 4


def echo(request):
    said = [message["content"] for message in request.messages if message["role"] == "user"]
    return " ".join(re.findall(r"say-[\w-]+", " ".join(said)))


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    with postgres_database() if request.param == "postgres" else contextlib.nullcontext("") as url:
        yield {"SKILLCUE_DATABASE": url}


def test_a_replica_killed_in_mid_turn_loses_no_acknowledged_turn(database, write_skill):
    write_skill("notes", "Load when asked to keep a note.")
    doomed_is_busy, killed = threading.Event(), threading.Event()

    def script(request):
        if request.user.startswith("write") and not request.results:
            return Call("write_file", path="note.txt", content="from the first replica")
        if request.user.startswith("read"):
            return request.results[0] if request.results else Call("read_file", path="note.txt")
        if request.user.startswith("say-0-2") and not killed.is_set():  # An even turn, so on the doomed replica.
            doomed_is_busy.set()
            killed.wait(60)
        return echo(request) or "Written."

    def converse(number):
        """Alternate between the replicas, and send a turn again if its answer never came."""
        acknowledged = []
        for turn in range(TURNS):
            body = {"message": f"say-{number}-{turn}", "conversation_id": f"c{number}"}
            try:
                response = replicas[(number + turn) % 2].post("/chat", json=body)
            except httpx.TransportError:
                retried.append(body["message"])
                response = survivor.post("/chat", json=body)
            acknowledged.append(response.raise_for_status().json())
        return acknowledged

    with ScriptedModel(script, delay=0.05) as model, contextlib.ExitStack() as stack:
        pool, retried = stack.enter_context(ThreadPoolExecutor(24)), []
        starting = [serve_command("--model", "m", "--base-url", model.url, env=database) for _ in range(2)]
        doomed, survivor = replicas = list(pool.map(stack.enter_context, starting))
        doomed.post("/chat", json={"message": "write a note", "conversation_id": "files"}).raise_for_status()
        running = [pool.submit(converse, number) for number in range(24)]
        assert doomed_is_busy.wait(60)
        doomed.process.kill()
        doomed.process.wait()
        killed.set()
        for number, conversation in enumerate(running):
            replies, stored = conversation.result(), survivor.get(f"/conversations/c{number}").json()["turns"]
            assert [stored[reply["turn"] - 1]["id"] for reply in replies] == [reply["trace"]["id"] for reply in replies]
            said = [turn["request"] for turn in stored]
            assert [turn["response"] for turn in stored] == [" ".join(said[: n + 1]) for n in range(len(said))]
        assert "say-0-2" in retried
        read = survivor.post("/chat", json={"message": "read the note", "conversation_id": "files"}).json()
    assert "from the first replica" in read["response"]


@skill
def noop() -> str:
    """Load when asked to do nothing."""
    return ""


def test_turns_sent_to_two_replicas_at_once_do_not_interleave(database, monkeypatch):
    monkeypatch.setenv("SKILLCUE_DATABASE", database["SKILLCUE_DATABASE"])
    with ScriptedModel(echo, delay=0.05) as model, serving(noop, model=model) as one, serving(noop, model=model) as two:

        def say(number):
            return (one, two)[number % 2].post("/chat", json={"message": f"say-{number}", "conversation_id": "c"})

        with ThreadPoolExecutor(10) as pool:
            replies = sorted((response.json() for response in pool.map(say, range(10))), key=lambda one: one["turn"])
    assert [len(reply["response"].split()) for reply in replies] == list(range(1, 11))
    assert len(model.requests) == 10


def test_a_server_outlives_the_loss_of_its_postgres_connections(monkeypatch):
    with postgres_database() as url:
        import psycopg
        from sqlalchemy import make_url

        monkeypatch.setenv("SKILLCUE_DATABASE", url)
        name, body = make_url(url).database, {"message": "hello", "conversation_id": "c"}
        with psycopg.connect(url, dbname="postgres", autocommit=True) as admin, serving(noop) as client:
            client.post("/chat", json=body)
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])
            refused, health = client.post("/chat", json=body), client.get("/health")
            assert (refused.status_code, health.status_code) == (503, 503) and name not in health.text
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
            eventually(lambda: client.get("/health").is_success)
            assert client.post("/chat", json=body).json()["turn"] == 2


def test_200_conversations_at_once_lose_no_turn():
    with ScriptedModel(echo, delay=0.2) as model, serving(noop, model=model) as client:

        def converse(number):
            bodies = [{"message": f"say-{number}-{turn}", "conversation_id": f"c{number}"} for turn in range(2)]
            with httpx.Client(base_url=client.base_url, timeout=120, trust_env=False, verify=False) as own:
                return [own.post("/chat", json=body).json()["response"] for body in bodies]

        with ThreadPoolExecutor(200) as pool:
            answers = list(pool.map(converse, range(200)))
        stored = client.get("/conversations", params={"limit": 1000}).json()["conversations"]
    assert answers == [[f"say-{n}-0", f"say-{n}-0 say-{n}-1"] for n in range(200)]
    assert [conversation["turns"] for conversation in stored] == [2] * 200
