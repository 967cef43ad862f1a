"""What a subject did with a case, in one shape for skillcue's agent and for the user's."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillcue.catalog import Case, Catalog
from skillcue.errors import UsageError
from skillcue.support.files import read_text
from skillcue.toolkit import CallStep, LoadStep, OfferStep, ReadStep, SearchStep, ShellStep, Step, Trace


@dataclass(frozen=True)
class Conduct:
    answer: str | None
    workspace: Path
    loaded: tuple[str, ...] | None
    """The skills that the subject chose. None if it does not say."""
    given: tuple[str, ...] = ()
    """The skills that the router, a rule or the user chose for it."""
    calls: Sequence[tuple[str, Any]] | None = None
    traces: Sequence[Trace] = ()
    guided: bool = False
    """The router chose for the model, even where it chose no skill."""

    @property
    def trace(self) -> dict[str, Any] | None:
        """The last turn's trace, without the texts of skills, which would be most of its size."""
        if not self.traces:
            return None
        trace = self.traces[-1].as_json()
        for step in trace["steps"]:
            if step["kind"] == "load":
                step["detail"].pop("text", None)
        return trace

    @property
    def offered(self) -> set[str] | None:
        """The skills that the model could see. None if there was no index."""
        indexed = any(isinstance(step, OfferStep) for step in self.steps)
        return {id for trace in self.traces for id in trace.offered()} if indexed else None

    @property
    def steps(self) -> list[Step]:
        return [step for trace in self.traces for step in trace.steps]

    @property
    def files_read(self) -> list[str]:
        """Each file that was read, or found by a search inside a skill, after its skill's id."""
        read = [(step.skill, step.path) for step in self.steps if isinstance(step, ReadStep)]
        searches = [step for step in self.steps if isinstance(step, SearchStep) and step.skill]
        read += [(step.skill, hit.rpartition(":")[0] or hit) for step in searches for hit in step.found]
        return [f"{skill}/{path}" for skill, path in read]

    @property
    def commands(self) -> list[str]:
        return [step.command for step in self.steps if isinstance(step, ShellStep) and step.ok]

    def text_of(self, name: str) -> str | None:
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


def conduct_of(
    catalog: Catalog, case: Case, traces: Sequence[Trace], answer: str | None, workspace: Path, *, anyone: bool
) -> Conduct:
    """Read the traces of a case's turns. With `anyone`, a load counts whoever chose it."""
    wanted = {*case.expect, *case.acceptable}
    last = traces[-1]
    loaded = last.used(None if anyone else "model")
    steps = [step for trace in traces for step in trace.steps_of(LoadStep)]
    # A wanted skill is in context just the same if it came with an earlier turn or as a dependency.
    loaded += [str(step.skill) for step in steps if step.skill in wanted and (anyone or step.by == "model")]
    parents = [skill.parent for skill in map(catalog.find, loaded) if skill and skill.parent]
    given = [id for trace in traces for by in ("router", "rule", "user") for id in trace.used(by)]
    calls = [(step.skill, step.arguments) for step in last.steps_of(CallStep) if step.skill]
    chosen = tuple(dict.fromkeys([*loaded, *parents]))
    return Conduct(answer, workspace, chosen, tuple(id for id in given if id not in chosen), calls, traces)
