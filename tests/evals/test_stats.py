"""The gates' rules on seeded draws. benchmarks/eval_gate.py measures the same through whole runs."""

import random

import pytest

from skillcue.catalog import Case
from skillcue.evals.model.comparisons import first_tries
from skillcue.evals.stats import Rate, sequential_change, sequential_outcome

CASES, RUNS = 20, 400


def tried(rate, chance, draws, times=1):
    return Rate(rate.hits + sum(draws.random() < chance for _ in range(times)), rate.tries + times)


def eval_fails(chance, first, draws):
    rate = tried(Rate(), chance, draws, first)
    while not (outcome := sequential_outcome(rate, CASES)):
        rate = tried(rate, chance, draws)
    return outcome == "failed"


def diff_fails(chance, first, draws, before=0.9):
    base, new = tried(Rate(), before, draws, first), tried(Rate(), chance, draws, first)
    while not (change := sequential_change(base, new, CASES)):
        base, new = tried(base, before, draws), tried(new, chance, draws)
    return change == "worse"


@pytest.mark.parametrize("fails", [eval_fails, diff_fails])
@pytest.mark.parametrize("own_cases", [2, 4])
def test_a_sound_library_rarely_fails_and_a_skill_that_drops_is_caught(fails, own_cases):
    draws, first = random.Random(0), first_tries([Case(str(n), expect=("a",)) for n in range(own_cases)], None)[0]
    alarms = sum(any(fails(0.9, first, draws) for _ in range(CASES)) for _ in range(RUNS))
    caught = sum(any(fails(0.3, first, draws) for _ in range(own_cases)) for _ in range(RUNS))
    assert alarms < 0.05 * RUNS and caught > 0.9 * RUNS


def test_a_case_that_was_always_a_toss_up_is_seldom_called_a_regression():
    draws = random.Random(0)
    assert sum(diff_fails(0.5, 1, draws, before=0.5) for _ in range(RUNS)) < 0.02 * RUNS
