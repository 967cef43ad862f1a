"""JUnit XML, for the test panes of CI systems."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from skillcue.evals.diff import Diff
from skillcue.evals.reports.outline import outline_of, place, wanted
from skillcue.evals.results import Evaluation
from skillcue.support.text import one_line

_TAGS = {"failed": "failure", "unmeasured": "error"}
Test = tuple[str, str, str, str]
"""The group, the name, the outcome and what went wrong."""


def junit(result: Evaluation | Diff) -> str:
    """An unmeasured case is an error, not a failure. So are a faulty case file and a run with no cases."""
    tests = list(_of_diff(result) if isinstance(result, Diff) else _of_evaluation(result))
    errors = (finding for finding in result.findings if finding.severity == "error")
    tests += [("files", place(error.path, error.line), "unmeasured", error.message) for error in errors]
    tests = tests or [
        ("run", outline_of(result).headline, "unmeasured" if result.exit_status else "passed", " ".join(result.notes))
    ]
    outcomes = [outcome for _, _, outcome, _ in tests]
    counts = {"tests": len(tests), "failures": outcomes.count("failed"), "errors": outcomes.count("unmeasured")}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {"name": "skillcue", **{k: str(n) for k, n in counts.items()}})
    for group, name, outcome, problem in tests:
        test = ElementTree.SubElement(suite, "testcase", classname=_text(group), name=_text(name))
        if outcome in _TAGS:
            ElementTree.SubElement(test, _TAGS[outcome], message=_text(problem)).text = _text(problem)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _of_evaluation(evaluation: Evaluation) -> Iterator[Test]:
    for worth in evaluation.worth:
        outcome = {"hurts": "failed", "unmeasured": "unmeasured"}.get(worth.verdict, "passed")
        yield worth.subject, f"{worth.skill} does not hurt", outcome, f"{worth.verdict}, p = {worth.p_value:.3f}"
    for result in () if evaluation.worth else evaluation.results:
        case = result.case
        problem = f"{place(case.path, case.line)}: {'; '.join(result.typical.problems)}"
        yield f"{result.subject}.{case.owner or 'library'}", case.request, result.outcome, problem


def _of_diff(diff: Diff) -> Iterator[Test]:
    for outcome, changes in (("failed", diff.regressions), ("unmeasured", diff.unmeasured), ("passed", diff.fixes)):
        for change in changes:
            problem = (
                f"expected {wanted(change.case)}, and now gets {', '.join(change.now) or 'no skill'}. {change.detail}"
            )
            yield f"{change.subject}.{change.case.owner or 'library'}", change.case.request, outcome, problem


def _text(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "", one_line(text))
