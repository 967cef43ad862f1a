"""The three runs on models: an eval of one library, a diff of two, and an ablation of one skill."""

import dataclasses
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from skillcue.catalog import Case, Catalog, DependencyError
from skillcue.evals.diff import ChangedRequest, Diff, compare, shortlist_rate
from skillcue.evals.model.runner import EvalRunner, Progress
from skillcue.evals.model.spend_limits import Estimate
from skillcue.evals.model.subjects import EvalJob, EvalOptions, LibraryVariant, Subject
from skillcue.evals.results import Ablation, Attempt, CaseResult, Evaluation, Outcome, pass_rate
from skillcue.evals.stats import Rate, sequential_change, sequential_outcome, sign_test
from skillcue.evals.suite import Suite, locate_inputs, read_suite
from skillcue.routing import Router
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import index_tokens, render

_MIN_TRIES_PER_SKILL = 4
_MIN_PAIRS = 12
_SIGNIFICANCE = 0.05


def first_tries(cases: Sequence[Case], repeats: int | None) -> list[int]:
    """How often each case is tried before any doubt arises. A skill with few cases would otherwise slip through."""
    counts = Counter(id for case in cases for id in case.expect)
    fewest = (min((counts[id] for id in case.expect), default=_MIN_TRIES_PER_SKILL) for case in cases)
    return [repeats or math.ceil(_MIN_TRIES_PER_SKILL / count) for count in fewest]


@dataclass(frozen=True)
class _CaseRun:
    """One subject's attempts at one case, on each variant."""

    subject: int
    case: Case
    first_tries: int
    attempts: list[list[Attempt]]

    def jobs(self, variant: int, numbers: Iterable[int]) -> list[EvalJob]:
        return [EvalJob(variant, self.subject, self.case, number) for number in numbers]

    @property
    def unmeasured(self) -> list[Attempt]:
        return [attempt for made in self.attempts for attempt in made if attempt.outcome == "unmeasured"]


class _Experiment:
    """Each subject tries each case on each variant, and then again while the case is in doubt.

    Nothing is spent until `run`.
    """

    def __init__(
        self,
        variants: Sequence[LibraryVariant],
        subjects: Sequence[Subject],
        options: EvalOptions,
        cases: Iterable[Case],
        tries: Iterable[int],
    ) -> None:
        self._runner = EvalRunner(variants, subjects, options)
        self._runs = [
            _CaseRun(subject, case, count, [[] for _ in variants])
            for case, count in zip(cases, tries, strict=True)
            for subject in range(len(subjects))
        ]

    def estimate(self) -> Estimate:
        """The cost of the first tries. A case in doubt is tried again, which costs more."""
        jobs = (run.jobs(variant, range(run.first_tries)) for run in self._runs for variant in range(len(run.attempts)))
        return sum(map(self._runner.estimate, jobs), Estimate())

    def _make_attempts(self, progress: Progress | None) -> None:
        self._runner.run(map(self._settle, self._runs), progress)

    async def _settle(self, run: _CaseRun) -> None:
        for variant in range(len(run.attempts)):
            run.attempts[variant] = await self._runner.attempts(run.jobs(variant, range(run.first_tries)))
        while not run.unmeasured and self._is_in_doubt(run):
            for variant, made in enumerate(run.attempts):
                made.extend(await self._runner.attempts(run.jobs(variant, [len(made)])))

    def _is_in_doubt(self, run: _CaseRun) -> bool:
        return False


