"""A library's cases as pytest tests:

from skillcue.evals.testing import skill_tests

test_skills = skill_tests("skills")
"""

import functools
from collections.abc import Callable
from typing import Any

import pytest

from skillcue.catalog import Catalog
from skillcue.evals.reports.outline import place
from skillcue.evals.results import Result
from skillcue.evals.router_eval import evaluate_router
from skillcue.evals.subject import EvalOptions, Subject
from skillcue.evals.suite import read_suite
from skillcue.routing import Router
from skillcue.support.text import one_line, shorten


def skill_tests(
    *sources: Any, subject: Subject | None = None, options: EvalOptions | None = None
) -> Callable[..., None]:
    """A test for each case of the catalog of these sources, on the router or on `subject`.

    An unmeasured case, a faulty case file and a library with no cases all fail.
    """
    catalog = sources[0] if len(sources) == 1 and isinstance(sources[0], Catalog) else Catalog(*sources)
    suite, router = read_suite(catalog), Router(catalog)

    @functools.cache
    def results() -> tuple[Result, ...]:
        if subject is None:
            return evaluate_router(router, suite).results
        from skillcue.evals.model_eval import ModelEval

        return ModelEval(router, [subject], suite, options).run().results

    faults = [f"{place(f.path, f.line)}: {f.message}" for f in suite.findings if f.severity == "error"]
    items = [pytest.param(fault, id="case files") for fault in (*faults, *suite.notes)]
    for number, case in enumerate(suite.graded):
        items.append(pytest.param(number, id=f"{case.owner or 'library'}: {shorten(one_line(case.request), 16)}"))

    @pytest.mark.parametrize("case", items)
    def test(case: int | str) -> None:
        if isinstance(case, str):
            pytest.fail(case, pytrace=False)
        result = results()[case]
        if result.outcome != "passed":
            where, problems = place(result.case.path, result.case.line), "; ".join(result.typical.problems)
            pytest.fail(f"{where}: {result.outcome} on {result.subject}: {problems}", pytrace=False)

    return test
