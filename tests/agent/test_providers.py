"""What we send suits each provider, whose scripted server refuses what the real one does."""

import asyncio
import json
import re
import typing
from pathlib import Path

import pytest
from pydantic_ai.models import KnownModelName, infer_model
from scripted import Call, Fail, Raw, Refusal, Unfinished

from skillcue import Rule, skill
from skillcue.agent.loop import ModelLoop
from skillcue.agent.models.truncation import context_window
from skillcue.catalog import Case
from skillcue.errors import UnavailableError
from skillcue.evals.model.observation import Observation
from skillcue.evals.model.scoring import rubric_problems

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # The command would print them.
REPOSITORY = Path(__file__).parents[2]
RULES = [Rule("get_tides", keywords=("tide",))]
PROSE = "The harbour master writes each vessel's name, draught and berth in the log before it ties up. "


@skill
def get_tides(port: str, days: int = 1) -> str:
    """Load when someone asks when the tide is high."""
    return f"14:05 at {port}"


def enforces_a_schema(request):
    return any(mark in json.dumps(request.body) for mark in ('"json_schema"', "responseJsonSchema"))


def test_guided_mode_works_through_each_provider(connect, provider):
    server, agent = connect(
        provider, ['{"port": "Dover", "days": null}', "Soon."], get_tides, guided=True, router=RULES
    )
    reply = agent.run("High tide at Dover?")
    assert (reply.response, reply.result["data"]) == ("Soon.", "14:05 at Dover")
    assert enforces_a_schema(server.requests[0])


def test_guided_mode_fills_dictionaries_tuples_and_values_of_any_type(connect, provider):
    @skill
    def plot(labels: dict[str, int], corner: tuple[int, str], extra: typing.Any) -> str:
        """Load when a chart is wanted."""
        return f"{labels} {corner} {extra}"

    script = ['{"labels": {"cod": 3}, "corner": [4, "north"], "extra": "red"}', "Drawn."]
    server, agent = connect(provider, script, plot, guided=True)
    assert agent.run("/plot cod 3 at 4 north in red").result["data"] == "{'cod': 3} (4, 'north') red"
    assert enforces_a_schema(server.requests[0]) == (provider != "anthropic")  # Claude's would allow only {}.


def test_guided_mode_works_with_a_model_that_is_not_known_to_take_a_schema(connect):
    agent = connect("qwen/qwen3-coder", ['{"port": "Dover"}', "Soon."], get_tides, guided=True, router=RULES)[1]
    assert agent.run("High tide at Dover?").result["data"] == "14:05 at Dover"


@pytest.mark.parametrize("said", [Refusal("No."), Unfinished('{"port": "Dover"}')])
def test_guided_mode_runs_nothing_on_arguments_that_are_not_whole(connect, said):
    agent = connect("anthropic", [said], get_tides, guided=True, router=RULES)[1]
    with pytest.raises(UnavailableError, match="not whole"):
        agent.run("High tide at Dover?")


def judged(agent, project, answer="At noon."):
    case = Case(request="High tide?", rubric=("Gives a time", "Names the port"))
    return asyncio.run(rubric_problems(agent, case, Observation(answer, project, loaded=())))


def test_the_judge_works_through_each_provider(connect, provider, project):
    verdicts = [{"reason": "Noon.", "met": True}, {"reason": "No port.", "met": False}]
    server, agent = connect(provider, [json.dumps({"verdicts": verdicts})], [])
    assert judged(agent, project) == ["not met: Names the port (The judge: No port.)"]
    assert enforces_a_schema(server.requests[0])


def test_a_judge_that_saw_only_part_of_the_record_gives_no_verdict(connect, project):
    script = [json.dumps({"verdicts": [{"reason": "Fine.", "met": True}] * 2})]
    agent = connect("compatible", script, [], server_options={"context": 2048})[1]
    with pytest.raises(UnavailableError, match="read only 2,048"):
        judged(agent, project, PROSE * 200)


def test_a_compatible_server_gets_one_system_message(connect, write_skill):
    write_skill("knots")
    server, agent = connect("compatible", ["", "Hello."], "skills", system_prompt="Be brief.")
    assert agent.run("Hello").response == "Hello."
    assert [message["role"] for message in server.requests[-1].messages].count("system") == 1
    assert "Be brief." in server.requests[-1].system


@pytest.mark.parametrize(("model", "key"), [("qwen3", "max_tokens"), ("gpt-6.1-sol", "max_completion_tokens")])
def test_the_output_limit_is_sent_under_the_name_that_the_server_reads(connect, model, key):
    options = {"server_options": {"only_max_tokens": True}, "model_settings": {"max_tokens": 2}}
    server, agent = connect(model, ["One two three four."], [], **options)
    assert agent.run("Count").response == ("One two " if key == "max_tokens" else "One two three four.")
    assert server.requests[0].body[key] == 2


@pytest.mark.parametrize(
    "text", [PROSE * 400, "港务长在每艘船靠岸之前，都要把船名和泊位记进日志。" * 500], ids=["en", "zh"]
)
def test_an_answer_to_a_prompt_that_the_server_cut_is_not_complete(connect, text):
    script = [["I guess.", Call("get_tides", port="Dover")]]
    reply = connect("compatible", script, get_tides, server_options={"context": 4096})[1].run(text)
    assert (reply.response, reply.complete, reply.skill_invoked) == ("I guess.", False, None)
    assert "read only 4,096" in reply.trace.warnings[-1]


