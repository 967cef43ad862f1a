"""Who is tested, on which variants of the library, and within which limits."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from skillcue.catalog import Case
from skillcue.evals.suite import locate_inputs
from skillcue.routing import Router


@dataclass(frozen=True)
class Subject:
    """A model in skillcue's own agent, or with `agent` the user's."""

    model: str = ""
    agent: str | Callable[..., Any] | None = None
    """`module:callable`, or the callable itself."""
    base_url: str | None = None
    guided: bool | None = None
    listing: str | None = None
    """The coding agent whose index the model is shown in place of ours."""
    load_ahead: bool = False
    """Test the agent as a whole: leave loading ahead on, and count the loads of the router and of rules."""
    model_settings: dict[str, Any] = field(default_factory=dict, hash=False)
    name: str = ""

    @property
    def label(self) -> str:
        if self.name:
            return self.name
        if self.agent:
            return str(getattr(self.agent, "__name__", self.agent))
        provider, _, path = self.model.partition(":")
        model = f"local:{os.path.basename(path)}" if provider == "local" and path else self.model
        modes = {f"listed as {self.listing}": self.listing, "guided": self.guided, "loading ahead": self.load_ahead}
        active = ", ".join(mode for mode, is_on in modes.items() if is_on)
        return f"{model} ({active})" if active else model


@dataclass(frozen=True)
class LibraryVariant:
    """The library as one arm of a run sees it: its router, and the cases that may teach it."""

    name: str
    router: Router
    training_cases: tuple[Case, ...]
    folds: dict[str, int]
    cache_attempts: bool = False
    """Cache its attempts after the run, since the next run is likely to need the same."""


@dataclass(frozen=True)
class EvalOptions:
    repeats: int | None = None
    """Tries of each case. By default one, and more for a skill with few cases."""
    judge: str | None = None
    """The model that grades rubrics. By default, the first one tested."""
    loading_only: bool = False
    """Grade loading and arguments, and leave the task and its rubric out."""
    timeout: float = 300
    concurrency: int = 4
    calls_per_minute: float | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    fresh: bool = False
    """Ignore the attempts that earlier runs have cached."""
    cluster: str | None = None

    def prepare(self, case: Case) -> Case:
        """The case as this run tries it."""
        if self.loading_only:
            return dataclasses.replace(case, reads=(), files=(), checks=(), rubric=())
        return locate_inputs(case)


@dataclass(frozen=True)
class EvalJob:
    """One attempt to be made. The variant and the subject are indexes into those of the run."""

    variant: int
    subject: int
    case: Case
    number: int
