"""Projects that share a store reach only their own conversations, and nothing stored is out of its owner's reach."""

from dataclasses import replace

import pytest
from scripted import Call, ScriptedModel
from serving import serving

from skillcue import skill
from skillcue.settings import load_settings
from skillcue.store import Store
from skillcue.toolkit import Trace

TOKENS = {"ana": "a-secret-of-some-length"}


@skill
def noop() -> str:
    """Load when asked to do nothing."""
    return ""


@pytest.fixture
def other(tmp_path):
    """The folder of a second project."""
    (folder := tmp_path / "other").mkdir()
    return folder


def store_in(folder, id, request, user=""):
    """Store a conversation of one turn and a trace outside any. Return the trace's id."""
    with Store(load_settings(project=folder)) as store:
        store.save_turn(store.lease(id, user=user), {}, Trace(request), "Yes.", release=True)
        store.save_trace(alone := Trace(f"{request}, alone", unused=["noop"]), user=user)
    return alone.id


def titles(run, *words):
    return [one["title"] for one in run("conversations", *words)["conversations"]]


def test_a_server_cannot_reach_the_chat_or_the_folder_of_another_project(database, cli, project, other):
    (project / "private").mkdir()
    (diary := project / "private" / "diary.txt").write_text("Mine.")
    script = [Call("read_file", path="diary.txt"), "Read.", Call("read_file", path="diary.txt"), "Tried."]
    with ScriptedModel(script) as model:
        cli("chat", "--workspace", "private", "--model", "m", "--base-url", model.url, stdin="Read my diary.")
        (turn,) = cli("conversations", "traces", "--json").json["traces"]
        id = turn["conversation_id"]
        with serving(noop, model=model, settings=load_settings(project=other)) as client:
            assert (client.get("/conversations").json(), client.get("/traces").json()) == (
                {"conversations": []},
                {"traces": []},
            )
            for path in (f"/conversations/{id}", f"/conversations/{id}/file?path=diary.txt", f"/traces/{turn['id']}"):
                assert client.get(path).status_code == 404
            assert client.delete(f"/conversations/{id}").status_code == 404
            assert client.post("/chat", json={"message": "Go on.", "conversation_id": id}).json()["turn"] == 1
            assert client.delete(f"/conversations/{id}").status_code == 204
    assert "Mine." in model.requests[1].text and "Mine." not in model.requests[3].text
    assert diary.read_text() == "Mine."
    assert cli("conversations", "show", id, "--json").json["turns"] == [turn]


@pytest.mark.parametrize(("project_id", "turn"), [(None, 1), ("shop", 2)])
def test_servers_in_two_folders_share_a_users_conversation_only_under_one_id(
    database, project, other, project_id, turn
):
    with ScriptedModel(["One.", "Two."]) as model:
        for folder, message in ((project, "First words."), (other, "Second words.")):
            settings = replace(load_settings(project=folder), project_id=project_id)
            with serving(noop, model=model, settings=settings, tokens=TOKENS) as client:
                client.headers["authorization"] = f"Bearer {TOKENS['ana']}"
                reply = client.post("/chat", json={"message": message, "conversation_id": "c"}).json()
                stored = client.get("/conversations/c").json()["turns"]
    assert reply["turn"] == len(stored) == turn
    assert ("First words." in model.requests[1].text) == bool(project_id)


def test_a_projects_own_file_cannot_claim_another_projects_id(run, project, other):
    store_in(other, "c", "Theirs")
    (theirs,) = run("conversations", "--all-projects")["conversations"]
    (project / "skillcue.toml").write_text(f'project_id = "{theirs["project"]}"\n')
    assert titles(run) == []
    assert titles(run, "--config", "skillcue.toml") == ["Theirs"]


