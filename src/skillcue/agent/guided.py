"""Guided mode, for models that cannot call tools: the router picks, the model fills the arguments, the skill runs,
and the model words the answer. Questions and failures are worded here, since a small model would make something up."""

import asyncio
import os
import re
from collections.abc import Mapping
from typing import Any

import yaml
from pydantic_ai import ModelRequest, ModelResponse, TextPart, exceptions

from skillcue.agent.filling import Filled, ask_for_json, fill_arguments
from skillcue.agent.grounding import made_up
from skillcue.agent.reply import PendingCall
from skillcue.agent.turn import Turn
from skillcue.catalog import Entry
from skillcue.errors import SkillcueError
from skillcue.functions.result import ANSWER
from skillcue.routing import Route
from skillcue.text import one_line, shorten
from skillcue.toolkit import Step
from skillcue.toolkit.index import compact_json

_WAITING = "skillcue_waiting"  # In a stored message's metadata: the skill that its question was for.
_EARLIER_TOKENS = 400
_HAS_COMMANDS = re.compile(r"```(?:sh|bash|shell|console)\b|\bscripts/")
_COMMAND = {"type": "object", "properties": {"command": {"type": ["string", "null"]}}, "required": ["command"]}
_ASK_COMMAND = (
    "If the instructions need a shell command to be run for this request, give it with the request's values filled "
    'in, as {"command": "…"}. Otherwise give {"command": null}.'
)
_STATE_IT = "State this result as the answer. Be brief, and add nothing."
_FOLLOW_IT = "Answer the request above by these instructions."
_NOTHING_RAN = "No command was run. Do not make up what one would have printed."
_WORDS = {
    "en": {"ask": "To run {skill}, I need: {fields}.", "failed": "{skill} did not work. {message}"},
    "zh": {"ask": "要运行 {skill}，还需要：{fields}。", "failed": "{skill} 运行失败。{message}"},
}


async def answer_guided(turn: Turn, request: str) -> str | None:
    route = await asyncio.to_thread(turn.toolkit.route_request, request)
    try:
        return await _answer(turn, route)
    except exceptions.UsageLimitExceeded:
        return await turn.answer(request, tools=False)  # It is past the same limit, and records how the turn stopped.


async def resume_guided(turn: Turn, results: Mapping[str, str]) -> str | None:
    """Word the results of the calls that the caller ran."""
    notes = [*(f"This was looked up for the request:\n{text}" for text in results.values()), _STATE_IT]
    return await _word(turn, turn.toolkit.memory.requests[-1], notes)


async def _answer(turn: Turn, route: Route) -> str | None:
    toolkit, request, notes = turn.toolkit, route.request, []
    for entry, filled in await _plan(turn, route):
        if filled is None:
            notes.append((text := await _follow(turn, entry, route)) and f"{_FOLLOW_IT}\n\n{text}")
            continue
        if filled.discarded:
            given = compact_json(filled.discarded)
            toolkit.trace.warnings.append(
                f"The model gave `{entry.id}` {given}, which the user had not. It was left out."
            )
        output = await toolkit.use("call_skill", {"name": entry.id, "arguments": filled.arguments}, by=route.by)
        detail = toolkit.trace.steps[-1].detail
        if filled.missing:  # The call was refused for the lack, and the trace shows that.
            fields = "; ".join(_field_in_words(entry, name) for name in filled.missing)
            return _say(turn, request, _phrase("ask", request, skill=entry.id, fields=fields), waiting=entry.id)
        if output.pending:
            turn.pending.append(PendingCall(f"call_{os.urandom(6).hex()}", entry.id, detail["arguments"]))
        elif output.ok:
            notes.append(_result_in_lines(detail["result"], toolkit.catalog.settings.page_tokens))
        else:
            message = (detail.get("result") or detail)["message"]
            return _say(turn, request, _phrase("failed", request, skill=entry.id, message=message), waiting=entry.id)
    if turn.pending:
        toolkit.trace.stop = "pending"
        turn.messages += [ModelRequest.user_text_prompt("\n\n".join([request, *notes])), ModelResponse([TextPart("…")])]
        return None
    return await _word(turn, request, notes)


