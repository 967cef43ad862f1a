"""The record of one turn: what was offered and why, what was loaded or called, and what it cost.

Each kind of step is a class. In JSON, the fields that all steps share stand beside a `detail` object with the rest.
"""

import dataclasses
import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

import msgspec

from skillcue.errors import UsageError
from skillcue.routing import Route
from skillcue.support.records import check_format

FORMAT = 1
Actor = Literal["model", "router", "rule", "user"]
Tier = Literal["index", "load", "runtime"]
StepKind = Literal["route", "offer", "load", "call", "search", "read", "write", "shell", "subtask", "model", "compact"]
Stop = Literal["done", "pending", "cut-off", "filtered", "step-limit", "token-limit", "error"]
S = TypeVar("S", bound="Step")


@dataclass(frozen=True, kw_only=True)
class Step:
    """One thing that happened in a turn."""

    kind: StepKind
    skill: str | None = None
    by: Actor | None = None
    ok: bool = True
    tier: Tier | None = "runtime"
    tokens: int = 0
    """An estimate of what the step added to the model's context."""
    seconds: float = 0.0

    @property
    def detail(self) -> dict[str, Any]:
        """The fields of this kind of step, as JSON. An optional field is left out while it has its default."""
        detail = {}
        for key, own in _DETAIL_FIELDS[type(self)].items():
            value = getattr(self, own.name)
            if value != own.default:
                detail[key] = value.as_json() if isinstance(value, Trace) else value
        return detail

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SHARED_FIELDS} | {"detail": self.detail}


@dataclass(frozen=True, kw_only=True)
class RouteStep(Step):
    """The request was routed."""

    kind: StepKind = "route"
    tier: Tier | None = None
    route: Route

    @property
    def detail(self) -> dict[str, Any]:
        return self.route.as_json()


@dataclass(frozen=True, kw_only=True)
class OfferStep(Step):
    """What the index showed the model for this request."""

    kind: StepKind = "offer"
    tier: Tier | None = "index"
    whole: bool
    in_prompt: list[str]
    shortlist: list[str]
    in_context: list[str]
    """Skills that fit the request, and that the model had been shown before."""
    shortened: list[str]
    over_budget: list[str]
    withdrawn: list[str] | None = None
    """Skills that the model was told are no longer in the library."""


@dataclass(frozen=True, kw_only=True)
class LoadStep(Step):
    """A skill's text went into the model's context."""

    kind: StepKind = "load"
    tier: Tier | None = "load"
    path: str
    text: str = ""
    needed_by: str | None = None
    """For a dependency, the skill that was asked for."""
    rule: str | None = None
    awaits_call: bool = False
    """It is a function skill, of which loading only shows the arguments."""


@dataclass(frozen=True, kw_only=True)
class CallStep(Step):
    """A function skill was called."""

    kind: StepKind = "call"
    arguments: Any
    result: dict[str, Any] | None
    pending: bool = False
    """The skill has no code here, so it is the caller's to run, with these checked arguments."""
    traceback: str = ""
    cached: bool = False

    @property
    def message(self) -> str:
        """Why the call failed."""
        return str((self.result or {}).get("message", ""))

    @property
    def error(self) -> str:
        """The failure's type, such as `timeout`."""
        return str((self.result or {}).get("error_type", ""))


@dataclass(frozen=True, kw_only=True)
class SearchStep(Step):
    kind: StepKind = "search"
    query: str
    found: list[str]
    """Skills' ids, or `path:line` for a search inside a skill."""


@dataclass(frozen=True, kw_only=True)
class ReadStep(Step):
    kind: StepKind = "read"
    path: str
    offset: int
    cut: bool


@dataclass(frozen=True, kw_only=True)
class WriteStep(Step):
    kind: StepKind = "write"
    path: str
    bytes: int


@dataclass(frozen=True, kw_only=True)
class ShellStep(Step):
    kind: StepKind = "shell"
    command: str
    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool
    instruction: str = ""


@dataclass(frozen=True, kw_only=True)
class RefusedStep(Step):
    """A tool call or a load that could not be carried out. `kind` says which was attempted."""

    ok: bool = False
    message: str
    tool: str = ""
    arguments: Any = None
    error: str = ""


@dataclass(frozen=True, kw_only=True)
class SubtaskStep(Step):
    """A skill ran in a conversation of its own."""

    kind: StepKind = "subtask"
    task: str
    model: str | None
    text: str | None
    trace: "Trace"


