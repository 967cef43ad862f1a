import asyncio
import json
import socket
import threading
from dataclasses import replace

import pytest
from scripted import INPUT_TOKENS, Call, Cut, Fail, ScriptedModel

from skillcue import Agent, Catalog, SkillRouter, skill
from skillcue.errors import UnavailableError, UsageError
from skillcue.settings import load_settings

PROVIDERS = ["openai:gpt-4.1", "openai-chat:gpt-4.1", "anthropic:claude-sonnet-4-6", "google:gemini-3.8-flash"]
REQUEST = "My sourdough bread does not rise"


@skill
def add(first: int, second: int = 1) -> int:
    """Load when two numbers are to be added."""
    return first + second


@pytest.fixture
def catalog_with(write_skill):
    write_skill("baking", "Load when bread or sourdough goes wrong.", "Feed the starter.", files={"flour.md": "Rye."})
    write_skill("knots", "Load when someone ties a rope on a boat.", "Use a bowline.")
    return lambda *more, **settings: Catalog("skills", *more, settings=replace(load_settings(), **settings))


@pytest.fixture
def serve(catalog_with):
    """Start a scripted model, and return it with an agent that leaves every load to the model."""
    servers = []

    def start(script, *more, **settings):
        servers.append(server := ScriptedModel(script).__enter__())
        return server, Agent(catalog_with(*more, **settings), "any", base_url=server.url, load_ahead=False)

    yield start
    for server in servers:
        server.__exit__()


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("model", PROVIDERS)
def test_each_provider_loads_a_skill_calls_a_function_and_answers(model, streamed, catalog_with, monkeypatch):
    script = [[Call("load_skill", name="baking"), Call("read_file", path="flour.md")], Call("add", first="2"), "Wait."]
    with ScriptedModel(script) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        agent = Agent(catalog_with(add), model, load_ahead=False)
        events = list(agent.stream(REQUEST)) if streamed else []
        reply = events[-1].reply if streamed else agent.run(REQUEST)
    assert (reply.skill_invoked, reply.params, reply.response) == ("add", {"first": 2, "second": 1}, "Wait.")
    assert reply.result["data"] == 3
    assert "".join(event.text for event in events) == ("Wait." if streamed else "")
    assert "Feed the starter." in server.requests[1].text
    assert "Rye." in server.requests[1].text
    assert len({(request.system, json.dumps(request.body["tools"])) for request in server.requests}) == 1
    assert reply.trace.used(by="model") == ["baking", "add"]
    assert reply.trace.usage["input"] == 3 * INPUT_TOKENS
    assert reply.trace.cost > 0
    assert all(reply.trace.tokens.values())


def test_anthropic_is_asked_to_cache_the_prefix(catalog_with, monkeypatch):
    with ScriptedModel(["Hello."]) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.origin)
        Agent(catalog_with(), "anthropic:claude-sonnet-4-6", api_key="given-key").run("Hello")
    assert "cache_control" in json.dumps(server.requests[0].body)
    assert "given-key" in str(server.requests[0].headers)


def test_no_other_providers_key_reaches_a_compatible_server(serve, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_ORG_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "private-value")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "x-gateway-key: private-value")
    server, agent = serve(["Hello."])
    assert agent.run("Hello").trace.cost is None
    assert "private-value" not in str(server.requests[0].headers)


def test_a_large_catalog_keeps_its_prefix_and_only_appends_across_turns_and_resumption(serve, write_skill):
    write_skill("bees", "Load when a hive swarms. " * 50)
    script = [Call("load_skill", name="baking"), "One.", "Two.", Call("read_file", path="flour.md"), "Three."]
    server, agent = serve(script, add, index_tokens=300)
    conversation = agent.conversation()
    conversation.run(REQUEST)
    conversation.run("How do I tie a rope to my boat?")
    agent.conversation(state=json.loads(json.dumps(conversation.state()))).run(REQUEST)
    for earlier, later in zip(server.requests, server.requests[1:], strict=False):
        assert later.messages[: len(earlier.messages)] == earlier.messages
        assert later.body["tools"] == earlier.body["tools"]
    assert "baking" not in server.requests[0].system
    assert "- baking:" in server.requests[0].user
    assert "- baking:" not in server.requests[-1].user
    assert server.requests[-1].results == ["Rye."]


