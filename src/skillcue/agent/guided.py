"""Guided mode, for models that cannot call tools: the router picks, the model fills the arguments, the skill runs,
and the model words the answer. Questions and failures are worded here, since a small model would make something up."""

import asyncio
import os
import re
from collections.abc import Mapping
from typing import Any

import yaml
from pydantic_ai import ModelRequest, ModelResponse, TextPart, exceptions

from skillcue.agent.guided_arguments import FilledArguments, ask_for_json, fill_arguments
from skillcue.agent.loop import ModelLoop
from skillcue.agent.reply import PendingCall
from skillcue.catalog import SkillInfo
from skillcue.functions import ANSWER
from skillcue.routing import Route
from skillcue.support.language import is_chinese
from skillcue.support.text import compact_json, one_line, shorten
from skillcue.toolkit import CallStep, RefusedStep

_WAITING = "skillcue_waiting"  # In a stored message's metadata: the call that its question was for.
_EARLIER_TOKENS = 400
_FAILURE_TOKENS = 200
_HAS_COMMANDS = re.compile(r"```(?:sh|bash|shell|console)\b|\bscripts/")
_COMMAND = {"type": "object", "properties": {"command": {"type": ["string", "null"]}}, "required": ["command"]}
_ASK_COMMAND = (
    "If the instructions need a shell command to be run for this request, give it with the request's values filled "
    'in, as {"command": "…"}. Otherwise give {"command": null}.'
)
_LOOKED_UP = "This was looked up for the request:"
_STATE_IT = "State this result as the answer. Be brief, and add nothing."
_FOLLOW_IT = "Answer the request above by these instructions."
_NOTHING_RAN = "No command was run. Do not make up what one would have printed."
_MESSAGES = {
    "en": {"ask": "To run {skill}, I need: {fields}.", "failed": "{skill} did not work. {message}"},
    "zh": {"ask": "要运行 {skill}，还需要：{fields}。", "failed": "{skill} 运行失败。{message}"},
}


class _Interruption(Exception):
    """The turn ends with a question or a failure. `call` is what the user's next words may complete."""

    def __init__(self, text: str, call: dict[str, Any] | None = None) -> None:
        self.text = text
        self.call = call


async def answer_guided(loop: ModelLoop, request: str) -> str | None:
    route = await asyncio.to_thread(loop.toolkit.route)
    try:
        notes = []
        for skill, filled in await _plan(loop, route):
            use = _call(loop, skill, filled, route) if filled else _load_and_run(loop, skill, route)
            notes.append(await use)
    except exceptions.UsageLimitExceeded:
        notes = []  # The next request is past the same limit, and records how the turn stopped.
    except _Interruption as stop:
        loop.pending.clear()
        _add_to_history(loop, request, stop.text, stop.call)
        if loop.on_text:
            loop.on_text(stop.text)
        return stop.text
    if loop.pending:
        loop.toolkit.stop("pending")
        _add_to_history(loop, "\n\n".join(filter(None, [request, *notes])), "One moment.")
        return None
    return await _word_answer(loop, request, [loop.toolkit.attachments_note(), *notes])


async def resume_guided(loop: ModelLoop, results: Mapping[str, str]) -> str | None:
    """Word the results of the calls that the caller ran."""
    notes = [*(f"{_LOOKED_UP}\n{text}" for text in results.values()), _STATE_IT]
    return await _word_answer(loop, loop.toolkit.trace.request, notes)


async def _plan(loop: ModelLoop, route: Route) -> list[tuple[SkillInfo, FilledArguments | None]]:
    """The skills to use, each function with its arguments. One that lacks a value comes first, before anything runs."""
    earlier = " ".join(shorten(text, _EARLIER_TOKENS) for text in loop.toolkit.requests[:-1])
    if completed := await _complete_waiting_call(loop, route, earlier):
        return [completed]
    request = route.arguments if route.by == "user" else route.request
    plan = [
        (skill, await fill_arguments(loop, skill, request, earlier) if skill.kind == "function" else None)
        for skill in map(loop.toolkit.catalog.get, route.selected)
    ]
    return sorted(plan, key=lambda step: not (step[1] and step[1].missing))


