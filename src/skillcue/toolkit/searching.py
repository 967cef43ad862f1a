"""The `search_skills` tool: skills for a task, or passages inside one skill."""

from collections.abc import Container

from skillcue.catalog import Catalog, SkillInfo, check_lock
from skillcue.routing import Route, Router
from skillcue.support.text import estimate_tokens, shorten
from skillcue.toolkit.index import fit
from skillcue.toolkit.results import ToolResult
from skillcue.toolkit.trace import SearchStep

_FOUND = "Best first. Call load_skill on one that fits.\n"
_PASSAGES = 8


def search_library(catalog: Catalog, route: Route, forbidden: Container[str]) -> ToolResult:
    skills = [catalog.translated(catalog.get(id), route.request) for id in route.shortlist if id not in forbidden]
    shown = [skill for skill in skills if not skill.manual_only]
    fitted = fit(shown, catalog.settings.index_tokens - estimate_tokens(_FOUND))
    text = _FOUND + fitted.text if fitted.listed else "No skill fits. Try other words once, or go on without a skill."
    return ToolResult(text, SearchStep(query=route.request, found=[skill.id for skill in fitted.listed]))


def search_inside(router: Router, skill: SkillInfo, query: str) -> ToolResult:
    from skillcue.routing import search_within

    check_lock(skill)
    hits = search_within(router, skill, query, top=_PASSAGES)
    step = SearchStep(skill=skill.id, query=query, found=[f"{hit.path}:{hit.line}" for hit in hits])
    if not hits:
        return ToolResult(f"Nothing in `{skill.id}` matches. Try other words.", step)
    room = router.catalog.settings.page_tokens // _PASSAGES
    passages = [f"{hit.path}:{hit.line} ({hit.heading})\n{shorten(hit.text, room)}" for hit in hits]
    advice = f"Once `{skill.id}` is loaded, read on with read_file(path, line)."
    return ToolResult("\n\n".join([*passages, advice]), step)
