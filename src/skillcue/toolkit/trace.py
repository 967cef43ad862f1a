"""The record of one turn: what was offered and why, what was loaded or called, and what it cost."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from skillcue.errors import UsageError

FORMAT = 1
Actor = Literal["model", "router", "rule", "user"]
Tier = Literal["index", "load", "runtime"]
Stop = Literal["done", "pending", "cut-off", "filtered", "step-limit", "token-limit", "error"]


@dataclass(frozen=True)
class Step:
    """One thing that happened. docs/agents.md lists each kind's `detail`."""

    kind: Literal["route", "offer", "load", "call", "search", "read", "write", "shell", "subtask", "model", "compact"]
    skill: str | None = None
    by: Actor | None = None
    ok: bool = True
    tier: Tier | None = None
    tokens: int = 0
    """An estimate of what the step added to the model's context."""
    seconds: float = 0.0
    detail: dict[str, Any] = field(default_factory=dict)


@dataclass
class Trace:
    request: str = ""
    id: str = field(default_factory=lambda: os.urandom(8).hex())
    started: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))
    model: str | None = None
    steps: list[Step] = field(default_factory=list)
    tokens: dict[str, int] = field(default_factory=lambda: {"index": 0, "load": 0, "runtime": 0})
    """Estimated tokens by tier."""
    usage: dict[str, int] = field(default_factory=lambda: {"requests": 0, "input": 0, "cached": 0, "output": 0})
    """Requests and tokens as the provider counted them."""
    cost: float | None = None
    """US dollars, or None where the model's price is not known."""
    seconds: float = 0.0
    stop: Stop = "done"
    unused: list[str] = field(default_factory=list)
    """Skills that fitted the request well, in a turn in which the model used none."""
    warnings: list[str] = field(default_factory=list)
    format: int = FORMAT

    def add(self, step: Step) -> None:
        self.steps.append(step)
        if step.tier:
            self.tokens[step.tier] += step.tokens

    def spend(self, usage: dict[str, int], cost: float | None) -> None:
        """Count some model requests. One of unknown price makes the whole cost unknown."""
        known = cost is not None and (self.cost is not None or not self.usage["requests"])
        self.cost = (self.cost or 0.0) + (cost or 0.0) if known else None
        for key, amount in usage.items():
            self.usage[key] += amount

    def used(self, by: Actor | None = None) -> list[str]:
        """The skills that were loaded, called or run as sub-tasks, in order, without their dependencies."""
        steps = (step for step in self.steps if step.kind == "call" or (step.kind in ("load", "subtask") and step.ok))
        chosen = (step for step in steps if by in (None, step.by) and "needed_by" not in step.detail)
        return list(dict.fromkeys(step.skill for step in chosen if step.skill))

    def as_json(self) -> dict[str, Any]:
        plain: dict[str, Any] = msgspec.to_builtins(self, enc_hook=str)
        return plain

    @staticmethod
    def from_json(value: dict[str, Any]) -> "Trace":
        try:
            trace = msgspec.convert(value, Trace)
        except msgspec.ValidationError as error:
            raise UsageError(f"That is not a trace: {error}.") from error
        if trace.format > FORMAT:
            raise UsageError("That trace was written by a later skillcue. Upgrade this one.")
        return trace
