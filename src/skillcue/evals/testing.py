"""A library's cases as pytest tests:

from skillcue.evals.testing import skill_tests

test_skills = skill_tests("skills")
"""

import functools
from collections.abc import Callable
from typing import Any

import pytest

from skillcue.catalog import Catalog
from skillcue.evals.model.subjects import EvalOptions, Subject
from skillcue.evals.results import CaseResult, location_of
from skillcue.evals.router_eval import evaluate_router
from skillcue.evals.suite import read_suite
from skillcue.routing import Router
from skillcue.support.text import one_line, shorten


def skill_tests(
    *sources: Any, subject: Subject | None = None, options: EvalOptions | None = None
) -> Callable[..., None]:
    """A test for each case of the catalog of these sources, on the router or on `subject`.

    An unmeasured case, an error in a case file and a library with no cases all fail.
    """
    catalog = sources[0] if len(sources) == 1 and isinstance(sources[0], Catalog) else Catalog(*sources)
    suite = read_suite(catalog)
    router = Router(catalog)

    @functools.cache
    def results() -> tuple[CaseResult, ...]:
        if subject is None:
            return evaluate_router(router, suite).results
        from skillcue.evals.model.comparisons import ModelEval

        return ModelEval(router, [subject], suite, options).run().results

    errors = [f"{location_of(finding)}: {finding.message}" for finding in suite.findings if finding.severity == "error"]
    items = [pytest.param(problem, id="case files") for problem in (*errors, *suite.notes)]
    for number, case in enumerate(suite.graded):
        items.append(pytest.param(number, id=f"{case.owner or 'library'}: {shorten(one_line(case.request), 16)}"))

    @pytest.mark.parametrize("case", items)
    def test(case: int | str) -> None:
        if isinstance(case, str):
            pytest.fail(case, pytrace=False)
        result = results()[case]
        if result.outcome != "passed":
            problems = "; ".join(result.typical.problems)
            pytest.fail(f"{location_of(result.case)}: {result.outcome} on {result.subject}: {problems}", pytrace=False)

    return test
