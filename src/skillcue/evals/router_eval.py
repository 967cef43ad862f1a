"""Tests the router's own picks, cross-validated. It needs no model, and says nothing of how one behaves."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence

from skillcue.catalog import Case, Catalog, matches_disk
from skillcue.evals.results import ROUTER, Attempt, CaseResult, Evaluation
from skillcue.evals.suite import Suite, read_suite
from skillcue.routing import Route, Router
from skillcue.support.cache import cache_key, read_cached, write_cached

_WORDS_ONLY = "The encoder was not at hand, so skills were ranked by words alone. With it, results may differ."


class HeldOutRouter:
    """Routes each case with a router that the case's own fold has not taught.

    `cache` caches the routes on disk. It is not for a router with a `SkillRouter`: nothing tells when code has changed.
    """

    def __init__(
        self, router: Router, training_cases: Sequence[Case], folds: Mapping[str, int], *, cache: bool
    ) -> None:
        self._router = router
        self._training_cases = training_cases
        self._folds = folds
        self._by_fold: dict[int, Router] = {}
        self._routes: dict[str, Route] = {}
        self._file = None
        if cache:
            examples = {(folds[c.request], c.request, c.history, c.expect, c.forbid, c.none) for c in training_cases}
            self._file = router.catalog.settings.cache / "routes" / cache_key(router.fingerprint, sorted(examples))
            self._routes = read_cached(self._file, dict[str, Route]) or {}

    def without_fold(self, fold: int) -> Router:
        if fold not in self._by_fold:
            others = [case for case in self._training_cases if self._folds[case.request] != fold]
            self._by_fold[fold] = self._router.taught(others)
        return self._by_fold[fold]

    def routes(self, cases: Sequence[Case]) -> list[Route]:
        keys = [repr((self._folds[case.request], case.history, case.request)) for case in cases]
        new = {key: case for key, case in zip(keys, cases, strict=True) if key not in self._routes}
        for fold in sorted({self._folds[case.request] for case in new.values()}):
            batch = {key: case for key, case in new.items() if self._folds[case.request] == fold}
            self._routes |= zip(batch, route_cases(self.without_fold(fold), batch.values()), strict=True)
        is_repeatable = not self._router.degraded and not any(route.words_only for route in self._routes.values())
        if new and self._file and is_repeatable and matches_disk(self._router.catalog):
            write_cached(self._file, self._routes)
        return [self._routes[key] for key in keys]

    def grade(self, cases: Sequence[Case]) -> tuple[list[Attempt], list[str]]:
        """An attempt for each case, and notes on how far they can be trusted."""
        routes = self.routes(cases)
        attempts = [_grade_route(self._router.catalog, *pair) for pair in zip(cases, routes, strict=True)]
        return attempts, [_WORDS_ONLY] if any(route.words_only for route in routes) else []


def evaluate_router(router: Router, suite: Suite | None = None, *, cache: bool = False) -> Evaluation:
    """Route the cases against the whole catalog. For `cache`, see HeldOutRouter."""
    suite = suite or read_suite(router.catalog)
    attempts, notes = HeldOutRouter(router, suite.cases, suite.folds, cache=cache).grade(suite.graded)
    results = [CaseResult(case, ROUTER, one.outcome, (one,)) for case, one in zip(suite.graded, attempts, strict=True)]
    return Evaluation("router", (ROUTER,), tuple(results), suite.findings, (*suite.notes, *notes))


def route_cases(router: Router, cases: Collection[Case]) -> list[Route]:
    return router.route_many([case.request for case in cases], [case.history for case in cases])


def loading_problems(case: Case, loaded: Collection[str], verb: str = "loaded") -> list[str]:
    if missing := case.missing(loaded):
        return [f"expected {_quote(missing)}, but {verb} {_quote(loaded) or 'nothing'}"]
    return [f"{verb} `{id}`, which the case rules out" for id in case.unwanted(loaded)]


def _grade_route(catalog: Catalog, case: Case, route: Route) -> Attempt:
    """A case passes when the router selects the expected skills and no forbidden one."""
    case = dataclasses.replace(case, expect=tuple(_indexed_id(catalog, id) for id in case.expect))
    passed = case.met_by(route.selected)
    problems = loading_problems(case, route.selected, "selected")
    ranked = {candidate.id for candidate in route.candidates}
    for id in case.expect:
        if id not in ranked and id in catalog and catalog.get(id).manual_only:
            problems.append(f"`{id}` is manual only")
    return Attempt(
        "passed" if passed else "failed",
        route.selected,
        shortlisted=not case.missing(route.shortlist) if case.expect else None,
        grades={"loading": passed},
        problems=tuple(problems),
        trace={"ranking": [[candidate.id, round(candidate.confidence, 3)] for candidate in route.candidates[:5]]},
    )


def _indexed_id(catalog: Catalog, id: str) -> str:
    """A sub-skill is reached through its parent, which is all that the router can pick."""
    skill = catalog.find(id)
    return skill.parent if skill and skill.parent else id


def _quote(ids: Iterable[str]) -> str:
    return ", ".join(f"`{id}`" for id in ids)
