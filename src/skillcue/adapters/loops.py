"""Skills in a bare loop around the OpenAI or the Anthropic client. You send each request; this keeps the rest."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from skillcue.adapters.shared import STOPS_BY_FINISH, ReplyRepair, finish_of
from skillcue.catalog import Catalog
from skillcue.functions import Provider, export_tools
from skillcue.support.text import compact_json, well_formed
from skillcue.support.threads import run_sync
from skillcue.toolkit import ModelStep, Refusal, Stop, Toolkit, Trace

Message = dict[str, Any]


@dataclass(frozen=True)
class _RequestedCall:
    id: str
    name: str
    arguments: dict[str, Any] | str

    @staticmethod
    def repaired(fix: ReplyRepair, id: str | None, name: str | None, arguments: object) -> "_RequestedCall":
        return _RequestedCall(fix.call_id(id), fix.tool_name(name), fix.arguments(arguments))

    @property
    def stored_arguments(self) -> dict[str, Any]:
        """Providers take nothing but an object in the history."""
        return self.arguments if isinstance(self.arguments, dict) else {"INVALID_JSON": self.arguments}


@dataclass(frozen=True)
class _ParsedReply:
    messages: list[Message]
    text: str
    calls: list[_RequestedCall]
    finish: str | None
    tokens: tuple[int, int, int]
    """Input, of which cached, and output."""


@dataclass(frozen=True)
class _ToolOutput:
    call_id: str
    text: str
    ok: bool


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

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords for the client's `create`, all but the model."""
        return {key: value for key, value in self._arguments().items() if value}

    def ask(self, request: str) -> None:
        """Start a turn: route the request, and add it with its shortlist."""
        self.toolkit.forget_missing(self.messages)
        content = "\n\n".join(filter(None, [request, self.toolkit.begin_turn(request)]))
        self.messages.append({"role": "user", "content": well_formed(content)})
        self.answer = ""

    async def aask(self, request: str) -> None:
        await asyncio.to_thread(self.ask, request)

    def take(self, response: Any) -> bool:
        """Add the model's response and run its tool calls. True if the model must be asked again."""
        return run_sync(self.atake(response))

    async def atake(self, response: Any) -> bool:
        fix = ReplyRepair(_call_ids(self.messages))
        reply = self._read(response, fix)
        messages = fix.text(reply.messages)
        text = fix.text(reply.text)
        toolkit = self.toolkit
        for warning in fix.warnings:
            toolkit.warn(warning)
        input, cached, output = reply.tokens
        names = [call.name for call in reply.calls]
        about: dict[str, Any] = {"model": response.model, "finish": reply.finish, "text": text or None}
        toolkit.record(ModelStep(input=input, cached=cached, output=output, calls=names, **about))
        stop = STOPS_BY_FINISH.get(reply.finish)
        if not stop and reply.calls and toolkit.trace.usage["requests"] >= toolkit.catalog.settings.max_steps:
            stop = "step-limit"
        results = [await self._run(call, stop) for call in reply.calls]
        self.messages += [*messages, *self._results(results)]
        if reply.calls and not stop:
            return True
        toolkit.stop(stop or "done")
        self.answer = text
        self.trace = toolkit.end_turn()
        return False

    async def _run(self, call: _RequestedCall, stop: Stop | None) -> _ToolOutput:
        """Every call gets a result, even one that is not run: providers refuse a history with a call left open."""
        if stop:
            refusal = Refusal("not_run", f"The turn was stopped ({stop}).", "Call it again if it is needed.")
            return _ToolOutput(call.id, refusal.text, ok=False)
        result = await self.toolkit.use(call.name, call.arguments)
        return _ToolOutput(call.id, well_formed(result.text), result.ok)

    @abstractmethod
    def _arguments(self) -> dict[str, Any]: ...

    @abstractmethod
    def _read(self, response: Any, fix: ReplyRepair) -> _ParsedReply: ...

    @abstractmethod
    def _results(self, results: list[_ToolOutput]) -> list[Message]: ...


