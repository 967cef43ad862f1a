"""What an eval finds: attempts, each case's outcome for each subject, and the metrics drawn from them."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from skillcue.catalog import Case, Finding
from skillcue.evals.stats import Rate

Outcome = Literal["passed", "failed", "unmeasured"]
WORST_FIRST: tuple[Outcome, ...] = ("failed", "unmeasured", "passed")
ASPECTS = ("loading", "arguments", "reads", "checks", "rubric")
ROUTER = "router"
NO_SKILL = "(none)"


@dataclass(frozen=True)
class Attempt:
    """One try of one case."""

    outcome: Outcome
    loaded: tuple[str, ...] = ()
    """What the subject itself selected, loaded or called."""
    shortlisted: bool | None = None
    """Whether the expected skills were on offer. None if the case expects none."""
    grades: dict[str, bool] = field(default_factory=dict)
    """Whether it passed, for each of the ASPECTS that was measured."""
    problems: tuple[str, ...] = ()
    answer: str | None = None
    calls: int = 0
    tokens: int = 0
    cost: float | None = None
    """US dollars, or None where the price is not known."""
    retry: bool = False
    """Unmeasured for a reason that may pass, such as a timeout."""
    trace: dict[str, Any] | None = None

    @property
    def passed(self) -> bool | None:
        """None if it is unmeasured."""
        return None if self.outcome == "unmeasured" else self.outcome == "passed"


def unmeasured(problem: str, *, retry: bool = False) -> Attempt:
    return Attempt("unmeasured", problems=(problem,), retry=retry)


def pass_rate(attempts: Iterable[Attempt]) -> Rate:
    return Rate.of(attempt.passed for attempt in attempts)


@dataclass(frozen=True)
class CaseResult:
    """How one case went for one subject: the router, a model or an agent."""

    case: Case
    subject: str
    outcome: Outcome
    attempts: tuple[Attempt, ...]
    planned: int = 1
    """The first so many attempts were planned. The rest settled a doubt, so counting them would bias the rates."""

    @property
    def sample(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts[: self.planned] if attempt.outcome != "unmeasured"]

    @property
    def rate(self) -> Rate:
        return pass_rate(self.attempts)

    @property
    def loads(self) -> list[tuple[str, ...]]:
        """The skills of each planned attempt whose loading was measured."""
        return [attempt.loaded for attempt in self.attempts[: self.planned] if "loading" in attempt.grades]

    @property
    def typical(self) -> Attempt:
        """An attempt that shows why the case came out as it did."""
        return next((attempt for attempt in self.attempts if attempt.outcome == self.outcome), self.attempts[-1])

    def as_json(self) -> dict[str, Any]:
        attempts = [vars(attempt) for attempt in self.attempts]
        return {"subject": self.subject, "outcome": self.outcome, "hit_rate": self.rate.as_json(), "attempts": attempts}


def worst_result(results: Iterable[CaseResult]) -> CaseResult:
    """Of one case's results, the one that decides: a case passes only if it passes for every subject."""
    return min(results, key=lambda result: WORST_FIRST.index(result.outcome))


@dataclass(frozen=True)
class Ablation:
    """How a skill's tasks went with it and without it, beside what it costs."""

    skill: str
    subject: str
    verdict: str
    """helps, hurts, inconclusive or unmeasured."""
    with_skill: Rate
    without_skill: Rate
    p_value: float
    used: Rate
    """How often the subject used the skill when it had it."""
    index_tokens: int
    load_tokens: int
    extra_tokens: int
    """How many more tokens a task took with the skill, on average."""


@dataclass(frozen=True)
class Evaluation:
    kind: Literal["router", "model", "worth"]
    subjects: tuple[str, ...]
    results: tuple[CaseResult, ...]
    findings: tuple[Finding, ...] = ()
    """What is wrong with the case files."""
    notes: tuple[str, ...] = ()
    ablations: tuple[Ablation, ...] = ()

    def by_subject(self) -> dict[str, list[CaseResult]]:
        return {subject: [result for result in self.results if result.subject == subject] for subject in self.subjects}

    def by_case(self) -> list[tuple[CaseResult, ...]]:
        """For each case, its result for each subject."""
        return list(zip(*self.by_subject().values(), strict=True))

    def disagreements(self) -> list[tuple[CaseResult, ...]]:
        """The cases that one subject passes and another fails."""
        return [row for row in self.by_case() if {"passed", "failed"} <= {result.outcome for result in row}]

    @property
    def counts(self) -> dict[str, int]:
        outcomes = Counter[str](worst_result(row).outcome for row in self.by_case())
        return {outcome: outcomes[outcome] for outcome in ("passed", "failed", "unmeasured")}

    @property
    def exit_status(self) -> int:
        outcomes = {result.outcome for result in self.results}
        if any(ablation.verdict == "hurts" for ablation in self.ablations):
            return 1
        if "failed" in outcomes and self.kind != "worth":  # Without its skill, a task is expected to fail.
            return 1
        if any(finding.severity == "error" for finding in self.findings):
            return 2
        return 3 if not outcomes or "unmeasured" in outcomes else 0


