"""What holds for a turn whoever takes it: the agent, guided mode, no model at all, an MCP host, or any adapter."""

import asyncio
import contextlib
import json
import os
import shutil
import subprocess
import sys

import drivers
import openai
import pytest
from drivers import OWN_RESULT, TOOL_CALLING, Guided, OwnAgent
from mcp import Client, MCPError, StdioServerParameters
from scripted import (
    HALF_A_PAIR,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Call,
    Cut,
    Fail,
    RawCall,
    Refusal,
    ScriptedModel,
    Unfinished,
)
from serving import serving

from skillcue import Agent, Catalog, Router, SkillRouter
from skillcue.evals.why import find_cause
from skillcue.toolkit import Toolkit, Trace

BREAD, STARTER = "Why is my sourdough bread flat and dense?", "Feed the starter."
KNOTS, BOWLINE = "Which knot should I use to tie a boat's rope to a post?", "Tie a bowline."
LOAD = Call("load_skill", name="bread")
NO_KNOTS = '[[rules]]\nskill = "knots"\naction = "forbid"\nkeywords = ["sourdough"]\n'
FORCE_KNOTS = '[[rules]]\nskill = "knots"\nkeywords = ["sourdough"]\n'
FORCE_HYDRATION = '[[rules]]\nskill = "hydration"\nkeywords = ["sourdough"]\n'

tool_calling = pytest.mark.parametrize("kind", TOOL_CALLING)
with_a_model = pytest.mark.parametrize("kind", [*TOOL_CALLING, Guided])


@pytest.fixture(autouse=True)
def settings(write_skill, project):
    """Writes the library, and returns a function that writes the settings."""
    files = {"references/flour.md": "Use rye."}
    write_skill("bread", "Load when sourdough bread comes out flat or dense.", STARTER, files=files)
    write_skill("knots", "Load when someone asks which knot to tie in a rope, such as a boat's.", BOWLINE)

    def write(text="", *, load_ahead=False):
        (project / "skillcue.toml").write_text(f"load_ahead = {json.dumps(load_ahead)}\n{text}")

    write()
    return write


def mcp_host(*exchanges, words=()):
    """Start a server process, make each tool call or get each prompt, and return the texts."""

    async def talk():
        program = ["-m", "skillcue", "mcp", *words]
        async with Client(StdioServerParameters(command=sys.executable, args=program, env=dict(os.environ))) as client:
            return [await answer(client, exchange) for exchange in exchanges]

    async def answer(client, exchange):
        if isinstance(exchange, Call):
            return (await client.call_tool(exchange.tool, exchange.arguments)).content[0].text
        name, _, arguments = exchange.removeprefix("/").partition(" ")
        with contextlib.suppress(MCPError):
            return (await client.get_prompt(name, {"arguments": arguments})).messages[0].content.text
        return "refused"

    return asyncio.run(talk())


# Rules


@tool_calling
@pytest.mark.parametrize("request_text", [BREAD, f"/bread {BREAD}"])
def test_a_forbidden_skill_cannot_be_loaded(kind, request_text, settings):
    settings(NO_KNOTS)
    with ScriptedModel([Call("load_skill", name="knots"), "Done."]) as server:
        kind(server.url).ask(request_text)
    assert json.loads(server.requests[1].results[0])["error_type"] == "forbidden"


@with_a_model
def test_a_forbidden_skill_does_not_come_in_as_a_dependency(kind, settings, write_skill):
    settings(NO_KNOTS)
    write_skill("bread", "Load when sourdough bread comes out flat or dense.", STARTER, extra="depends: knots")
    with ScriptedModel(["Done."]) as server:
        (driver := kind(server.url)).ask(f"/bread {BREAD}")
    assert (STARTER in server.requests[0].text, BOWLINE in server.requests[0].text) == (True, False)
    assert "without `knots`" in driver.trace.warnings[0]


def test_a_ban_holds_when_an_openai_client_sends_a_tools_result(settings):
    settings(NO_KNOTS)
    call = {"id": "call_1", "type": "function", "function": {"name": "oven", "arguments": "{}"}}
    messages = [{"role": "user", "content": BREAD}, {"role": "assistant", "tool_calls": [call]}]
    messages.append({"role": "tool", "tool_call_id": "call_1", "content": "hot"})
    with ScriptedModel([Call("load_skill", name="knots"), "Done."]) as model, serving("skills", model=model) as client:
        client.post("/v1/chat/completions", json={"model": "skillcue", "messages": messages}).raise_for_status()
    assert json.loads(model.requests[1].results[0])["error_type"] == "forbidden"


