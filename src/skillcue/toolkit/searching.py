"""The `search_skills` tool: skills for a task, or passages inside one skill."""

from collections.abc import Container

from skillcue.catalog import Entry
from skillcue.catalog.requirements import check_lock
from skillcue.routing import Router
from skillcue.support.text import estimate_tokens, shorten
from skillcue.toolkit.index import fit

_FOUND = "Best first. Call load_skill on one that fits.\n"
_PASSAGES = 8


def search_skills(router: Router, query: str, within: Entry | None, forbidden: Container[str]) -> tuple[str, list[str]]:
    """The text for the model, and the ids or the places that it names."""
    catalog = router.catalog
    if within:
        return _passages(router, query, within)
    entries = [
        catalog.translated(catalog.get(id), query) for id in router.route(query).shortlist if id not in forbidden
    ]
    fitted = fit([e for e in entries if not e.manual_only], catalog.settings.index_tokens - estimate_tokens(_FOUND))
    if not fitted.listed:
        return "No skill fits. Try other words once, or go on without a skill.", []
    return _FOUND + fitted.text, [entry.id for entry in fitted.listed]


def _passages(router: Router, query: str, entry: Entry) -> tuple[str, list[str]]:
    from skillcue.routing.passages import search_within

    check_lock(entry)
    hits = search_within(router, entry, query, top=_PASSAGES)
    if not hits:
        return f"Nothing in `{entry.id}` matches. Try other words.", []
    room = router.catalog.settings.page_tokens // _PASSAGES
    passages = [f"{hit.path}:{hit.line} ({hit.heading})\n{shorten(hit.text, room)}" for hit in hits]
    advice = f"Once `{entry.id}` is loaded, read on with read_file(path, line)."
    return "\n\n".join([*passages, advice]), [f"{hit.path}:{hit.line}" for hit in hits]
