"""The web console: its static page, and the endpoints that only it uses."""

import functools
import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from skillcue.catalog import Catalog, Entry, Finding
from skillcue.catalog.skill_file import MAX_DESCRIPTION
from skillcue.errors import UsageError
from skillcue.routing import Router
from skillcue.serve.responses import Json
from skillcue.serve.visit import Visit, Visiting
from skillcue.toolkit.index import index_tokens
from skillcue.toolkit.prefix import prefix_of

routes = APIRouter(include_in_schema=False)

_PAGE = Path(__file__).with_name("console_page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # With Trusted Types and no policy, the browser refuses every way of turning a string into markup.
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}
_EXPLAINED = 8
_EXAMPLES = 4


class Ranking(BaseModel):
    request: str = Field(min_length=1)


class Why(Ranking):
    id: str


class Rewording(BaseModel):
    id: str
    description: str = Field(pattern=r"\S", max_length=8 * MAX_DESCRIPTION)
    old: str
    """The description that the edit started from."""


class NewCase(BaseModel):
    request: str = Field(pattern=r"\S")
    history: tuple[str, ...] = ()
    expect: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    none: bool = False
    write: bool = False


def add_console(app: FastAPI) -> None:
    app.include_router(routes)


@routes.get("/")
def page() -> Response:
    return page_file("index.html")


@routes.get("/console/{name}")
def page_file(name: str) -> Response:
    if name not in os.listdir(_PAGE):
        raise HTTPException(404)
    return FileResponse(_PAGE / name, media_type=_TYPES.get(Path(name).suffix), headers=_HEADERS)


@routes.get("/console/api/library")
def library(visit: Visiting, known: str = "") -> Response:
    """The skills, unless they are still those of the `known` version."""
    catalog, model = visit.catalog, visit.agent.model
    version = f"{catalog.fingerprint}-{len(catalog.diagnostics)}"
    if version == known:
        return Json(None)
    skills = [_summary(entry) for entry in catalog]
    return Json(
        {
            "version": version,
            "skills": skills,
            "errors": _placed(visit, [finding for finding in catalog.diagnostics if finding.severity == "error"]),
            "examples": _examples(catalog),
            "model": model if isinstance(model, str | None) else type(model).__name__,
            "may_write": not visit.user,
            "index": sum(skill["index"] for skill in skills),
            "index_budget": catalog.settings.index_tokens,
            "listed_whole": prefix_of(catalog).whole,
        }
    )


@routes.get("/console/api/review")
def review(visit: Visiting) -> Response:
    """Each skill's load cost and its number of lint findings. A large library takes seconds, the first time."""
    from skillcue.checks.budget import costs
    from skillcue.checks.lint import lint

    owners = {version.folder: entry.id for entry in visit.catalog for version in (entry, *entry.variants)}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for finding in lint(visit.catalog):
        if id := next(filter(None, map(owners.get, Path(finding.path).parents)), None):
            counts[id][finding.severity] += 1
    return Json([{**vars(cost), "findings": dict(counts[cost.id])} for cost in costs(visit.catalog)])


@routes.get("/console/api/skill")
def skill(id: str, visit: Visiting) -> Response:
    from skillcue.checks.budget import costs
    from skillcue.checks.lint import lint
    from skillcue.checks.scan import scan_folder

    catalog, entry = visit.catalog, visit.catalog.get(id)
    folders = [str(version.folder) for version in (entry, *entry.variants) if version.folder]
    report = scan_folder(entry.folder, entry) if entry.folder else None
    return Json(
        {
            **_summary(entry),
            "path": _short(visit, entry.path),
            "body": entry.read_body().strip(),
            "parameters": entry.parameters,
            "cost": costs(catalog, [entry])[0],
            "lint": _placed(visit, lint(catalog, folders) if folders else []),
            "scan": _placed(visit, list(report.findings)) if report else None,
            "capabilities": report.capabilities if report else None,
        }
    )


@routes.post("/console/api/ranking")
def ranking(body: Ranking, visit: Visiting) -> Response:
    route = visit.router.route(body.request, top=_EXPLAINED)
    evidence = visit.router.explain_many(body.request, [candidate.id for candidate in route.candidates])
    return Json({**route.as_json(), "evidence": evidence})


@routes.post("/console/api/why")
def why_not(body: Why, visit: Visiting) -> Response:
    from skillcue.evals.why import why

    return Json(why(visit.router, body.id, body.request))


@routes.post("/console/api/rewording")
def try_rewording(body: Rewording, visit: Visiting) -> Response:
    """Which cases would change hands. No file is touched."""
    from skillcue.evals.diff import diff_routing, reworded

    entry, new = visit.catalog.get(body.id), reworded(visit.catalog, body.id, body.description.strip())
    diff = diff_routing(_plain_router(visit.catalog), Router(new), keep=True)
    return Json({**diff.as_json(), "index": [index_tokens(entry), index_tokens(new.get(entry.id))]})


@routes.put("/console/api/rewording")
def save_rewording(body: Rewording, visit: Visiting) -> Response:
    from skillcue.evals.learn import is_editable
    from skillcue.serve.console_edits import plan_rewording

    if not is_editable(entry := visit.catalog.get(body.id)):
        raise UsageError(f"`{entry.id}` is built in, locked in the pool or written in Python. Edit it at its source.")
    return _shown(visit, [plan_rewording(entry.path, body.old, body.description.strip())], write=True)


@routes.post("/console/api/case")
def case(body: NewCase, visit: Visiting) -> Response:
    """The edit that adds a case, which is made if `write` says so."""
    from skillcue.evals.learn import Lesson, plan_edits

    lesson = Lesson(body.request, body.history, body.expect, body.forbid, body.none)
    return _shown(visit, plan_edits(visit.catalog, lesson), write=body.write)


def _shown(visit: Visit, edits: list[Any], *, write: bool) -> Response:
    from skillcue.evals.learn import apply_edits

    if write and visit.user:
        raise HTTPException(403, "All of this server's users share its skills, so a token cannot edit them.")
    if write:
        apply_edits(edits)
        visit.service.watcher.refresh()
    return Json([{"path": _short(visit, edit.path), "patch": edit.patch} for edit in edits])


def _summary(entry: Entry) -> dict[str, Any]:
    from skillcue.evals.learn import is_editable

    plain = {key: getattr(entry, key) for key in ("id", "description", "kind", "manual_only", "pinned")}
    return plain | {"index": 0 if entry.manual_only else index_tokens(entry), "editable": is_editable(entry)}


def _examples(catalog: Catalog) -> list[str]:
    """Requests to try: one from each of a few skills' cases, spread over the library."""
    from skillcue.catalog.cases import read_cases

    tested = [entry for entry in catalog if entry.case_files]
    some = catalog.with_skills(tested[:: len(tested) // _EXAMPLES or 1])
    cases = [case for case in read_cases(some)[0] if case.expect and not case.history and len(case.request) < 100]
    first_of_each = {case.expect: case.request for case in reversed(cases)}
    return [*reversed(first_of_each.values())][:_EXAMPLES]


@functools.lru_cache(maxsize=1)
def _plain_router(catalog: Catalog) -> Router:
    """The server's own router may have rules in Python, which the other side of a comparison would lack."""
    return Router(catalog)


def _placed(visit: Visit, findings: list[Finding]) -> list[dict[str, Any]]:
    return [vars(finding) | {"path": _short(visit, finding.path)} for finding in findings]


def _short(visit: Visit, path: str) -> str:
    return path.removeprefix(f"{visit.catalog.settings.project}{os.sep}")
