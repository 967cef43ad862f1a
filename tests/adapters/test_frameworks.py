"""Each adapter in its real library, against a scripted model."""

import asyncio
import json
from dataclasses import replace

import anthropic
import openai
import pytest
from scripted import Call, Cut, ScriptedModel

from skillcue import Catalog, skill
from skillcue.adapters.loops import AnthropicMessages, OpenAIChat, OpenAIResponses
from skillcue.settings import load_settings

REQUEST = "My sourdough bread is flat"
LOAD, READ = Call("load_skill", name="bread"), Call("read_file", path="references/flour.md")


@skill
def hydration(water: float, config: float = 500) -> float:
    """Load to work out a dough's share of water."""
    return water / config


@pytest.fixture
def catalog(write_skill):
    """Too large for its index budget, so that each request gets a shortlist."""
    files = {"references/flour.md": "Use rye."}
    write_skill("bread", "Load when sourdough bread goes wrong. " * 20, "Feed the starter.", files=files)
    write_skill("knots", "Load when a rope must be tied. " * 20)
    return Catalog("skills", hydration, settings=replace(load_settings(), index_tokens=300, load_ahead=False))


def langchain_agent(catalog, server, *others, checkpointer=None, **options):
    pytest.importorskip("langchain_openai")
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    from skillcue.adapters.langchain import Skills

    model = ChatOpenAI(model="any", base_url=server.url, api_key="key")
    middleware = [Skills(catalog, **options), *others]
    return create_agent(model, system_prompt="Be brief.", middleware=middleware, checkpointer=checkpointer)


def in_langchain(catalog, server, traces):
    agent, messages = langchain_agent(catalog, server, on_trace=traces.append), []

    def ask(request):
        messages[:] = agent.invoke({"messages": [*messages, ("user", request)]})["messages"]
        return messages[-1].text

    return ask


def openai_agent(catalog, server):
    agents = pytest.importorskip("agents")
    from skillcue.adapters.openai_agents import Skills

    skills = Skills(catalog)
    model = agents.OpenAIResponsesModel("any", openai.AsyncOpenAI(base_url=server.url, api_key="key"))
    return agents, skills, agents.Agent("baker", instructions="Be brief.", model=model, tools=skills.tools)


def in_openai_agents(catalog, server, traces):
    agents, skills, agent = openai_agent(catalog, server)
    from skillcue.adapters.openai_agents import toolkit_of

    config, session = skills.conversation(), agents.SQLiteSession("one")

    def ask(request):
        answer = agents.Runner.run_sync(agent, request, run_config=config, session=session).final_output
        traces.append(toolkit_of(config).end_turn())
        return answer

    return ask


def in_loop(kind):
    def start(catalog, server, traces):
        loop, client = kind(catalog, "Be brief."), openai.OpenAI(base_url=server.url, api_key="key")
        create = {
            OpenAIChat: client.chat.completions.create,
            OpenAIResponses: client.responses.create,
            AnthropicMessages: anthropic.Anthropic(base_url=server.origin, api_key="key").messages.create,
        }[kind]
        limit = {"max_tokens": 100} if kind is AnthropicMessages else {}

        def ask(request):
            loop.ask(request)
            while loop.take(create(model="any", **limit, **loop.arguments)):
                pass
            traces.append(loop.trace)
            return loop.answer

        return ask

    return pytest.param(start, id=kind.__name__)


LOOPS = [in_loop(kind) for kind in (OpenAIChat, OpenAIResponses, AnthropicMessages)]
ADAPTERS = pytest.mark.parametrize("start", [in_langchain, in_openai_agents, *LOOPS])


@ADAPTERS
def test_a_conversation_is_shortlisted_loads_once_and_keeps_its_prefix(start, catalog):
    call, traces = Call("call_skill", name="hydration", arguments={"water": 350}), []
    with ScriptedModel([LOAD, [READ, call], "Use rye.", [LOAD, READ], "As I said."]) as server:
        ask = start(catalog, server, traces)
        assert [ask(REQUEST), ask(f"{REQUEST} again")] == ["Use rye.", "As I said."]
    first, loaded, worked, _, last = server.requests
    assert "Be brief." in first.system
    assert "load_skill" in first.system
    assert "Feed the starter." in loaded.results[0]
    assert "Use rye." in worked.text
    assert '"data":0.7' in worked.text
    assert (last.text.count("- bread:"), last.text.count("Feed the starter."), last.text.count("Use rye.")) == (1, 1, 3)
    for earlier, later in zip(server.requests, server.requests[1:], strict=False):
        assert (later.system, later.body["tools"]) == (earlier.system, earlier.body["tools"])
        assert later.messages[: len(earlier.messages)] == earlier.messages
    assert traces[0].used(by="model") == ["bread", "hydration"]
    assert traces[1].request == f"{REQUEST} again"