async def _plan(turn: Turn, route: Route) -> list[tuple[Entry, Filled | None]]:
    """The skills to use, each function with its arguments. One that lacks a value comes first, before anything runs."""
    catalog, earlier = turn.toolkit.catalog, _said_before(turn)
    request = route.arguments if route.by == "user" else route.request
    waiting = catalog.find(_waiting_for(turn))
    if (
        waiting
        and waiting.id not in (*route.selected, *route.forbidden)
        and route.by == "router"
        and not route.load_ahead
    ):
        # "Oslo" routes nowhere by itself. It answers the question if it gives a value; "never mind" gives none.
        filled = await fill_arguments(turn, waiting, request, earlier)
        if len(made_up(filled.arguments, waiting.parameters or {}, waiting.name, request)) < len(filled.arguments):
            return [(waiting, filled)]
    plan = [
        (entry, await fill_arguments(turn, entry, request, earlier) if entry.kind == "function" else None)
        for entry in map(catalog.get, route.selected)
    ]
    return sorted(plan, key=lambda step: not (step[1] and step[1].missing))


async def _follow(turn: Turn, entry: Entry, route: Route) -> str:
    """Load a folder skill. If it works through commands, the model may have one run."""
    toolkit = turn.toolkit
    try:
        text = toolkit.load(entry.id, by=route.by)
    except SkillcueError as error:
        toolkit.record(Step("load", entry.id, route.by, ok=False, detail={"message": str(error)}))
        toolkit.trace.warnings.append(f"`{entry.id}` could not be loaded: {error}")
        return ""
    if not _HAS_COMMANDS.search(entry.read_body()):
        return text
    files = f"\nAttached files: {', '.join(toolkit.sandbox.attached)}" if toolkit.sandbox.attached else ""
    answer = await ask_for_json(
        turn, f"{text}\n\nRequest: {route.request}{files}", _ASK_COMMAND, _COMMAND, turn.history
    )
    if not isinstance(command := answer.get("command"), str) or not command.strip():
        toolkit.trace.warnings.append(f"`{entry.id}` works through commands, and the model ran none.")
        return f"{text}\n\n{_NOTHING_RAN}"
    output = await toolkit.use("execute_shell_command", {"command": command, "skill": entry.id}, by=route.by)
    if not output.ok:
        toolkit.trace.warnings.append(
            f"The command for `{entry.id}` failed, so the answer does not rest on its output."
        )
    return f"{text}\n\nThis was run: {command}\nIt gave: {output.text}"


async def _word(turn: Turn, request: str, notes: list[str]) -> str | None:
    return await turn.answer("\n\n".join(filter(None, [request, *notes])), tools=False)


def _result_in_lines(result: dict[str, Any], tokens: int) -> str:
    """Small models read `name: value` lines better than JSON. They have no tool to read a next page with."""
    lines = yaml.safe_dump(result["data"], allow_unicode=True, sort_keys=False, width=10**6).removesuffix("...\n")
    shown = shorten(lines, tokens)
    cut = "" if shown == lines else "\nThe rest did not fit. Say that this is only a part.\n"
    own = "" if result["instruction"] == ANSWER else f" {result['instruction']}"
    return f"This was looked up for the request:\n{shown}{cut}\n{_STATE_IT}{own}"


def _say(turn: Turn, request: str, text: str, *, waiting: str) -> str:
    turn.messages += [
        ModelRequest.user_text_prompt(request),
        ModelResponse([TextPart(text)], metadata={_WAITING: waiting}),
    ]
    if turn.on_text:
        turn.on_text(text)
    return text


def _waiting_for(turn: Turn) -> str:
    metadata: dict[str, Any] = (turn.history[-1].metadata or {}) if turn.history else {}
    return str(metadata.get(_WAITING, ""))


def _said_before(turn: Turn) -> str:
    return " ".join(shorten(text, _EARLIER_TOKENS) for text in turn.toolkit.memory.requests[:-1])


def _field_in_words(entry: Entry, name: str) -> str:
    field = (entry.parameters or {})["properties"][name]
    note = one_line(field.get("description", "")).rstrip(".。") if isinstance(field, dict) else ""
    return name.replace("_", " ") + (f" ({note})" if note else "")


def _phrase(key: str, request: str, **values: str) -> str:
    return _WORDS["zh" if re.search("[\u4e00-\u9fff]", request) else "en"][key].format(**values)
