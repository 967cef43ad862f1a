"""Tests real models, or the user's agent, on a library's cases."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from skillcue.catalog import Case
from skillcue.evals.estimate import Estimate
from skillcue.evals.results import Evaluation, Result, rate_of
from skillcue.evals.runner import Progress, Runner
from skillcue.evals.subject import EvalOptions, Job, Side, Subject
from skillcue.evals.suite import Suite, read_suite
from skillcue.evals.verdicts import first_tries, outcome_of
from skillcue.routing import Router


@dataclass(frozen=True)
class Planned:
    """A case that one subject is to try so many times at first."""

    subject: int
    case: Case
    tries: int

    def jobs(self, *sides: int) -> list[Job]:
        return [Job(side, self.subject, self.case, number) for side in sides for number in range(self.tries)]


def plan(cases: Sequence[Case], subjects: int, options: EvalOptions) -> list[Planned]:
    pairs = zip(map(options.trimmed, cases), first_tries(cases, options.repeats), strict=True)
    return [Planned(subject, case, tries) for case, tries in pairs for subject in range(subjects)]


class ModelEval:
    """Nothing is spent until `run`. The shortlist comes from a router that the case has not taught."""

    def __init__(
        self,
        router: Router,
        subjects: Sequence[Subject],
        suite: Suite | None = None,
        options: EvalOptions | None = None,
    ) -> None:
        self._suite = suite = suite or read_suite(router.catalog)
        self._runner = Runner([Side("eval", router, suite.cases, suite.folds)], subjects, options or EvalOptions())
        self._plan = plan(suite.graded, len(subjects), self._runner.options)

    def estimate(self) -> Estimate:
        """The cost of the first tries. A case that fails one is tried again, which costs more."""
        return self._runner.estimate(job for planned in self._plan for job in planned.jobs(0))

    def run(self, progress: Progress | None = None) -> Evaluation:
        results = self._runner.run([functools.partial(self._settle, planned) for planned in self._plan], progress)
        labels = tuple(subject.label for subject in self._runner.subjects)
        notes = (*self._suite.notes, *self._runner.notes)
        return Evaluation("model", labels, tuple(results), self._suite.findings, notes)

    async def _settle(self, planned: Planned) -> Result:
        attempts = functools.partial(self._runner.attempts, 0, planned.subject, planned.case)
        made = await attempts(range(planned.tries))
        while (rate := rate_of(made)).tries == len(made) and not outcome_of(rate, len(self._plan)):
            made += await attempts([len(made)])
        outcome = outcome_of(rate, len(self._plan))
        if rate.tries < len(made) and outcome != "failed":
            outcome = "unmeasured"
        label = self._runner.subjects[planned.subject].label
        return Result(planned.case, label, outcome or "unmeasured", tuple(made), planned.tries)
