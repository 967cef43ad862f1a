"""The LangChain adapter among other middleware, with interrupts, and with replies that are not whole."""

import asyncio
import copy

import pytest
from scripted import INPUT_TOKENS, Call, Cut, Refusal, ScriptedModel, Unfinished

from skillcue import Catalog

pytest.importorskip("langchain_openai")

from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    HumanInTheLoopMiddleware,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_core.language_models import GenericFakeChatModel
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from skillcue.adapters.langchain import Skills

BREAD, STARTER = "Why is my sourdough bread flat and dense?", "Feed the starter."
LOAD, WRITE = Call("load_skill", name="bread"), Call("write_file", path="note.txt", content="Proof overnight.")
THREAD = {"configurable": {"thread_id": "one"}}

either_way = pytest.mark.parametrize("how", ["invoke", "astream"])
either_place = pytest.mark.parametrize("place", ["before", "after"])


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


# Interrupts

ASK, READ = Call("ask_user"), Call("read_file", path="note.txt")
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


def ask_user() -> str:
    """Ask the user."""
    return interrupt("Go on?")


@either_way
@pytest.mark.parametrize("same_agent", [False, True], ids=["new agent", "same agent"])
def test_calls_made_beside_an_interrupt_count_once_after_the_resume(same_agent, how):
    script = [[WRITE, LOAD, ASK], [READ, Call("read_file", path="references/flour.md"), LOAD], "Done."]
    with ScriptedModel(script) as server:
        thread = Thread(server, how, tools=[ask_user])
        thread.run(BREAD, first := thread.build())
        thread.run(Command(resume="Yes."), first if same_agent else None)
    assert server.requests[2].results[:2] == ["Proof overnight.", "Use rye."]
    assert server.requests[2].text.count(STARTER) == 1
    assert sorted(kinds(thread.traces[0])[2:6]) == ["load", "model", "model", "write"]
    assert len(thread.traces[0].steps) == 10


def test_an_interrupted_call_of_ours_has_the_workspace_of_those_beside_it():
    @wrap_tool_call
    def confirm_reads(request, handler):
        if request.tool_call["name"] == "read_file":
            interrupt("Read it?")
        return handler(request)

    with ScriptedModel([[WRITE, READ], "Done."]) as server:
        (thread := Thread(server, before=[confirm_reads])).run("Hello")
        thread.run(Command(resume="Yes."))
    assert server.requests[1].results[1] == "Proof overnight."
    assert sorted(kinds(thread.traces[0])[3:-1]) == ["read", "write"]


@either_place
def test_a_resumed_trace_has_the_whole_turn(place):
    with ScriptedModel([LOAD, WRITE, "Done."]) as server:
        (thread := Thread(server, **{place: [HumanInTheLoopMiddleware({"write_file": True})]})).run(BREAD)
        thread.run(APPROVE)
    (trace,) = thread.traces
    assert kinds(trace) == ["route", "offer", "model", "load", "model", "write", "model"]
    assert (trace.request, trace.usage["input"]) == (BREAD, 3 * INPUT_TOKENS)


def test_an_agent_takes_back_a_run_that_another_has_moved_on():
    with ScriptedModel([ASK, [LOAD, ASK], "Done."]) as server:
        thread = Thread(server, tools=[ask_user])
        thread.run(BREAD, first := thread.build())
        thread.run(Command(resume="Yes."))
        thread.run(Command(resume="Yes."), first)
    assert kinds(thread.traces[0]) == ["route", "offer", "model", "model", "load", "model"]


def test_earlier_middleware_gets_our_results_as_tool_messages():
    @wrap_tool_call
    def shout(request, handler):
        message = handler(request)
        return message.model_copy(update={"content": message.content.upper()})

    with ScriptedModel([WRITE, READ, "Done."]) as server:
        Thread(server, before=[shout]).run("Hello")
    assert server.requests[2].results == ["PROOF OVERNIGHT."]


# Middleware that trims what the model is sent

FORCE_BREAD = '[[rules]]\nskill = "bread"\nkeywords = ["sourdough"]\n'


class LatestTurn(AgentMiddleware):
    """Sends copies of the latest turn's messages, and leaves the stored ones alone."""

    def wrap_model_call(self, request, handler):
        start = max(at for at, message in enumerate(request.messages) if message.text == BREAD)
        return handler(request.override(messages=copy.deepcopy(request.messages[start:])))

    async def awrap_model_call(self, request, handler):
        return await self.wrap_model_call(request, handler)


@either_way
@either_place
def test_a_skill_that_was_trimmed_can_be_loaded_again(place, how):
    with ScriptedModel([LOAD, "Done."] * 2) as server:
        (thread := Thread(server, how, **{place: [LatestTurn()]})).run(BREAD)
        thread.run(BREAD)
    assert STARTER in server.requests[3].results[0]


@either_place
@pytest.mark.parametrize("between", [[], [Call("read_file", path=".")]], ids=["cleared later", "cleared before"])
def test_a_skill_whose_result_was_cleared_is_loaded_again(between, place):
    editing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=10, keep=1)])
    with ScriptedModel([LOAD, *between, LOAD, "Done."]) as server:
        Thread(server, **{place: [editing]}).run(BREAD)
    assert server.requests[-1].text.count(STARTER) == 1
    assert STARTER in server.requests[-1].results[0]


@either_way
@either_place
def test_a_skill_that_was_trimmed_is_loaded_ahead_again(place, how, project):
    (project / "skillcue.toml").write_text(FORCE_BREAD)
    with ScriptedModel(["Done.", WRITE, "Done."]) as server:
        (thread := Thread(server, how, **{place: [LatestTurn()]})).run(BREAD)
        messages = thread.run(BREAD)
    assert [request.text.count(STARTER) for request in server.requests] == [1, 1, 1]
    assert "loaded already" not in "".join(message.text for message in messages)
    assert server.requests[2].messages[:3] == server.requests[1].messages
    assert kinds(thread.traces[1]) == ["route", "load", "offer", "load", "model", "write", "model"]


@either_place
def test_a_skill_whose_offer_was_trimmed_is_offered_again(place, project, write_skill):
    write_skill("bread", "Load when sourdough bread comes out flat or dense. " * 15)
    write_skill("knots", "Load when a rope must be tied. " * 25)
    (project / "skillcue.toml").write_text("load_ahead = false\nindex_tokens = 300\n")
    with ScriptedModel(["Done.", WRITE, "Done."]) as server:
        (thread := Thread(server, **{place: [LatestTurn()]})).run(BREAD)
        messages = thread.run(BREAD)
    assert "- bread:" not in server.requests[0].system
    assert [request.text.count("- bread:") for request in server.requests] == [1, 1, 1]
    assert [message.text for message in messages].count(BREAD) == 2


def test_a_middlewares_own_request_is_not_taken_for_a_trimmed_history(project):
    @wrap_model_call
    def ask_first(request, handler):
        request.model.invoke(request.messages[-1:])
        return handler(request)

    (project / "skillcue.toml").write_text(FORCE_BREAD)
    with ScriptedModel(lambda _: "Done.") as server:
        (thread := Thread(server, after=[ask_first])).run(BREAD)
        thread.run(BREAD)
    assert server.requests[-1].text.count(STARTER) == 1
