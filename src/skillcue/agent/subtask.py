"""Runs a skill with `model:` or `context: fork` apart from the conversation, which gets only its result."""

import dataclasses
import time
from collections.abc import Callable

from pydantic_ai.models import Model

from skillcue.agent.models import allowed_model
from skillcue.agent.turn import Turn
from skillcue.catalog import Entry
from skillcue.errors import SkillError
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import Step, Toolkit


async def run_subtask(
    outer: Turn, toolkit: Toolkit, open_model: Callable[[str], Model], entry: Entry, task: str
) -> str | None:
    """Run the skill in `toolkit`, which is fresh. None means that it is to be loaded as usual instead."""
    started, trace = time.perf_counter(), outer.toolkit.trace
    name = entry.model and allowed_model(entry.model, toolkit.catalog.settings.skill_models)
    if entry.model and not name:
        trace.warnings.append(f"`{entry.id}` asks for the model {entry.model}, which `skill_models` does not allow.")
    if not name and not entry.fork:
        return None
    model = open_model(name) if name else outer.model
    toolkit.trace.request, toolkit.trace.model = task, name or trace.model
    toolkit.route = outer.toolkit.route and dataclasses.replace(outer.toolkit.route, selected=())  # For its rules.
    turn = dataclasses.replace(outer, model=model, toolkit=toolkit, history=[], messages=[], on_text=None, pending=[])
    result = None
    try:
        result = await turn.answer(f"{task}\n\nDo this with the skill below.\n\n{toolkit.load(entry.id, by='model')}")
    finally:
        inner = toolkit.end_turn()
        ok = result is not None and inner.stop == "done"
        trace.spend(inner.usage, inner.cost)
        trace.warnings += inner.warnings
        detail = {"task": task, "model": inner.model, "text": result, "trace": inner.as_json()}
        tokens, seconds = estimate_tokens(result or ""), time.perf_counter() - started
        outer.toolkit.record(Step("subtask", entry.id, "model", ok, "runtime", tokens, seconds, detail))
    if not ok:
        raise SkillError(f"`{entry.id}` did not finish ({inner.stop}). What it had so far: {result or 'nothing'}")
    sources = [source for step in inner.steps for source in step.detail.get("sources", ())]
    return "\n".join([str(result), *(f"Source: {source['title']} {source['url']}" for source in sources)])