def test_a_ban_holds_when_a_turn_goes_on_after_a_pending_call(settings, project):
    settings(NO_KNOTS)
    (project / "skills/oven").mkdir()
    manifest = {"name": "oven", "description": "Load to heat the oven.", "parameters": {"type": "object"}}
    (project / "skills/oven/manifest.json").write_text(json.dumps(manifest))
    with ScriptedModel([Call("oven"), Call("load_skill", name="knots"), "Done."]) as server:
        agent = Agent(Catalog("skills"), "any", base_url=server.url)
        first = agent.conversation()
        call = first.run(BREAD).pending[0]
        agent.conversation(state=first.state()).resume({call.id: "hot"})
    assert server.requests[1].results == ["hot"]
    assert json.loads(server.requests[2].results[0])["error_type"] == "forbidden"


@with_a_model
def test_a_forced_skill_is_loaded_before_the_model_is_asked(kind, settings):
    settings(FORCE_KNOTS)
    with ScriptedModel(["Done."]) as server:
        (driver := kind(server.url)).ask(BREAD)
    assert BOWLINE in server.requests[0].text
    assert driver.trace.used(by="rule") == ["knots"]


def test_rules_hold_with_no_model(settings):
    settings(FORCE_KNOTS)
    (driver := OwnAgent(None)).ask(BREAD)
    assert (driver.reply.skill_invoked, driver.trace.used(by="rule")) == ("knots", ["knots"])
    settings(NO_KNOTS)
    (driver := OwnAgent(None)).ask("Which knot should I tie in the rope around my sourdough?")
    assert "knots" not in driver.trace.used()


def test_rules_hold_for_an_mcp_host(settings):
    settings(f'{NO_KNOTS}[[rules]]\nskill = "bread"\nkeywords = ["anchor"]\n')
    search, load = Call("search_skills", query=BREAD), Call("load_skill", name="knots")
    said = mcp_host(search, load, "/knots for sourdough", Call("search_skills", query="Drop anchor"), load)
    assert (json.loads(said[1])["error_type"], said[2]) == ("forbidden", "refused")
    assert STARTER in said[3]
    assert BOWLINE in said[4]


def test_an_mcp_hosts_model_cannot_invoke_a_manual_skill_by_searching(write_skill):
    write_skill("deploy", "Load to deploy.", "Push to production.", extra="disable-model-invocation: true")
    said = mcp_host(Call("search_skills", query="/deploy now"), Call("load_skill", name="deploy"))
    assert "Push to production." not in "".join(said)


@tool_calling
@pytest.mark.parametrize("index_tokens", [2000, 100], ids=["as its own tool", "through call_skill"])
def test_a_forced_function_is_called(kind, index_tokens, settings):
    settings(f"index_tokens = {index_tokens}\n{FORCE_HYDRATION}")
    call = Call("hydration", water=350)
    call = call if index_tokens == 2000 else Call("call_skill", name="hydration", arguments=call.arguments)
    with ScriptedModel([call, "70%."]) as server:
        (driver := kind(server.url)).ask(BREAD)
    assert [request.forced for request in server.requests] == [call.tool if kind.forces_calls else None, None]
    assert (driver.trace.used(), driver.trace.warnings) == (["hydration"], [])


def test_a_manual_only_function_can_be_called_once_the_user_names_it(project):
    (project / "skills/oven").mkdir()
    manifest = {"name": "oven", "description": "Heat it.", "parameters": {}, "disable-model-invocation": True}
    (project / "skills/oven/manifest.json").write_text(json.dumps(manifest))
    with ScriptedModel([Call("call_skill", name="oven")]) as server:
        (driver := OwnAgent(server.url)).ask("/oven")
    assert (server.requests[0].forced, driver.reply.pending[0].skill) == ("call_skill", "oven")


@pytest.mark.parametrize("kind", [OwnAgent, drivers.PydanticAI, drivers.LangChain])
def test_a_model_that_cannot_be_forced_is_only_asked(kind, settings):
    settings(FORCE_HYDRATION)
    with ScriptedModel([Fail(400, "tool_choice is not supported"), Call("hydration", water=350), "70%."]) as server:
        assert kind(server.url).ask(BREAD) == "70%."
    assert [request.forced for request in server.requests] == ["hydration", None, None]


