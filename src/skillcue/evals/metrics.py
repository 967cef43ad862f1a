"""Figures drawn from one subject's results: overall, by skill, and which skill is taken for which."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from skillcue.evals.results import ASPECTS, Attempt, Evaluation, Result
from skillcue.evals.stats import Rate

NO_SKILL = "(none)"


@dataclass(frozen=True)
class Summary:
    hit_rate: Rate
    stability: Rate
    """Of the cases that were repeated, those that came out the same way every time."""
    shortlisted: Rate
    aspects: dict[str, Rate]
    calls: int
    tokens: int
    cost: float | None


@dataclass(frozen=True)
class SkillScore:
    skill: str
    recall: Rate
    """Of the tries that expected the skill, those that used it."""
    precision: Rate
    """Of the tries that used it, those where that was right. Cases that only forbid another skill do not say."""
    forbidden: int
    """How often it was used where a case ruled it out."""


def summarise(results: Sequence[Result]) -> Summary:
    attempts = [attempt for result in results for attempt in result.attempts]
    repeated = [{attempt.outcome for attempt in result.sample} for result in results if len(result.sample) > 1]
    aspects = {aspect: _rate(results, _grade(aspect)) for aspect in ASPECTS}
    costs = [attempt.cost for attempt in attempts if attempt.calls]
    return Summary(
        hit_rate=_rate(results, lambda attempt: attempt.outcome == "passed"),
        stability=Rate.of(len(outcomes) == 1 for outcomes in repeated),
        shortlisted=_rate(results, lambda attempt: attempt.shortlisted),
        aspects={aspect: rate for aspect, rate in aspects.items() if rate.tries},
        calls=sum(attempt.calls for attempt in attempts),
        tokens=sum(attempt.tokens for attempt in attempts),
        cost=None if None in costs or not costs else sum(filter(None, costs)),
    )


def score_skills(results: Sequence[Result]) -> list[SkillScore]:
    """Every skill that a case names or that was used, the weakest first."""
    recalls: dict[str, list[tuple[int, bool]]] = defaultdict(list)
    precisions: dict[str, list[tuple[int, bool]]] = defaultdict(list)
    forbidden: Counter[str] = Counter()
    for number, result in enumerate(results):
        case = result.case
        for loaded in _loads(result):
            missing, unwanted = case.missing(loaded), case.unwanted(loaded)
            forbidden.update(dict.fromkeys(case.forbid, 0) | dict.fromkeys(unwanted, 1))
            for id in case.expect:
                recalls[id].append((number, id not in missing))
            for id in loaded:
                if case.expect or id in unwanted:
                    precisions[id].append((number, id in case.expect or id in case.acceptable))
    ids = {*recalls, *precisions, *forbidden}
    scores = [SkillScore(id, _clustered(recalls[id]), _clustered(precisions[id]), forbidden[id]) for id in ids]
    return sorted(scores, key=lambda s: (-(s.recall.misses + s.precision.misses), s.skill))


def confusion(results: Iterable[Result]) -> Counter[tuple[str, str]]:
    """How often each expected skill was served by which skill. A case that only forbids has no row."""
    table: Counter[tuple[str, str]] = Counter()
    for result in results:
        case = result.case
        for loaded in _loads(result):
            others = [id for id in loaded if id not in (*case.expect, *case.acceptable)] or [NO_SKILL]
            for id in case.expect or [NO_SKILL] * case.none:
                served = [id] if case.expect and id not in case.missing(loaded) else others
                table.update((id, other) for other in served)
    return table


def disagreements(evaluation: Evaluation) -> list[list[Result]]:
    """The cases that one subject passes and another fails."""
    return [row for row in evaluation.by_case() if {"passed", "failed"} <= {result.outcome for result in row}]


def _loads(result: Result) -> list[tuple[str, ...]]:
    return [attempt.loaded for attempt in result.attempts[: result.planned] if "loading" in attempt.grades]


def _grade(aspect: str) -> Callable[[Attempt], bool | None]:
    return lambda attempt: attempt.grades.get(aspect)


def _rate(results: Sequence[Result], measure: Callable[[Attempt], bool | None]) -> Rate:
    measured = ((number, measure(attempt)) for number, result in enumerate(results) for attempt in result.sample)
    return _clustered([(number, hit) for number, hit in measured if hit is not None])


def _clustered(tries: Sequence[tuple[int, bool]]) -> Rate:
    """The rate of tries that are numbered by their case."""
    cases: dict[int, list[bool]] = defaultdict(list)
    for number, hit in tries:
        cases[number].append(hit)
    return Rate(sum(hit for _, hit in tries), len(tries), tuple(sum(hits) / len(hits) for hits in cases.values()))