@ADAPTERS
def test_a_small_librarys_function_is_a_tool_of_its_own_and_a_bad_call_can_be_mended(start):
    script = [Call("hydration", water="much"), Call("hydration", water=300, config=400), "75%."]
    with ScriptedModel(script) as server:
        assert start(Catalog(hydration), server, [])("How wet is my dough?") == "75%."
    assert [json.loads(request.results[0]).get("error_type") for request in server.requests[1:]] == [
        "bad_arguments",
        None,
    ]
    assert json.loads(server.requests[2].results[0])["data"] == 0.75


@pytest.mark.parametrize("start", LOOPS)
def test_a_bare_loop_stops_at_the_step_limit_with_every_call_answered(start, catalog):
    catalog, traces = Catalog("skills", settings=replace(catalog.settings, max_steps=3)), []
    with ScriptedModel([LOAD, LOAD, LOAD, "Hello."]) as server:
        ask = start(catalog, server, traces)
        ask(REQUEST)
        assert (len(server.requests), traces[0].stop) == (3, "step-limit")
        assert ask("Hello") == "Hello."
    assert "not_run" in server.requests[-1].text


@pytest.mark.parametrize("start", LOOPS)
def test_a_bare_loop_runs_no_call_of_a_reply_that_was_cut_off(start, catalog):
    traces = []
    with ScriptedModel([[Cut("Writing"), Call("write_file", path="a.txt", content="hal")]]) as server:
        start(catalog, server, traces)(REQUEST)
    assert traces[0].stop == "cut-off"
    assert "write" not in [step.kind for step in traces[0].steps]


def test_langchain_resumes_a_checkpointed_thread_in_a_new_agent_and_keeps_threads_apart(catalog):
    memory = pytest.importorskip("langgraph.checkpoint.memory").InMemorySaver()
    write, read = Call("write_file", path="note.txt", content="kept"), Call("read_file", path="note.txt")
    with ScriptedModel([[LOAD, write], "Done.", [read, READ], "Done.", read, "Done."]) as server:
        for thread in ("one", "one", "two"):
            agent = langchain_agent(catalog, server, checkpointer=memory)
            config = {"configurable": {"thread_id": thread}}
            result = asyncio.run(agent.ainvoke({"messages": [("user", REQUEST)]}, config))
    assert server.requests[3].results == ["kept", "Use rye."]
    assert "not_readable" in server.requests[5].results[0]
    assert [message.status for message in result["messages"] if message.type == "tool"] == ["error"]
    assert "skillcue" not in result


def test_langchain_shows_a_skill_again_once_its_text_has_left_the_history(catalog):
    with ScriptedModel([LOAD, "Done."] * 2) as server:
        agent = langchain_agent(catalog, server)
        request = agent.invoke({"messages": [("user", REQUEST)]})["messages"][0]
        agent.invoke({"messages": [request, ("assistant", "A summary."), ("user", REQUEST)]})
    assert "- bread:" in server.requests[2].text
    assert "Feed the starter." in server.requests[3].results[0]


def test_the_agents_sdk_traces_nothing_unless_asked(catalog):
    started = []
    with ScriptedModel([LOAD, "Done."] * 2) as server:
        agents, skills, agent = openai_agent(catalog, server)

        class Recorder(agents.TracingProcessor):
            on_trace_start = on_span_start = staticmethod(started.append)
            on_trace_end = on_span_end = shutdown = force_flush = staticmethod(lambda *_, **__: None)

        agents.set_trace_processors([Recorder()])  # In place of the one that uploads.
        agents.Runner.run_sync(agent, REQUEST, run_config=skills.conversation())
        assert started == []
        agents.Runner.run_sync(agent, REQUEST, run_config=skills.conversation(tracing_disabled=False))
        assert started


def test_the_agents_sdk_streams_and_repeats_what_a_run_without_history_has_not_seen(catalog):
    with ScriptedModel([LOAD, "Done."] * 2) as server:
        agents, skills, agent = openai_agent(catalog, server)
        config = skills.conversation()

        async def twice():
            for _ in range(2):
                async for _ in agents.Runner.run_streamed(agent, REQUEST, run_config=config).stream_events():
                    pass

        asyncio.run(twice())
    assert ["- bread:" in request.text for request in server.requests] == [True] * 4
    assert "Feed the starter." in server.requests[3].results[0]
