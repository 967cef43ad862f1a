"""One self-contained page: no script, and nothing fetched."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import jinja2

from skillcue.catalog import Catalog
from skillcue.errors import SkillcueError
from skillcue.evals.diff import Diff
from skillcue.evals.reports.outline import expectation, outline_of, percent
from skillcue.evals.results import (
    NO_SKILL,
    WORST_FIRST,
    CaseResult,
    Evaluation,
    confusion_matrix,
    location_of,
    score_skills,
    worst_result,
)
from skillcue.support.text import estimate_tokens, one_line, printable, shorten
from skillcue.toolkit import index_tokens

_MAX_SKILLS_IN_MAP = 28
_MAX_STEP_TOKENS = 150
_STEP_KEYS = ("shortlist", "path", "query", "arguments", "result", "command", "stderr", "calls", "message")


def render_html(result: Evaluation | Diff, catalog: Catalog) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    for function in (percent, location_of, expectation, worst_result, describe_step):
        environment.globals[function.__name__] = function
    values: dict[str, Any] = {"report": outline_of(result), "command": "diff", "status": result.exit_status}
    if isinstance(result, Evaluation):
        values |= {
            "command": "eval",
            "subjects": result.subjects,
            "maps": {subject: _heat_map(results) for subject, results in result.by_subject().items()},
            "skills": _skill_rows(result, catalog),
            "cases": sorted(result.by_case(), key=lambda row: WORST_FIRST.index(worst_result(row).outcome)),
        }
    return environment.get_template("page.html").render(values)


def describe_step(step: dict[str, Any]) -> str:
    if step["kind"] == "load" and step["ok"]:
        return ""
    keys = ("selected",) if step["kind"] == "route" else _STEP_KEYS
    shown = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key in keys if (value := step["detail"].get(key)))
    return shorten(one_line(" ".join(shown)), _MAX_STEP_TOKENS)


def _heat_map(results: Sequence[CaseResult]) -> dict[str, Any]:
    """Of a large library, only the skills that are most confused with one another."""
    cells = confusion_matrix(results)
    worst_first = sorted(cells, key=lambda pair: (pair[0] == pair[1], NO_SKILL in pair, -cells[pair], pair))
    ids = [id for id in dict.fromkeys(id for pair in worst_first for id in pair) if id != NO_SKILL]
    return {
        "ids": [*sorted(ids[:_MAX_SKILLS_IN_MAP]), NO_SKILL],
        "cells": cells,
        "totals": Counter(row for row, _ in cells.elements()),
        "left_out": len(ids[_MAX_SKILLS_IN_MAP:]),
    }


def _skill_rows(evaluation: Evaluation, catalog: Catalog) -> list[dict[str, Any]]:
    by_subject = [{score.skill: score for score in score_skills(own)} for own in evaluation.by_subject().values()]
    misses: Counter[str] = Counter()
    for scores in by_subject:
        misses.update({id: score.misses for id, score in scores.items()})
    rows = []
    for id, _ in misses.most_common():
        try:
            skill = catalog.get(id)
            tokens = [f"{index_tokens(skill):,}", f"{estimate_tokens(skill.read_body()):,}"]
        except SkillcueError:
            tokens = ["–", "–"]
        rows.append({"id": id, "tokens": tokens, "scores": [scores.get(id) for scores in by_subject]})
    return rows
