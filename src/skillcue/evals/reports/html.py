"""One self-contained page: no script, and nothing fetched."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import jinja2

from skillcue.catalog import Catalog
from skillcue.errors import SkillcueError
from skillcue.evals.diff import Diff
from skillcue.evals.metrics import NO_SKILL, confusion, score_skills
from skillcue.evals.reports.outline import outline_of, percent, place, wanted
from skillcue.evals.results import Evaluation, overall
from skillcue.support.text import estimate_tokens, one_line, printable, shorten
from skillcue.toolkit import index_tokens

_MOST_IN_MAP = 28
_STEP_TOKENS = 150
_STEP_DETAIL = (
    "selected",
    "shortlist",
    "path",
    "query",
    "arguments",
    "result",
    "command",
    "stderr",
    "calls",
    "message",
)


@dataclass(frozen=True)
class HeatMap:
    subject: str
    ids: list[str]
    cells: Counter[tuple[str, str]]
    totals: Counter[str]
    left_out: int


def page(result: Evaluation | Diff, catalog: Catalog) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals |= {"percent": percent, "place": place, "wanted": wanted, "overall": overall, "brief": _brief}
    values: dict[str, Any] = {"report": outline_of(result), "command": "diff", "status": result.exit_status}
    if isinstance(result, Evaluation):
        maps = [_heat_map(result, subject) for subject in result.subjects]
        order = ("failed", "unmeasured", "passed")
        values |= {"command": "eval", "subjects": result.subjects, "maps": [one for one in maps if one.ids]}
        values["cases"] = sorted(result.by_case(), key=lambda row: order.index(overall(row)))
        values["skills"] = _skills(result, catalog)
    return environment.get_template("page.html").render(values)


def _heat_map(evaluation: Evaluation, subject: str) -> HeatMap:
    """Of a large library, only the skills that are most confused with one another."""
    cells = confusion(evaluation.of(subject))
    totals: Counter[str] = Counter()
    for (row, _), count in cells.items():
        totals[row] += count
    worst_first = sorted(cells, key=lambda pair: (pair[0] == pair[1], NO_SKILL in pair, -cells[pair], pair))
    ids = [id for id in dict.fromkeys(id for pair in worst_first for id in pair) if id != NO_SKILL]
    shown = [*sorted(ids[:_MOST_IN_MAP]), NO_SKILL] if cells else []
    return HeatMap(subject, shown, cells, totals, max(len(ids) - _MOST_IN_MAP, 0))


def _skills(evaluation: Evaluation, catalog: Catalog) -> list[dict[str, Any]]:
    scores = [{score.skill: score for score in score_skills(evaluation.of(one))} for one in evaluation.subjects]
    misses: Counter[str] = Counter()
    for own in scores:
        misses.update({id: score.recall.misses + score.precision.misses for id, score in own.items()})
    rows = []
    for id, _ in misses.most_common():
        try:
            skill = catalog.get(id)
            tokens = [f"{index_tokens(skill):,}", f"{estimate_tokens(skill.read_body()):,}"]
        except SkillcueError:
            tokens = ["–", "–"]
        rows.append({"id": id, "tokens": tokens, "scores": [own.get(id) for own in scores]})
    return rows


def _brief(step: dict[str, Any]) -> str:
    keys = ("selected",) if step["kind"] == "route" else _STEP_DETAIL
    shown = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key in keys if (value := step["detail"].get(key)))
    return shorten(one_line("  ".join(shown)), _STEP_TOKENS) if step["kind"] != "load" or not step["ok"] else ""
