"""Rates with intervals, and the tests that tell a change from chance.

A model that is right nine times in ten must not fail a gate. The sequential tests' numbers were set by simulating
models that are right 90% and 30% of the time; benchmarks/eval_gate.py checks them.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

_Z = 1.96  # Intervals are 95%.
_MAX_TRIES = 30
_FALSE_ALARM_RATE = 0.02  # The chance that any case of a sound library fails.
_SOUND_ODDS = 9  # That a sound library passes one try.
_LEAD_TO_PASS = 3
_MIN_TRIES_FOR_SAME = 6
_MAX_GAP_FOR_SAME = 0.2
_MIN_ODDS_FOR_CHANGE = 50


@dataclass(frozen=True)
class Rate:
    """So many hits in so many tries. With no tries, the rate is unmeasured."""

    hits: int = 0
    tries: int = 0
    by_case: tuple[float, ...] = ()
    """Each case's own rate, where the tries are repeats of fewer cases. A case then counts only once."""

    @staticmethod
    def of(outcomes: Iterable[bool | None]) -> "Rate":
        """An outcome of None was not measured, and is no try."""
        measured = [outcome for outcome in outcomes if outcome is not None]
        return Rate(sum(measured), len(measured))

    @staticmethod
    def of_cases(cases: Iterable[Sequence[bool | None]]) -> "Rate":
        """The rate of outcomes that are grouped by their case."""
        rates = [rate for rate in map(Rate.of, cases) if rate.tries]
        by_case = tuple(rate.hits / rate.tries for rate in rates)
        return Rate(sum(rate.hits for rate in rates), sum(rate.tries for rate in rates), by_case)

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
        if (share := self.value) is None:
            return 0.0, 1.0
        size = len(self.by_case) or self.tries
        middle = share + _Z**2 / (2 * size)
        reach = _Z * math.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
        scale = 1 + _Z**2 / size
        return max(0.0, (middle - reach) / scale), min(1.0, (middle + reach) / scale)

    def as_json(self) -> dict[str, object]:
        interval = [round(end, 4) for end in self.interval] if self.tries else None
        return {"value": self.value, "hits": self.hits, "tries": self.tries, "interval": interval}


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided chance of so uneven a split of the pairs that differ, if neither side is better."""
    tail: float = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1)) / 2 ** (wins + losses)
    return min(1.0, 2 * tail)


def sequential_outcome(rate: Rate, cases: int) -> Literal["passed", "failed"] | None:
    """A sequential test of one case among so many. None means that it needs another try."""
    if not rate.misses or rate.hits - rate.misses >= _LEAD_TO_PASS:
        return "passed"
    if rate.misses - rate.hits >= math.log(cases / _FALSE_ALARM_RATE, _SOUND_ODDS):
        return "failed"
    if rate.tries >= _MAX_TRIES:
        return "passed" if rate.hits > rate.misses else "failed"
    return None


def sequential_change(base: Rate, new: Rate, cases: int) -> Literal["worse", "better", "same"] | None:
    """A sequential test of whether one case among so many goes differently now. None means: try it again."""
    tries = min(base.tries, new.tries)
    gap = (new.value or 0) - (base.value or 0)
    both = Rate(base.hits + new.hits, base.tries + new.tries)
    if not both.misses or (not both.hits and tries >= 2):
        return "same"
    # The Bayes factor for two rates against one, with flat priors. Unlike a p-value, it may be checked after every try.
    log_odds = _log_evidence(base) + _log_evidence(new) - _log_evidence(both)
    if log_odds >= math.log(max(_MIN_ODDS_FOR_CHANGE, cases)):
        return "worse" if gap < 0 else "better"
    if tries >= _MAX_TRIES or (tries >= _MIN_TRIES_FOR_SAME and abs(gap) <= _MAX_GAP_FOR_SAME):
        return "same"
    return None


def _log_evidence(rate: Rate) -> float:
    return math.lgamma(rate.hits + 1) + math.lgamma(rate.misses + 1) - math.lgamma(rate.tries + 2)
