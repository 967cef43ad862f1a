import base64
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from scripted import Call, Fail, ScriptedModel
from serving import events_of, eventually, serving
from sqlalchemy import Pool, event

from skillcue import skill
from skillcue.functions import function_skill


@skill
def get_tides(port: str) -> dict:
    """Load when someone asks when the sea is high or low at a port."""
    return {"port": port, "high": "06:12"}


def echo(request):
    """Answers with every `say-…` in the conversation so far."""
    return "+".join(word.removeprefix("say-") for word in re.findall(r"say-\w+", request.text))


def test_a_message_gets_the_whole_reply():
    script = [Call("get_tides", port="Brest"), "At 06:12."]
    with ScriptedModel(script) as model, serving(get_tides, model=model) as client:
        reply = client.post("/chat", json={"message": "When is high tide at Brest?"}).json()
        stored = client.get(f"/traces/{reply['trace']['id']}").json()
    assert (reply["skill_invoked"], reply["params"], reply["response"]) == ("get_tides", {"port": "Brest"}, "At 06:12.")
    assert reply["result"]["data"] == {"port": "Brest", "high": "06:12"}
    assert (stored["trace"], stored["conversation_id"]) == (reply["trace"], reply["conversation_id"])


def test_without_a_model_it_routes_and_loads(write_skill):
    write_skill("tides", "Load when someone asks when the sea is high or low.", "Use the almanac.")
    with serving("skills") as client:
        reply = client.post("/chat", json={"message": "When is the sea high?"}).json()
    assert (reply["skill_invoked"], reply["response"]) == ("tides", None)
    assert "Use the almanac." in reply["result"]


def test_a_conversation_outlives_its_server():
    with ScriptedModel(echo) as model:
        with serving(get_tides, model=model) as client:
            id = client.post("/chat", json={"message": "say-one"}).json()["conversation_id"]
            assert client.post("/chat", json={"message": "say-other"}).json()["response"] == "other"
        with serving(get_tides, model=model) as client:
            reply = client.post("/chat", json={"message": "say-two", "conversation_id": id}).json()
    assert (reply["response"], reply["turn"]) == ("one+two", 2)


def test_turns_sent_at_once_each_see_all_the_turns_before():
    with ScriptedModel(echo, delay=0.05) as model, serving(get_tides, model=model) as client:
        with ThreadPoolExecutor(8) as pool:
            bodies = [{"message": f"say-{number}", "conversation_id": "ours"} for number in range(8)]
            replies = list(pool.map(lambda body: client.post("/chat", json=body).json(), bodies))
        turns = client.get("/conversations/ours").json()["turns"]
    assert sorted(reply["turn"] for reply in replies) == list(range(1, 9))
    said = [turn["request"].removeprefix("say-") for turn in turns]
    assert [turn["response"] for turn in turns] == ["+".join(said[:end]) for end in range(1, 9)]


def test_a_stream_has_steps_and_text_and_ends_with_the_stored_reply():
    script, body = [Call("get_tides", port="Brest"), "High tide\nis at 06:12."], {"message": "Tide?", "stream": True}
    with ScriptedModel(script) as model, serving(get_tides, model=model) as client:
        with client.stream("POST", "/chat", json=body) as response:
            events = list(events_of(response))
        name, reply = events[-1]
        assert client.get(f"/conversations/{reply['conversation_id']}").json()["conversation"]["turns"] == 1
    assert name == "reply"
    assert "".join(data["text"] for name, data in events if name == "text") == reply["response"] == script[1]
    assert [data for name, data in events if name == "step"] == reply["trace"]["steps"]


def test_a_failed_turn_leaves_its_trace_and_the_conversation_as_it_was():
    script = ["One.", Fail(401), Fail(401), "Two."]
    with ScriptedModel(script) as model, serving(get_tides, model=model) as client:
        client.post("/chat", json={"message": "first", "conversation_id": "c"})
        failed = client.post("/chat", json={"message": "doomed", "conversation_id": "c"})
        with client.stream("POST", "/chat", json={"message": "doomed", "conversation_id": "c", "stream": True}) as got:
            name, last = list(events_of(got))[-1]
        assert client.post("/chat", json={"message": "second", "conversation_id": "c"}).json()["turn"] == 2
        trace = client.get(f"/traces/{failed.json()['error']['trace_id']}").json()
    assert failed.status_code == 502 and "refused the key" in failed.json()["error"]["message"]
    assert (name, last["error"]["type"]) == ("error", "model_failed")
    assert (trace["request"], trace["trace"]["stop"]) == ("doomed", "error")
    assert "doomed" not in model.requests[-1].text


def test_the_caller_runs_a_skill_that_has_no_code_and_sends_its_result():
    schema = {"type": "object", "properties": {"room": {"type": "string"}}}
    lights = function_skill("dim_lights", "Load when asked to dim the lights.", schema, None)
    with ScriptedModel([Call("dim_lights", room="hall"), "Dimmed."]) as model, serving(lights, model=model) as client:
        (call,) = client.post("/chat", json={"message": "Dim the hall", "conversation_id": "c"}).json()["pending"]
        wrong = client.post("/chat", json={"results": {"other": 1}, "conversation_id": "c"})
        reply = client.post("/chat", json={"results": {call["id"]: {"level": 20}}, "conversation_id": "c"}).json()
    assert (call["arguments"], wrong.status_code, reply["response"]) == ({"room": "hall"}, 400, "Dimmed.")
    assert "20" in model.requests[-1].results[0]