async def _complete_waiting_call(
    loop: ModelLoop, route: Route, earlier: str
) -> tuple[SkillInfo, FilledArguments] | None:
    """A reply such as "Oslo" routes nowhere. It completes the call if it gives a required value that is new."""
    call = (loop.history[-1].metadata or {}).get(_WAITING) if loop.history else None
    skill = loop.toolkit.catalog.find(call["name"]) if call else None
    surely_elsewhere = route.by != "router" or route.load_ahead
    if not call or not skill or skill.id in (*route.selected, *route.forbidden) or surely_elsewhere:
        return None
    filled = await fill_arguments(loop, skill, route.request, earlier)
    required = filled.arguments.keys() & (skill.parameters or {}).get("required", ())
    return (skill, filled) if any(filled.arguments[name] != call["arguments"].get(name) for name in required) else None


async def _call(loop: ModelLoop, skill: SkillInfo, filled: FilledArguments, route: Route) -> str:
    toolkit = loop.toolkit
    call = {"name": skill.id, "arguments": filled.arguments}
    if filled.discarded:
        given = compact_json(filled.discarded)
        toolkit.warn(f"{given} was left out: the model gave it to `{skill.id}`, but the user had not.")
    step = (await toolkit.use("call_skill", call, by=route.by)).step
    assert isinstance(step, CallStep | RefusedStep)
    if filled.missing:  # The call was refused for the lack, and the trace shows that.
        fields = "; ".join(_field_in_words(skill, name) for name in filled.missing)
        raise _Interruption(_localised("ask", route.request, skill=skill.id, fields=fields), call)
    if isinstance(step, RefusedStep) or not step.ok:
        raise _Interruption(_localised("failed", route.request, skill=skill.id, message=step.message), call)
    if step.result is None:
        loop.pending.append(PendingCall(f"call_{os.urandom(6).hex()}", skill.id, step.arguments))
        return ""
    return _result_in_lines(step.result, toolkit.catalog.settings.page_tokens)


async def _load_and_run(loop: ModelLoop, skill: SkillInfo, route: Route) -> str:
    """Load a folder skill. If it works through commands, the model may have one run."""
    toolkit = loop.toolkit
    if not (text := toolkit.try_load(skill.id, by=route.by)):
        return ""
    note = f"{_FOLLOW_IT}\n\n{text}"
    if not _HAS_COMMANDS.search(skill.read_body()):
        return note
    files = f"\nAttached files: {', '.join(toolkit.sandbox.attached)}" if toolkit.sandbox.attached else ""
    prompt = f"{text}\n\nRequest: {route.request}{files}"
    command = (await ask_for_json(loop, prompt, _ASK_COMMAND, _COMMAND, loop.history)).get("command")
    if not isinstance(command, str) or not command.strip():
        toolkit.warn(f"`{skill.id}` works through commands, and the model ran none.")
        return f"{note}\n\n{_NOTHING_RAN}"
    output = await toolkit.use("execute_shell_command", {"command": command, "skill": skill.id}, by=route.by)
    if not output.ok:
        message = f"$ {command}\n{shorten(output.text, _FAILURE_TOKENS)}"
        raise _Interruption(_localised("failed", route.request, skill=skill.id, message=message))
    return f"{note}\n\nThis was run: {command}\nIt gave: {output.text}"


async def _word_answer(loop: ModelLoop, request: str, notes: list[str]) -> str | None:
    return await loop.answer("\n\n".join(filter(None, [request, *notes])), tools=False)


def _result_in_lines(result: dict[str, Any], tokens: int) -> str:
    """Small models read `name: value` lines better than JSON. They have no tool to read a next page with."""
    lines = yaml.safe_dump(result["data"], allow_unicode=True, sort_keys=False, width=10**6).removesuffix("...\n")
    shown = shorten(lines, tokens)
    cut = "" if shown == lines else "\nThe rest did not fit. Say that this is only a part.\n"
    own = "" if result["instruction"] == ANSWER else f" {result['instruction']}"
    return f"{_LOOKED_UP}\n{shown}{cut}\n{_STATE_IT}{own}"


def _add_to_history(loop: ModelLoop, request: str, answer: str, waiting: dict[str, Any] | None = None) -> None:
    response = ModelResponse([TextPart(answer)], metadata={_WAITING: waiting} if waiting else None)
    loop.messages += [ModelRequest.user_text_prompt(request), response]


def _field_in_words(skill: SkillInfo, name: str) -> str:
    field = (skill.parameters or {})["properties"][name]
    note = one_line(field.get("description", "")).rstrip(".。") if isinstance(field, dict) else ""
    return name.replace("_", " ") + (f" ({note})" if note else "")


def _localised(key: str, request: str, **values: str) -> str:
    return _MESSAGES["zh" if is_chinese(request) else "en"][key].format(**values)