@dataclass(frozen=True)
class Metrics:
    """One subject's figures over all the cases."""

    hit_rate: Rate
    stability: Rate
    """Of the cases that were repeated, those that came out the same way every time."""
    shortlisted: Rate
    aspects: dict[str, Rate]
    calls: int
    tokens: int
    cost: float | None


def metrics_of(results: Sequence[CaseResult]) -> Metrics:
    samples = [result.sample for result in results]
    aspects = {
        aspect: Rate.of_cases([attempt.grades.get(aspect) for attempt in sample] for sample in samples)
        for aspect in ASPECTS
    }
    attempts = [attempt for result in results for attempt in result.attempts]
    costs = [attempt.cost for attempt in attempts if attempt.calls]
    return Metrics(
        hit_rate=Rate.of_cases([attempt.passed for attempt in sample] for sample in samples),
        stability=Rate.of(len({attempt.outcome for attempt in sample}) == 1 for sample in samples if len(sample) > 1),
        shortlisted=Rate.of_cases([attempt.shortlisted for attempt in sample] for sample in samples),
        aspects={aspect: rate for aspect, rate in aspects.items() if rate.tries},
        calls=sum(attempt.calls for attempt in attempts),
        tokens=sum(attempt.tokens for attempt in attempts),
        cost=None if None in costs or not costs else sum(filter(None, costs)),
    )


@dataclass(frozen=True)
class SkillScore:
    skill: str
    recall: Rate
    """Of the tries that expected the skill, those that used it."""
    precision: Rate
    """Of the tries that used it, those where that was right. Cases that only forbid another skill do not say."""
    forbidden: int
    """How often it was used where a case ruled it out."""

    @property
    def misses(self) -> int:
        return self.recall.misses + self.precision.misses


def score_skills(results: Sequence[CaseResult]) -> list[SkillScore]:
    """Every skill that a case names or that was used, the weakest first."""
    recalls: dict[str, list[list[bool]]] = defaultdict(list)
    precisions: dict[str, list[list[bool]]] = defaultdict(list)
    forbidden: Counter[str] = Counter()
    for result in results:
        case = result.case
        if not (loads := result.loads):
            continue
        for id in case.expect:
            recalls[id].append([id not in case.missing(loaded) for loaded in loads])
        unwanted = Counter(id for loaded in loads for id in case.unwanted(loaded))
        forbidden.update(dict.fromkeys(case.forbid, 0) | unwanted)
        judged = Counter(id for loaded in loads for id in loaded) if case.expect else unwanted
        for id, uses in judged.items():
            precisions[id].append([id in (*case.expect, *case.acceptable)] * uses)
    ids = {*recalls, *precisions, *forbidden}
    scores = [SkillScore(id, Rate.of_cases(recalls[id]), Rate.of_cases(precisions[id]), forbidden[id]) for id in ids]
    return sorted(scores, key=lambda score: (-score.misses, score.skill))


def confusion_matrix(results: Iterable[CaseResult]) -> Counter[tuple[str, str]]:
    """How often each expected skill was served by which skill. A case that only forbids has no row."""
    matrix: Counter[tuple[str, str]] = Counter()
    for result in results:
        case = result.case
        for loaded in result.loads:
            others = [id for id in loaded if id not in (*case.expect, *case.acceptable)] or [NO_SKILL]
            for id in case.expect:
                served_by = others if id in case.missing(loaded) else [id]
                matrix.update((id, other) for other in served_by)
            if case.none and not case.expect:
                matrix.update((NO_SKILL, other) for other in others)
    return matrix


def location_of(item: Case | Finding) -> str:
    """`path:line`, from the working folder if the file lies inside it."""
    return f"{item.path.removeprefix(os.getcwd() + os.sep)}:{item.line}"
