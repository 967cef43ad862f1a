"""What an attempt is likely to cost, its share of the run's spend limit, and the meter that stops it there."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator
from contextvars import ContextVar
from dataclasses import dataclass

from pydantic_ai import ModelMessage, ModelResponse, ModelSettings, RequestUsage
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel

from skillcue.agent import Agent
from skillcue.catalog import Case, Catalog
from skillcue.errors import UnavailableError
from skillcue.evals.model.subjects import EvalOptions, Subject
from skillcue.evals.results import Attempt
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import Prefix

LIMIT_REACHED = "The spend limit was reached. Raise it and run again: finished attempts are not repeated."
_HEADROOM = 8  # An attempt is allowed at least so many times its estimate, while the limit has that much left.
# Guesses at what cannot be known beforehand.
_ANSWER_TOKENS = 400
_TOOL_CALL_TOKENS = 50
_FILE_TOKENS = 1000
_VERDICT_TOKENS = 60


@dataclass(frozen=True)
class Estimate:
    attempts: int = 0
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0
    """US dollars, or None where a model's price is not known."""

    def __add__(self, other: "Estimate") -> "Estimate":
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Estimate(self.attempts + other.attempts, self.calls + other.calls, self.tokens + other.tokens, cost)


def estimate_attempt(catalog: Catalog, prefix: Prefix, case: Case, subject: Subject, judge: Subject | None) -> Estimate:
    """The model is taken to load what is expected, read what it must, and answer."""
    total = Estimate(attempts=1)
    if case.rubric and judge:
        evidence = estimate_tokens(" ".join((case.request, *case.rubric))) + _ANSWER_TOKENS + _FILE_TOKENS
        total += _estimate_calls(judge, 1, evidence, _VERDICT_TOKENS * len(case.rubric))
    if subject.agent:
        return total + Estimate(calls=1, cost=None)
    shortlist = 0 if prefix.whole else catalog.settings.index_tokens - prefix.tokens
    start = estimate_tokens(f"{prefix.prompt} {prefix.tools} {case.history} {case.request}") + shortlist
    skills = filter(None, map(catalog.find, case.expect))
    files = len(case.reads) + len(case.files) + len({check.file for check in case.checks if check.file})
    # Each load, file and earlier turn takes one more call, and adds to the context of all the calls after it.
    growth = [estimate_tokens(skill.read_body()) + _TOOL_CALL_TOKENS for skill in skills]
    growth += [_FILE_TOKENS] * files + [_ANSWER_TOKENS] * len(case.history)
    calls = len(growth) + 1
    input_tokens = sum(start + sum(growth[:call]) for call in range(calls))
    output_tokens = _TOOL_CALL_TOKENS * len(growth) + _ANSWER_TOKENS * (len(case.history) + 1)
    return total + _estimate_calls(subject, calls, input_tokens, output_tokens)