@tool_calling
def test_a_forced_function_that_is_not_called_does_not_count_as_used(kind, settings):
    settings(FORCE_HYDRATION)
    with ScriptedModel(["About 70%, I guess."]) as server:
        (driver := kind(server.url)).ask(BREAD)
    assert (driver.trace.used(), driver.trace.unused) == ([], ["hydration"])
    assert driver.trace.warnings == ["The rule chose `hydration`, but the model did not call it."]


@pytest.mark.parametrize("script", [["A guess."], [Call("load_skill", name="hydration"), "A guess."]])
def test_a_reply_names_no_function_that_was_only_shown(script):
    class Always(SkillRouter):
        def choose(self, request):
            return "hydration"

    with ScriptedModel(script) as server:
        reply = Agent(Catalog("skills", drivers.hydration), "any", base_url=server.url, router=Always()).run(BREAD)
    assert (reply.skill_invoked, reply.params, reply.result) == (None, None, None)


# Loading ahead


@tool_calling
@pytest.mark.parametrize(
    ("setting", "keyword", "loaded"),
    [(True, None, True), (False, None, False), (False, True, True), (True, False, False)],
)
def test_a_sure_pick_is_loaded_ahead_as_the_keyword_or_else_the_setting_says(kind, setting, keyword, loaded, settings):
    settings(load_ahead=setting)
    with ScriptedModel(["Done."]) as server:
        (driver := kind(server.url, {"load_ahead": keyword})).ask(BREAD)
    assert (STARTER in server.requests[0].text) == loaded
    assert driver.trace.used(by="router") == (["bread"] if loaded else [])


@pytest.mark.parametrize("setting", [True, False])
def test_an_mcp_search_loads_a_sure_pick_as_the_setting_says(setting, settings):
    settings(load_ahead=setting)
    assert (STARTER in mcp_host(Call("search_skills", query=BREAD))[0]) == setting


def test_where_no_model_chooses_every_intent_gets_its_skill():
    request = f"{BREAD} Also, {KNOTS.lower()}"
    (alone := OwnAgent(None)).ask(request)
    with ScriptedModel(["Done."]) as server:
        (guided := Guided(server.url)).ask(request)
    assert sorted(alone.trace.used()) == sorted(guided.trace.used()) == ["bread", "knots"]
    for text in (alone.reply.result, server.requests[0].text):
        assert STARTER in text
        assert BOWLINE in text


# Usage and the trace


@with_a_model
def test_the_trace_counts_the_models_requests_and_tokens(kind):
    script = ["Done."] if kind is Guided else [LOAD, "Done."]
    with ScriptedModel(script) as server:
        (driver := kind(server.url)).ask(BREAD)
    count = len(script)
    assert driver.trace.usage == {
        "requests": count,
        "input": count * INPUT_TOKENS,
        "cached": 0,
        "output": count * OUTPUT_TOKENS,
    }
    assert Trace.from_json(json.loads(json.dumps(driver.trace.as_json()))) == driver.trace


@tool_calling
def test_why_reads_from_any_trace_that_a_skill_was_passed_over(kind):
    with ScriptedModel(["Knead it more."]) as server:
        (driver := kind(server.url)).ask(BREAD)
    assert driver.trace.unused == ["bread"]
    assert find_cause(Router(driver.catalog()), "bread", BREAD, trace=driver.trace).reason == "passed-over"


@pytest.mark.parametrize("kind", [drivers.ChatLoop, drivers.ResponsesLoop, drivers.AnthropicLoop])
@pytest.mark.parametrize(
    ("reply", "stop"),
    [(Refusal("I will not."), "filtered"), (Unfinished("You owe 1"), "cut-off"), (Cut("A"), "cut-off")],
)
def test_a_bare_loop_takes_only_a_finished_answer_for_done(kind, reply, stop):
    with ScriptedModel([reply]) as server:
        (driver := kind(server.url)).ask(BREAD)
    assert driver.trace.stop == stop