def test_calls_of_one_reply_run_at_the_same_time(serve):
    both = threading.Barrier(2, timeout=10)

    @skill
    def meet(who: str) -> str:
        """Load when two must meet."""
        both.wait()
        return who

    server, agent = serve([[Call("meet", who="a"), Call("meet", who="b")], "Met."], meet)
    agent.run("Meet")
    assert [json.loads(result)["data"] for result in server.requests[1].results] == ["a", "b"]


def test_a_cut_answer_is_continued(serve):
    reply = serve([Cut("Feed the "), "starter."])[1].run("Hello")
    assert (reply.response, reply.complete) == ("Feed the starter.", True)


@pytest.mark.parametrize(("script", "kept"), [([Cut("a"), Cut("b"), Cut("c")], "abc"), ([Cut("")], None)])
def test_an_answer_that_stays_cut_is_reported(serve, script, kept):
    reply = serve(script)[1].run("Hello")
    assert (reply.response, reply.complete, reply.trace.stop) == (kept, False, "cut-off")
    assert "not whole" in reply.trace.warnings[0]


@pytest.mark.parametrize(("limit", "stop"), [({"max_steps": 3}, "step-limit"), ({"max_tokens": 300}, "token-limit")])
def test_a_limit_stops_the_loop_and_the_conversation_goes_on(serve, limit, stop):
    server, agent = serve(lambda request: "Fine." if "Stop" in request.user else Call("add", first=1), add, **limit)
    conversation = agent.conversation()
    reply = conversation.run("Count")
    assert (reply.trace.stop, reply.response, len(server.requests)) == (stop, None, 3)
    assert reply.trace.usage["requests"] == 3
    assert conversation.run("Stop").response == "Fine."
    sent = server.requests[-1].messages
    assert sum(len(m.get("tool_calls", [])) for m in sent) == sum(m["role"] == "tool" for m in sent)


@pytest.mark.parametrize("model", PROVIDERS)
def test_a_passing_failure_is_retried(model, catalog_with, monkeypatch):
    with ScriptedModel([Fail(429), Fail(503), "Hello."]) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        assert Agent(catalog_with(), model).run("Hello").response == "Hello."


@pytest.mark.parametrize(("status", "words"), [(429, "rate-limited"), (401, "refused the key"), (500, "failed")])
def test_a_lasting_failure_is_one_line_without_the_key(catalog_with, status, words):
    with ScriptedModel(lambda _: Fail(status, "Bad\nkey secret-key-1")) as server, pytest.raises(UnavailableError) as e:
        Agent(catalog_with(), "any", base_url=server.url, api_key="secret-key-1").run("Hello")
    assert words in str(e.value)
    assert "\n" not in str(e.value)
    assert "secret-key-1" not in str(e.value)


