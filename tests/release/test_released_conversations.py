"""The conversations, states and traces that the release stored open whole, and go on."""

import contextlib
import json
import re
import sqlite3

import pytest
from release.record import CLIENT_TOOLS, TOKENS
from scripted import Call, ScriptedModel
from serving import serving

from skillcue import Agent, Catalog, Toolkit
from skillcue.toolkit import Trace


@contextlib.contextmanager
def signed_in(user, script=(), **options):
    with ScriptedModel(script) as model, serving(model=model, tokens=TOKENS, **options) as client:
        client.headers["authorization"] = f"Bearer {TOKENS[user]}"
        yield client, model


def say(client, id, message):
    return client.post("/chat", json={"conversation_id": id, "message": message}).raise_for_status().json()


def assert_contains(whole, part):
    """Later releases may add keys, but every value that was stored must be there."""
    if isinstance(part, dict):
        for key, value in part.items():
            assert_contains(whole[key], value)
    elif isinstance(part, list):
        for one, other in zip(whole, part, strict=True):
            assert_contains(one, other)
    else:
        assert whole == part


def test_every_trace_opens_with_all_its_values(root, run, monkeypatch):
    with contextlib.closing(sqlite3.connect(root / "home/store.db")) as database:
        stored = {id: json.loads(record) for id, record in database.execute("SELECT id, record FROM skillcue_traces")}
    listed = run("conversations", "traces")["traces"]
    monkeypatch.chdir(root / "office")
    listed = {turn["id"]: turn for turn in listed + run("conversations", "traces")["traces"]}
    assert listed.keys() == stored.keys()
    for id, turn in listed.items():
        assert_contains(turn, stored[id])
        assert_contains(json.loads(json.dumps(Trace.from_json(turn["trace"]).as_json())), stored[id]["trace"])
    kinds = {step.kind for turn in listed.values() for step in Trace.from_json(turn["trace"]).steps}
    assert kinds == {
        "route",
        "offer",
        "load",
        "call",
        "search",
        "read",
        "write",
        "shell",
        "subtask",
        "model",
        "compact",
    }


def test_why_and_learn_read_a_stored_trace_and_a_saved_one(run, held, root):
    (missed,) = run("learn", "--unused")["traces"]
    assert (missed["request"], missed["unused"]) == ("When is the sea low?", ["tides"])
    assert run("why", "tides", "--trace", missed["id"])["reason"] == "passed-over"
    (root / "trace.json").write_text(json.dumps(held["trace"]))
    assert run("why", "tides", "--trace", root / "trace.json")["reason"] == "selected"


@pytest.mark.parametrize(
    ("user", "turns", "answers"),
    [
        ("ana", {"work": 2, "pending": 1, "guided": 1, "long": 2}, ["At 06:12.", "Four."]),
        ("bo", {"work": 1, "5674582c0909f04c": 1}, ["The digest: two boats left."]),
    ],
)
def test_each_user_has_their_own_conversations(user, turns, answers):
    with signed_in(user) as (client, _):
        assert {one["id"]: one["turns"] for one in client.get("/conversations").json()["conversations"]} == turns
        assert [turn["response"] for turn in client.get("/conversations/work").json()["turns"]] == answers


def test_a_conversation_goes_on_with_its_history_its_workspace_and_its_loaded_skill():
    def script(request):
        if request.results:
            return "Done."
        as_loaded = re.search(r"run `(sh \S+/tide\.sh)`", request.text)[1]
        return Call("execute_shell_command", command=f"cat boats.csv; {as_loaded}")

    with signed_in("ana", script) as (client, model):
        assert client.get("/conversations/work/file", params={"path": "out/潮汐.txt"}).text == "High water: 06:12\n"
        assert say(client, "work", "Once more, please.")["turn"] == 3
    assert all(text in model.requests[0].text for text in ("12 minutes behind", "At 06:12.", "Four."))
    assert "This turn fails." not in model.requests[0].text
    assert json.loads(model.requests[1].results[0])["stdout"] == "boat\nTern\nport=Cork units=feet token=15 key=17\n"


