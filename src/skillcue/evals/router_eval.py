"""Tests the router's own picks. It needs no model, and says nothing of how one behaves."""

import dataclasses

from skillcue.catalog import Case, Catalog
from skillcue.evals.grading import loading_problems
from skillcue.evals.held_out import HeldOutRouter
from skillcue.evals.results import ROUTER, Attempt, Evaluation, Result
from skillcue.evals.suite import Suite, read_suite
from skillcue.routing import Route, Router

WORDS_ONLY = "The encoder was not at hand, so skills were ranked by words alone. With it, results may differ."


def evaluate_router(router: Router, suite: Suite | None = None, *, keep: bool = False) -> Evaluation:
    """Route the cases against the whole catalog, cross-validated. For `keep`, see HeldOut."""
    suite = suite or read_suite(router.catalog)
    routes = HeldOutRouter(router, suite.cases, suite.folds, keep=keep).routes(suite.graded)
    attempts = [grade_route(router.catalog, *pair) for pair in zip(suite.graded, routes, strict=True)]
    results = [Result(case, ROUTER, one.outcome, (one,)) for case, one in zip(suite.graded, attempts, strict=True)]
    notes = [WORDS_ONLY] if any(route.words_only for route in routes) else []
    return Evaluation("router", (ROUTER,), tuple(results), suite.findings, (*suite.notes, *notes))


def grade_route(catalog: Catalog, case: Case, route: Route) -> Attempt:
    """A case passes when `selected` holds the expected skills and no forbidden one."""
    case = _in_index(catalog, case)
    problems = loading_problems(case, route.selected, "selected")
    ranking = [candidate.id for candidate in route.candidates]
    problems += [f"`{id}` is manual only" for id in case.expect if id not in ranking and _is_manual(catalog, id)]
    return Attempt(
        "passed" if case.met_by(route.selected) else "failed",
        route.selected,
        shortlisted=not case.missing(route.shortlist) if case.expect else None,
        grades={"loading": case.met_by(route.selected)},
        problems=tuple(problems),
        trace={"ranking": [[candidate.id, round(candidate.confidence, 3)] for candidate in route.candidates[:5]]},
    )


def _in_index(catalog: Catalog, case: Case) -> Case:
    """A sub-skill is reached through its parent, which is all that the router can pick."""
    if all(id in catalog for id in case.expect):
        return case
    parents = ((id, skill.parent if (skill := catalog.find(id)) else None) for id in case.expect)
    return dataclasses.replace(case, expect=tuple(parent or id for id, parent in parents))


def _is_manual(catalog: Catalog, id: str) -> bool:
    return id in catalog and catalog.get(id).manual_only
