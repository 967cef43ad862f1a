"""Real servers on loopback ports, in a thread of the test or as a process of their own."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import Future

import httpx
import pytest

from skillcue import AgentServer


@contextlib.contextmanager
def serving(*sources, model=None, **options):
    """An AgentServer on a ScriptedModel, as an httpx client. The server is the client's `server`."""
    server = AgentServer(model and model.url, model=model and "scripted", **options).load_skills(*sources)
    ready = Future()

    def serve():
        try:
            server.start(0, on_ready=lambda url, _: ready.set_result(url))
        except Exception as error:
            ready.set_exception(error)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        with httpx.Client(base_url=ready.result(300), timeout=60, trust_env=False) as client:
            client.server = server
            yield client
    finally:
        server.stop()
        thread.join(60)


@contextlib.contextmanager
def serve_command(*words, env=None):
    """`skillcue serve`, as an httpx client. The process is the client's `process`."""
    command = [sys.executable, "-m", "skillcue", "serve", "--port", "0", "--json", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | (env or {})) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                client.process = process
                yield client
        finally:
            process.kill()


@contextlib.contextmanager
def postgres_database():
    """The URL of an empty database on the server that SKILLCUE_TEST_POSTGRES names."""
    if not (url := os.environ.get("SKILLCUE_TEST_POSTGRES")):
        pytest.skip("SKILLCUE_TEST_POSTGRES names no Postgres server")
    psycopg = pytest.importorskip("psycopg")
    from sqlalchemy import make_url

    name = f"skillcue_test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield make_url(url).set(database=name).render_as_string(hide_password=False)
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def eventually(condition, seconds=30):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return value


def events_of(response):
    """The name and the data of each server-sent event."""
    name = ""
    for line in response.iter_lines():
        if line.startswith("event: "):
            name = line.removeprefix("event: ")
        elif line.startswith("data: "):
            yield name, json.loads(line.removeprefix("data: "))
