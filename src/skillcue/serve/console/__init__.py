"""The web console: the endpoints that only it uses, and its static files in `page/`.

The checks and evals are imported on first use, so that they do not slow a server's start.
"""

import dataclasses
import functools
import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from skillcue.catalog import MAX_DESCRIPTION, Catalog, Finding, SkillInfo, read_cases, with_description
from skillcue.errors import UsageError
from skillcue.routing import Router
from skillcue.serve.http.dependencies import Context
from skillcue.serve.http.responses import JsonResponse
from skillcue.support.cache import digest_of
from skillcue.support.editing import Edit, apply_edits, plan_edit
from skillcue.support.text import printable
from skillcue.toolkit import index_tokens, prefix_of

routes = APIRouter(include_in_schema=False)

_PAGE = Path(__file__).with_name("page")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # With Trusted Types and no policy, the browser refuses every way of turning a string into markup.
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}
_MAX_RANKED = 8
_MAX_EXAMPLES = 4


class RankingRequest(BaseModel):
    request: str = Field(min_length=1)


class WhyRequest(RankingRequest):
    id: str


class RewordingRequest(BaseModel):
    id: str
    description: str = Field(pattern=r"\S", max_length=8 * MAX_DESCRIPTION)
    old: str
    """The description that the edit started from."""
    path: str | None = None
    """The file that the page shows. A skill with translations has several."""


class CaseRequest(BaseModel):
    request: str = Field(pattern=r"\S")
    history: tuple[str, ...] = ()
    expect: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    none: bool = False
    write: bool = False
    paths: list[str] | None = None
    """The files that the page shows for the edit."""


@routes.get("/")
def page() -> Response:
    return page_file("index.html")


@routes.get("/console/{name}")
def page_file(name: str) -> Response:
    if name not in os.listdir(_PAGE):
        raise HTTPException(404)
    return FileResponse(_PAGE / name, media_type=_MEDIA_TYPES.get(Path(name).suffix), headers=_HEADERS)


@routes.get("/console/api/library")
def library(context: Context, known: str = "") -> Response:
    """The skills, unless they are still those of the `known` version."""
    catalog = context.catalog
    model = context.agent.model
    paths = "\0".join(version.path for skill in catalog for version in (skill, *skill.variants))
    digest = digest_of(f"{catalog.fingerprint} {len(catalog.diagnostics)} {paths}")
    if digest == known:
        return JsonResponse(None)
    skills = [_summary_json(context, skill) for skill in catalog]
    errors = [finding for finding in catalog.diagnostics if finding.severity == "error"]
    return JsonResponse(
        {
            "version": digest,
            "skills": skills,
            "errors": _findings_json(context, errors),
            "examples": _example_requests(catalog),
            "model": model if isinstance(model, str | None) else type(model).__name__,
            "may_write": not context.user,
            "index": sum(skill["index"] for skill in skills),
            "index_budget": catalog.settings.index_tokens,
            "listed_whole": prefix_of(catalog).whole,
        }
    )


@routes.get("/console/api/review")
def review(context: Context) -> Response:
    """Each skill's load cost and its number of lint findings. A large library takes seconds, the first time."""
    from skillcue.checks.budget import costs
    from skillcue.checks.lint import lint

    owners = {version.folder: skill.id for skill in context.catalog for version in (skill, *skill.variants)}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for finding in lint(context.catalog):
        for folder in Path(finding.path).parents:
            if folder in owners:
                counts[owners[folder]][finding.severity] += 1
                break
    return JsonResponse([{**vars(cost), "findings": dict(counts[cost.id])} for cost in costs(context.catalog)])


@routes.get("/console/api/skill")
def skill(id: str, context: Context) -> Response:
    from skillcue.checks.budget import costs
    from skillcue.checks.lint import lint
    from skillcue.checks.scan import scan_folder

    catalog = context.catalog
    skill = catalog.get(id)
    folders = [str(version.folder) for version in (skill, *skill.variants) if version.folder]
    report = scan_folder(skill.folder, skill) if skill.folder else None
    return JsonResponse(
        {
            **_summary_json(context, skill),
            "path": _relative_path(context, skill.path),
            "body": skill.read_body().strip(),
            "parameters": skill.parameters,
            "cost": costs(catalog, [skill])[0],
            "lint": _findings_json(context, lint(catalog, folders) if folders else []),
            "scan": _findings_json(context, list(report.findings)) if report else None,
            "capabilities": report.capabilities if report else None,
        }
    )


@routes.post("/console/api/ranking")
def ranking(body: RankingRequest, context: Context) -> Response:
    route = context.router.route(body.request, top=_MAX_RANKED)
    evidence = context.router.explain_many(body.request, [candidate.id for candidate in route.candidates])
    return JsonResponse({**route.as_json(), "evidence": evidence})