@pytest.mark.parametrize("kind", [drivers.PydanticAI, drivers.LangChain])
def test_a_frameworks_trace_says_that_the_answer_was_cut_off(kind):
    with ScriptedModel([Cut("You owe 1")]) as server:
        (driver := kind(server.url)).ask(BREAD)
    assert driver.trace.stop == "cut-off"


@pytest.mark.parametrize(
    ("api", "reply", "limit", "stop"),
    [
        ("OpenAIChatCompletionsModel", Cut("You owe 1"), OUTPUT_TOKENS, "cut-off"),
        ("OpenAIChatCompletionsModel", "You owe 10.", OUTPUT_TOKENS + 1, "done"),
        ("OpenAIResponsesModel", Cut("You owe 1"), None, "error"),
        ("OpenAIResponsesModel", Refusal("I will not."), None, "error"),
    ],
)
def test_the_agents_sdk_is_not_done_if_its_run_raised_or_its_reply_reached_the_limit(api, reply, limit, stop):
    agents = pytest.importorskip("agents")
    from skillcue.adapters.openai_agents import Skills, toolkit_of

    skills = Skills(Catalog("skills"))
    config = skills.conversation(model_settings=agents.ModelSettings(max_tokens=limit))
    with ScriptedModel([reply]) as server, contextlib.suppress(agents.AgentsException):
        model = getattr(agents, api)("any", openai.AsyncOpenAI(base_url=server.url, api_key="key"))
        asyncio.run(agents.Runner.run(agents.Agent("baker", model=model, tools=skills.tools), BREAD, run_config=config))
    assert toolkit_of(config).end_turn().stop == stop


# Bad replies

BAD_REPLIES = {
    "half a pair in text": [f"Hi {HALF_A_PAIR}"],
    "half a pair in arguments": [Call("search_skills", query=HALF_A_PAIR), "Done."],
    "half a pair in a key": [Call("search_skills", **{HALF_A_PAIR: 1}), "Done."],
    "half a pair in an id": [RawCall("hydration", id=HALF_A_PAIR), "Done."],
    "one id twice": [[RawCall("hydration", id="a")] * 2, "Done."],
    "an earlier reply's id": [RawCall("hydration", id="a"), RawCall("hydration", id="a"), "Done."],
    "no id": [RawCall("hydration", id=None), "Done."],
    "a bad name": [Call("no such tool!"), "Done."],
    "null arguments": [RawCall("hydration", "null"), "Done."],
    "broken arguments": [RawCall("hydration", '{"water":'), "Done."],
    "a list of arguments": [RawCall("hydration", "[1]"), "Done."],
    "a number that is not finite": [RawCall("hydration", '{"water": NaN}'), "Done."],
    "white space before a call": [["\n\n", LOAD], "Done."],
    "only white space": ["\n"],
}


@pytest.mark.parametrize("kind", [drivers.ChatLoop, drivers.ResponsesLoop, drivers.AnthropicLoop])
@pytest.mark.parametrize("fault", BAD_REPLIES)
def test_a_bad_reply_does_not_break_a_bare_loops_later_turns(kind, fault):
    with ScriptedModel([*BAD_REPLIES[fault], "Again."]) as server:
        (driver := kind(server.url)).ask(BREAD)
        if fault == "half a pair in text":
            assert "lone surrogate" in driver.trace.warnings[0]
        assert driver.ask(f"Thanks {HALF_A_PAIR}") == "Again."
    assert server.refused == []
    assert json.loads(json.dumps(driver.saved["messages"], ensure_ascii=False).encode()) == driver.saved["messages"]


# History


@tool_calling
@pytest.mark.parametrize("trimmed", [False, True], ids=["whole", "trimmed"])
def test_a_skills_text_is_in_the_history_exactly_once(kind, trimmed):
    def script(request):
        return "Done." if request.results or not request.tools else LOAD

    with ScriptedModel(script) as server:
        (driver := kind(server.url)).ask(BREAD)
        if trimmed:
            driver.trim()
        driver.ask(BREAD)
    last = server.requests[-1]
    assert (last.text.count(STARTER), STARTER in last.results[0]) == (1, trimmed)


def test_guided_mode_loads_a_skill_again_once_it_has_left_the_history():
    with ScriptedModel(lambda _: "Done.") as server:
        (driver := Guided(server.url)).ask(BREAD)
        driver.ask(BREAD)
        driver.trim()
        driver.ask(BREAD)
    assert [server.requests[at].text.count(STARTER) for at in (0, 1, -1)] == [1, 1, 1]


