"""Whatever a model sends, the turn ends in a result or one clear error, and the conversation still works."""

import json

import pytest
from scripted import HALF_A_PAIR, Call, Cut, Endless, Raw, RawCall, Refusal, Stalled, Unfinished

from skillcue import skill
from skillcue.agent.models import responses
from skillcue.errors import UnavailableError


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture
def notes():
    return []


@pytest.fixture
def turn(connect, provider, streamed, notes):
    """Take a turn with this script. Give its reply or its error, after checking that the conversation can go on."""

    @skill
    def take_note(text: str = "nothing") -> str:
        """Load when something is to be written down."""
        notes.append(text)
        return "Noted."

    def take(script, **options):
        server, agent = connect(provider, script, take_note, **options)
        conversation = agent.conversation()
        try:
            events = list(conversation.stream("Write it down")) if streamed else []
            outcome = events[-1].reply if streamed else conversation.run("Write it down")
            take.shown = "".join(event.text for event in events)
            json.dumps([take.shown, outcome.as_json()], ensure_ascii=False, allow_nan=False).encode()
        except UnavailableError as error:
            outcome = error
            assert len(str(error).encode().splitlines()) == 1
        take.requests = list(server.requests)
        state = json.loads(json.dumps(conversation.state(), ensure_ascii=False, allow_nan=False).encode())
        server.script = lambda _: "Still here."
        for going_on in (conversation, agent.conversation(state=state)):
            assert going_on.run("Are you there?").response == "Still here."
        return outcome

    return take


def test_a_reply_with_no_finish_reason_is_not_complete(turn, provider, streamed):
    reply = turn([Unfinished("The amount you owe is 1")])
    if provider == "perplexity":
        assert isinstance(reply, UnavailableError)
    elif provider == "compatible" and not streamed:  # Some such servers never give one.
        assert (reply.response, reply.complete) == ("The amount you owe is 1", True)
        assert "no finish reason" in reply.trace.warnings[0]
    else:
        assert (reply.response, reply.complete) == ("The amount you owe is 1", False)
        assert "broke off" in reply.trace.warnings[-1]


def test_calls_with_no_finish_reason_are_not_run_once_the_server_has_given_one(turn, notes):
    reply = turn([Call("take_note", text="one"), [Unfinished(""), Call("take_note", text="two")]])
    assert isinstance(reply, UnavailableError) or not reply.complete
    assert notes == ["one"]


@pytest.mark.parametrize(("reason", "complete"), [("eos", True), ("abort", False), ("error", False)])
def test_a_finish_reason_of_the_servers_own_is_read(connect, reason, complete):
    choice = {"index": 0, "message": {"role": "assistant", "content": "It is 1"}, "finish_reason": reason}
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "any", "choices": [choice]}
    reply = connect("compatible", [Raw(json.dumps(body))], [])[1].run("How much?")
    assert (reply.response, reply.complete) == ("It is 1", complete)


def test_a_refusal_is_not_done_and_its_calls_are_not_run(turn, notes):
    reply = turn([[Refusal("I will not."), Call("take_note")]])
    assert (reply.trace.stop, notes) == ("filtered", [])
    assert "I will not." in f"{reply.response} {reply.trace.warnings[-1]}"


def test_a_call_that_the_output_limit_cut_is_not_run(turn, notes):
    reply = turn([[Cut("Noting"), RawCall("take_note", '{"text": "a lo"}')]])
    assert (reply.trace.stop, reply.response, notes) == ("cut-off", "Noting", [])


@pytest.mark.parametrize("nothing", ["", " \n"])
def test_an_empty_reply_after_a_tool_result_ends_the_turn(turn, nothing):
    reply = turn([["\n", Call("take_note")], nothing])
    assert (reply.response, reply.complete, reply.result["data"]) == ("", True, "Noted.")


def test_an_empty_reply_to_the_request_is_asked_for_again(turn):
    assert turn(["", "Here."]).response == "Here."
    assert "no usable answer" in str(turn(lambda _: ""))


def test_half_a_surrogate_pair_is_replaced(turn, notes, streamed):
    reply = turn([Call("take_note", text=f"a{HALF_A_PAIR}"), f"Done {HALF_A_PAIR}"])
    assert (notes, reply.response, reply.complete) == (["a\ufffd"], "Done \ufffd", True)
    assert turn.shown == (reply.response if streamed else "")
    assert any("surrogate" in warning for warning in reply.trace.warnings)


def test_a_pair_that_a_stream_splits_is_joined(turn, streamed):
    reply = turn([f"Good{HALF_A_PAIR}\ude00!"])
    assert reply.response == "Good😀!"
    assert not any("surrogate" in warning for warning in reply.trace.warnings)
    assert turn.shown == (reply.response if streamed else "")


def test_a_request_that_was_not_utf_8_can_be_sent(connect, provider):
    server, agent = connect(provider, ["A café."], [])
    assert agent.run("What is in caf\udce9.txt?").response == "A café."
    assert "caf\ufffd.txt" in server.requests[0].user