def test_the_files_of_a_failed_first_turn_can_be_downloaded(write_skill):
    write_skill("tidy")
    script = [Call("write_file", path="draft.txt", content="Half done."), Fail(401), Fail(401)]
    with ScriptedModel(script) as model, serving("skills", model=model) as client:
        assert client.post("/chat", json={"message": "Tidy it", "conversation_id": "c"}).status_code == 502
        assert client.get("/conversations/c/file", params={"path": "draft.txt"}).text == "Half done."


def test_files_go_in_and_come_out_and_are_deleted_with_the_conversation(write_skill, project):
    write_skill("tidy", "Load when asked to tidy a file.")
    (project / "private.txt").write_text("not for the client")
    script = [[Call("read_file", path="名单.csv"), Call("write_file", path="out/a.html", content="<b>ok</b>")], "Done."]
    body = {"message": "Tidy it", "conversation_id": "c", "files": {"名单.csv": base64.b64encode(b"a,b").decode()}}
    with ScriptedModel(script) as model, serving("skills", model=model) as client:
        (made,) = client.post("/chat", json=body).json()["files"]
        assert any("a,b" in result for result in model.requests[-1].results)
        for path in (made, "out/a.html"):
            got = client.get("/conversations/c/file", params={"path": path})
            assert (got.text, got.headers["content-disposition"]) == ("<b>ok</b>", "attachment")
        for path in (project / "private.txt", "../../store.db", "absent"):
            assert client.get("/conversations/c/file", params={"path": str(path)}).status_code == 404
        assert client.delete("/conversations/c").status_code == 204
        assert client.get("/conversations/c").status_code == 404
        assert client.get("/traces").json() == {"traces": []}
    assert not Path(made).parent.parent.exists()


def test_a_conversation_deleted_in_mid_turn_stays_deleted():
    go_on = threading.Event()
    with ScriptedModel(lambda request: str("slow" not in request.user or go_on.wait(30))) as model:
        with serving(get_tides, model=model) as client, ThreadPoolExecutor() as pool:
            client.post("/chat", json={"message": "quick", "conversation_id": "c"})
            slow = pool.submit(client.post, "/chat", json={"message": "slow", "conversation_id": "c"})
            eventually(lambda: len(model.requests) == 2)
            client.delete("/conversations/c")
            go_on.set()
            assert slow.result().status_code == 409
            assert client.get("/conversations").json() == {"conversations": []}
        assert len(model.requests) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_body_is_read_as_a_shell_sends_it(encoding):
    message = "请问明天青岛港几点涨潮，几点退潮？我想去海边游泳。"
    content, headers = f'{{"message": "{message}"}}\r\n', {"content-type": "application/x-www-form-urlencoded"}
    with ScriptedModel(["好"]) as model, serving(get_tides, model=model) as client:
        assert client.post("/chat", content=content.encode(encoding), headers=headers).json()["response"] == "好"
    assert model.requests[0].user.startswith(message)


def test_a_bad_body_gets_a_message_that_names_the_fault():
    faults = {
        "{'message': 'hi'}": (400, "not JSON"),
        '{"message": "\\ud800': (400, "not JSON"),
        "[" * 100_000: (400, "not JSON"),
        "{}": (400, "`message`"),
        '{"message": "  "}': (422, "`message`"),
        '{"message": "hi", "conversation": "c"}': (422, "`conversation`"),
        '{"message": "hi", "conversation_id": "a/b"}': (422, "`conversation_id`"),
        '{"message": "hi", "files": {"../x": ""}}': (422, "`files"),
        '{"message": "hi", "files": {"x": "plain text!!"}}': (422, "`files"),
    }
    with serving(get_tides) as client:
        for content, (status, named) in faults.items():
            response = client.post("/chat", content=content)
            assert response.status_code == status and named in response.json()["error"]["message"], content[:80]


def test_a_turn_that_a_full_disk_cannot_hold_is_not_acknowledged():
    def no_room(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {1 if full else 100_000}")

    full = False
    event.listen(Pool, "checkout", no_room)
    try:
        with ScriptedModel(echo) as model, serving(get_tides, model=model) as client:
            client.post("/chat", json={"message": "say-one", "conversation_id": "c"})
            full = True
            refused = client.post("/chat", json={"message": "say-lost " + "x " * 9000, "conversation_id": "c"})
            full = False
            reply = client.post("/chat", json={"message": "say-two", "conversation_id": "c"}).json()
    finally:
        event.remove(Pool, "checkout", no_room)
    assert refused.status_code == 503 and "disk is full" in refused.json()["error"]["message"]
    assert (reply["turn"], reply["response"]) == (2, "one+two")