def test_a_tool_result_that_a_framework_shortened_does_not_count_as_loaded(write_skill):
    write_skill("bread", "Load when sourdough bread comes out flat or dense.", f"{'Knead it well. ' * 100}{STARTER}")
    with ScriptedModel([LOAD, "Done."] * 2) as server:
        (driver := drivers.ChatLoop(server.url)).ask(BREAD)
        result = next(message for message in driver.saved["messages"] if message["role"] == "tool")
        result["content"] = result["content"][:300]
        driver.ask(BREAD)
    assert STARTER in server.requests[-1].results[0]


def test_with_no_history_to_see_a_skill_is_given_every_time():
    (driver := OwnAgent(None)).ask(BREAD)
    driver.ask(BREAD)
    assert STARTER in driver.reply.result
    assert all(STARTER in text for text in mcp_host(LOAD, LOAD))


@with_a_model
def test_another_process_goes_on_with_the_same_skills_and_workspace(kind):
    write, read = Call("write_file", path="note.txt", content="Proof overnight."), Call("read_file", path="note.txt")
    first, second = [[LOAD, write], "Done."], [[LOAD, read, Call("read_file", path="references/flour.md")], "Again."]
    with ScriptedModel(["Done.", "Again."] if kind is Guided else [*first, *second]) as server:
        (driver := kind(server.url)).ask(BREAD)
        command = [sys.executable, drivers.__file__, kind.__name__, server.url, BREAD]
        done = subprocess.run(command, input=json.dumps(driver.saved), capture_output=True, text=True)
    assert done.stdout == "Again.\n", done.stderr
    assert server.requests[-1].text.count(STARTER) == 1
    if kind is not Guided:
        assert "Proof overnight." in server.requests[-1].text
        assert "Use rye." in server.requests[-1].text


def test_a_turn_in_progress_is_saved_with_its_trace_and_a_finished_one_is_not(settings):
    settings(FORCE_HYDRATION)
    catalog = Catalog("skills", drivers.hydration)
    first = Toolkit(catalog)
    first.begin_turn(BREAD)
    second = Toolkit(catalog, state=json.loads(json.dumps(first.state())))
    assert second.required_tool == "hydration"
    trace = second.end_turn()
    assert (trace.id, trace.steps, trace.unused) == (first.trace.id, first.trace.steps, ["hydration"])
    assert json.dumps(second.state()) == json.dumps(first.state(with_turn=False))
    assert "open_turn" not in second.state()


def test_what_a_resumed_turn_showed_is_shown_again_if_it_is_aborted(settings):
    settings(FORCE_KNOTS)
    first = Toolkit(Catalog("skills"))
    first.begin_turn(BREAD)
    second = Toolkit(Catalog("skills"), state=first.state())
    second.abort_turn()
    assert BOWLINE in second.begin_turn(BREAD)


@pytest.mark.parametrize("ended", [False, True], ids=["saved in the turn", "saved after end_turn"])
@pytest.mark.parametrize("earlier_turns", [0, 1])
def test_the_agents_sdk_resumes_an_approval_with_the_skill_that_a_rule_loaded(earlier_turns, ended, settings):
    agents = pytest.importorskip("agents")
    from skillcue.adapters.openai_agents import Skills, toolkit_of

    def build(state=None):
        skills = Skills(Catalog("skills"))
        model = agents.OpenAIResponsesModel("any", openai.AsyncOpenAI(base_url=server.url, api_key="key"))
        pay = agents.function_tool(lambda: "Paid.", name_override="pay", needs_approval=True)
        return agents.Agent("baker", model=model, tools=[pay, *skills.tools]), skills.conversation(state=state)

    async def talk():
        agent, config = build()
        session = agents.SQLiteSession("one")
        for _ in range(earlier_turns + 1):
            paused = await agents.Runner.run(agent, BREAD, run_config=config, session=session)
        if ended:
            toolkit_of(config).end_turn()
        agent, config = build(json.loads(json.dumps(toolkit_of(config).state())))
        run = await agents.RunState.from_string(agent, paused.to_state().to_string())
        run.approve(run.get_interruptions()[0])
        await agents.Runner.run(agent, run, run_config=config)
        return toolkit_of(config)

    settings(FORCE_KNOTS)
    with ScriptedModel([*["Hello."] * earlier_turns, LOAD, Call("pay"), "Done."]) as server:
        toolkit = asyncio.run(talk())
    before, after = server.requests[-2:]
    assert after.text.count(BOWLINE) == 1
    assert "open_turn" not in toolkit.state()
    trace = toolkit.end_turn()
    assert (trace.used(by="rule"), trace.usage["requests"]) == (["knots"], 3)
    if not ended:
        assert after.messages[: len(before.messages)] == before.messages
        assert trace.used() == ["knots", "bread"]


