"""Shares a run's limits out among the attempts that are under way, so that together they cannot pass them."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator

from skillcue.evals.estimate import Estimate
from skillcue.evals.meter import Allowance
from skillcue.evals.results import Attempt
from skillcue.evals.subject import EvalOptions

_HEADROOM = 8  # An attempt is allowed at least so many times its estimate, while the cap has that much left.


class Cap:
    def __init__(self, options: EvalOptions) -> None:
        self._options = options
        self._calls = math.inf if options.max_calls is None else options.max_calls
        self._cost = math.inf if options.max_cost is None else options.max_cost
        self._running: list[Allowance] = []
        self._door, self._ended = asyncio.Lock(), asyncio.Event()

    @contextlib.asynccontextmanager
    async def share(self, likely: Estimate) -> AsyncIterator[Allowance | None]:
        """Wait for a turn, and hold part of the cap meanwhile. None if too little of it is left."""
        lanes, pace = self._options.concurrency, self._options.calls_per_minute
        wanted = (_HEADROOM * likely.calls, _HEADROOM * (likely.cost or 0))
        async with self._door:
            while self._running and (len(self._running) >= lanes or not self._has(*wanted)):
                self._ended.clear()
                await self._ended.wait()
            allowance = None
            if self._has(likely.calls, likely.cost or 0):
                calls, cost = (
                    min(free, max(least, free / lanes)) for free, least in zip(self._free(), wanted, strict=True)
                )
                allowance = Allowance(calls // 1 if calls < math.inf else calls, cost, 60 * lanes / pace if pace else 0)
                self._running.append(allowance)
        try:
            yield allowance
        finally:
            if allowance:
                self._running.remove(allowance)
                self._ended.set()

    def spend(self, attempt: Attempt) -> None:
        self._calls -= attempt.calls
        self._cost -= attempt.cost or 0

    def _free(self) -> tuple[float, float]:
        calls = self._calls - sum(held.calls for held in self._running if held.calls < math.inf)
        return calls, self._cost - sum(held.cost for held in self._running if held.cost < math.inf)

    def _has(self, calls: float, cost: float) -> bool:
        free_calls, free_cost = self._free()
        return free_calls >= calls and free_cost >= cost
