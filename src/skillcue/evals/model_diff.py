"""What a change does to a model's behaviour. The base's attempts are kept, and only cases in doubt are repeated."""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from skillcue.evals.diff import Change, Diff, compare, shortlist_rate
from skillcue.evals.estimate import Estimate
from skillcue.evals.model_eval import Planned, plan
from skillcue.evals.results import Attempt, rate_of
from skillcue.evals.runner import Progress, Runner
from skillcue.evals.subject import EvalOptions, Side, Subject
from skillcue.evals.verdicts import change_of
from skillcue.routing import Router

_BASE, _NEW = 0, 1


@dataclass(frozen=True)
class _Pair:
    verdict: str
    base: list[Attempt]
    new: list[Attempt]


class ModelDiff:
    """Nothing is spent until `run`."""

    def __init__(
        self, base: Router, new: Router, subjects: Sequence[Subject], options: EvalOptions | None = None
    ) -> None:
        self._comparison = both = compare(base.catalog, new.catalog, probe=False)
        if not both.graded:
            self._comparison = both = compare(base.catalog, new.catalog, probe=True)
        sides = [Side("base", base, both.base_cases, both.folds, True), Side("new", new, both.new_cases, both.folds)]
        self._runner = Runner(sides, subjects, options or EvalOptions())
        self._plan = plan(both.graded, len(subjects), self._runner.options)
        self._deleted = set(map(self._runner.options.trimmed, both.deleted))

    def estimate(self) -> Estimate:
        return self._runner.estimate(job for planned in self._plan for job in planned.jobs(_BASE, _NEW))

    def run(self, progress: Progress | None = None) -> Diff:
        pairs = self._runner.run([functools.partial(self._settle, planned) for planned in self._plan], progress)
        changes = defaultdict(list)
        for planned, pair in zip(self._plan, pairs, strict=True):
            changes[pair.verdict].append(self._change(planned, pair))
        return dataclasses.replace(
            self._comparison.blank,
            regressions=tuple(changes["worse"]),
            fixes=tuple(changes["better"]),
            unmeasured=tuple(changes["unmeasured"]),
            shortlisted=(shortlist_rate([p.base[0] for p in pairs]), shortlist_rate([p.new[0] for p in pairs])),
            subjects=tuple(subject.label for subject in self._runner.subjects),
            notes=(*self._comparison.blank.notes, *self._runner.notes),
        )

    async def _settle(self, planned: Planned) -> _Pair:
        base: list[Attempt] = []
        new: list[Attempt] = []
        numbers = range(planned.tries)
        while True:
            for side, made in ((_BASE, base), (_NEW, new)):
                made += await self._runner.attempts(side, planned.subject, planned.case, numbers)
            if any(attempt.outcome == "unmeasured" for attempt in (*base, *new)):
                return _Pair("unmeasured", base, new)
            if verdict := change_of(rate_of(base), rate_of(new), len(self._plan)):
                return _Pair(verdict, base, new)
            numbers = range(len(base), len(base) + 1)

    def _change(self, planned: Planned, pair: _Pair) -> Change:
        worse = pair.verdict != "better"
        before, now = _usual(pair.base, passed=worse), _usual(pair.new, passed=not worse)
        then, since = rate_of(pair.base), rate_of(pair.new)
        detail = f"passed {then.hits} of {then.tries} before, and {since.hits} of {since.tries} now"
        detail = "; ".join((detail, *now.problems[:1]))
        if pair.verdict == "unmeasured":
            detail = next(one.problems[-1] for one in (*pair.base, *pair.new) if one.outcome == "unmeasured")
        deleted = planned.case in self._deleted
        label = self._runner.subjects[planned.subject].label
        return Change(planned.case, before.loaded, now.loaded, now.shortlisted, deleted, label, detail)


def _usual(attempts: list[Attempt], *, passed: bool) -> Attempt:
    """Of the attempts that went this way, one that loaded what most of them did."""
    alike = [attempt for attempt in attempts if (attempt.outcome == "passed") == passed] or attempts
    loaded = Counter(attempt.loaded for attempt in alike).most_common(1)[0][0]
    return next(attempt for attempt in alike if attempt.loaded == loaded)