def test_dropping_the_oldest_messages_is_noticed_on_the_first_turn_that_it_happens(connect):
    server, agent = connect("compatible", lambda _: "Noted.", get_tides, server_options={"context": 4096})
    state, outcomes = None, []
    for _ in range(12):
        conversation = agent.conversation(state=state)
        reply = conversation.run(PROSE * 15)
        state, last = conversation.state(), server.requests[-1].body
        outcomes.append((reply.complete, len(json.dumps([last["messages"], last["tools"]])) // 4 <= 4096))
    assert {(True, True), (False, False)} == set(outcomes)


def test_the_size_of_a_context_that_cut_a_prompt_is_learnt(connect):
    agent = connect("compatible", lambda _: "Noted.", [], server_options={"context": 2048})[1]

    async def window_after(prompt):
        turn = ModelLoop(agent.open_model(), agent.conversation().toolkit, "")
        await turn.answer(prompt)
        return context_window(turn.model, turn.messages)

    assert [asyncio.run(window_after(prompt)) for prompt in (PROSE, PROSE * 400)] == [None, 2048]


@pytest.mark.parametrize("context", [None, 100_000], ids=["constant-count", "long-context"])
def test_a_prompt_that_was_read_whole_is_not_taken_for_cut(connect, context):
    agent = connect("compatible", lambda _: "Noted.", get_tides, server_options={"context": context})[1]
    conversation = agent.conversation()
    texts = (
        PROSE * 100,
        "Начальник порта записывает каждое судно. " * 100,
        "-" * 9000,
        "港务长记录每艘船。" * 300,
        "Hi",
    )
    assert all(conversation.run(text).complete for text in texts)


@pytest.mark.parametrize("word", ["harbour", "начальник", "नमस्ते", "สวัสดี", "港务长"])
def test_a_tokenizer_that_knows_whole_words_is_not_taken_for_a_cut(connect, word):
    choice = {"index": 0, "message": {"role": "assistant", "content": "Noted."}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 1010, "completion_tokens": 1, "total_tokens": 1011}
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "any", "choices": [choice], "usage": usage}
    assert connect("compatible", [Raw(json.dumps(body))], [])[1].run(f"{word} " * 1000).complete


def forced(agent, streamed=False):
    async def answer():
        turn = ModelLoop(agent.open_model(), agent.conversation().toolkit, "", on_text=len if streamed else None)
        return await turn.answer("High tide at Dover?", force="get_tides"), turn.messages

    return asyncio.run(answer())


@pytest.mark.parametrize("streamed", [False, True])
def test_a_forced_tool_is_forced_on_the_first_request_only(connect, provider, streamed):
    server, agent = connect(provider, [Call("get_tides", port="Dover"), "Soon."], get_tides)
    assert forced(agent, streamed)[0] == "Soon."
    assert [request.forced for request in server.requests] == ["get_tides", None]


@pytest.mark.parametrize("model", ["compatible", "anthropic:claude-sonnet-5-6"])
def test_a_model_that_cannot_be_forced_is_just_asked(connect, model):
    _, agent = connect(model, lambda request: Fail(400, "No tool_choice.") if request.forced else "Soon.", get_tides)
    answer, messages = forced(agent)
    assert (answer, len(messages)) == ("Soon.", 2)


def test_a_refusal_after_the_forced_call_does_not_run_it_again(connect):
    server, agent = connect("compatible", [Call("get_tides", port="Dover"), Fail(400)], get_tides)
    with pytest.raises(UnavailableError, match="rejected"), agent.explaining_failures():
        forced(agent)
    assert len(server.requests) == 2


def test_a_key_in_an_error_is_masked_whatever_its_variable_is_called(connect, monkeypatch):
    monkeypatch.setenv("GATEWAY_TOKEN", "sesame-seed")
    agent = connect("compatible", [Fail(401, "Bad sesame-seed")], [])[1]
    with pytest.raises(UnavailableError, match="refused the key") as failure:
        agent.run("Hello")
    assert "sesame-seed" not in str(failure.value)


def test_every_model_that_the_manual_or_the_source_names_is_current(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.setenv(name, "unused")
    files = [*REPOSITORY.glob("README*.md"), *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("src/**/*.py")]
    pattern = re.compile(r"\b(?:gpt-\d|claude-(?:\d|[a-z]+-\d)|gemini-\d)(?:[\w.-]*\w)?")
    names = {name for file in files for name in pattern.findall(file.read_text(encoding="utf-8"))}
    providers = {"gpt": "openai", "claude": "anthropic", "gemini": "google"}
    models = {f"{providers[name.partition('-')[0]]}:{name}" for name in names}
    assert "anthropic:claude-sonnet-4-6" in models
    assert models <= set(typing.get_args(KnownModelName.__value__))
    assert [model for model in models if infer_model(model).profile.get("deprecation")] == []


def test_a_chat_that_outgrew_the_servers_context_is_summarised_in_parts_and_goes_on(connect):
    server, agent = connect("compatible", lambda _: "Noted.", [], server_options={"context": 2048})
    conversation = agent.conversation()
    assert not conversation.run(f"First words. {PROSE * 200} Last words.").complete
    reply = conversation.run("And now?")
    parts = [request.user for request in server.requests[1:-1]]
    assert (reply.complete, reply.trace.warnings) == (True, [])
    assert ("First words." in parts[0], "Last words." in parts[0], "Last words." in parts[-1]) == (True, False, True)
