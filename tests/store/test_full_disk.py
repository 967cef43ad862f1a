"""A store that cannot be written says so, and deleting is the way back."""

import contextlib
import errno
import os
import subprocess

import pytest
from scripted import Call, ScriptedModel
from serving import postgres_database, serving

from skillcue.errors import UnavailableError
from skillcue.settings import load_settings
from skillcue.store import Store
from skillcue.toolkit import Trace

TOKENS = {"ana": "the-first-users-secret", "bo": "the-second-users-secret"}


@pytest.fixture
def home(tmp_path, monkeypatch, write_skill):
    """A home folder on a disk of 16 MB."""
    write_skill("notes", "Load when asked to keep a note.")
    (home := tmp_path / "small").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", home], capture_output=True).returncode:
        pytest.skip("mounting a small tmpfs needs root")
    try:
        (home / "skillcue.toml").write_text('encoder = "words"\n')
        monkeypatch.setenv("SKILLCUE_HOME", str(home))
        yield home
    finally:
        subprocess.run(["umount", "--lazy", home], check=True)


def fill(path):
    with pytest.raises(OSError) as failure, open(path, "ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
    assert failure.value.errno == errno.ENOSPC


def add_turn(store, id, text="hello"):
    store.save_turn(store.lease(id), {"said": text}, Trace(text), text, release=True)


def test_a_server_is_unhealthy_on_a_full_disk_until_the_conversation_that_filled_it_is_deleted(home):
    def send(user, method, path, **body):
        return client.request(method, path, json=body or None, headers={"authorization": f"Bearer {TOKENS[user]}"})

    script = [Call("write_file", path="big.txt", content="x"), "Written.", "Hello.", "Hello again."]
    with ScriptedModel(script) as model, serving("skills", model=model, tokens=TOKENS) as client:
        (big,) = send("ana", "POST", "/chat", message="Write.", conversation_id="big").json()["files"]
        send("bo", "POST", "/chat", message="Hello.", conversation_id="small")
        assert client.get("/health").status_code == 200
        fill(big)
        health = client.get("/health")
        assert health.status_code == 503 and str(home) not in health.text
        assert send("bo", "POST", "/chat", message="Hello?").status_code == 503
        assert len(model.requests) == 3
        assert send("bo", "DELETE", "/conversations/small").status_code == 204
        fill(big)
        assert send("ana", "DELETE", "/conversations/big").status_code == 204
        assert client.get("/health").status_code == 200
        assert send("bo", "POST", "/chat", message="Hello?").json()["response"] == "Hello again."
        assert [turn["request"] for turn in send("bo", "GET", "/traces").json()["traces"]] == ["Hello?"]


def test_the_command_lists_and_deletes_on_a_full_disk(home, cli):
    with Store(load_settings()) as store:
        add_turn(store, "small")
        add_turn(store, "large", os.urandom(800_000).hex())
    fill(home / "other.bin")
    assert [one["id"] for one in cli("conversations", "--json").json["conversations"]] == ["large", "small"]
    for id in ("large", "small"):
        fill(home / "other.bin")
        assert cli("conversations", "delete", id).returncode == 0
    assert cli("conversations", "traces", "--json").json == {"traces": []}


def test_a_store_that_filled_the_disk_itself_works_again_after_a_deletion(home):
    with Store(load_settings()) as store:
        with pytest.raises(UnavailableError, match="disk is full"):
            for number in range(1000):
                add_turn(store, f"old-{number}", os.urandom(50_000).hex())
        assert store.delete_older(0)[0] == number
        store.check()
        for number in range(10):
            add_turn(store, f"new-{number}", os.urandom(20_000).hex())
        assert len(store.conversations()) == 10


def test_a_server_is_unhealthy_while_its_postgres_is_read_only(monkeypatch, write_skill):
    write_skill("notes")
    with postgres_database() as url:
        import psycopg

        monkeypatch.setenv("SKILLCUE_DATABASE", url)
        Store(load_settings()).close()
        with psycopg.connect(url, autocommit=True) as admin:
            admin.execute(f"ALTER DATABASE {admin.info.dbname} SET default_transaction_read_only = on")
        with serving("skills") as client:
            assert (client.get("/conversations").status_code, client.get("/health").status_code) == (200, 503)


def test_deleted_text_is_off_the_disk_while_the_store_is_still_open():
    with contextlib.closing(Store(settings := load_settings())) as store:
        add_turn(store, "c", "a private matter " * 1000)
        store.delete(store.conversation("c"))
        assert not any(b"private matter" in path.read_bytes() for path in settings.home.glob("store.db*"))