@pytest.mark.parametrize("arguments", ["null", "", None])
def test_null_arguments_are_no_arguments(turn, provider, streamed, notes, arguments):
    reply = turn([RawCall("take_note", arguments), "Done."])
    if arguments is None and (provider, streamed) == ("chat", False):  # OpenAI itself never sends this.
        assert "cannot be read" in str(reply)
    else:
        assert (reply.response, notes) == ("Done.", ["nothing"])


@pytest.mark.parametrize(
    "arguments",
    ["[1]", '{"text": "a', '{"text": NaN}', '{"text": ' + "[" * 300 + "]" * 300 + "}", f'{{"text": "{HALF_A_PAIR}'],
    ids=["list", "broken", "nan", "deep", "broken-pair"],
)
def test_arguments_that_are_no_json_object_are_refused(turn, provider, notes, arguments):
    reply = turn([RawCall("take_note", arguments), "Sorry."])
    assert notes == []
    if provider == "gemini" and isinstance(reply, UnavailableError):  # Its client reads the arguments itself.
        return
    assert reply.response == "Sorry."
    assert "bad_arguments" in json.dumps(turn.requests[1].messages)


@pytest.mark.parametrize("name", ["take_notes", f"记 录{HALF_A_PAIR}", "x" * 200], ids=["near", "chinese", "long"])
def test_an_unknown_tool_is_answered_with_the_known_ones(turn, name):
    assert turn([Call(name), "Sorry."]).response == "Sorry."
    assert "take_note" in json.dumps(turn.requests[1].messages).replace("take_notes", "")


def test_a_model_that_keeps_calling_an_unknown_tool_is_one_error(turn):
    assert "no usable answer" in str(turn(lambda _: Call("absent")))


@pytest.mark.parametrize("id", ["same", "", None])
def test_calls_with_one_id_or_none_each_get_their_result(turn, provider, streamed, notes, id):
    a, b, c = (RawCall("take_note", json.dumps({"text": text}), id) for text in "abc")
    reply = turn([[a, b], c, "Done."])
    if id is None and (provider, streamed) == ("chat", False):  # OpenAI itself never sends this.
        assert "cannot be read" in str(reply)
    else:
        assert (reply.response, sorted(notes)) == ("Done.", ["a", "b", "c"])


@pytest.mark.parametrize("item", ["again and " * 1000, Call("take_note")], ids=["text", "calls"])
def test_an_endless_reply_is_one_error(turn, notes, item, monkeypatch):
    monkeypatch.setattr(responses, "MAX_BYTES", 2**23)
    assert "did not stop" in str(turn(lambda _: Endless(item)))
    assert notes == []


def test_an_endless_stream_of_small_pieces_ends_too(connect, monkeypatch):
    monkeypatch.setattr(responses, "MAX_PIECES", 100)
    with pytest.raises(UnavailableError, match="past 100 streamed pieces"):
        list(connect("compatible", [Endless("啊")], [])[1].stream("Hello"))


def test_too_many_calls_in_one_reply_are_not_run(turn, notes):
    assert "256 tool calls" in str(turn([[Call("take_note")] * 257]))
    assert notes == []


def test_a_stalled_reply_is_one_error(connect, provider, streamed):
    server, agent = connect(provider, lambda _: Stalled("It is"), [], model_settings={"request_timeout": 0.3})
    conversation = agent.conversation()
    with pytest.raises(UnavailableError, match="did not finish in time"):
        list(conversation.stream("How much?")) if streamed else conversation.run("How much?")
    server.script, agent.model_settings = ["Still here."], None
    assert conversation.run("Are you there?").response == "Still here."


@pytest.mark.parametrize(
    "reply",
    [
        Raw("<html>\n<h1>Sign in</h1></html>", "text/html"),
        Raw(""),
        Raw("null"),
        Raw("[1]"),
        Raw("{}"),
        Raw('{"choices": [], "output": [1], "content": [1], "candidates": [], "status": "completed"}'),
        Raw('{"error": {"message": "No \\ud83d capacity."}}'),
        Raw("data: {]\n\n", "text/event-stream"),
        Raw('event: message_delta\ndata: {"type": "message_delta", "choices": [{}]}\n\n', "text/event-stream"),
    ],
    ids=["html", "nothing", "null", "list", "object", "no-choices", "error", "bad-event", "odd-event"],
)
def test_a_200_that_is_no_reply_is_never_an_answer(turn, reply):
    outcome = turn(lambda _: reply)
    assert isinstance(outcome, UnavailableError) or (outcome.response, outcome.complete) == (None, False)


def test_an_answer_is_not_continued_past_the_callers_own_limit(turn):
    reply = turn([Cut("Feed the"), " starter."], model_settings={"max_tokens": 50})
    assert (reply.response, reply.trace.stop, len(turn.requests)) == ("Feed the", "cut-off", 1)
