"""Routes cases with a router that their own fold has not taught, and can keep the routes for the next run."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from skillcue import routing
from skillcue.catalog.case import Case
from skillcue.evals.folds import without_fold
from skillcue.routing import Route, Router
from skillcue.settings import Settings
from skillcue.support.cache import digest_of, read_cached, write_cached

_FILES_KEPT = 16


class HeldOut:
    """`keep` is only for a router that has no rules beyond the settings': nothing tells when code has changed."""

    def __init__(self, router: Router, teaching: Sequence[Case], folds: Mapping[str, int], *, keep: bool) -> None:
        self._folds = folds
        self._taught = functools.cache(functools.partial(without_fold, router, teaching, folds))
        catalog = router.catalog
        conditions = (_lessons(teaching, folds), _routing_settings(catalog.settings))
        skills = [(entry.id, entry.fingerprint, entry.manual_only, entry.user_invocable) for entry in catalog]
        name = digest_of(repr((_router_version(), conditions, skills)))
        self._file = catalog.settings.cache / "routes" / name if keep else None
        self._routes = (self._file and read_cached(self._file, dict[str, Route])) or {}

    def routes(self, cases: Sequence[Case]) -> list[Route]:
        keys = [repr((self._folds[case.request], case.history, case.request)) for case in cases]
        new = {key: case for key, case in zip(keys, cases, strict=True) if key not in self._routes}
        for fold in sorted({self._folds[case.request] for case in new.values()}):
            held = {key: case for key, case in new.items() if self._folds[case.request] == fold}
            requests, histories = [case.request for case in held.values()], [case.history for case in held.values()]
            self._routes |= zip(held, self._taught(fold).route_many(requests, histories), strict=True)
        if new and self._file and not any(route.words_only for route in self._routes.values()):
            write_cached(self._file, self._routes)
            for old in sorted(self._file.parent.glob("[!.]*"), key=os.path.getmtime)[:-_FILES_KEPT]:
                old.unlink(missing_ok=True)
        elif self._file and self._file.exists() and os.access(self._file, os.W_OK):
            self._file.touch()
        return [self._routes[key] for key in keys]


def _lessons(teaching: Sequence[Case], folds: Mapping[str, int]) -> str:
    said = {(folds[case.request], case.request, case.history, case.expect, case.forbid, case.none) for case in teaching}
    return digest_of(repr(sorted(said)))


def _routing_settings(settings: Settings) -> Settings:
    return dataclasses.replace(settings, skills=(), cases=(), project=Path(), ignored=())


@functools.cache
def _router_version() -> list[tuple[int, int]]:
    files = sorted(path for path in Path(routing.__file__).parent.iterdir() if path.is_file())
    return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]