@routes.post("/console/api/why")
def why_not(body: WhyRequest, context: Context) -> Response:
    from skillcue.evals import find_cause

    return JsonResponse(find_cause(context.router, body.id, body.request))


@routes.post("/console/api/rewording")
def try_rewording(body: RewordingRequest, context: Context) -> Response:
    """Which cases would go to another skill. No file is touched."""
    from skillcue.evals import diff_routing

    catalog = context.catalog
    skill = catalog.get(body.id)
    old = _find_version(context, skill, body.path)
    new = old.described_as(body.description.strip())
    versions = tuple(new if version is old else version for version in skill.variants)
    with_new_description = new if old is skill else dataclasses.replace(skill, variants=versions)
    changed = catalog.with_skills(with_new_description if other.id == skill.id else other for other in catalog)
    diff = diff_routing(_plain_router(catalog), Router(changed), cache=True)
    return JsonResponse({**diff.as_json(), "index": [index_tokens(old), index_tokens(new)]})


@routes.put("/console/api/rewording")
def save_rewording(body: RewordingRequest, context: Context) -> Response:
    from skillcue.evals import require_editable

    path = require_editable(_find_version(context, _catalog_to_edit(context).get(body.id), body.path)).path
    description = printable(body.description).replace("\u00a0", " ").strip()  # As the catalog will read it.
    return _apply(context, [plan_edit(path, lambda text: with_description(text, path, body.old, description))])


@routes.post("/console/api/case")
def case(body: CaseRequest, context: Context) -> Response:
    """The edit that adds a case, which is made if `write` says so."""
    from skillcue.evals import Feedback, plan_edits

    feedback = Feedback(body.request, body.history, body.expect, body.forbid, body.none)
    if not body.write:
        return _patches(context, plan_edits(context.catalog, feedback))
    edits = plan_edits(_catalog_to_edit(context), feedback)
    for path in (_relative_path(context, edit.path) for edit in edits):
        if body.paths is not None and path not in body.paths:
            raise UsageError(f"The skills have changed on disk, and the case would now go to {path}. Check it again.")
    return _apply(context, edits)


def _find_version(context: Context, skill: SkillInfo, path: str | None) -> SkillInfo:
    """The skill, or the translation of it, that is in this file."""
    if path is None and skill.variants:
        raise UsageError(f"`{skill.id}` has a file for each of its languages. Say which one with `path`.")
    for version in (skill, *skill.variants):
        if path in (None, _relative_path(context, version.path)):
            return version
    raise UsageError(f"{path} is no longer a file of `{skill.id}`. Nothing was written; choose the skill again.")


def _catalog_to_edit(context: Context) -> Catalog:
    """The skills as they are on disk now, which the server may not have noticed yet."""
    if context.user:
        raise HTTPException(403, "All of this server's users share its skills, so a token cannot edit them.")
    context.watcher.refresh()
    return context.watcher.catalog


def _apply(context: Context, edits: list[Edit]) -> Response:
    apply_edits(edits)
    context.watcher.refresh()
    return _patches(context, edits)


def _patches(context: Context, edits: list[Edit]) -> Response:
    return JsonResponse([{"path": _relative_path(context, edit.path), "patch": edit.patch} for edit in edits])


def _summary_json(context: Context, skill: SkillInfo) -> dict[str, Any]:
    from skillcue.evals import is_editable

    versions = [
        {"path": _relative_path(context, each.path), "language": each.language, "description": each.description}
        for each in (skill, *skill.variants)
    ]
    plain = {key: getattr(skill, key) for key in ("id", "description", "kind", "manual_only", "pinned")}
    index = 0 if skill.manual_only else index_tokens(skill)
    return plain | {"index": index, "editable": is_editable(skill), "versions": versions}


def _example_requests(catalog: Catalog) -> list[str]:
    """Requests to try: one from each of a few skills' cases, spread over the library."""
    tested = [skill for skill in catalog if skill.case_files]
    sample = catalog.with_skills(tested[:: max(1, len(tested) // _MAX_EXAMPLES)])
    first_of_each: dict[tuple[str, ...], str] = {}
    for case in read_cases(sample)[0]:
        if case.expect and not case.history and len(case.request) < 100:
            first_of_each.setdefault(case.expect, case.request)
    return list(first_of_each.values())[:_MAX_EXAMPLES]


@functools.lru_cache(maxsize=1)
def _plain_router(catalog: Catalog) -> Router:
    """The server's own router may have rules in Python, which the reworded catalog's router would lack."""
    return Router(catalog)


def _findings_json(context: Context, findings: list[Finding]) -> list[dict[str, Any]]:
    return [vars(finding) | {"path": _relative_path(context, finding.path)} for finding in findings]


def _relative_path(context: Context, path: str) -> str:
    return path.removeprefix(f"{context.catalog.settings.project}{os.sep}")
