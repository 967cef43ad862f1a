"""A result as JSON, JUnit XML or Markdown, and the choice of a format by a file's suffix."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from skillcue.catalog import Catalog
from skillcue.errors import UsageError
from skillcue.evals.diff import Diff
from skillcue.evals.reports.outline import ReportTable, expectation, list_skills, outline_of
from skillcue.evals.results import (
    CaseResult,
    Evaluation,
    confusion_matrix,
    location_of,
    metrics_of,
    score_skills,
    worst_result,
)
from skillcue.evals.stats import Rate
from skillcue.support.text import one_line

_CASE_KEYS = ("request", "history", "expect", "forbid", "none", "name", "path", "line")
_JUNIT_TAGS = {"failed": "failure", "unmeasured": "error"}
_MAX_MARKDOWN_ROWS = 30  # With it, a report stays under the 65,536 characters of a pull request's comment.
_MARKUP = re.compile(r"[\\`*_\[\]|~$<>&]")
_AUTOLINK = re.compile(r"[@#](?=\w)|:(?=//|\w+:)|(?<=www)\.")


def check_report_name(path: str) -> None:
    """Refuse a report that could not be written, before the run has cost anything."""
    if Path(path).suffix.lower() not in (".json", ".xml", ".md", ".html") or Path(path).is_dir():
        raise UsageError(f"{path}: a report's name ends in .json, .xml (JUnit), .md or .html.")


def render_report(result: Evaluation | Diff, suffix: str, catalog: Catalog) -> str:
    if suffix == ".json":
        return json.dumps(result_json(result), ensure_ascii=False, indent=1, default=str) + "\n"
    if suffix == ".xml":
        return _render_junit(result)
    if suffix == ".md":
        return _render_markdown(result)
    from skillcue.evals.reports.html import render_html

    return render_html(result, catalog)


def result_json(result: Evaluation | Diff) -> dict[str, object]:
    if isinstance(result, Diff):
        return result.as_json()
    return {
        **result.counts,
        "kind": result.kind,
        "subjects": {subject: _subject_json(own) for subject, own in result.by_subject().items()},
        "disagreements": [row[0].case.request for row in result.disagreements()],
        "worth": [_with_rates_as_json(vars(ablation)) for ablation in result.ablations],
        "findings": [vars(finding) for finding in result.findings],
        "notes": result.notes,
        "cases": [_case_json(row) for row in result.by_case()],
    }


def _subject_json(results: Sequence[CaseResult]) -> dict[str, Any]:
    matrix = confusion_matrix(results)
    return {
        **_with_rates_as_json(vars(metrics_of(results))),
        "skills": [_with_rates_as_json(vars(score)) for score in score_skills(results)],
        "confusion": [{"expected": row, "got": column, "count": count} for (row, column), count in matrix.items()],
    }


def _case_json(results: Sequence[CaseResult]) -> dict[str, Any]:
    worst = worst_result(results)
    return {
        **{key: getattr(worst.case, key) for key in _CASE_KEYS},
        "outcome": worst.outcome,
        **{key: getattr(worst.typical, key) for key in ("loaded", "shortlisted", "problems")},
        "results": [result.as_json() for result in results],
    }


def _with_rates_as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_rates_as_json(item) for key, item in value.items()}
    return value.as_json() if isinstance(value, Rate) else value


class _JunitTest(NamedTuple):
    group: str
    name: str
    outcome: str
    problem: str


def _render_junit(result: Evaluation | Diff) -> str:
    """An unmeasured case is an error, not a failure. So are a bad case file and a run with no cases."""
    tests = list(_diff_tests(result) if isinstance(result, Diff) else _evaluation_tests(result))
    errors = (finding for finding in result.findings if finding.severity == "error")
    tests += [_JunitTest("files", location_of(error), "unmeasured", error.message) for error in errors]
    if not tests:
        outcome = "unmeasured" if result.exit_status else "passed"
        tests.append(_JunitTest("run", outline_of(result).headline, outcome, " ".join(result.notes)))
    outcomes = [test.outcome for test in tests]
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="skillcue", tests=str(len(tests)))
    suite.set("failures", str(outcomes.count("failed")))
    suite.set("errors", str(outcomes.count("unmeasured")))
    for test in tests:
        element = ElementTree.SubElement(suite, "testcase", classname=_xml_text(test.group), name=_xml_text(test.name))
        if test.outcome in _JUNIT_TAGS:
            problem = _xml_text(test.problem)
            ElementTree.SubElement(element, _JUNIT_TAGS[test.outcome], message=problem).text = problem
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _evaluation_tests(evaluation: Evaluation) -> Iterator[_JunitTest]:
    if evaluation.ablations:
        for one in evaluation.ablations:
            outcome = {"hurts": "failed", "unmeasured": "unmeasured"}.get(one.verdict, "passed")
            yield _JunitTest(
                one.subject, f"{one.skill} does not hurt", outcome, f"{one.verdict}, p = {one.p_value:.3f}"
            )
        return
    for result in evaluation.results:
        case = result.case
        problem = f"{location_of(case)}: {'; '.join(result.typical.problems)}"
        yield _JunitTest(f"{result.subject}.{case.owner or 'library'}", case.request, result.outcome, problem)


def _diff_tests(diff: Diff) -> Iterator[_JunitTest]:
    for outcome, changes in (("failed", diff.regressions), ("unmeasured", diff.unmeasured), ("passed", diff.fixes)):
        for change in changes:
            case = change.case
            problem = f"expected {expectation(case)}, and now gets {list_skills(change.now)}. {change.detail}"
            yield _JunitTest(f"{change.subject}.{case.owner or 'library'}", case.request, outcome, problem)


def _xml_text(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "", one_line(text))


def _render_markdown(result: Evaluation | Diff) -> str:
    report = outline_of(result)
    heading = f"## skillcue {'diff' if isinstance(result, Diff) else 'eval'}: {_markdown_text(report.headline)}"
    remarks = "\n".join(f"- {_markdown_text(remark)}" for remark in report.remarks)
    return "\n\n".join(filter(None, [heading, remarks, *map(_markdown_table, report.tables)])) + "\n"


def _markdown_table(table: ReportTable) -> str:
    rows = [table.headers, ["---"] * len(table.headers), *table.rows[:_MAX_MARKDOWN_ROWS]]
    lines = [f"### {table.title}", "", *(f"| {' | '.join(map(_markdown_text, row))} |" for row in rows)]
    if len(table.rows) > _MAX_MARKDOWN_ROWS:
        lines += ["", f"And {len(table.rows) - _MAX_MARKDOWN_ROWS:,} more."]
    return "\n".join(lines)


def _markdown_text(text: str) -> str:
    """Requests and skills' text stay text: no markup, link or mention comes of them."""
    return _AUTOLINK.sub("\\g<0>\u200b", _MARKUP.sub(r"\\\g<0>", one_line(text)))
