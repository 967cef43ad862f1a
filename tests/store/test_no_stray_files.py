"""However a turn ends, deleting its conversation deletes its files."""

import base64
import contextlib
import os
import socket
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from scripted import Call, Fail, ScriptedModel
from serving import eventually, serve_command, serving

from skillcue.settings import load_settings

UPLOAD = {"up.txt": base64.b64encode(b"Uploaded.").decode()}


@pytest.fixture(autouse=True)
def notes(write_skill):
    write_skill("notes", "Load when asked to keep a note.")


@pytest.fixture
def model():
    """It greets, or it makes a file and then fails, waits for `go_on`, or answers, as the request says."""

    def script(request):
        if request.user.startswith("hello"):
            return "Hello."
        if request.user.startswith("late") and not request.results:
            server.waiting.set()
            server.go_on.wait(60)
        if not request.results:
            return Call("write_file", path="made.txt", content="Made.")
        if request.user.startswith("wait"):
            server.waiting.set()
            server.go_on.wait(60)
        return Fail(400) if "fail" in request.user.split()[:2] else "Done."

    with ScriptedModel(script) as server:
        server.waiting, server.go_on = threading.Event(), threading.Event()
        server.options = ["--model", "m", "--base-url", server.url]
        yield server
        server.go_on.set()


def files_on_disk():
    return sorted(path.name for path in (load_settings().home / "workspaces").rglob("*.txt"))


def delete_the_only_conversation(client):
    (found,) = client.get("/conversations").json()["conversations"]
    assert client.delete(f"/conversations/{found['id']}").status_code == 204
    return found


@contextlib.contextmanager
def unanswered(client, path, body):
    """Send a request, and hang up at the end."""
    content = httpx.Request("POST", "/", json=body).content
    with socket.create_connection((client.base_url.host, client.base_url.port)) as connection:
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(content)}\r\n\r\n".encode()
        )
        connection.sendall(content)
        yield


@pytest.mark.parametrize(("id", "earlier"), [(None, 0), ("c", 0), ("c", 1)])
def test_the_files_of_a_failed_turn_go_with_the_conversation(database, model, id, earlier):
    with serving("skills", model=model) as client:
        for _ in range(earlier):
            client.post("/chat", json={"message": "hello", "conversation_id": id})
        assert client.post("/chat", json={"message": "fail", "conversation_id": id, "files": UPLOAD}).status_code == 502
        (found,) = client.get("/conversations").json()["conversations"]
        assert (found["turns"], found["title"]) == (earlier, "hello" if earlier else "fail")
        assert sorted(os.listdir(found["workspace"])) == files_on_disk() == ["made.txt", "up.txt"]
        delete_the_only_conversation(client)
        assert (files_on_disk(), client.get("/traces").json()["traces"]) == ([], [])


def test_the_turn_after_a_failed_one_works_among_its_files_which_only_the_owner_can_read(model):
    with serving("skills", model=model) as client:
        client.post("/chat", json={"message": "hello", "conversation_id": "c"})
        client.post("/chat", json={"message": "fail", "conversation_id": "c", "files": UPLOAD})
        client.post("/chat", json={"message": "succeed", "conversation_id": "c"})
        assert client.get("/conversations/c/file", params={"path": "up.txt"}).text == "Uploaded."
        (made,) = load_settings().home.rglob("made.txt")
        assert stat.S_IMODE(made.parent.stat().st_mode) == 0o700
        delete_the_only_conversation(client)
    assert files_on_disk() == []


def test_a_first_turn_that_fails_without_files_leaves_no_conversation():
    with ScriptedModel([Fail(400)]) as model, serving("skills", model=model) as client:
        assert client.post("/chat", json={"message": "hello", "conversation_id": "c"}).status_code == 502
        assert client.get("/conversations").json() == {"conversations": []}


@pytest.mark.parametrize("path", ["/chat", "/v1/chat/completions"])
@pytest.mark.parametrize("crash", [False, True])
def test_the_files_of_a_cancelled_or_killed_turn_go_with_the_conversation(model, cli, path, crash):
    body = (
        {"message": "wait", "files": UPLOAD} if path == "/chat" else {"messages": [{"role": "user", "content": "wait"}]}
    )
    with serve_command(*model.options) as client:
        with unanswered(client, path, body):
            assert model.waiting.wait(60)
            if crash:
                client.process.kill()
                client.process.wait()
        if not crash:
            eventually(lambda: client.get("/traces").json()["traces"])
    assert "made.txt" in files_on_disk()
    (found,) = cli("conversations", "--json").json["conversations"]
    cli("conversations", "delete", found["id"])
    assert files_on_disk() == []


@pytest.mark.parametrize("message", ["late", "late fail"])
def test_files_that_a_turn_makes_after_its_conversation_was_deleted_go_too(database, model, message):
    with serving("skills", model=model) as client, ThreadPoolExecutor() as pool:
        client.post("/chat", json={"message": "hello", "conversation_id": "c"})
        late = pool.submit(client.post, "/chat", json={"message": message, "conversation_id": "c"})
        assert model.waiting.wait(60)
        delete_the_only_conversation(client)
        model.go_on.set()
        assert late.result().is_error and "Wrote" in model.requests[-1].results[0]
    assert files_on_disk() == []


@pytest.mark.parametrize("message", ["succeed", "fail"])
def test_an_openai_clients_request_is_a_conversation_only_if_it_leaves_files(model, message):
    def ask(text):
        return client.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": text}]}).json()

    with serving("skills", model=model) as client:
        assert ask("hello")["skillcue"]["conversation_id"] is None
        answer = ask(message)
        assert files_on_disk() == ["made.txt"]
        found = delete_the_only_conversation(client)
    assert files_on_disk() == []
    if message == "succeed":
        about = answer["skillcue"]
        assert (about["conversation_id"], about["files"]) == (found["id"], [f"{found['workspace']}/made.txt"])


@pytest.mark.parametrize("ending", ["fail", "hello\nfail", "wait"])
def test_the_files_of_a_chat_that_fails_or_is_killed_go_with_it(model, cli, ending):
    command = [sys.executable, "-m", "skillcue", "chat", *model.options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        process.stdin.write(ending)
        process.stdin.close()
        if ending == "wait":
            assert model.waiting.wait(60)
            process.kill()
    assert files_on_disk() == ["made.txt"]
    (found,) = cli("conversations", "--json").json["conversations"]
    cli("conversations", "delete", found["id"])
    assert files_on_disk() == []


def test_a_chat_that_moved_to_a_folder_of_the_users_still_deletes_its_first_workspace(model, cli, project):
    (project / "up.txt").write_text("Attached.")
    cli("chat", "--file", "up.txt", *model.options, stdin="hello")
    cli("chat", "--resume", "--workspace", "mine", *model.options, stdin="succeed")
    assert files_on_disk() == ["up.txt"]
    cli("conversations", "delete", "--older-than", 0)
    assert (files_on_disk(), (project / "mine" / "made.txt").read_text()) == ([], "Made.")


def test_a_run_that_fails_names_its_files_and_leaves_its_trace(model, cli):
    done = cli("run", "fail", *model.options)
    (made,) = load_settings().home.rglob("made.txt")
    assert done.returncode == 3 and str(made) in done.stderr
    assert [turn["trace"]["stop"] for turn in cli("conversations", "traces", "--json").json["traces"]] == ["error"]
