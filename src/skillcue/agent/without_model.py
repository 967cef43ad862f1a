"""The main job as far as it goes with no model: route the request, and load the router's pick."""

import time

from skillcue.agent.reply import Reply
from skillcue.routing import Router
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import Step, Trace
from skillcue.toolkit.loading import render, skills_to_load


def route_and_load(router: Router, request: str, history: list[str]) -> Reply:
    started, catalog, trace = time.perf_counter(), router.catalog, Trace(request)
    route = router.route(request, history=history)
    trace.add(Step("route", by=route.by, seconds=time.perf_counter() - started, detail=route.as_json()))
    if not route.selected:
        trace.seconds = time.perf_counter() - started
        return Reply(None, None, None, None, trace)
    pick, texts = catalog.get(route.selected[0]), []
    for skill in skills_to_load(catalog, pick, request):
        loaded = render(catalog, skill, arguments=route.arguments if route.by == "user" else request)
        texts.append(loaded.text)
        trace.warnings += loaded.warnings
        detail = {"path": skill.path, "text": loaded.text} | ({"needed_by": pick.id} if skill.id != pick.id else {})
        trace.add(Step("load", skill.id, route.by, tier="load", tokens=estimate_tokens(loaded.text), detail=detail))
    trace.seconds = time.perf_counter() - started
    return Reply(pick.id, {}, pick.parameters if pick.kind == "function" else "\n\n".join(texts), None, trace)
