"""When to try a case again, and when chance is ruled out. A model that is right nine times in ten must not fail a gate.

The numbers were set by simulating models that are right 90% and 30% of the time; benchmarks/eval_gate.py checks them.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from skillcue.catalog import Case
from skillcue.evals.results import Outcome
from skillcue.evals.stats import Rate, odds_of_difference

TRIES_A_SKILL = 4
MOST_TRIES = 30
_FALSE_ALARMS = 0.02  # The chance that any case of a sound library fails.
_SOUND_ODDS = 9
_LEAD_TO_PASS = 3
_LEAST_TO_CLEAR, _GAP_TO_CLEAR = 6, 0.2
_LEAST_ODDS, _ODDS_A_CASE = 50, 1.0


def first_tries(cases: Sequence[Case], repeats: int | None) -> list[int]:
    """How often each case is tried before any doubt arises. A skill with few cases would otherwise slip through."""
    counts = Counter(id for case in cases for id in case.expect)
    fewest = (min((counts[id] for id in case.expect), default=TRIES_A_SKILL) for case in cases)
    return [repeats or math.ceil(TRIES_A_SKILL / count) for count in fewest]


def outcome_of(rate: Rate, cases: int) -> Outcome | None:
    """A sequential test of one case among so many. None means that it needs another try."""
    if not rate.misses or rate.hits - rate.misses >= _LEAD_TO_PASS:
        return "passed"
    if rate.misses - rate.hits >= math.log(cases / _FALSE_ALARMS, _SOUND_ODDS):
        return "failed"
    if rate.tries >= MOST_TRIES:
        return "passed" if rate.hits > rate.misses else "failed"
    return None


def change_of(base: Rate, new: Rate, cases: int) -> Literal["worse", "better", "same"] | None:
    """A sequential test of whether a case goes differently on two sides. None means that it needs another try."""
    tries, gap = min(base.tries, new.tries), (new.value or 0) - (base.value or 0)
    never_passed = not base.hits and not new.hits
    if not (base.misses or new.misses) or (never_passed and tries >= 2):
        return "same"
    if odds_of_difference(base, new) >= max(_LEAST_ODDS, _ODDS_A_CASE * cases):
        return "worse" if gap < 0 else "better"
    return "same" if tries >= MOST_TRIES or (tries >= _LEAST_TO_CLEAR and abs(gap) <= _GAP_TO_CLEAR) else None
