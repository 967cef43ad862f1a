"""Runs a skill with `model:` or `context: fork` apart from the conversation, which gets only its result."""

import dataclasses
import time
from collections.abc import Callable

from pydantic_ai.models import Model

from skillcue.agent.models import allowed_model
from skillcue.agent.turn import Turn
from skillcue.catalog import SkillInfo
from skillcue.errors import SkillError
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import SubtaskStep, ToolResult


async def run_subtask(
    outer: Turn, open_model: Callable[[str], Model], skill: SkillInfo, task: str
) -> ToolResult | None:
    """None means that the skill is to be loaded as usual instead."""
    started = time.perf_counter()
    name = skill.model and allowed_model(skill.model, outer.toolkit.catalog.settings.skill_models)
    if skill.model and not name:
        outer.toolkit.warn(f"`{skill.id}` asks for the model {skill.model}, which `skill_models` does not allow.")
    if not name and not skill.fork:
        return None
    model, toolkit = open_model(name) if name else outer.model, outer.toolkit.fork()
    toolkit.start_turn(task, model=name or outer.toolkit.trace.model)
    turn = dataclasses.replace(outer, model=model, toolkit=toolkit, history=[], messages=[], on_text=None, pending=[])
    result = None
    try:
        result = await turn.answer(f"{task}\n\nDo this with the skill below.\n\n{toolkit.load(skill.id, by='model')}")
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