class ModelEval(_Experiment):
    """Tests models, or the user's agent, on a library's cases. No case teaches the router that shortlists for it."""

    def __init__(
        self,
        router: Router,
        subjects: Sequence[Subject],
        suite: Suite | None = None,
        options: EvalOptions | None = None,
    ) -> None:
        self._suite = suite = suite or read_suite(router.catalog)
        options = options or EvalOptions()
        variants = [LibraryVariant("eval", router, suite.cases, suite.folds)]
        tries = first_tries(suite.graded, options.repeats)
        super().__init__(variants, subjects, options, map(options.prepare, suite.graded), tries)

    def run(self, progress: Progress | None = None) -> Evaluation:
        self._make_attempts(progress)
        labels = self._runner.labels
        results = tuple(
            CaseResult(run.case, labels[run.subject], self._outcome(run), tuple(run.attempts[0]), run.first_tries)
            for run in self._runs
        )
        return Evaluation("model", labels, results, self._suite.findings, (*self._suite.notes, *self._runner.notes()))

    def _is_in_doubt(self, run: _CaseRun) -> bool:
        return self._outcome(run) == "unmeasured"

    def _outcome(self, run: _CaseRun) -> Outcome:
        """Enough failures settle a case even if some attempts are unmeasured. Passes do not."""
        outcome = sequential_outcome(pass_rate(run.attempts[0]), len(self._runs))
        if outcome is None or (outcome == "passed" and run.unmeasured):
            return "unmeasured"
        return outcome


class ModelDiff(_Experiment):
    """What a change to the library does to a model's behaviour. The base's attempts are cached for the next run."""

    def __init__(
        self, base: Router, new: Router, subjects: Sequence[Subject], options: EvalOptions | None = None
    ) -> None:
        options = options or EvalOptions()
        both = compare(base.catalog, new.catalog, probe=False)
        if not both.graded:
            both = compare(base.catalog, new.catalog, probe=True)
        self._unchanged = both.unchanged
        self._deleted = set(map(options.prepare, both.deleted))
        variants = [
            LibraryVariant("base", base, both.base_cases, both.folds, cache_attempts=True),
            LibraryVariant("new", new, both.new_cases, both.folds),
        ]
        tries = first_tries(both.graded, options.repeats)
        super().__init__(variants, subjects, options, map(options.prepare, both.graded), tries)

    def run(self, progress: Progress | None = None) -> Diff:
        self._make_attempts(progress)
        changes = defaultdict(list)
        for run in self._runs:
            changes[self._verdict(run)].append(self._describe_change(run))
        before, now = (shortlist_rate([run.attempts[variant][0] for run in self._runs]) for variant in (0, 1))
        return dataclasses.replace(
            self._unchanged,
            regressions=tuple(changes["worse"]),
            fixes=tuple(changes["better"]),
            unmeasured=tuple(changes["unmeasured"]),
            shortlisted=(before, now),
            subjects=self._runner.labels,
            notes=(*self._unchanged.notes, *self._runner.notes()),
        )

    def _is_in_doubt(self, run: _CaseRun) -> bool:
        return self._verdict(run) is None

    def _verdict(self, run: _CaseRun) -> str | None:
        base, new = map(pass_rate, run.attempts)
        return "unmeasured" if run.unmeasured else sequential_change(base, new, len(self._runs))

    def _describe_change(self, run: _CaseRun) -> ChangedRequest:
        is_fix = self._verdict(run) == "better"
        before = _most_typical(run.attempts[0], passed=not is_fix)
        now = _most_typical(run.attempts[1], passed=is_fix)
        if run.unmeasured:
            detail = run.unmeasured[0].problems[-1]
        else:
            base, new = map(pass_rate, run.attempts)
            tally = f"passed {base.hits} of {base.tries} before, and {new.hits} of {new.tries} now"
            detail = "; ".join((tally, *now.problems[:1]))
        deleted = run.case in self._deleted
        label = self._runner.labels[run.subject]
        return ChangedRequest(run.case, before.loaded, now.loaded, now.shortlisted, deleted, label, detail)


