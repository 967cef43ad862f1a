"""An evaluation as plain data."""

from typing import Any

from skillcue.evals.metrics import confusion, disagreements, score_skills, summarise
from skillcue.evals.results import Evaluation, Result, overall
from skillcue.evals.stats import Rate


def evaluation_json(evaluation: Evaluation) -> dict[str, Any]:
    return {
        **evaluation.counts,
        "kind": evaluation.kind,
        "subjects": {subject: _figures(evaluation.of(subject)) for subject in evaluation.subjects},
        "disagreements": [row[0].case.request for row in disagreements(evaluation)],
        "worth": [_plain(vars(worth)) for worth in evaluation.worth],
        "findings": [vars(finding) for finding in evaluation.findings],
        "notes": evaluation.notes,
        "cases": [_case(row) for row in evaluation.by_case()],
    }


def _case(row: list[Result]) -> dict[str, Any]:
    case, outcome = row[0].case, overall(row)
    typical = next(result.typical for result in row if result.outcome == outcome)
    return {
        **{
            key: getattr(case, key)
            for key in ("request", "history", "expect", "forbid", "none", "name", "path", "line")
        },
        "outcome": outcome,
        **{key: getattr(typical, key) for key in ("loaded", "shortlisted", "problems")},
        "results": [result.as_json() for result in row],
    }


def _figures(results: list[Result]) -> dict[str, Any]:
    cells = [{"expected": row, "got": column, "count": count} for (row, column), count in confusion(results).items()]
    skills = [_plain(vars(score)) for score in score_skills(results)]
    return {**_plain(vars(summarise(results))), "skills": skills, "confusion": cells}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value.as_json() if isinstance(value, Rate) else value
