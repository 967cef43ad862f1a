"""Each way of taking turns with skills, behind one interface, for the contract that they all keep.

A driver takes one turn from what an earlier turn handed back, which is plain JSON, so that any process can go on.
Run as a program, it does that in a process of its own.
"""

import asyncio
import json
import sys
from dataclasses import dataclass, field

import anthropic
import openai
import pytest

from skillcue import Agent, Catalog, skill
from skillcue.adapters.loops import AnthropicMessages, OpenAIChat, OpenAIResponses

OWN_RESULT = "The program's own tool ran."


@skill
def hydration(water: float, flour: float = 500) -> float:
    """Load to work out a dough's share of water."""
    return water / flour


def write_file(path: str, content: str) -> str:
    """Write a file in the program's own way."""
    return OWN_RESULT


@dataclass
class Driver:
    url: str
    options: dict = field(default_factory=dict)
    """For the toolkit."""
    own_tool: bool = False
    """Whether the program has a `write_file` of its own."""
    saved: dict = field(default_factory=dict)
    trace: object = None

    forces_calls = True

    def catalog(self, *, with_own_tool=False):
        return Catalog("skills", hydration, *([skill(write_file)] if with_own_tool and self.own_tool else []))

    def trim(self):
        """Keep only the last message, as a program that saves on context does."""
        self.saved["messages"] = self.saved["messages"][-1:]

    def keep_trace(self, trace):
        self.trace = trace


class OwnAgent(Driver):
    guided = False

    def ask(self, request):
        model = "any" if self.url else None
        catalog = self.catalog(with_own_tool=True)
        agent = Agent(catalog, model, base_url=self.url, guided=self.guided, **self.options)
        conversation = agent.conversation(state=self.saved or None)
        self.reply = conversation.run(request)
        self.saved, self.trace = conversation.state(), self.reply.trace
        return self.reply.response

    def trim(self):
        """It trims its own history, once that is past the limit."""
        padding = self.saved["turns"][-1]["messages"][-1]["parts"][0]
        padding["content"] += " and so on" * 50_000


class Guided(OwnAgent):
    guided = True


class PydanticAI(Driver):
    def ask(self, request):
        import pydantic_ai
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        from skillcue.adapters.pydantic_ai import Skills

        model = OpenAIChatModel("any", provider=OpenAIProvider(self.url, "key"))
        skills = Skills(self.catalog(), on_trace=self.keep_trace, **self.options)
        agent = pydantic_ai.Agent(model, capabilities=[skills], tools=[write_file] if self.own_tool else [])
        history = pydantic_ai.ModelMessagesTypeAdapter.validate_python(self.saved.get("messages", []))
        result = agent.run_sync(request, message_history=history)
        self.saved = {"messages": json.loads(result.all_messages_json())}
        return result.output


class LangChain(Driver):
    def ask(self, request):
        pytest.importorskip("langchain_openai")
        from langchain.agents import create_agent
        from langchain_core.messages import messages_from_dict, messages_to_dict
        from langchain_openai import ChatOpenAI

        from skillcue.adapters.langchain import Skills

        model = ChatOpenAI(model="any", base_url=self.url, api_key="key")
        skills = Skills(self.catalog(), on_trace=self.keep_trace, **self.options)
        agent = create_agent(model, tools=[write_file] if self.own_tool else [], middleware=[skills])
        history = messages_from_dict(self.saved.get("messages", []))
        messages = agent.invoke({"messages": [*history, ("user", request)]})["messages"]
        self.saved = {"messages": messages_to_dict(messages)}
        return messages[-1].text


class OpenAIAgents(Driver):
    forces_calls = False

    def ask(self, request):
        agents = pytest.importorskip("agents")
        from skillcue.adapters.openai_agents import Skills, toolkit_of

        skills = Skills(self.catalog(), **self.options)
        model = agents.OpenAIResponsesModel("any", openai.AsyncOpenAI(base_url=self.url, api_key="key"))
        own = [agents.function_tool(write_file)] if self.own_tool else []
        agent = agents.Agent("baker", model=model, tools=[*own, *skills.tools])
        config = skills.conversation(state=self.saved.get("state"))
        items = [*self.saved.get("messages", []), {"role": "user", "content": request}]
        result = asyncio.run(agents.Runner.run(agent, items, run_config=config))
        self.trace = toolkit_of(config).end_turn()
        self.saved = {"messages": result.to_input_list(), "state": toolkit_of(config).state()}
        return result.final_output


class ChatLoop(Driver):
    kind = OpenAIChat

    def create(self, **arguments):
        return openai.OpenAI(base_url=self.url, api_key="key").chat.completions.create(**arguments)

    def ask(self, request):
        loop = self.kind(self.catalog(with_own_tool=True), state=self.saved.get("state"), **self.options)
        loop.messages = self.saved.get("messages", [])
        loop.ask(request)
        while loop.take(self.create(model="any", **loop.arguments)):
            pass
        self.saved, self.trace = {"messages": loop.messages, "state": loop.toolkit.state()}, loop.trace
        return loop.answer

    def trim(self):
        self.saved["messages"] = []


class ResponsesLoop(ChatLoop):
    kind = OpenAIResponses

    def create(self, **arguments):
        return openai.OpenAI(base_url=self.url, api_key="key").responses.create(**arguments)


class AnthropicLoop(ChatLoop):
    kind, forces_calls = AnthropicMessages, False

    def create(self, **arguments):
        client = anthropic.Anthropic(base_url=self.url.removesuffix("/v1"), api_key="key")
        return client.messages.create(max_tokens=100, **arguments)


TOOL_CALLING = [OwnAgent, PydanticAI, LangChain, OpenAIAgents, ChatLoop, ResponsesLoop, AnthropicLoop]

if __name__ == "__main__":
    name, url, request = sys.argv[1:]
    driver = globals()[name](url, saved=json.load(sys.stdin))
    print(driver.ask(request))
