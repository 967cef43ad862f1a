"""Does a skill need to exist? Its tasks are run with it and without it, in pairs."""

import dataclasses
import functools
import math
import statistics
from collections.abc import Sequence
from typing import Any

from skillcue.catalog import Case, Catalog, DependencyError
from skillcue.evals.estimate import Estimate
from skillcue.evals.inputs import with_inputs_found
from skillcue.evals.model_eval import Planned
from skillcue.evals.results import Attempt, Evaluation, Result, Worth, rate_of
from skillcue.evals.runner import Progress, Runner
from skillcue.evals.stats import Rate, sign_test
from skillcue.evals.subject import EvalOptions, Side, Subject
from skillcue.evals.suite import read_suite
from skillcue.routing import Router
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import index_tokens, render

_LEAST_PAIRS, _SIGNIFICANT = 12, 0.05
Pairs = list[tuple[Attempt, Attempt]]


class AblationEval:
    """Only the finished task is graded, by its checks and rubric. Nothing is spent until `run`."""

    def __init__(
        self, router: Router, skill: str, subjects: Sequence[Subject], options: EvalOptions | None = None
    ) -> None:
        self._catalog = catalog = router.catalog
        self._entry, self._suite = catalog.get(skill), read_suite(catalog, [skill])
        id, teaching, folds = self._entry.id, self._suite.cases, self._suite.folds
        sides = [Side("with", router, teaching, folds), Side("without", Router(_without(catalog, id)), teaching, folds)]
        self._runner = Runner(sides, subjects, options or EvalOptions())
        cases = [_task_of(case) for case in self._suite.graded if id in case.expect and (case.checks or case.rubric)]
        tries = self._runner.options.repeats or math.ceil(_LEAST_PAIRS / (len(cases) or 1))
        self._plan = [Planned(subject, case, tries) for case in cases for subject in range(len(subjects))]

    def estimate(self) -> Estimate:
        return self._runner.estimate(job for planned in self._plan for job in planned.jobs(0, 1))

    def run(self, progress: Progress | None = None) -> Evaluation:
        found = self._runner.run([functools.partial(self._pairs, planned) for planned in self._plan], progress)
        results, worth = [], []
        for place, subject in enumerate(self._runner.subjects):
            own = [(one.case, pairs) for one, pairs in zip(self._plan, found, strict=True) if one.subject == place]
            worth.append(self._weigh(subject, [pair for _, pairs in own for pair in pairs]))
            for side, arm in enumerate(("with", "without")):
                label = f"{subject.label} {arm} {self._entry.id}"
                results += [_result(case, label, [pair[side] for pair in pairs]) for case, pairs in own]
        notes = self._runner.notes
        if not self._plan:
            notes.append(f"Nothing was measured. Give a case of `{self._entry.id}` an `answer`, `makes` or `rubric`.")
        labels = tuple(dict.fromkeys(result.subject for result in results))
        return Evaluation("worth", labels, tuple(results), self._suite.findings, tuple(notes), tuple(worth))

    async def _pairs(self, planned: Planned) -> Pairs:
        arms = [
            await self._runner.attempts(side, planned.subject, planned.case, range(planned.tries)) for side in (0, 1)
        ]
        return list(zip(*arms, strict=True))

    def _weigh(self, subject: Subject, pairs: Pairs) -> Worth:
        pairs = [pair for pair in pairs if all(attempt.outcome != "unmeasured" for attempt in pair)]
        outcomes = [(first.outcome, second.outcome) for first, second in pairs]
        wins, losses = outcomes.count(("passed", "failed")), outcomes.count(("failed", "passed"))
        chance = sign_test(wins, losses)
        clear: Any = "inconclusive" if chance >= _SIGNIFICANT else "helps" if wins > losses else "hurts"
        return Worth(
            self._entry.id,
            subject.label,
            clear if pairs else "unmeasured",
            rate_of(first for first, _ in pairs),
            rate_of(second for _, second in pairs),
            chance,
            Rate.of(self._entry.id in first.loaded for first, _ in pairs),
            index_tokens(self._entry),
            self._load_tokens(),
            round(statistics.fmean([first.tokens - second.tokens for first, second in pairs] or [0])),
        )

    def _load_tokens(self) -> int:
        try:
            order = self._catalog.load_order(self._entry)
        except DependencyError:
            order = [self._entry]
        return sum(estimate_tokens(render(self._catalog, skill).text) for skill in order)


def _without(catalog: Catalog, id: str) -> Catalog:
    gone = (id, catalog.get(id).name)
    others = (skill for skill in catalog if skill.id != id)
    return catalog.with_skills(e.changed(depends=tuple(name for name in e.depends if name not in gone)) for e in others)


def _task_of(case: Case) -> Case:
    return dataclasses.replace(with_inputs_found(case), expect=(), forbid=(), acceptable=(), arguments={}, reads=())


def _result(case: Case, label: str, attempts: list[Attempt]) -> Result:
    rate = rate_of(attempts)
    outcome: Any = "unmeasured" if rate.tries < len(attempts) else "passed" if rate.hits > rate.misses else "failed"
    return Result(case, label, outcome, tuple(attempts), len(attempts))
