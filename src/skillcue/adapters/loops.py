"""Skills in a bare loop around the OpenAI or the Anthropic client. You send each request; this keeps the rest."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from skillcue.adapters.context import forget_missing
from skillcue.catalog import Catalog
from skillcue.functions import export_tools
from skillcue.functions.definitions import Provider
from skillcue.support.threads import run_sync
from skillcue.toolkit import Output, Toolkit, Trace
from skillcue.toolkit.results import Refusal

Message = dict[str, Any]


@dataclass(frozen=True)
class _Call:
    id: str
    name: str
    arguments: dict[str, Any] | str


@dataclass(frozen=True)
class _Reply:
    messages: list[Message]
    text: str
    calls: list[_Call]
    cut_off: bool


class Loop(ABC):
    """One conversation. After `ask`, send `arguments` to the model and pass its response to `take`, while that is true.

    Keywords are passed to `Toolkit`.
    """

    _provider: Provider

    def __init__(self, catalog: Catalog, system: str = "", **options: Any) -> None:
        self.toolkit = Toolkit(catalog, **options)
        self.messages: list[Message] = []
        self.answer = ""
        self.trace: Trace | None = None
        """Of the latest turn that ended."""
        self._system = "\n\n".join(filter(None, [system, self.toolkit.system_prompt]))
        self._tools = export_tools(self.toolkit.tools, self._provider)
        self._steps = 0

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords for the client's `create`, all but the model."""
        return {key: value for key, value in self._arguments().items() if value}

    def ask(self, request: str) -> None:
        """Start a turn: route the request, and add it with its shortlist."""
        forget_missing(self.toolkit, self.messages)
        content = "\n\n".join(filter(None, [request, self.toolkit.begin_turn(request)]))
        self.messages.append({"role": "user", "content": content})
        self.answer, self._steps = "", 0

    async def aask(self, request: str) -> None:
        await asyncio.to_thread(self.ask, request)

    def take(self, response: Any) -> bool:
        """Add the model's response and run its tool calls. True if the model must be asked again."""
        return run_sync(self.atake(response))

    async def atake(self, response: Any) -> bool:
        reply, trace = self._read(response), self.toolkit.trace
        self._steps += 1
        if reply.cut_off:
            trace.stop = "cut-off"
        elif reply.calls and self._steps >= self.toolkit.catalog.settings.max_steps:
            trace.stop = "step-limit"
        # Every call gets a result, even one that is not run: providers refuse a history with a call left open.
        stopped = Refusal("not_run", f"The turn was stopped ({trace.stop}).", "Call it again if it is needed.").output()
        going = trace.stop == "done"
        outputs = [await self.toolkit.use(call.name, call.arguments) if going else stopped for call in reply.calls]
        self.messages += [*reply.messages, *self._results(list(zip(reply.calls, outputs, strict=True)))]
        if reply.calls and going:
            return True
        self.answer, self.trace = reply.text, self.toolkit.end_turn()
        return False

    @abstractmethod
    def _arguments(self) -> dict[str, Any]: ...

    @abstractmethod
    def _read(self, response: Any) -> _Reply: ...

    @abstractmethod
    def _results(self, done: list[tuple[_Call, Output]]) -> list[Message]: ...


class OpenAIChat(Loop):
    """For `client.chat.completions.create`, on OpenAI or any compatible server."""

    _provider = "openai"

    def _arguments(self) -> dict[str, Any]:
        system = [{"role": "system", "content": self._system}] if self._system else []
        return {"messages": [*system, *self.messages], "tools": self._tools}

    def _read(self, response: Any) -> _Reply:
        choice = response.choices[0]
        said, cut_off = choice.message, choice.finish_reason == "length"
        calls = [_Call(call.id, call.function.name, call.function.arguments or "{}") for call in said.tool_calls or ()]
        message = _plain(said, "annotations", "parsed", *(() if calls else ("tool_calls",)))
        return _Reply([{"content": "", **message}], said.content or said.refusal or "", calls, cut_off)

    def _results(self, done: list[tuple[_Call, Output]]) -> list[Message]:
        return [{"role": "tool", "tool_call_id": call.id, "content": output.text} for call, output in done]


class OpenAIResponses(Loop):
    """For `client.responses.create`."""

    _provider = "openai-responses"

    def _arguments(self) -> dict[str, Any]:
        return {"instructions": self._system, "input": self.messages, "tools": self._tools}

    def _read(self, response: Any) -> _Reply:
        items = response.output
        calls = [_Call(i.call_id, i.name, i.arguments or "{}") for i in items if i.type == "function_call"]
        return _Reply([*map(_plain, items)], response.output_text, calls, response.status == "incomplete")

    def _results(self, done: list[tuple[_Call, Output]]) -> list[Message]:
        return [{"type": "function_call_output", "call_id": call.id, "output": output.text} for call, output in done]


class AnthropicMessages(Loop):
    """For `client.messages.create`, with prompt caching on."""

    _provider = "anthropic"

    def _arguments(self) -> dict[str, Any]:
        caching = {"type": "ephemeral"}
        return {"system": self._system, "messages": self.messages, "tools": self._tools, "cache_control": caching}

    def _read(self, response: Any) -> _Reply:
        blocks = response.content
        calls = [_Call(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"]
        text = "".join(block.text for block in blocks if block.type == "text")
        messages = [{"role": "assistant", "content": [*map(_plain, blocks)]}] if blocks else []
        return _Reply(messages, text, calls, response.stop_reason == "max_tokens")

    def _results(self, done: list[tuple[_Call, Output]]) -> list[Message]:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": output.text, "is_error": not output.ok}
            for call, output in done
        ]
        return [{"role": "user", "content": blocks}] if blocks else []


def _plain(item: Any, *without: str) -> Message:
    """A client's object as JSON, with whatever else the provider wants back, such as signed reasoning."""
    plain: Message = item.model_dump(mode="json", exclude_none=True, exclude=set(without))
    return plain