def test_deleting_a_conversation_takes_its_traces_and_its_workspace(root):
    (table,) = root.glob("home/workspaces/**/table.txt")
    with signed_in("ana") as (client, _):
        assert client.delete("/conversations/work").status_code == 204
        left = {turn["conversation_id"] for turn in client.get("/traces").json()["traces"]}
    assert left == {"pending", "guided", "long"}
    assert not table.parent.exists()


def test_a_pending_call_can_be_answered():
    with signed_in("ana", ["Dimmed."]) as (client, model):
        body = {"conversation_id": "pending", "results": {"call_19": {"level": 20}}}
        assert client.post("/chat", json=body).json()["response"] == "Dimmed."
    assert json.loads(model.requests[0].results[0]) == {"level": 20}


def test_an_openai_client_can_send_the_result_that_it_was_asked_for(held):
    result = {"role": "tool", "tool_call_id": held["completion"]["tool_calls"][0]["id"], "content": "Pier 4"}
    body = {"messages": [{"role": "user", "content": "Where am I?"}, held["completion"], result], "tools": CLIENT_TOOLS}
    with signed_in("bo", ["At pier 4."]) as (client, model):
        (choice,) = client.post("/v1/chat/completions", json=body).json()["choices"]
    assert choice["message"]["content"] == "At pier 4."
    assert "Pier 4" in model.requests[0].results[0]


def test_a_compacted_conversation_goes_on_from_its_summary_and_loads_its_skill_again():
    with signed_in("ana", [Call("load_skill", name="tides"), "At six."]) as (client, model):
        assert say(client, "long", "When can she leave?")["turn"] == 3
        assert client.get("/conversations/long").json()["turns"][0]["response"] == "Noted. " * 300
    assert all(text in model.requests[0].text for text in ("The user's boat is called Tern.", "That is deep."))
    assert "Noted." not in model.requests[0].text
    assert "Use the almanac" in model.requests[1].results[0]


def test_a_guided_conversation_takes_the_answer_to_its_question():
    with signed_in("ana", ['{"room": "galley"}'], guided=True) as (client, _):
        (call,) = say(client, "guided", "The galley.")["pending"]
    assert (call["skill"], call["arguments"]) == ("dim_lights", {"room": "galley"})


@pytest.mark.parametrize(
    ("folder", "name", "script", "remembered"),
    [
        (
            "harbour",
            "private",
            [Call("execute_shell_command", command="wc -w diary.txt")],
            ["It is private.", "5 diary"],
        ),
        ("harbour", "crossed", [], ["Begun in the harbour.", "Continued in the office."]),
        ("office", "memo", [], ["Use one page.", "备忘录写好了。"]),
    ],
)
def test_a_chat_resumes_in_the_project_where_it_began(root, held, cli, monkeypatch, folder, name, script, remembered):
    monkeypatch.chdir(root / folder)
    with ScriptedModel([*script, "Welcome back."]) as model:
        done = cli("chat", "--resume", held["ids"][name], "--model", "m", "--base-url", model.url, stdin="Hello again.")
    assert done.stdout == "Welcome back.\n"
    assert all(text in model.requests[-1].text for text in remembered)


def test_a_toolkit_resumes_from_its_state(held):
    with contextlib.closing(Toolkit(Catalog(), state=held["toolkit"])) as toolkit:
        assert toolkit.system_prompt == held["toolkit"]["prefix"]["prompt"]
        toolkit.begin_turn("And when is the sea low?")
        assert toolkit.call("read_file", {"path": "note.txt"}) == "From the toolkit."
        assert "12 minutes behind" in toolkit.call("read_file", {"path": "references/ports.md"})
        assert "Use the almanac" not in toolkit.call("load_skill", {"name": "tides"})


def test_a_conversation_resumes_from_its_state(held):
    with ScriptedModel([Call("read_file", path="note.txt"), "Dimmed."]) as model:
        conversation = Agent(Catalog(), "m", base_url=model.url).conversation(state=held["conversation"])
        (call,) = conversation.pending
        assert (call.skill, call.arguments) == ("dim_lights", {"room": "galley"})
        assert conversation.resume({call.id: "done"}).response == "Dimmed."
    assert all(text in model.requests[0].text for text in ("When is the sea high?", "Use the almanac", "At six."))
    assert model.requests[1].results == ["From the agent."]
