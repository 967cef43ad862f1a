import json

import pytest
from scripted import Fail, ScriptedModel

from skillcue import Agent, Catalog, Rule, skill
from skillcue.agent.guided_arguments import made_up_fields
from skillcue.functions import import_tools
from skillcue.sandbox import Sandbox

RULES = [Rule("get_tides", keywords=("tide", "潮汐"))]


@pytest.fixture
def ports():
    return []


@pytest.fixture
def get_tides(ports):
    @skill
    def get_tides(port: str, days: int = 1):
        """Load when someone asks when the tide is high.

        Args:
            port: The harbour's name.
        """
        ports.append(port)
        return {"high": {"Dover": "14:05"}[port]}

    return get_tides


def guided(server, *skills, rules=RULES):
    return Agent(Catalog(*skills), "any", base_url=server.url, guided=True, router=rules)


def test_the_model_fills_a_schema_and_words_the_result_without_any_tool(get_tides):
    with ScriptedModel(['{"port": "Dover", "days": "2"}', "At 14:05."]) as server:
        events = list(guided(server, get_tides).stream("High tide at Dover for 2 days?"))
    reply, (filling, wording) = events[-1].reply, server.requests
    assert (reply.skill_invoked, reply.params, reply.response) == (
        "get_tides",
        {"port": "Dover", "days": 2},
        "At 14:05.",
    )
    assert "".join(event.text for event in events) == "At 14:05."
    assert filling.body["response_format"]["json_schema"]["schema"]["required"] == ["port"]
    assert (filling.tools, wording.tools, "high: '14:05'" in wording.user) == ([], [], True)
    assert reply.trace.used(by="rule") == ["get_tides"]


@pytest.mark.parametrize("filled", ['{"port": null}', '{"port": "New York"}', '{"port": "port"}', "I cannot say."])
def test_a_missing_value_is_asked_for_and_the_reply_completes_the_call(filled, get_tides, ports):
    with ScriptedModel(lambda _: filled) as server:
        agent = guided(server, get_tides)
        first = agent.conversation()
        asked = first.run("When is high tide?")
        assert (asked.response, ports) == ("To run get_tides, I need: port (The harbour's name).", [])
        server.script = ['{"port": "Dover"}', "At 14:05."]
        reply = agent.conversation(state=json.loads(json.dumps(first.state()))).run("Dover")
    assert (reply.response, ports) == ("At 14:05.", ["Dover"])


def test_the_user_may_drop_the_question(get_tides, ports):
    with ScriptedModel(lambda request: '{"port": null}' if "response_format" in request.body else "Fine.") as server:
        conversation = guided(server, get_tides).conversation()
        assert "还需要" in conversation.run("潮汐是几点？").response
        assert (conversation.run("Never mind").response, ports) == ("Fine.", [])


def test_a_failure_is_reported_and_not_left_to_the_model(get_tides):
    with ScriptedModel(['{"port": "Bern"}']) as server:
        reply = guided(server, get_tides).run("High tide at Bern?")
    assert (reply.response, reply.result["error_type"]) == ("get_tides did not work. KeyError: 'Bern'", "crash")


def test_a_server_that_cannot_enforce_a_schema_is_told_it(get_tides):
    with ScriptedModel([Fail(400, "Unknown response_format."), '```json\n{"port": "Dover"}\n```', "Soon."]) as server:
        assert guided(server, get_tides).run("High tide at Dover?").response == "Soon."


def test_a_schema_that_refers_to_itself_can_be_filled():
    node = {"type": "object", "properties": {"name": {"type": "string"}, "inner": {"$ref": "#/$defs/node"}}}
    parameters = {"properties": {"tree": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}}
    tree = {"name": "oak", "inner": {"name": "acorn"}}
    with ScriptedModel([json.dumps({"tree": tree}), "Planted."]) as server:
        tools = import_tools([{"name": "plant", "parameters": parameters}], run={"plant": lambda tree: tree})
        assert guided(server, tools, rules=()).run("/plant an oak with an acorn").result["data"] == tree


def test_a_skill_without_code_waits_for_the_callers_result(get_tides):
    tools = import_tools([{"name": "get_tides", "parameters": get_tides.skill_info().parameters}])
    with ScriptedModel(['{"port": "Dover"}', "At noon."]) as server:
        conversation = guided(server, tools).conversation()
        (call,) = conversation.run("High tide at Dover?").pending
        assert conversation.resume({call.id: {"high": "noon"}}).response == "At noon."
    assert (call.arguments, "noon" in server.requests[1].user) == ({"port": "Dover", "days": 1}, True)


def test_a_folder_skill_is_loaded_and_may_have_one_command_run(write_skill):
    write_skill("knots", body="Use a bowline.")
    write_skill("sums", body="```sh\necho $((1 + 1))\n```")
    script = [
        "A bowline.",
        '{"command": "echo $((6 * 7))"}',
        "Done.",
        '{"command": null}',
        "No.",
        '{"command": "false"}',
    ]
    with ScriptedModel(script) as server:
        agent = guided(server, "skills", rules=())
        sandbox = Sandbox(agent.catalog.settings, unconfined=True)
        loaded, _, declined, failed = (agent.run(f"/{name} now", sandbox=sandbox) for name in ("knots", *["sums"] * 3))
    assert (loaded.skill_invoked, "Use a bowline." in server.requests[0].user) == ("knots", True)
    assert "42" in server.requests[2].user
    assert "ran none" in declined.trace.warnings[0]
    assert failed.response.startswith("sums did not work. $ false")


@pytest.mark.parametrize(
    ("said", "arguments", "invented"),
    [
        ("40 dollars in euros", {"amount": 40, "source": "USD"}, []),
        ("5% on $1,200", {"rate": 0.05, "sum": 1200}, []),
        ("a timer for two hours", {"minutes": 120}, []),
        ("北京天气怎么样", {"city": "Beijing"}, []),
        ("weather in zürich", {"city": "Zurich", "unit": "celsius"}, []),
        ("今天天气怎么样", {"city": "北京"}, ["city"]),
        ("what is the weather?", {"city": "weather", "days": 3}, ["city", "days"]),
        ("a room for 2", {"guests": 2, "nights": 7, "names": ["John"]}, ["nights", "names"]),
    ],
)
def test_only_a_value_with_no_source_counts_as_made_up(said, arguments, invented):
    schema = {"properties": {"unit": {"enum": ["celsius", "kelvin"]}}}
    assert made_up_fields(arguments, schema, "get_weather", said) == invented