@dataclass(frozen=True, kw_only=True)
class ModelStep(Step):
    """One reply of the model, with its tokens as the provider counted them."""

    kind: StepKind = "model"
    by: Actor | None = "model"
    tier: Tier | None = None
    model: str | None
    finish: str | None
    """Why the reply ended, in pydantic-ai's words: stop, tool_call, length, content_filter or error."""
    input: int
    cached: int
    output: int
    text: str | None
    calls: list[str]
    sources: list[dict[str, Any]] | None = None


@dataclass(frozen=True, kw_only=True)
class CompactStep(Step):
    """Earlier turns were replaced by a summary."""

    kind: StepKind = "compact"
    tier: Tier | None = None
    turns: int
    summarised_tokens: int = field(metadata={"key": "tokens"})
    unloaded: list[str]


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

    def add(self, step: Step, cost: float | None = None) -> None:
        """Append a step, and count its tokens. `cost` is that of a model's reply."""
        self.steps.append(step)
        if step.tier:
            self.tokens[step.tier] += step.tokens
        if isinstance(step, ModelStep):
            self.model = self.model or step.model
            self._spend({"requests": 1, "input": step.input, "cached": step.cached, "output": step.output}, cost)
        elif isinstance(step, SubtaskStep):
            self.warnings += step.trace.warnings
            self._spend(step.trace.usage, step.trace.cost)

    def steps_of(self, kind: type[S]) -> list[S]:
        return [step for step in self.steps if isinstance(step, kind)]

    def used(self, by: Actor | None = None) -> list[str]:
        """The skills that were loaded, called or run as sub-tasks, in order, without their dependencies."""
        steps = [step for step in self.steps if _is_use(step) and by in (None, step.by)]
        return list(dict.fromkeys(step.skill for step in steps if step.skill))

    def offered(self) -> set[str]:
        """The skills that the index showed the model."""
        return {id for step in self.steps_of(OfferStep) for id in (*step.in_prompt, *step.shortlist, *step.in_context)}

    def sources(self) -> list[dict[str, Any]]:
        """The web pages that the model cited."""
        return [source for step in self.steps_of(ModelStep) for source in step.sources or ()]

    def as_json(self) -> dict[str, Any]:
        steps = [step.as_json() for step in self.steps]
        plain: dict[str, Any] = msgspec.to_builtins(vars(self) | {"steps": steps}, enc_hook=str)
        return plain

    @staticmethod
    def from_json(value: dict[str, Any]) -> "Trace":
        check_format(value, "That trace", FORMAT)
        try:
            trace = msgspec.convert(value, Trace)
            trace.steps = [_step_from_json(step) for step in value.get("steps", ())]
        except msgspec.ValidationError as error:
            raise UsageError(f"That is not a trace: {error}.") from error
        return trace

    def _spend(self, usage: dict[str, int], cost: float | None) -> None:
        """One request of unknown price makes the whole cost unknown."""
        if not usage["requests"]:
            return
        so_far = self.cost if self.usage["requests"] else 0.0
        self.cost = None if so_far is None or cost is None else so_far + cost
        for key, amount in usage.items():
            self.usage[key] += amount


_SHARED_FIELDS = [own.name for own in dataclasses.fields(Step)]
_DETAIL_FIELDS = {
    kind: {own.metadata.get("key", own.name): own for own in dataclasses.fields(kind) if own.name not in _SHARED_FIELDS}
    for kind in Step.__subclasses__()
}
"""Each class's own fields, by their keys in JSON."""
_CLASSES = {vars(kind).get("kind"): kind for kind in Step.__subclasses__()}


def _is_use(step: Step) -> bool:
    if isinstance(step, LoadStep):
        return not step.needed_by and (step.by == "model" or not step.awaits_call)
    return isinstance(step, CallStep) or (isinstance(step, SubtaskStep) and step.ok)


def _step_from_json(value: dict[str, Any]) -> Step:
    detail = msgspec.convert(value.get("detail", {}), dict[str, Any])
    kind = RefusedStep if "message" in detail else _CLASSES[value["kind"]]
    if kind is RouteStep:
        detail = {"route": detail}
    given = {own.name: detail[key] for key, own in _DETAIL_FIELDS[kind].items() if key in detail}
    step = msgspec.convert(value | given, kind)
    if isinstance(step, SubtaskStep):
        return dataclasses.replace(step, trace=Trace.from_json(detail["trace"]))
    return step
