"""The web console: its static page, and the endpoints that only it uses."""

import dataclasses
import functools
import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from skillcue.catalog import MAX_DESCRIPTION, Catalog, Finding, SkillInfo
from skillcue.errors import UsageError
from skillcue.routing import Router
from skillcue.serve.responses import Json
from skillcue.serve.visit import Visit, Visiting
from skillcue.support.cache import digest_of
from skillcue.support.editing import Edit, apply_edits, plan_edit
from skillcue.support.text import printable
from skillcue.toolkit import index_tokens, prefix_of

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
    path: str | None = None
    """The file that the page shows. A skill with translations has several."""


class NewCase(BaseModel):
    request: str = Field(pattern=r"\S")
    history: tuple[str, ...] = ()
    expect: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    none: bool = False
    write: bool = False
    paths: list[str] | None = None
    """The files that the page shows for the edit."""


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
    paths = "\0".join(one.path for entry in catalog for one in (entry, *entry.variants))
    version = digest_of(f"{catalog.fingerprint} {len(catalog.diagnostics)} {paths}")
    if version == known:
        return Json(None)
    skills = [_summary(visit, entry) for entry in catalog]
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

    owners = {version.folder: skill.id for skill in visit.catalog for version in (skill, *skill.variants)}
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

    catalog, skill = visit.catalog, visit.catalog.get(id)
    folders = [str(version.folder) for version in (skill, *skill.variants) if version.folder]
    report = scan_folder(skill.folder, skill) if skill.folder else None
    return Json(
        {
            **_summary(visit, skill),
            "path": _short(visit, skill.path),
            "body": skill.read_body().strip(),
            "parameters": skill.parameters,
            "cost": costs(catalog, [skill])[0],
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
    from skillcue.evals import find_cause

    return Json(find_cause(visit.router, body.id, body.request))


@routes.post("/console/api/rewording")
def try_rewording(body: Rewording, visit: Visiting) -> Response:
    """Which cases would change hands. No file is touched."""
    from skillcue.evals import diff_routing

    catalog, skill = visit.catalog, visit.catalog.get(body.id)
    old = _version_shown(visit, skill, body.path)
    new = old.described_as(body.description.strip())
    versions = tuple(new if version is old else version for version in skill.variants)
    reworded = new if old is skill else dataclasses.replace(skill, variants=versions)
    changed = catalog.with_skills(reworded if one.id == skill.id else one for one in catalog)
    diff = diff_routing(_plain_router(catalog), Router(changed), keep=True)
    return Json({**diff.as_json(), "index": [index_tokens(old), index_tokens(new)]})


@routes.put("/console/api/rewording")
def save_rewording(body: Rewording, visit: Visiting) -> Response:
    from skillcue.catalog import with_description
    from skillcue.evals import editable

    path = editable(_version_shown(visit, _catalog_to_edit(visit).get(body.id), body.path)).path
    description = printable(body.description).replace("\u00a0", " ").strip()  # As the catalog will read it.
    edits = [plan_edit(path, lambda text: with_description(text, path, body.old, description))]
    return _written(visit, edits)


@routes.post("/console/api/case")
def case(body: NewCase, visit: Visiting) -> Response:
    """The edit that adds a case, which is made if `write` says so."""
    from skillcue.evals import Feedback, plan_edits

    lesson = Feedback(body.request, body.history, body.expect, body.forbid, body.none)
    if not body.write:
        return _shown(visit, plan_edits(visit.catalog, lesson))
    edits = plan_edits(_catalog_to_edit(visit), lesson)
    for path in (_short(visit, edit.path) for edit in edits):
        if body.paths is not None and path not in body.paths:
            raise UsageError(f"The skills have changed on disk, and the case would now go to {path}. Check it again.")
    return _written(visit, edits)


def _version_shown(visit: Visit, skill: SkillInfo, path: str | None) -> SkillInfo:
    """The skill, or the translation of it, that is in this file."""
    if path is None and skill.variants:
        raise UsageError(f"`{skill.id}` has a file for each of its languages. Say which one with `path`.")
    for version in (skill, *skill.variants):
        if path in (None, _short(visit, version.path)):
            return version
    raise UsageError(f"{path} is no longer a file of `{skill.id}`. Nothing was written; choose the skill again.")


def _catalog_to_edit(visit: Visit) -> Catalog:
    """The skills as they are on disk now, which the server may not have noticed yet."""
    if visit.user:
        raise HTTPException(403, "All of this server's users share its skills, so a token cannot edit them.")
    visit.service.watcher.refresh()
    return visit.service.watcher.catalog


def _written(visit: Visit, edits: list[Edit]) -> Response:
    apply_edits(edits)
    visit.service.watcher.refresh()
    return _shown(visit, edits)


def _shown(visit: Visit, edits: list[Edit]) -> Response:
    return Json([{"path": _short(visit, edit.path), "patch": edit.patch} for edit in edits])


def _summary(visit: Visit, skill: SkillInfo) -> dict[str, Any]:
    from skillcue.evals import is_editable

    versions = [
        {"path": _short(visit, one.path), "language": one.language, "description": one.description}
        for one in (skill, *skill.variants)
    ]
    plain = {key: getattr(skill, key) for key in ("id", "description", "kind", "manual_only", "pinned")}
    index = 0 if skill.manual_only else index_tokens(skill)
    return plain | {"index": index, "editable": is_editable(skill), "versions": versions}


def _examples(catalog: Catalog) -> list[str]:
    """Requests to try: one from each of a few skills' cases, spread over the library."""
    from skillcue.catalog import read_cases

    tested = [skill for skill in catalog if skill.case_files]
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