def _estimate_calls(subject: Subject, calls: int, input_tokens: int, output_tokens: int) -> Estimate:
    provider, _, name = subject.model.partition(":") if not subject.base_url else ("compatible", "", subject.model)
    usage = RequestUsage(input_tokens=input_tokens // calls, output_tokens=output_tokens // calls)
    typical = ModelResponse([], usage=usage, model_name=name, provider_name=provider, provider_url=subject.base_url)
    price = 0.0 if provider == "local" else _price_of(typical)
    return Estimate(0, calls, input_tokens + output_tokens, None if price is None else price * calls)


def _price_of(response: ModelResponse) -> float | None:
    """US dollars, or None for a model whose price is not known."""
    try:
        return float(response.usage.cost if response.usage.cost is not None else response.cost().total_price)
    except (LookupError, ValueError):
        return None


@dataclass(frozen=True)
class Allowance:
    """One attempt's share of the spend limit."""

    calls: float
    cost: float
    interval: float
    """The least seconds from the start of one call to that of the next, and to the attempt's end."""


class SpendLimit:
    """Shares a run's limits out among the attempts that are under way, so that together they cannot pass them."""

    def __init__(self, options: EvalOptions) -> None:
        self._concurrency = options.concurrency
        self._interval = 60 * options.concurrency / options.calls_per_minute if options.calls_per_minute else 0
        self._calls_left = math.inf if options.max_calls is None else options.max_calls
        self._cost_left = math.inf if options.max_cost is None else options.max_cost
        self._running: list[Allowance] = []
        self._queue = asyncio.Lock()
        self._attempt_ended = asyncio.Event()

    @contextlib.asynccontextmanager
    async def reserve(self, likely: Estimate) -> AsyncIterator[Allowance | None]:
        """Wait for a turn, and reserve part of the limit meanwhile. None if too little of it is left."""
        async with self._queue:
            while self._running and (len(self._running) >= self._concurrency or not self._covers(likely, _HEADROOM)):
                self._attempt_ended.clear()
                await self._attempt_ended.wait()
        # Nothing is awaited from here to the reservation, so no other attempt can take the same share.
        if not self._covers(likely, 1):
            yield None
            return
        free_calls, free_cost = self._unreserved()
        calls = min(free_calls, max(_HEADROOM * likely.calls, free_calls / self._concurrency))
        cost = min(free_cost, max(_HEADROOM * (likely.cost or 0), free_cost / self._concurrency))
        allowance = Allowance(math.floor(calls) if calls < math.inf else calls, cost, self._interval)
        self._running.append(allowance)
        try:
            yield allowance
        finally:
            self._running.remove(allowance)
            self._attempt_ended.set()

    def spend(self, attempt: Attempt) -> None:
        self._calls_left -= attempt.calls
        self._cost_left -= attempt.cost or 0

    def _unreserved(self) -> tuple[float, float]:
        calls = self._calls_left - sum(share.calls for share in self._running if share.calls < math.inf)
        cost = self._cost_left - sum(share.cost for share in self._running if share.cost < math.inf)
        return calls, cost

    def _covers(self, likely: Estimate, times: int) -> bool:
        calls, cost = self._unreserved()
        return calls >= times * likely.calls and cost >= times * (likely.cost or 0)


@dataclass
class UsageMeter:
    """Counts one attempt's model calls, paces them, and stops it at its allowance."""

    allowance: Allowance
    deadline: asyncio.Timeout
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0
    _max_call_cost: float = 0.0
    _next_call_time: float = 0.0

    async def start_call(self) -> None:
        if self.calls >= self.allowance.calls or (self.cost or 0) + self._max_call_cost > self.allowance.cost:
            raise UnavailableError(LIMIT_REACHED)
        self.calls += 1
        wait = self.seconds_to_next_call()
        self._next_call_time = time.monotonic() + wait + self.allowance.interval
        if wait and (when := self.deadline.when()):
            self.deadline.reschedule(when + wait)  # Waiting for our own rate limit is not the model being slow.
        await asyncio.sleep(wait)

    def seconds_to_next_call(self) -> float:
        return max(0.0, self._next_call_time - time.monotonic())

    def count(self, tokens: int, cost: float | None) -> None:
        self.tokens += tokens
        self.cost = None if cost is None or self.cost is None else self.cost + cost
        self._max_call_cost = max(self._max_call_cost, cost or 0)


current_meter: ContextVar[UsageMeter] = ContextVar("current_meter")


class MeteredAgent(Agent):
    """An agent whose every call, a sub-task's and a retry included, goes through the attempt's meter."""

    def open_model(self, name: str | None = None) -> Model:
        return _MeteredModel(super().open_model(name))


class _MeteredModel(WrapperModel):
    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        meter = current_meter.get()
        await meter.start_call()
        response = await super().request(messages, model_settings, model_request_parameters)
        meter.count(response.usage.total_tokens, _price_of(response))
        return response
