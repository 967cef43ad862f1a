"""Counts an attempt's model calls, paces them, and stops it at its share of the run's cap."""

import asyncio
import math
import time
from contextvars import ContextVar
from dataclasses import dataclass

from pydantic_ai import ModelMessage, ModelResponse, ModelSettings
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel

from skillcue.agent import Agent
from skillcue.errors import UnavailableError

CAP_REACHED = "The cap was reached. Raise it and run again: what is done is kept."


@dataclass(frozen=True)
class Allowance:
    calls: float = math.inf
    cost: float = math.inf
    interval: float = 0.0
    """The least seconds from the start of one call to that of the next, and to the attempt's end."""


@dataclass
class Meter:
    allowance: Allowance
    deadline: asyncio.Timeout
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0
    _dearest: float = 0.0
    _next_call: float = 0.0

    async def admit(self) -> None:
        if self.calls >= self.allowance.calls or (self.cost or 0) + self._dearest > self.allowance.cost:
            raise UnavailableError(CAP_REACHED)
        self.calls += 1
        wait = self.rest()
        self._next_call = time.monotonic() + wait + self.allowance.interval
        if wait and (when := self.deadline.when()):
            self.deadline.reschedule(when + wait)  # Waiting for our own rate limit is not the model being slow.
        await asyncio.sleep(wait)

    def rest(self) -> float:
        """The seconds until the next call may start."""
        return max(0.0, self._next_call - time.monotonic())

    def count(self, tokens: int, cost: float | None) -> None:
        self.tokens += tokens
        self.cost = None if cost is None or self.cost is None else self.cost + cost
        self._dearest = max(self._dearest, cost or 0)


current_meter: ContextVar[Meter] = ContextVar("current_meter")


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
        await meter.admit()
        response = await super().request(messages, model_settings, model_request_parameters)
        meter.count(response.usage.total_tokens, price_of(response))
        return response


def price_of(response: ModelResponse) -> float | None:
    """US dollars, or None for a model whose price is not known."""
    try:
        return float(response.usage.cost if response.usage.cost is not None else response.cost().total_price)
    except (LookupError, ValueError):
        return None