def test_a_restarted_mcp_server_goes_on_in_its_workspace(tmp_path):
    words = ["--workspace", str(tmp_path / "work")]
    mcp_host(LOAD, Call("write_file", path="note.txt", content="Proof overnight."), words=words)
    said = mcp_host(Call("read_file", path="note.txt"), LOAD, words=words)
    assert said[0] == "Proof overnight."
    assert STARTER in said[1]


@pytest.mark.parametrize("kind", [drivers.PydanticAI, drivers.LangChain])
def test_messages_cannot_carry_one_users_workspace_to_another(kind):
    script = [
        Call("write_file", path="note.txt", content="Mine."),
        "Done.",
        Call("read_file", path="note.txt"),
        "Done.",
    ]
    with ScriptedModel(script) as server:
        (first := kind(server.url, {"user": "first"})).ask(BREAD)
        (other := kind(server.url, {"user": "second"}, saved=first.saved)).ask(BREAD)
    assert json.loads(server.requests[-1].results[0])["error_type"] == "not_readable"
    assert any("starts afresh" in warning for warning in other.trace.warnings)


@tool_calling
def test_a_resumed_conversation_is_told_once_of_a_deleted_skill_and_of_a_changed_one(kind, write_skill, project):
    with ScriptedModel([[LOAD, Call("load_skill", name="knots")], "Done.", "Done.", "Done."]) as server:
        (driver := kind(server.url)).ask(BREAD)
        shutil.rmtree(project / "skills/knots")
        write_skill("bread", "Load when sourdough bread comes out flat or dense.", "Use less water.")
        driver.ask("Thanks")
        assert "knots" not in driver.trace.offered()
        driver.ask("Thanks again")
    for request in server.requests[2:]:
        assert request.text.count("These skills are gone. Do not use or offer them: knots") == 1
        assert request.text.count("These skills have changed. Load them again before use: bread") == 1


def test_a_skill_that_was_only_listed_is_withdrawn_and_offered_again_when_it_returns(project):
    with ScriptedModel(lambda _: "Done.") as server:
        (driver := OwnAgent(server.url)).ask("Hello")
        shutil.move(project / "skills/knots", project / "aside")
        driver.ask("Hello")
        shutil.move(project / "aside", project / "skills/knots")
        driver.ask(KNOTS)
    assert "Do not use or offer them: knots" in server.requests[1].user
    assert "- knots: " in server.requests[2].user


# The program's own tools


@tool_calling
def test_the_programs_own_tool_keeps_its_name_and_ours_stays_within_reach(kind):
    own, ours = (Call(name, path="a.txt", content="Ours.") for name in ("write_file", "skillcue_write_file"))
    with ScriptedModel([own, ours, Call("read_file", path="a.txt"), "Done."]) as server:
        kind(server.url, own_tool=True).ask(BREAD)
    first = server.requests[0]
    assert (first.tools.count("write_file"), first.tools.count("skillcue_write_file")) == (1, 1)
    assert json.dumps(first.body["tools"]).count("in the program's own way") == 1
    assert "names the tool write_file, use skillcue_write_file" in first.system
    assert OWN_RESULT in server.requests[1].results[0]
    assert server.requests[3].results == ["Ours."]


def test_an_mcp_host_reaches_a_function_named_like_a_standard_tool(project):
    (project / "own.py").write_text(
        'from skillcue import skill\n@skill\ndef write_file() -> str:\n    """Load to write."""\n    return "Own."\n'
    )
    ours = Call("write_file", path="a.txt", content="Ours.")
    said = mcp_host(Call("call_skill", name="write_file"), ours, words=["--tools", "own.py"])
    assert (json.loads(said[0])["data"], said[1].split()[:2]) == ("Own.", ["Wrote", "5"])
