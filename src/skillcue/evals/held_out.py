"""Routes cases with a router that their own fold has not taught, and can cache the routes for the next run."""

import functools
from collections.abc import Mapping, Sequence

from skillcue.catalog import Case, matches_disk
from skillcue.evals.folds import without_fold
from skillcue.routing import Route, Router
from skillcue.support.cache import cache_key, read_cached, write_cached


class HeldOutRouter:
    """`keep` caches the routes. It is not for a router with a `SkillRouter`: nothing tells when code has changed."""

    def __init__(self, router: Router, teaching: Sequence[Case], folds: Mapping[str, int], *, keep: bool) -> None:
        self._router, self._folds = router, folds
        self._taught = functools.cache(functools.partial(without_fold, router, teaching, folds))
        folder = router.catalog.settings.cache / "routes"
        self._file = folder / cache_key(router.fingerprint, _lessons(teaching, folds)) if keep else None
        self._routes = (self._file and read_cached(self._file, dict[str, Route])) or {}

    def routes(self, cases: Sequence[Case]) -> list[Route]:
        keys = [repr((self._folds[case.request], case.history, case.request)) for case in cases]
        new = {key: case for key, case in zip(keys, cases, strict=True) if key not in self._routes}
        for fold in sorted({self._folds[case.request] for case in new.values()}):
            held = {key: case for key, case in new.items() if self._folds[case.request] == fold}
            requests, histories = [case.request for case in held.values()], [case.history for case in held.values()]
            self._routes |= zip(held, self._taught(fold).route_many(requests, histories), strict=True)
        if new and self._file and self._is_repeatable():
            write_cached(self._file, self._routes)
        return [self._routes[key] for key in keys]

    def _is_repeatable(self) -> bool:
        if self._router.degraded or any(route.words_only for route in self._routes.values()):
            return False
        return matches_disk(self._router.catalog)


def _lessons(teaching: Sequence[Case], folds: Mapping[str, int]) -> Sequence[object]:
    said = {(folds[case.request], case.request, case.history, case.expect, case.forbid, case.none) for case in teaching}
    return sorted(said)
