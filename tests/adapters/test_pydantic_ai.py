import asyncio
from dataclasses import replace

import pytest
from drivers import hydration
from pydantic_ai import Agent, ModelHTTPError, ModelMessagesTypeAdapter, Tool, capture_run_messages
from pydantic_ai.capabilities import PrepareTools
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from scripted import Call, Fail, ScriptedModel, Unfinished

from skillcue import Catalog
from skillcue.adapters.pydantic_ai import Skills
from skillcue.settings import load_settings

WRITE, READ = Call("write_file", path="note.txt", content="Proof overnight."), Call("read_file", path="note.txt")


@pytest.fixture
def new_agent(write_skill):
    write_skill("bread", "Load when sourdough bread goes wrong.", "Feed the starter.")

    def build(server, *functions, on_trace=None, others=(), **options):
        model = OpenAIChatModel("any", provider=OpenAIProvider(server.url, "key"))
        return Agent(model, capabilities=[Skills(Catalog("skills", *functions), on_trace=on_trace), *others], **options)

    return build


def stored(messages):
    return ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(messages))


def stream(agent):
    async def talk():
        async with agent.run_stream("Hello") as result:
            await result.get_output()
            return stored(result.all_messages())

    return asyncio.run(talk())


def stream_sync(agent):
    with agent.run_stream_sync("Hello") as result:
        result.get_output()
        return stored(result.all_messages())


def test_each_conversation_of_a_pydantic_ai_agent_has_its_own_skills_and_a_stable_prefix(write_skill, monkeypatch):
    write_skill("bread", "Load when sourdough bread goes wrong. " * 10, "Feed the starter.")
    write_skill("knots", "Load when a rope must be tied. " * 10)
    catalog, traces = Catalog("skills", settings=replace(load_settings(), index_tokens=200)), []
    with ScriptedModel(lambda request: "Done." if request.results else Call("load_skill", name="bread")) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        skills = Skills(catalog, on_trace=traces.append, load_ahead=False)
        agent = Agent("openai-chat:gpt-4.1", instructions="Be brief.", capabilities=[skills])
        first = agent.run_sync("My sourdough is flat")
        agent.run_sync("My sourdough is still flat", message_history=first.all_messages())
        agent.run_sync("My sourdough is flat too")
    assert ["Feed the starter." in request.results[0] for request in server.requests[1::2]] == [True, False, True]
    assert [request.text.count("- bread:") for request in server.requests] == [1] * 6
    assert server.requests[3].messages[: len(server.requests[1].messages)] == server.requests[1].messages
    assert "Be brief." in server.requests[0].system
    assert "load_skill" in server.requests[0].system
    assert [trace.used(by="model") for trace in traces] == [["bread"]] * 3


def test_one_agent_loads_a_skill_again_after_its_history_was_trimmed(write_skill):
    write_skill("bread", "Load when sourdough bread goes wrong.", "Feed the starter.")
    with ScriptedModel(lambda request: "Done." if request.results else Call("load_skill", name="bread")) as server:
        model = OpenAIChatModel("any", provider=OpenAIProvider(server.url, "key"))
        agent = Agent(model, capabilities=[Skills(Catalog("skills"), load_ahead=False)])
        first = agent.run_sync("My sourdough is flat")
        agent.run_sync("My sourdough is still flat", message_history=first.all_messages()[-1:])
    assert "Feed the starter." in server.requests[-1].results[0]


@pytest.mark.parametrize("run", [stream, stream_sync])
@pytest.mark.parametrize("start", [0, -1], ids=["whole", "last message"])
def test_messages_stored_before_a_stream_is_closed_keep_the_workspace(run, start, new_agent):
    with ScriptedModel([WRITE, "Done.", READ, "Done."]) as server:
        history = run(new_agent(server))
        new_agent(server).run_sync("Read it", message_history=history[start:])
    assert server.requests[-1].results == ["Proof overnight."]
    assert [message for message in history if "skillcue" in (message.metadata or {})] == [history[0], history[-1]]


@pytest.mark.parametrize("fails", ["the first request", "a later request", "a tool"])
def test_a_failed_run_is_retried_with_its_workspace_and_its_rules(fails, new_agent, project, write_skill):
    def oven() -> str:
        raise ModelHTTPError(500, "oven")

    write_skill("knots", "Load when a rope must be tied.")
    rules = '[[rules]]\nskill = "knots"\naction = "forbid"\nkeywords = ["sourdough"]\n'
    (project / "skillcue.toml").write_text(f'{rules}[[rules]]\nskill = "bread"\nkeywords = ["sourdough"]\n')
    script = {
        "the first request": [Fail(400), WRITE],
        "a later request": [WRITE, Fail(400)],
        "a tool": [[WRITE, Call("oven")]],
    }[fails]
    traces = []
    with ScriptedModel([*script, [READ, Call("load_skill", name="knots")], "Done."]) as server:
        with capture_run_messages() as messages, pytest.raises(ModelHTTPError):
            new_agent(server, tools=[Tool(oven, sequential=True)]).run_sync("My sourdough is flat")
        again = new_agent(server, on_trace=traces.append, tools=[Tool(lambda: "Hot.", name="oven")])
        again.run_sync(message_history=stored(messages))
    read, load = server.requests[-1].results
    assert (read, "forbidden" in load) == ("Proof overnight.", True)
    assert server.requests[-1].text.count("Feed the starter.") == 1
    assert traces[0].request == "My sourdough is flat"


@pytest.mark.parametrize("run", [stream, stream_sync, lambda agent: agent.run_sync("Hello")])
@pytest.mark.parametrize(("reply", "stop"), [(Unfinished("You owe 1"), "cut-off"), ("You owe 10.", "done")])
def test_only_a_reply_that_the_server_finished_is_done(run, reply, stop, new_agent):
    traces = []
    with ScriptedModel([WRITE, reply]) as server:
        run(new_agent(server, on_trace=traces.append))
    assert [trace.stop for trace in traces] == [stop]


@pytest.mark.parametrize("deferred", [False, True], ids=["removed", "deferred"])
def test_a_forced_function_that_a_filter_hides_gives_a_warning(deferred, new_agent, project):
    async def hide(_, tools):
        hidden = [replace(tool, defer_loading=True) for tool in tools if tool.name == "hydration" and deferred]
        return [*hidden, *(tool for tool in tools if tool.name != "hydration")]

    (project / "skillcue.toml").write_text('[[rules]]\nskill = "hydration"\nkeywords = ["dough"]\n')
    traces = []
    with ScriptedModel(["A guess."]) as server:
        agent = new_agent(server, hydration, on_trace=traces.append, others=[PrepareTools(hide)])
        assert agent.run_sync("How wet is my dough?").output == "A guess."
    assert (server.requests[0].forced, traces[0].unused) == (None, ["hydration"])
    assert "hides that tool" in traces[0].warnings[0]
