"""What a toolkit knows for one turn only."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from skillcue.catalog import SkillInfo
from skillcue.routing import Route
from skillcue.toolkit.results import ToolResult
from skillcue.toolkit.state import ToolkitState
from skillcue.toolkit.trace import Step, Trace

Delegate = Callable[[SkillInfo, str], Awaitable[ToolResult | None]]
"""Runs a skill as a sub-task and records its step. None means that the skill is to be loaded as usual."""


@dataclass
class OpenTurn:
    state: ToolkitState
    """The conversation's state, which the turn changes."""
    trace: Trace = field(default_factory=Trace)
    on_step: Callable[[Step], None] | None = None
    delegate: Delegate | None = None
    route: Route | None = None
    required: SkillInfo | None = None
    """The function skill that a rule or the user chose, and that the model therefore has to call."""
    started: float = field(default_factory=time.perf_counter)

    def record(self, step: Step, cost: float | None = None) -> None:
        self.trace.add(step, cost)
        if self.on_step:
            self.on_step(step)

    def warn(self, text: str) -> None:
        self.trace.warnings.append(text)

    def is_subtask(self, skill: SkillInfo) -> bool:
        return self.delegate is not None and (skill.fork or skill.model is not None)