def test_commands_reach_only_their_own_project(database, run, project, other):
    store_in(project, "same", "Ours")
    store_in(other, "same", "Theirs")
    theirs = store_in(other, "c", "Theirs too")
    assert titles(run) == ["Ours"]
    assert [turn["request"] for turn in run("learn", "--unused")["traces"]] == ["Ours, alone"]
    for words in (
        ["conversations", "show", "c"],
        ["conversations", "delete", "c"],
        ["conversations", "delete", theirs],
        ["chat", "--resume", "c"],
        ["why", "noop", "--trace", theirs],
        ["learn", "--trace", theirs],
    ):
        assert "conversations move --project" in run(*words, status=2)["error"]
    assert run("conversations", "delete", "--older-than", 0) == {"deleted": {"conversations": 1, "traces": 1}}
    assert titles(run, "--all-projects") == titles(run, "--project", other) == ["Theirs too", "Theirs"]
    assert len(run("conversations", "traces", "--project", other)["traces"]) == 4


def test_a_deleted_folders_conversations_can_be_listed_and_deleted(database, run, project, other):
    store_in(project, "c", "Ours")
    store_in(other, "c", "Theirs")
    other.rmdir()
    theirs, _ = run("conversations", "--all-projects")["conversations"]
    assert theirs["project"] in run("conversations", "delete", "c", "--all-projects", status=2)["error"]
    assert "Nothing is stored" in run("conversations", "--project", "misspelt", status=2)["error"]
    run("conversations", "delete", "c", "--project", theirs["project"])
    assert titles(run, "--all-projects") == ["Ours"]
    deleted = run("conversations", "delete", "--older-than", 0, "--all-projects")["deleted"]
    assert deleted == {"conversations": 1, "traces": 2}


def test_a_renamed_folder_takes_its_conversations_along_and_deletes_their_files(database, cli, project, monkeypatch):
    script = [Call("read_file", path="a.txt"), "Read.", Call("read_file", path="a.txt"), "Read again."]
    (project / "a.txt").write_text("An attachment.")
    with ScriptedModel(script) as model:
        options = ["--model", "m", "--base-url", model.url]
        cli("chat", "--file", "a.txt", *options, stdin="Read it.")
        monkeypatch.chdir(project.rename(project.with_name("renamed")))
        assert "--all-projects" in cli("chat", "--resume", *options).stderr
        assert cli("conversations", "move", "--project", project).stdout.startswith("Moved 1 conversation and 0 traces")
        assert cli("chat", "--resume", *options, stdin="Again.").stdout == "Read again.\n"
    assert model.requests[-1].results == ["An attachment."]
    cli("conversations", "delete", "--older-than", 0)
    assert not list(load_settings().home.rglob("a.txt"))


def test_a_move_never_overwrites_a_conversation(database, run, project, other):
    store_in(project, "same", "Ours")
    store_in(other, "same", "Theirs")
    store_in(other, "same", "Hers", user="ana")
    assert "nothing was moved" in run("conversations", "move", "--project", other, status=2)["error"]
    assert titles(run) == ["Ours"]
    assert run("conversations", "move", "--project", other, "--user", "ana")["moved"] == {
        "conversations": 1,
        "traces": 1,
    }
    assert (titles(run), titles(run, "--project", other)) == (["Hers", "Ours"], ["Theirs"])
    assert [turn["request"] for turn in run("conversations", "show", "same", "--user", "ana")["turns"]] == ["Hers"]


def test_deleting_a_chat_leaves_a_workspace_that_it_borrowed(cli, project, other, monkeypatch):
    (project / "a.txt").write_text("An attachment.")
    with ScriptedModel(["Yes.", Call("read_file", path="a.txt"), "Yes."]) as model:
        options = ["--model", "m", "--base-url", model.url]
        cli("chat", "--file", "a.txt", *options, stdin="Hello.")
        (attached,) = load_settings().home.rglob("a.txt")
        monkeypatch.chdir(other)
        cli("chat", "--workspace", attached.parent, *options, stdin="Hello.")
    assert cli("conversations", "delete", "--older-than", 0, "--json").json["deleted"]["conversations"] == 1
    assert attached.exists()


def test_an_old_conversation_is_not_deleted_for_its_age_while_it_is_in_use(database):
    from skillcue.store.database import conversations

    with Store(load_settings()) as store:
        store.save_turn(store.lease("c"), {}, Trace("Long ago"), None, release=True)
        with store.database.transaction() as connection:
            connection.execute(conversations.update().values(updated=0))
        lease = store.lease("c")
        assert store.delete_older(1) == (0, 0)
        store.release(lease)
        assert store.delete_older(1) == (1, 0)
