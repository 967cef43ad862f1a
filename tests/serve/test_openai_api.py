"""The official OpenAI client against the server."""

import contextlib
import json

import openai
import pytest
from scripted import INPUT_TOKENS, Call, Cut, Fail, ScriptedModel
from serving import serving

from skillcue.functions import function_skill

SECRET = "a-secret-of-some-length"
ASK = [{"role": "user", "content": "When is the sea high?"}]


def tool(name):
    parameters = {"type": "object", "properties": {"path": {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "description": "One of mine.", "parameters": parameters}}


@pytest.fixture
def connect(write_skill):
    write_skill("tides", "Load when someone asks when the sea is high or low.", "Use the almanac.")
    with contextlib.ExitStack() as stack:

        def connect(script, *sources, **options):
            model = script and stack.enter_context(ScriptedModel(script))
            http = stack.enter_context(serving("skills", *sources, model=model, tokens={"ana": SECRET}, **options))
            return stack.enter_context(openai.OpenAI(base_url=f"{http.server.url}/v1", api_key=SECRET)), model

        yield connect


def test_a_chat_client_gains_skills(connect):
    client, model = connect([Call("load_skill", name="tides"), "At six."], load_ahead=False)
    (listed,) = client.models.list()
    completion = client.chat.completions.create(model=client.models.retrieve(listed.id).id, messages=ASK)
    assert (completion.choices[0].message.content, completion.choices[0].finish_reason) == ("At six.", "stop")
    assert completion.usage.prompt_tokens == 2 * INPUT_TOKENS
    assert "Use the almanac." in model.requests[1].results[0]
    assert completion.skillcue["skill_invoked"] == "tides"
    stored = client.get(f"{client.base_url.join('/traces/')}{completion.skillcue['trace_id']}", cast_to=object)
    assert (stored["user"], stored["response"]) == ("ana", "At six.")


def test_history_instructions_and_settings_reach_the_model_for_that_request_only(connect):
    client, model = connect(["Six.", "Seven."], system_prompt="Be kind.")
    messages = [
        {"role": "system", "content": "Answer in one word."},
        {"role": "assistant", "content": "Welcome!"},
        {"role": "user", "content": [{"type": "text", "text": "I am in Brest."}]},
        {"role": "assistant", "content": "Noted."},
        *ASK,
    ]
    client.chat.completions.create(model="any", messages=messages, temperature=0, stop="END", user="x")
    client.chat.completions.create(model="any", messages=ASK)
    first, second = model.requests
    assert "Be kind.\n\nAnswer in one word." in first.system
    assert "Welcome!\nI am in Brest.\nNoted.\nWhen is the sea high?" in first.text
    assert (first.body["temperature"], first.body["stop"]) == (0, ["END"])
    assert "one word" not in second.system and "temperature" not in second.body


def test_a_stream_adds_up_to_a_completion(connect):
    client, _ = connect([["Let me look.", Call("load_skill", name="tides")], "High water is at six."])
    with client.chat.completions.stream(model="any", messages=ASK, stream_options={"include_usage": True}) as stream:
        pieces = [event.delta for event in stream if event.type == "content.delta"]
        completion = stream.get_final_completion()
    assert len(pieces) > 2
    assert completion.choices[0].message.content == "Let me look.\n\nHigh water is at six."
    assert (completion.choices[0].finish_reason, completion.usage.prompt_tokens) == ("stop", 2 * INPUT_TOKENS)


@pytest.mark.parametrize("stream", [False, True])
def test_the_clients_own_tools_work_beside_skills(connect, stream):
    script = [Call("load_skill", name="tides"), Call("read_file", path="a"), Call("notify", path="b"), "Done."]
    client, model = connect([*script, "Done again."])
    messages, asked = list(ASK), []
    options = {"model": "any", "messages": messages, "tools": [tool("read_file"), tool("notify")]}
    while True:
        if stream:
            with client.chat.completions.stream(**options) as events:
                (choice,) = events.get_final_completion().choices
        else:
            (choice,) = client.chat.completions.create(**options).choices
        if choice.finish_reason != "tool_calls":
            break
        (call,) = choice.message.tool_calls
        asked.append((call.function.name, json.loads(call.function.arguments)))
        messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": f"result {len(asked)}"}]
    assert asked == [("read_file", {"path": "a"}), ("notify", {"path": "b"})]
    assert choice.message.content == "Done."
    assert {"read_file", "skillcue_read_file"} <= set(model.requests[0].tools)
    assert all(text in model.requests[-1].text for text in ("Use the almanac.", "result 1", "result 2"))
    assert client.chat.completions.create(**options).choices[0].message.content == "Done again."
    assert model.requests[-1].messages == model.requests[-2].messages


def test_a_skill_without_code_is_not_asked_of_a_client_that_never_offered_it(connect):
    lights = function_skill("dim_lights", "Load when asked to dim the lights.", {"type": "object"}, None)
    client, model = connect([Call("dim_lights"), "You must do that yourself."], lights)
    (choice,) = client.chat.completions.create(model="any", messages=ASK).choices
    assert (choice.message.content, choice.message.tool_calls) == ("You must do that yourself.", None)
    assert "not run" in model.requests[-1].results[0]


def test_an_answer_that_was_cut_off_says_so(connect):
    client, _ = connect(lambda request: Cut("And so on"))
    assert client.chat.completions.create(model="any", messages=ASK).choices[0].finish_reason == "length"


def test_failures_are_the_clients_own_errors_and_no_turn_is_repeated(connect):
    client, model = connect(lambda request: Fail(400, "No such thing."))
    for stream in (False, True):
        with pytest.raises(openai.InternalServerError, match="No such thing"):
            client.chat.completions.create(model="any", messages=ASK, stream=stream)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    with pytest.raises(openai.BadRequestError, match="Only text"):
        client.chat.completions.create(model="any", messages=image)
    with pytest.raises(openai.UnprocessableEntityError, match="response_format"):
        client.chat.completions.create(model="any", messages=ASK, response_format={"type": "json_object"})
    assert len(model.requests) == 2


def test_without_a_model_the_answer_says_so(connect):
    client, _ = connect(None)
    content = client.chat.completions.create(model="any", messages=ASK).choices[0].message.content
    assert content.startswith("No model is set") and "Use the almanac." in content


def complete(client, messages, **options):
    return client.chat.completions.create(model="any", messages=messages, **options)


def calling(*ids, name="notify", arguments='{"path": "b"}'):
    calls = [{"id": id, "type": "function", "function": {"name": name, "arguments": arguments}} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def tool_messages(request):
    """The results in a request. Those that resume a turn are written as JSON strings."""
    return [message["content"].strip('"') for message in request.messages if message["role"] == "tool"]


@pytest.mark.parametrize("key", ["max_tokens", "max_completion_tokens"])
@pytest.mark.parametrize("stream", [False, True])
def test_the_answer_ends_at_the_clients_limit(connect, key, stream):
    client, model = connect(lambda request: Cut("And so on"))
    answer = complete(client, ASK, stream=stream, **{key: 3})
    choices = [chunk.choices[0] for chunk in answer] if stream else answer.choices
    text = "".join((choice.delta if stream else choice.message).content or "" for choice in choices)
    assert (text, choices[-1].finish_reason, len(model.requests)) == ("And so on", "length", 1)


def test_a_result_reaches_the_model_when_the_user_speaks_next_and_in_every_later_turn(connect):
    client, model = connect([Call("read_file", path="a"), "One.", "Two."], load_ahead=False)
    asked = complete(client, ASK, tools=[tool("read_file")]).choices[0].message
    messages = [*ASK, asked, result(asked.tool_calls[0].id, "/tides 06:12"), {"role": "user", "content": "Be brief."}]
    first = complete(client, messages, tools=[tool("read_file")])
    complete(client, [*messages, first.choices[0].message, {"role": "user", "content": "Thanks."}])
    for request in model.requests[1:]:
        (call,) = (call["function"] for message in request.messages for call in message.get("tool_calls", ()))
        assert (call["name"], json.loads(call["arguments"])) == ("read_file", {"path": "a"})
        assert tool_messages(request) == ["/tides 06:12"]
    assert model.requests[1].user.startswith("Be brief.")
    assert first.skillcue["skill_invoked"] is None


def test_any_earlier_result_may_be_sent_again_with_other_content(connect):
    script = [Call("load_skill", name="tides"), Call("notify"), Call("notify"), Call("notify"), "A.", "B.", "C.", "D."]
    client, model = connect(script, load_ahead=False)
    messages, options = list(ASK), {"tools": [tool("notify")]}
    for number in range(3):
        asked = complete(client, messages, **options).choices[0].message
        messages += [asked, result(asked.tool_calls[0].id, f"result {number}")]
    for text in ("first try", "second try", "third try"):
        complete(client, [*messages[:-1], messages[-1] | {"content": text}], **options)
        assert "Use the almanac." in tool_messages(model.requests[-1])[0]
        assert tool_messages(model.requests[-1])[1:] == ["result 0", "result 1", text]
    assert complete(client, messages[:3], **options).choices[0].message.content == "D."
    assert tool_messages(model.requests[-1]) == ["result 0"]


@pytest.mark.parametrize(
    ("ending", "results"),
    [
        ([calling("toolu_1", "toolu_2"), result("toolu_2", "two"), result("toolu_1", "one")], ["one", "two"]),
        ([calling("call_0123456789abcdef_1_0"), result("call_0123456789abcdef_1_0", "one")], ["one"]),
        ([calling("a"), result("a", "one"), calling("a"), result("a", "two")], ["one", "two"]),
        ([calling("a"), result("a", "first try"), result("a", "second try")], ["second try"]),
        ([calling("a", "b"), result(None, "one"), result(None, "two")], ["one", "two"]),
        ([calling("a", arguments="{broken"), result("a", "one"), {"role": "system", "content": "Go on."}], ["one"]),
        ([result("trimmed", "one"), result("away", "two")], ["one", "two"]),
        (
            [
                {"role": "assistant", "function_call": {"name": "notify", "arguments": "{}"}},
                {"role": "function", "name": "notify", "content": "one"},
                {"role": "assistant", "tool_calls": [{"id": "a", "custom": {"name": "sql", "input": "SELECT 2"}}]},
                result("a", [{"type": "text", "text": "two"}]),
            ],
            ["one", "two"],
        ),
    ],
)
def test_results_of_calls_that_this_server_does_not_know_are_answered_from_the_messages(connect, ending, results):
    client, model = connect(["Done."])
    assert complete(client, [*ASK, *ending], tools=[tool("notify")]).choices[0].message.content == "Done."
    assert tool_messages(model.requests[0]) == results
    assert "When is the sea high?" in model.requests[0].text


def test_a_call_without_its_result_is_named(connect):
    client, _ = connect(["Never asked."])
    with pytest.raises(openai.BadRequestError, match="have none: b"):
        complete(client, [*ASK, calling("a", "b"), result("a", "one")])


def test_a_model_that_cannot_call_tools_gets_the_results_as_text(connect):
    client, model = connect(["Noted.", "Noted."], guided=True)
    messages = [{"role": "user", "content": "Where am I?"}, calling("a"), result("a", "Pier 4")]
    for ending in ([], [{"role": "user", "content": "Thanks."}]):
        assert complete(client, [*messages, *ending]).choices[0].message.content == "Noted."
        assert "Pier 4" in model.requests[-1].text and not tool_messages(model.requests[-1])


def test_the_tools_and_the_choice_that_come_with_a_result_count(connect):
    client, model = connect([Call("hand_off"), Call("refund"), Call("refund"), "No more calls."])
    asked = complete(client, ASK, tools=[tool("hand_off")]).choices[0].message
    messages = [*ASK, asked, result(asked.tool_calls[0].id, "You are now in billing.")]
    asked = complete(client, messages, tools=[tool("refund")]).choices[0].message
    assert asked.tool_calls[0].function.name == "refund" and "hand_off" not in model.requests[1].tools
    messages += [asked, result(asked.tool_calls[0].id, "Refunded.")]
    (choice,) = complete(client, messages, tools=[tool("refund")], tool_choice="none").choices
    assert (choice.message.content, choice.finish_reason) == ("No more calls.", "stop")


def test_null_fields_and_earlier_images_are_accepted_and_what_is_left_out_is_named(connect):
    client, model = connect(["At six."])
    nulls = dict.fromkeys(("tool_call_id", "tool_calls", "name", "refusal", "function_call", "audio"))
    picture = [
        {"type": "text", "text": "My chart."},
        {"type": "image_url", "image_url": {"url": "data:,"}, "text": None},
    ]
    refusal = [{"type": "refusal", "refusal": "I cannot see it."}]
    earlier = [("user", picture), ("assistant", refusal), ("user", picture)]
    messages = [{"role": role, "content": content} | nulls for role, content in earlier] + ASK
    options = {"logprobs": True, "top_logprobs": None, "parallel_tool_calls": False}
    completion = complete(client, messages, stream_options={"include_usage": None}, **options)
    assert completion.choices[0].message.content == "At six."
    assert all(text in model.requests[0].text for text in ("My chart.", "image_url was here", "I cannot see it."))
    assert model.requests[0].body["parallel_tool_calls"] is False
    ignored, left_out = completion.skillcue["warnings"][-2:]
    assert "`logprobs`" in ignored and "`image_url`" in left_out
