"""One turn with a model: make room in the history, put the request to the model, and run any sub-tasks."""

import asyncio
import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic_ai import DeferredToolResults

from skillcue.agent.client import ModelClient
from skillcue.agent.guided import answer_guided, resume_guided
from skillcue.agent.history import Exchange, compact
from skillcue.agent.loop import ModelLoop
from skillcue.agent.models.providers import allowed_model
from skillcue.agent.reply import Event, PendingCall
from skillcue.catalog import SkillInfo
from skillcue.errors import SkillError
from skillcue.support.text import compact_json, estimate_tokens
from skillcue.toolkit import SubtaskStep, Toolkit, ToolResult

_NOT_RUN = {"status": "error", "error_type": "not_run", "message": "The user did not run it.", "instruction": "Go on."}


async def take_turn(
    client: ModelClient,
    toolkit: Toolkit,
    exchanges: list[Exchange],
    request: str | None,
    pending: Sequence[PendingCall],
    results: Mapping[str, Any],
    emit: Callable[[Event], None] | None,
) -> tuple[str | None, list[Exchange], list[PendingCall]]:
    """Returns the model's answer, the new history, and the calls that are now the caller's to run.

    With no request, the last turn goes on with the `results` of its `pending` calls.
    """

    async def delegate(skill: SkillInfo, task: str) -> ToolResult | None:
        with client.explaining_failures(skill.model):
            return await _run_subtask(client, loop, skill, task)

    toolkit.start_turn(
        request,
        model=client.model_name,
        on_step=(lambda step: emit(Event("step", step=step))) if emit else None,
        delegate=None if client.guided else delegate,
    )
    on_text = (lambda text: emit(Event("text", text))) if emit else None
    loop = ModelLoop(client.open_model(), toolkit, client.instructions, client.model_settings, on_text=on_text)
    answers = {call.id: _as_text(results.get(call.id, _NOT_RUN)) for call in pending}
    with client.explaining_failures():
        if not pending:
            exchanges = await compact(exchanges, loop)
        loop.history = [message for exchange in exchanges for message in exchange.messages]
        if not client.guided:
            response = await _answer_with_tools(loop, request, answers)
        elif request:
            response = await answer_guided(loop, request)
        else:
            response = await resume_guided(loop, answers)
    messages = loop.messages
    if pending:  # A call and its result stay in one exchange, so that compaction cannot part them.
        *exchanges, last = exchanges
        messages = [*last.messages, *messages]
    return response, [*exchanges, Exchange(toolkit.turn_number, messages)], loop.pending


def _as_text(result: Any) -> str:
    return result if isinstance(result, str) and result else compact_json(result)


async def _answer_with_tools(loop: ModelLoop, request: str | None, answers: dict[str, Any]) -> str | None:
    prompt = request
    if request and (context := await asyncio.to_thread(loop.toolkit.turn_context)):
        prompt = f"{request}\n\n{context}"
    results = DeferredToolResults(calls=answers) if answers else None
    return await loop.answer(prompt, results=results, force=loop.toolkit.required_tool)


async def _run_subtask(client: ModelClient, outer: ModelLoop, skill: SkillInfo, task: str) -> ToolResult | None:
    """Run a skill with `model:` or `context: fork` in an empty context. None means that it is to be loaded as usual."""
    started = time.perf_counter()
    name = skill.model and allowed_model(skill.model, outer.toolkit.catalog.settings.skill_models)
    if skill.model and not name:
        outer.toolkit.warn(f"`{skill.id}` asks for the model {skill.model}, which `skill_models` does not allow.")
    if not name and not skill.fork:
        return None
    toolkit = outer.toolkit.fork()
    toolkit.start_turn(task, model=name or outer.toolkit.trace.model)
    model = client.open_model(name) if name else outer.model
    loop = dataclasses.replace(outer, model=model, toolkit=toolkit, history=[], messages=[], on_text=None, pending=[])
    result = None
    try:
        result = await loop.answer(f"{task}\n\nDo this with the skill below.\n\n{toolkit.load(skill.id, by='model')}")
    finally:
        inner = toolkit.end_turn()
        step = SubtaskStep(
            skill=skill.id,
            by="model",
            ok=result is not None and inner.stop == "done",
            tokens=estimate_tokens(result or ""),
            seconds=time.perf_counter() - started,
            task=task,
            model=inner.model,
            text=result,
            trace=inner,
        )
        outer.toolkit.record(step)
    if not step.ok:
        raise SkillError(f"`{skill.id}` did not finish ({inner.stop}). What it had so far: {result or 'nothing'}")
    sources = [f"Source: {source['title']} {source['url']}" for source in inner.sources()]
    return ToolResult("\n".join([str(result), *sources]), step)
