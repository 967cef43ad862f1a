"""What a subject did with a case, in one form for skillcue's agent and for the user's."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillcue.agent import Reply
from skillcue.catalog import Case, Catalog
from skillcue.errors import UsageError
from skillcue.support.files import read_text
from skillcue.toolkit import CallStep, LoadStep, OfferStep, ReadStep, RefusedStep, SearchStep, Step, Trace


@dataclass(frozen=True)
class Observation:
    answer: str | None
    workspace: Path
    loaded: tuple[str, ...] | None
    """The skills that the subject chose. None if it does not say."""
    preloaded: tuple[str, ...] = ()
    """The skills that the router, a rule or the user chose for it."""
    calls: Sequence[tuple[str, Any]] | None = None
    """Each function skill that it called, with the arguments. None if it does not say."""
    traces: Sequence[Trace] = ()
    guided: bool = False
    """The router chose for the model, even where it chose no skill."""

    @property
    def steps(self) -> list[Step]:
        return [step for trace in self.traces for step in trace.steps]

    @property
    def trace_json(self) -> dict[str, Any] | None:
        """The last turn's trace, without the texts of skills, which would be most of its size."""
        if not self.traces:
            return None
        last = self.traces[-1]
        steps = [dataclasses.replace(step, text="") if isinstance(step, LoadStep) else step for step in last.steps]
        return dataclasses.replace(last, steps=steps).as_json()

    @property
    def offered(self) -> set[str] | None:
        """The skills that the model could see. None if there was no index."""
        has_index = any(isinstance(step, OfferStep) for step in self.steps)
        return {id for trace in self.traces for id in trace.offered()} if has_index else None

    @property
    def files_read(self) -> list[str]:
        """Each file that was read, or found by a search inside a skill, after its skill's id."""
        files = [f"{step.skill}/{step.path}" for step in self.steps if isinstance(step, ReadStep)]
        searches = [step for step in self.steps if isinstance(step, SearchStep) and step.skill]
        return files + [f"{step.skill}/{hit.rsplit(':', 1)[0]}" for step in searches for hit in step.found]

    @property
    def interruption(self) -> str:
        """Why the turn does not show all that the subject would have done. Empty if it does."""
        for step in self.steps:
            if isinstance(step, CallStep | RefusedStep) and step.error == "unavailable":
                return step.message
        if self.traces and (last := self.traces[-1]).stop not in ("done", "pending"):
            return " ".join([f"The turn stopped early ({last.stop}).", *last.warnings])
        return ""

    def read_output(self, name: str) -> str | None:
        """The text of the first file in the workspace that matches a name or a glob. A binary file's is empty."""
        if os.path.isabs(name) or ".." in Path(name).parts:
            return None
        for path in (self.workspace / name, *sorted(self.workspace.glob(name))):
            if path.resolve().is_relative_to(self.workspace.resolve()) and path.is_file():
                try:
                    return read_text(path)
                except UsageError:
                    return ""
        return None


@dataclass(frozen=True)
class Observer:
    """Reads what came of one attempt at a case."""

    catalog: Catalog
    case: Case
    workspace: Path
    count_all_loads: bool
    """A load counts whoever chose it, and not only if the model did."""

    def read_traces(self, traces: Sequence[Trace], answer: str | None) -> Observation:
        last = traces[-1]
        loaded = last.used(None if self.count_all_loads else "model")
        # A wanted skill is in context just the same if it came with an earlier turn or as a dependency.
        loads = [step for trace in traces for step in trace.steps_of(LoadStep)]
        counted = [step.skill for step in loads if step.skill and (self.count_all_loads or step.by == "model")]
        loaded += [id for id in counted if id in (*self.case.expect, *self.case.acceptable)]
        loaded += [skill.parent for skill in map(self.catalog.find, loaded) if skill and skill.parent]
        by_others = [id for trace in traces for by in ("router", "rule", "user") for id in trace.used(by)]
        preloaded = tuple(id for id in by_others if id not in loaded)
        calls = [(step.skill, step.arguments) for step in last.steps_of(CallStep) if step.skill]
        return Observation(answer, self.workspace, tuple(dict.fromkeys(loaded)), preloaded, calls, traces)

    def read_return_value(self, value: Any) -> Observation:
        """The user's callable returns a Reply, an answer, the names of skills, or a mapping with any of those."""
        if isinstance(value, Reply):
            return self.read_traces([value.trace], value.response)
        if isinstance(value, str) and not self.catalog.find(value):
            return Observation(value, self.workspace, None)
        reply = value if isinstance(value, Mapping) else {"skills": value}
        if isinstance(trace := reply.get("trace"), dict) and trace.get("steps"):
            return self.read_traces([Trace.from_json(trace)], reply.get("response"))
        names = reply.get("skills") or reply.get("skill_invoked") or []
        if isinstance(names, str):
            names = [names]
        if not isinstance(names, list | tuple | set) or not all(isinstance(name, str) for name in names):
            raise UsageError(
                "The agent must return a Reply, the ids of the skills that it used, or {skills, response}."
            )
        ids = tuple(skill.id if (skill := self.catalog.find(name)) else name for name in names)
        loaded = ids if "skills" in reply or "skill_invoked" in reply else None
        calls = [(id, reply["params"]) for id in ids[-1:]] if "params" in reply else None
        return Observation(reply.get("response"), self.workspace, loaded, calls=calls)
