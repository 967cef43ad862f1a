"""The official OpenAI client against the server."""

import contextlib
import json

import openai
import pytest
from scripted import INPUT_TOKENS, Call, Cut, Fail, ScriptedModel
from serving import serving

from skillcue.functions import function_entry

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
    script = [Call("load_skill", name="tides"), Call("client_read_file", path="a"), Call("notify", path="b"), "Done."]
    client, model = connect(script)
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
    assert all(text in model.requests[-1].text for text in ("Use the almanac.", "result 1", "result 2"))
    with pytest.raises(openai.BadRequestError, match="not the ones awaited"):
        client.chat.completions.create(**options)


def test_a_skill_without_code_is_not_asked_of_a_client_that_never_offered_it(connect):
    lights = function_entry("dim_lights", "Load when asked to dim the lights.", {"type": "object"}, None)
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
