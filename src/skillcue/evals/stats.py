"""Rates with intervals, and the tests that tell a change from chance."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_Z = 1.96  # Intervals are 95%.


@dataclass(frozen=True)
class Rate:
    """So many hits in so many tries. With no tries, the rate is unmeasured."""

    hits: int = 0
    tries: int = 0
    by_case: tuple[float, ...] = ()
    """Each case's own rate, where the tries are repeats of fewer cases. A case then counts only once."""

    @staticmethod
    def of(outcomes: Iterable[bool]) -> "Rate":
        listed = list(outcomes)
        return Rate(sum(listed), len(listed))

    @property
    def misses(self) -> int:
        return self.tries - self.hits

    @property
    def value(self) -> float | None:
        if self.by_case:
            return sum(self.by_case) / len(self.by_case)
        return self.hits / self.tries if self.tries else None

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's score interval."""
        share, size = self.value, len(self.by_case) or self.tries
        if share is None:
            return 0.0, 1.0
        middle, scale = share + _Z**2 / (2 * size), 1 + _Z**2 / size
        reach = _Z * math.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
        return max(0.0, (middle - reach) / scale), min(1.0, (middle + reach) / scale)

    def as_json(self) -> dict[str, object]:
        interval = [round(end, 4) for end in self.interval] if self.tries else None
        return {"value": self.value, "hits": self.hits, "tries": self.tries, "interval": interval}


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided chance of so uneven a split of the pairs that differ, if neither side is better."""
    tail: float = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1)) / 2 ** (wins + losses)
    return min(1.0, 2 * tail)


def odds_of_difference(first: Rate, second: Rate) -> float:
    """The Bayes factor for two rates against one, with flat priors. Unlike a p-value, it may be checked after
    every try."""
    pooled = Rate(first.hits + second.hits, first.tries + second.tries)
    return math.exp(min(_log_evidence(first) + _log_evidence(second) - _log_evidence(pooled), 700))


def _log_evidence(rate: Rate) -> float:
    return math.lgamma(rate.hits + 1) + math.lgamma(rate.misses + 1) - math.lgamma(rate.tries + 2)
