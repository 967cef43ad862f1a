from dataclasses import replace

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from scripted import Call, ScriptedModel

from skillcue import Catalog
from skillcue.adapters.pydantic_ai import Skills
from skillcue.settings import load_settings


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
