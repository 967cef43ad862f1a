"""NULs and lone surrogates, which databases and encoders refuse, are stored and served."""

import json
import os

import pytest
from scripted import Call, ScriptedModel
from serving import events_of, serving


@pytest.fixture(autouse=True)
def notes(write_skill):
    write_skill("notes", "Load when asked to keep a note.")


def test_a_conversation_with_odd_text_is_served_and_goes_on(database):
    answer = "Null \0 and half \ud83d."
    with ScriptedModel(lambda request: answer) as model, serving("skills", model=model) as client:
        body = {"message": "Null \0 inside.", "conversation_id": "c"}
        first = client.post("/chat", json=body).json()
        with client.stream("POST", "/chat", json=body | {"stream": True}) as response:
            name, second = list(events_of(response))[-1]
        assert (first["turn"], name, second["turn"]) == (1, "reply", 2)
        assert first["response"].startswith("Null \0 and half ")
        stored = client.get("/conversations/c").json()["turns"]
        assert [(turn["request"], turn["response"]) for turn in stored] == [(body["message"], first["response"])] * 2
        messages = [{"role": "user", "content": body["message"]}]
        for _ in range(2):
            (choice,) = client.post("/v1/chat/completions", json={"messages": messages}).json()["choices"]
            messages += [choice["message"], messages[0]]
        assert len(client.get("/traces").json()["traces"]) == 4
        for path in ("/conversations/a%00b", "/traces/a%00b", "/conversations/%ED%A0%BD"):
            assert (client.get(path).status_code, client.delete(path).status_code) == (404, 404)


def test_half_an_emoji_in_a_body_becomes_a_replacement_character(database):
    cut = "Whole 🌧, half \ud83d"
    call = {"id": "a", "function": {"name": "note", "arguments": json.dumps({"text": cut})}}
    messages = [{"role": "user", "content": cut}, {"role": "assistant", "tool_calls": [call]}]
    messages.append({"role": "tool", "tool_call_id": "a", "content": cut})
    with ScriptedModel(["One.", "Two."]) as model, serving("skills", model=model) as client:
        client.post("/chat", content=json.dumps({"message": cut})).raise_for_status()
        client.post("/v1/chat/completions", content=json.dumps({"messages": messages})).raise_for_status()
        stored = [(turn["request"], turn["response"]) for turn in client.get("/traces").json()["traces"]]
    assert stored == [("Whole 🌧, half \ufffd", "Two."), ("Whole 🌧, half \ufffd", "One.")]


def test_a_request_and_a_folder_that_are_not_utf8_are_stored_and_served(database, cli, project):
    folder = project / os.fsdecode(b"caf\xe9")
    script = ["Yes.", Call("write_file", path="a.txt", content="Made."), "Done.", "Still here."]
    with ScriptedModel(script) as model:
        options = ["--model", "m", "--base-url", model.url]
        assert cli("run", os.fsdecode(b"Is the caf\xe9 open?"), *options).stdout == "Yes.\n"
        assert cli("chat", "--workspace", folder, *options, stdin="Write.").stdout == "Done.\n"
        assert cli("chat", "--resume", *options, stdin="Again.").stdout == "Still here.\n"
    assert cli("conversations", "--user", os.fsdecode(b"ren\xe9"), "--json").json == {"conversations": []}
    with serving("skills") as client:
        (found,) = client.get("/conversations").json()["conversations"]
        assert found["workspace"] == str(folder)
        assert client.get(f"/conversations/{found['id']}/file", params={"path": "a.txt"}).text == "Made."
        assert client.get("/traces").json()["traces"][-1]["request"].startswith("Is the caf")
