"""The endpoints that need no model: list, route, load, search and call."""

import functools

from fastapi import APIRouter, Response

from skillcue.catalog import Catalog
from skillcue.functions import Caller
from skillcue.routing import Route, search_within
from skillcue.sandbox import Sandbox
from skillcue.serve.responses import Json, encode
from skillcue.serve.shapes import CallBody, CallResult, Hits, LoadBody, RouteBody, SearchBody, Skills
from skillcue.serve.visit import Visiting
from skillcue.toolkit import LoadResult, load_with_dependencies

routes = APIRouter(tags=["skills"])


@routes.get("/skills", response_model=Skills)
def skills(visit: Visiting) -> Response:
    """The skills, and whatever was skipped, repaired, or kept in its last good version."""
    return Response(_listing(visit.catalog), media_type=Json.media_type)


@routes.post("/route", response_model=Route)
def route(body: RouteBody, visit: Visiting) -> Response:
    """Rank the skills for a request."""
    return Json(visit.router.route(body.request, history=body.history, top=body.top).as_json())


@routes.post("/load", response_model=LoadResult)
def load(body: LoadBody, visit: Visiting) -> Response:
    """What a model is given when it loads a skill."""
    return Json(load_with_dependencies(visit.catalog, body.id, body.arguments))


@routes.post("/search", response_model=Hits)
def search(body: SearchBody, visit: Visiting) -> Response:
    """Find passages among one skill's files."""
    skill = visit.catalog.translated(visit.catalog.get(body.within), body.query)
    return Json({"hits": search_within(visit.router, skill, body.query, top=body.top)})


@routes.post("/call", response_model=CallResult)
async def call(body: CallBody, visit: Visiting) -> Response:
    """Call a function skill. A call that fails is a 200 too, with `status` "error"."""
    skill, approve = visit.catalog.get(body.id), visit.service.approve or (lambda *_: body.approve)
    with Sandbox(visit.catalog.settings, user=visit.user) as sandbox:
        caller = Caller(visit.catalog, sandbox=sandbox, user=visit.user, approve=approve)
        return Json((await caller.acall(skill, body.arguments)).as_json())


@functools.lru_cache(maxsize=1)
def _listing(catalog: Catalog) -> bytes:
    keys = ("id", "name", "description", "kind", "parameters")
    listed = [{key: getattr(skill, key) for key in keys} | {"path": skill.path or None} for skill in catalog]
    return encode({"skills": listed, "diagnostics": catalog.diagnostics})