class AblationEval(_Experiment):
    """Does a skill need to exist? Its tasks run in pairs, with it and without it, graded by their checks and rubric."""

    def __init__(
        self, router: Router, skill: str, subjects: Sequence[Subject], options: EvalOptions | None = None
    ) -> None:
        options = options or EvalOptions()
        self._catalog = router.catalog
        self._skill = router.catalog.get(skill)
        self._suite = suite = read_suite(router.catalog, [skill])
        variants = [
            LibraryVariant("with", router, suite.cases, suite.folds),
            LibraryVariant("without", Router(_without_skill(router.catalog, self._skill.id)), suite.cases, suite.folds),
        ]
        tasks = [
            dataclasses.replace(locate_inputs(case), expect=(), forbid=(), acceptable=(), arguments={}, reads=())
            for case in suite.graded
            if self._skill.id in case.expect and (case.checks or case.rubric)
        ]
        tries = [options.repeats or math.ceil(_MIN_PAIRS / len(tasks)) for _ in tasks]
        super().__init__(variants, subjects, options, tasks, tries)

    def run(self, progress: Progress | None = None) -> Evaluation:
        self._make_attempts(progress)
        results = []
        ablations = []
        for subject, label in enumerate(self._runner.labels):
            runs = [run for run in self._runs if run.subject == subject]
            ablations.append(self._measure(label, runs))
            for variant, name in enumerate((f"{label} with {self._skill.id}", f"{label} without {self._skill.id}")):
                results += [_majority_result(run.case, name, run.attempts[variant]) for run in runs]
        notes = self._runner.notes()
        if not self._runs:
            notes.append(f"Nothing was measured. Give a case of `{self._skill.id}` an `answer`, `makes` or `rubric`.")
        labels = tuple(dict.fromkeys(result.subject for result in results))
        return Evaluation("worth", labels, tuple(results), self._suite.findings, tuple(notes), tuple(ablations))

    def _measure(self, label: str, runs: Iterable[_CaseRun]) -> Ablation:
        pairs = [pair for run in runs for pair in zip(*run.attempts, strict=True)]
        pairs = [pair for pair in pairs if all(attempt.outcome != "unmeasured" for attempt in pair)]
        outcomes = [(with_it.outcome, without.outcome) for with_it, without in pairs]
        wins = outcomes.count(("passed", "failed"))
        losses = outcomes.count(("failed", "passed"))
        p_value = sign_test(wins, losses)
        if p_value < _SIGNIFICANCE:
            verdict = "helps" if wins > losses else "hurts"
        else:
            verdict = "inconclusive" if pairs else "unmeasured"
        try:
            load_order = self._catalog.load_order(self._skill)
        except DependencyError:
            load_order = [self._skill]
        return Ablation(
            self._skill.id,
            label,
            verdict,
            with_skill=pass_rate(with_it for with_it, _ in pairs),
            without_skill=pass_rate(without for _, without in pairs),
            p_value=p_value,
            used=Rate.of(self._skill.id in with_it.loaded for with_it, _ in pairs),
            index_tokens=index_tokens(self._skill),
            load_tokens=sum(estimate_tokens(render(self._catalog, skill).text) for skill in load_order),
            extra_tokens=round(
                statistics.fmean([with_it.tokens - without.tokens for with_it, without in pairs] or [0])
            ),
        )


def _most_typical(attempts: list[Attempt], *, passed: bool) -> Attempt:
    """Of the attempts that went this way, one that loaded what most of them did."""
    alike = [attempt for attempt in attempts if (attempt.outcome == "passed") == passed] or attempts
    counts = Counter(attempt.loaded for attempt in alike)
    return max(alike, key=lambda attempt: counts[attempt.loaded])


def _without_skill(catalog: Catalog, id: str) -> Catalog:
    names = (id, catalog.get(id).name)
    return catalog.with_skills(
        skill.changed(depends=tuple(name for name in skill.depends if name not in names))
        for skill in catalog
        if skill.id != id
    )


def _majority_result(case: Case, label: str, attempts: list[Attempt]) -> CaseResult:
    rate = pass_rate(attempts)
    majority: Outcome = "passed" if rate.hits > rate.misses else "failed"
    outcome = majority if rate.tries == len(attempts) else "unmeasured"
    return CaseResult(case, label, outcome, tuple(attempts), len(attempts))
