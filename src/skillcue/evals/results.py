"""What an eval finds: attempts, each case's outcome for each subject, and the whole."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from skillcue.catalog import Case, Finding
from skillcue.evals.stats import Rate

Outcome = Literal["passed", "failed", "unmeasured"]
ROUTER = "router"
ASPECTS = ("loading", "arguments", "reads", "checks", "rubric")


@dataclass(frozen=True)
class Attempt:
    """One try of one case."""

    outcome: Outcome
    loaded: tuple[str, ...] = ()
    """What the subject itself selected, loaded or called."""
    shortlisted: bool | None = None
    """Whether the expected skills were on offer. None if the case expects none."""
    grades: dict[str, bool] = field(default_factory=dict)
    """The verdict on each of the ASPECTS that was measured."""
    problems: tuple[str, ...] = ()
    answer: str | None = None
    calls: int = 0
    tokens: int = 0
    cost: float | None = None
    """US dollars, or None where the price is not known."""
    retry: bool = False
    """Unmeasured for a reason that may pass, such as a timeout."""
    trace: dict[str, Any] | None = None


def unmeasured(problem: str, *, retry: bool = False) -> Attempt:
    return Attempt("unmeasured", problems=(problem,), retry=retry)


@dataclass(frozen=True)
class Result:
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
        return rate_of(self.attempts)

    @property
    def typical(self) -> Attempt:
        """An attempt that shows why the case came out as it did."""
        return next((attempt for attempt in self.attempts if attempt.outcome == self.outcome), self.attempts[-1])

    def as_json(self) -> dict[str, Any]:
        attempts = [vars(attempt) for attempt in self.attempts]
        return {"subject": self.subject, "outcome": self.outcome, "hit_rate": self.rate.as_json(), "attempts": attempts}


def rate_of(attempts: Iterable[Attempt]) -> Rate:
    return Rate.of(attempt.outcome == "passed" for attempt in attempts if attempt.outcome != "unmeasured")


def overall(results: list[Result]) -> Outcome:
    """A case passes only if it passes for every subject."""
    outcomes = {result.outcome for result in results}
    return "failed" if "failed" in outcomes else "unmeasured" if "unmeasured" in outcomes else "passed"


@dataclass(frozen=True)
class Worth:
    """How a skill's tasks went with it and without it, beside what it costs."""

    skill: str
    subject: str
    verdict: Literal["helps", "hurts", "inconclusive", "unmeasured"]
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
    results: tuple[Result, ...]
    findings: tuple[Finding, ...] = ()
    """What is wrong with the case files."""
    notes: tuple[str, ...] = ()
    worth: tuple[Worth, ...] = ()

    def of(self, subject: str) -> list[Result]:
        return [result for result in self.results if result.subject == subject]

    def by_case(self) -> list[list[Result]]:
        """For each case, its result for each subject."""
        return [list(results) for results in zip(*map(self.of, self.subjects), strict=True)]

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter[str](map(overall, self.by_case()))
        return {outcome: counted[outcome] for outcome in ("passed", "failed", "unmeasured")}

    @property
    def exit_status(self) -> int:
        counts = self.counts
        if any(worth.verdict == "hurts" for worth in self.worth) if self.kind == "worth" else counts["failed"]:
            return 1
        if any(finding.severity == "error" for finding in self.findings):
            return 2
        return 3 if not self.results or any(result.outcome == "unmeasured" for result in self.results) else 0
