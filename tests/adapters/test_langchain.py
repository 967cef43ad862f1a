"""The LangChain adapter among other middleware, with interrupts, and with replies that are not whole."""

import asyncio

import pytest
from scripted import Call, Cut, Refusal, ScriptedModel, Unfinished

from skillcue import Catalog

pytest.importorskip("langchain_openai")

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.language_models import GenericFakeChatModel
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from skillcue.adapters.langchain import Skills

BREAD, STARTER = "Why is my sourdough bread flat and dense?", "Feed the starter."
LOAD, WRITE = Call("load_skill", name="bread"), Call("write_file", path="note.txt", content="Proof overnight.")
THREAD = {"configurable": {"thread_id": "one"}}

either_way = pytest.mark.parametrize("how", ["invoke", "astream"])


@pytest.fixture(autouse=True)
def library(write_skill, project):
    files = {"references/flour.md": "Use rye."}
    write_skill("bread", "Load when sourdough bread comes out flat or dense.", STARTER, files=files)
    (project / "skillcue.toml").write_text("load_ahead = false\n")


class Thread:
    """A checkpointed conversation, in which every run has a newly built agent."""

    def __init__(self, server, how="invoke", *, before=(), after=(), tools=(), responses=False):
        options = {"stream_usage": True, "use_responses_api": responses}
        headers = {"Connection": "close"}  # Each run has its own event loop, which a connection must not outlive.
        self.model = ChatOpenAI(model="any", base_url=server.url, api_key="key", default_headers=headers, **options)
        self.how, self.before, self.after, self.tools = how, before, after, tools
        self.memory, self.traces = InMemorySaver(), []

    def build(self):
        middleware = [*self.before, Skills(Catalog("skills"), on_trace=self.traces.append), *self.after]
        return create_agent(self.model, tools=self.tools, middleware=middleware, checkpointer=self.memory)

    def run(self, given, agent=None):
        agent = agent or self.build()
        given = {"messages": [("user", given)]} if isinstance(given, str) else given

        async def stream():
            async for _ in agent.astream(given, THREAD, stream_mode="messages"):
                pass

        if self.how == "invoke":
            agent.invoke(given, THREAD)
        else:
            asyncio.run(stream())
        return agent.get_state(THREAD).values["messages"]


def kinds(trace):
    return [step.kind for step in trace.steps]


# Replies that are not whole


@either_way
@pytest.mark.parametrize("responses", [False, True], ids=["chat", "responses"])
@pytest.mark.parametrize(("reply", "stop"), [(Refusal("No."), "filtered"), (Cut("A"), "cut-off"), ("A.", "done")])
def test_the_trace_says_how_the_answer_ended(reply, stop, responses, how):
    with ScriptedModel([reply]) as server:
        (thread := Thread(server, how, responses=responses)).run("Hello")
    assert (thread.traces[0].stop, thread.traces[0].warnings) == (stop, [])


@pytest.mark.parametrize("responses", [False, True], ids=["chat", "responses"])
@pytest.mark.parametrize(("how", "earlier"), [("astream", []), ("invoke", [LOAD])])
def test_a_reply_with_no_finish_reason_broke_off_if_it_was_streamed_or_others_had_one(how, earlier, responses):
    with ScriptedModel([*earlier, Unfinished("You owe 1")]) as server:
        (thread := Thread(server, how, responses=responses)).run("Hello")
    assert thread.traces[0].stop == "cut-off"


def test_a_server_that_never_gives_a_finish_reason_works_with_one_warning():
    with ScriptedModel([[Unfinished("Writing"), WRITE], Unfinished("Done.")]) as server:
        (thread := Thread(server)).run("Hello")
    (trace,) = thread.traces
    assert (trace.stop, "write" in kinds(trace)) == ("done", True)
    assert ["no finish reason" in warning for warning in trace.warnings] == [True]


def test_a_client_that_passes_on_no_finish_reason_is_not_doubted():
    traces = []

    class Plain(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

    skills = Skills(Catalog("skills"), on_trace=traces.append)
    agent = create_agent(Plain(messages=iter(["Hello there."])), middleware=[skills])
    list(agent.stream({"messages": [("user", "Hello")]}, stream_mode="messages"))
    assert (traces[0].stop, traces[0].warnings) == ("done", [])


@either_way
@pytest.mark.parametrize("responses", [False, True], ids=["chat", "responses"])
@pytest.mark.parametrize("text", ["Writing", ""])
def test_no_call_of_a_cut_off_reply_is_run_and_the_thread_can_go_on(text, responses, how):
    paid = []

    def pay() -> str:
        """Pay the bill."""
        paid.append(True)
        return "Paid."

    with ScriptedModel([[Cut(text), WRITE, Call("pay")], "Hello."]) as server:
        thread = Thread(server, how, tools=[pay], responses=responses)
        assert thread.run("Hello")[-1].text == (text or "(No answer.)")
        assert thread.run("Hello again")[-1].text == "Hello."
    assert (thread.traces[0].stop, kinds(thread.traces[0]), paid) == ("cut-off", ["route", "offer", "model"], [])


# Middleware that filters the tools


def write_file(path: str, content: str) -> str:
    """Write a file in the program's own way."""
    return "Own."


either_place = pytest.mark.parametrize("place", ["before", "after"])


@either_place
@pytest.mark.parametrize("allowed", [["read_file", "write_file"], ["read_file", "skillcue_write_file", "write_file"]])
def test_an_allow_list_decides_on_a_renamed_tool_too(allowed, place):
    @wrap_model_call
    def allow(request, handler):
        return handler(request.override(tools=[tool for tool in request.tools if tool.name in allowed]))

    with ScriptedModel(["Done."]) as server:
        Thread(server, tools=[write_file], **{place: [allow]}).run("Hello")
    assert sorted(server.requests[0].tools) == allowed


@either_place
def test_a_deny_list_removes_only_the_tool_that_it_names(place):
    @wrap_model_call
    def deny(request, handler):
        return handler(request.override(tools=[tool for tool in request.tools if tool.name != "execute_shell_command"]))

    with ScriptedModel([Call("skillcue_execute_shell_command", command="echo ran"), "Done."]) as server:
        Thread(server, tools=[write_file], **{place: [deny]}).run("Hello")
    tools = server.requests[0].tools
    assert [name for name in tools if "skillcue" in name or "shell" in name] == ["skillcue_write_file"]
    assert "spare name" not in str(server.requests[0].body)
    assert "exit_code" not in server.requests[1].results[0]
