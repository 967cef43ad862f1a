"""The `search_skills` tool: skills for a task, or passages inside one skill."""

from collections.abc import Container

from skillcue.catalog import Catalog, Entry
from skillcue.catalog.requirements import check_lock
from skillcue.routing import Route, Router
from skillcue.support.text import estimate_tokens, shorten
from skillcue.toolkit.index import fit
from skillcue.toolkit.results import ToolResult
from skillcue.toolkit.trace import SearchStep

_FOUND = "Best first. Call load_skill on one that fits.\n"
_PASSAGES = 8


def search_library(catalog: Catalog, route: Route, forbidden: Container[str]) -> ToolResult:
    entries = [catalog.translated(catalog.get(id), route.request) for id in route.shortlist if id not in forbidden]
    shown = [entry for entry in entries if not entry.manual_only]
    fitted = fit(shown, catalog.settings.index_tokens - estimate_tokens(_FOUND))
    text = _FOUND + fitted.text if fitted.listed else "No skill fits. Try other words once, or go on without a skill."
    return ToolResult(text, SearchStep(query=route.request, found=[entry.id for entry in fitted.listed]))


def search_inside(router: Router, entry: Entry, query: str) -> ToolResult:
    from skillcue.routing.passages import search_within

    check_lock(entry)
    hits = search_within(router, entry, query, top=_PASSAGES)
    step = SearchStep(skill=entry.id, query=query, found=[f"{hit.path}:{hit.line}" for hit in hits])
    if not hits:
        return ToolResult(f"Nothing in `{entry.id}` matches. Try other words.", step)
    room = router.catalog.settings.page_tokens // _PASSAGES
    passages = [f"{hit.path}:{hit.line} ({hit.heading})\n{shorten(hit.text, room)}" for hit in hits]
    advice = f"Once `{entry.id}` is loaded, read on with read_file(path, line)."
    return ToolResult("\n\n".join([*passages, advice]), step)