class OpenAIChat(Loop):
    """For `client.chat.completions.create`, on OpenAI or any compatible server."""

    _provider = "openai"

    def _arguments(self) -> dict[str, Any]:
        system = [{"role": "system", "content": self._system}] if self._system else []
        name = self.toolkit.required_tool
        choice = name and {"type": "function", "function": {"name": name}}
        return {"messages": [*system, *self.messages], "tools": self._tools, "tool_choice": choice}

    def _read(self, response: Any, fix: ReplyRepair) -> _ParsedReply:
        if not response.choices:
            return _ParsedReply([], "", [], "error", (0, 0, 0))
        said = response.choices[0].message
        usage = response.usage
        finish = "content_filter" if said.refusal else finish_of(response.choices[0].finish_reason or "error")
        cached = usage and usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
        tokens = (usage.prompt_tokens, cached or 0, usage.completion_tokens) if usage else (0, 0, 0)
        message = _plain(said, "annotations", "parsed", "tool_calls")
        calls = []
        for item in said.tool_calls or ():
            call = _RequestedCall.repaired(fix, item.id, item.function.name, item.function.arguments)
            calls.append(call)
            function = {"name": call.name, "arguments": compact_json(call.stored_arguments)}
            message.setdefault("tool_calls", []).append(_plain(item) | {"id": call.id, "function": function})
        return _ParsedReply([{"content": "", **message}], said.content or said.refusal or "", calls, finish, tokens)

    def _results(self, results: list[_ToolOutput]) -> list[Message]:
        return [{"role": "tool", "tool_call_id": result.call_id, "content": result.text} for result in results]


class OpenAIResponses(Loop):
    """For `client.responses.create`."""

    _provider = "openai-responses"

    def _arguments(self) -> dict[str, Any]:
        name = self.toolkit.required_tool
        choice = name and {"type": "function", "name": name}
        return {"instructions": self._system, "input": self.messages, "tools": self._tools, "tool_choice": choice}

    def _read(self, response: Any, fix: ReplyRepair) -> _ParsedReply:
        items = response.output
        messages = [*map(_plain, items)]
        calls = []
        for item, message in zip(items, messages, strict=True):
            if item.type == "function_call":
                call = _RequestedCall.repaired(fix, item.call_id, item.name, item.arguments)
                calls.append(call)
                message.update(call_id=call.id, name=call.name, arguments=compact_json(call.stored_arguments))
        parts = [part for item in items if item.type == "message" for part in item.content]
        refusal = "".join(part.refusal for part in parts if part.type == "refusal")
        reason = response.incomplete_details.reason if response.incomplete_details else response.status
        finish = "content_filter" if refusal else finish_of(reason) or "error"
        usage = response.usage
        cached = usage and usage.input_tokens_details and usage.input_tokens_details.cached_tokens
        tokens = (usage.input_tokens, cached or 0, usage.output_tokens) if usage else (0, 0, 0)
        return _ParsedReply(messages, response.output_text or refusal, calls, finish, tokens)

    def _results(self, results: list[_ToolOutput]) -> list[Message]:
        return [
            {"type": "function_call_output", "call_id": result.call_id, "output": result.text} for result in results
        ]


class AnthropicMessages(Loop):
    """For `client.messages.create`, with prompt caching on. No call is forced, since that fails with thinking on."""

    _provider = "anthropic"

    def _arguments(self) -> dict[str, Any]:
        caching = {"type": "ephemeral"}
        return {"system": self._system, "messages": self.messages, "tools": self._tools, "cache_control": caching}

    def _read(self, response: Any, fix: ReplyRepair) -> _ParsedReply:
        text = "".join(block.text for block in response.content if block.type == "text")
        blocks = [_plain(block) for block in response.content if block.type != "text" or block.text.strip()]
        calls = []
        for block in blocks:
            if block["type"] == "tool_use":
                call = _RequestedCall.repaired(fix, block.get("id"), block.get("name"), block.get("input"))
                calls.append(call)
                block.update(id=call.id, name=call.name, input=call.stored_arguments)
        messages = [{"role": "assistant", "content": blocks}] if blocks else []
        usage = response.usage
        cached = usage.cache_read_input_tokens or 0
        tokens = (usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0), cached, usage.output_tokens)
        return _ParsedReply(messages, text, calls, finish_of(response.stop_reason or "error"), tokens)

    def _results(self, results: list[_ToolOutput]) -> list[Message]:
        blocks = [
            {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text, "is_error": not result.ok}
            for result in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []


def _call_ids(messages: list[Message]) -> Iterator[str]:
    """Every call has a result, which names it under one of these keys."""
    for message in messages:
        content = message.get("content")
        for item in [message, *content] if isinstance(content, list) else [message]:
            yield from (item[key] for key in ("tool_call_id", "call_id", "tool_use_id") if key in item)


def _plain(item: Any, *without: str) -> Message:
    """A client's object as JSON, with whatever else the provider wants back, such as signed reasoning."""
    plain: Message = item.model_dump(exclude_none=True, exclude=set(without), warnings=False)
    return plain
