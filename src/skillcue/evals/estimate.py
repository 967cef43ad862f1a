"""What an attempt is likely to cost, worked out before any call is made."""

from dataclasses import dataclass

from pydantic_ai import ModelResponse, RequestUsage

from skillcue.catalog import Case, Catalog
from skillcue.evals.meter import price_of
from skillcue.evals.subject import Subject
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import Prefix

# Guesses, in tokens, at what cannot be known beforehand.
_ANSWER, _TOOL_CALL, _FILE, _VERDICT = 400, 50, 1000, 60


@dataclass(frozen=True)
class Estimate:
    attempts: int = 0
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0
    """US dollars, or None where a model's price is not known."""

    def __add__(self, other: "Estimate") -> "Estimate":
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Estimate(self.attempts + other.attempts, self.calls + other.calls, self.tokens + other.tokens, cost)


def estimate_attempt(catalog: Catalog, prefix: Prefix, case: Case, subject: Subject, judge: Subject | None) -> Estimate:
    """The model is taken to load what is expected, read what it must, and answer."""
    judging = Estimate()
    if case.rubric and judge:
        record = estimate_tokens(" ".join((case.request, *case.rubric))) + _ANSWER + _FILE
        judging = _priced(judge, 1, record, _VERDICT * len(case.rubric))
    if subject.agent:
        return Estimate(1, 1, 0, None) + judging
    shortlist = 0 if prefix.whole else catalog.settings.index_tokens - prefix.tokens
    start = estimate_tokens(f"{prefix.prompt} {prefix.tools} {case.history} {case.request}") + shortlist
    skills = filter(None, map(catalog.find, case.expect))
    growth = [estimate_tokens(skill.read_body()) + _TOOL_CALL for skill in skills]
    growth += [_FILE] * (len(case.reads) + len(case.files) + len({check.file for check in case.checks if check.file}))
    growth += [_ANSWER] * len(case.history)
    read = sum(start + sum(growth[:step]) for step in range(len(growth) + 1))
    written = _TOOL_CALL * len(growth) + _ANSWER * (len(case.history) + 1)
    return Estimate(1) + _priced(subject, len(growth) + 1, read, written) + judging


def _priced(subject: Subject, calls: int, read: int, written: int) -> Estimate:
    provider, _, name = subject.model.partition(":") if not subject.base_url else ("compatible", "", subject.model)
    usage = RequestUsage(input_tokens=read // calls, output_tokens=written // calls)
    typical = ModelResponse([], usage=usage, model_name=name, provider_name=provider, provider_url=subject.base_url)
    price = 0.0 if provider == "local" else price_of(typical)
    return Estimate(0, calls, read + written, None if price is None else price * calls)