def test_an_unreachable_server_a_missing_key_and_an_unknown_provider_are_named(catalog_with):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match="could not be reached"):
            Agent(catalog_with(), "any", base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1").run("Hello")
    with pytest.raises(UnavailableError, match="ANTHROPIC_API_KEY"):
        Agent(catalog_with(), "anthropic:claude-sonnet-4-6").run("Hello")
    with pytest.raises(UsageError, match="provider:name"):
        Agent(catalog_with(), "gpt-4.1").run("Hello")


def test_a_failed_turn_is_forgotten_so_that_the_skill_loads_again(serve):
    server, agent = serve([Call("load_skill", name="baking"), Fail(400), Call("load_skill", name="baking"), "Done."])
    conversation = agent.conversation()
    with pytest.raises(UnavailableError) as failure:
        conversation.run(REQUEST)
    assert failure.value.trace.used() == ["baking"]
    conversation.run(REQUEST)
    assert "Feed the starter." in server.requests[-1].results[0]
    assert server.requests[-1].text.count(REQUEST) == 1


def test_a_fitting_skill_that_the_model_passes_over_is_named(serve):
    reply = serve(["Use more yeast."])[1].run(REQUEST)
    assert (reply.skill_invoked, reply.trace.unused) == (None, ["baking"])
    assert "used no skill" in reply.trace.warnings[0]


def test_a_rule_loads_its_skill_before_the_first_model_call(catalog_with):
    class Sailing(SkillRouter):
        def choose(self, request):
            return "knots" if "ahoy" in request else None

    with ScriptedModel(["Aye."]) as server:
        reply = Agent(catalog_with(), "any", base_url=server.url, router=Sailing()).run("ahoy")
    assert "Use a bowline." in server.requests[0].user
    assert (reply.trace.used(by="rule"), reply.trace.used(by="model")) == (["knots"], [])


def test_without_a_model_it_routes_and_loads(catalog_with):
    reply = Agent(catalog_with()).run(REQUEST)
    assert (reply.skill_invoked, reply.response) == ("baking", None)
    assert "Feed the starter." in reply.result
    assert Agent(catalog_with(add)).run("/add").result == add.skill_info().parameters


def test_the_blocking_and_async_forms_mix_on_one_agent(serve):
    agent = serve(lambda _: "Hello.")[1]

    async def both():
        return [await agent.arun("Hello"), agent.run("Hello")]

    assert [reply.response for _ in range(2) for reply in asyncio.run(both())] == ["Hello."] * 4


def test_a_skill_without_code_is_handed_to_the_caller(serve, project):
    (project / "skills/door").mkdir()
    parameters = {"type": "object", "properties": {"floor": {"type": "integer"}}}
    manifest = {"name": "open_door", "description": "Load when a door is shut.", "parameters": parameters}
    (project / "skills/door/manifest.json").write_text(json.dumps(manifest))
    server, agent = serve([Call("open_door", floor="2"), "It is open.", Call("open_door"), "Never mind."])
    conversation = agent.conversation()
    reply = conversation.run("Open the door")
    assert (reply.skill_invoked, reply.params, reply.result, reply.complete) == ("open_door", {"floor": 2}, None, False)
    conversation = agent.conversation(state=conversation.state())
    assert conversation.resume({reply.pending[0].id: {"opened": True}}).response == "It is open."
    assert server.requests[1].results == ['{"opened":true}']
    conversation.run("And the next door")
    assert conversation.run("Forget it").response == "Never mind."


def test_a_long_conversation_is_summarised_and_says_which_skills_to_load_again(serve):
    script = [Call("load_skill", name="baking"), "word " * 400, "They bake.", Call("load_skill", name="baking"), "Ok."]
    server, agent = serve(script, context_tokens=300)
    conversation = agent.conversation()
    conversation.run(REQUEST)
    reply = conversation.run("And rye?")
    last = server.requests[-1]
    assert "word word" not in last.text
    assert "They bake." in last.text
    assert "load_skill again before using one: baking" in last.text
    assert "Feed the starter." in last.results[0]
    assert (last.system, reply.trace.usage["requests"]) == (server.requests[0].system, 3)


@pytest.mark.parametrize(("allowed", "model"), [((), "any"), (("tiny-haiku-1",), "tiny-haiku-1")])
def test_a_forked_skill_runs_apart_on_its_model_if_that_is_allowed(serve, write_skill, allowed, model):
    write_skill("digest", body="Private method.", extra="context: fork\nmodel: haiku")
    script = [Call("load_skill", name="digest", task="Sum up the log"), "All quiet.", "It was quiet."]
    server, agent = serve(script, skill_models=allowed)
    reply = agent.run("What happened?")
    _, inner, outer = server.requests
    assert (inner.body["model"], outer.body["model"]) == (model, "any")
    assert "Private method." in inner.user
    assert "What happened?" not in inner.text
    assert "Private method." not in outer.text
    assert (outer.results, reply.skill_invoked, reply.trace.usage["requests"]) == (["All quiet."], "digest", 3)
    assert any("does not allow" in warning for warning in reply.trace.warnings) == (not allowed)


def test_attached_files_are_announced_and_files_made_outlive_the_run(serve, project):
    (project / "in.txt").write_text("flour")
    command = Call("execute_shell_command", command="tr a-z A-Z < in.txt > out.txt")
    server, agent = serve([command, "Done."])
    reply = agent.run("Shout this", files=["in.txt"])
    assert "in.txt" in server.requests[0].user
    assert [(project / path).read_text() for path in reply.files] == ["FLOUR"]


def test_a_long_conversation_sends_few_messages_and_loses_no_word():
    with ScriptedModel(lambda request: f"Answer to {request.user}") as server:
        agent = Agent(Catalog([]), "any", base_url=server.url)
        conversation = agent.conversation()
        for number in range(120):
            conversation.run(f"question {number}.")
            conversation = agent.conversation(state=conversation.state())
    assert max(len(request.messages) for request in server.requests) < 120
    assert all(server.requests[-1].text.count(f"question {number}.") == 2 for number in range(119))
