"""The text that follows a request: attached files, any skill loaded ahead of the model, and the shortlist."""

from typing import TYPE_CHECKING

from skillcue.catalog import Entry
from skillcue.support.text import estimate_tokens
from skillcue.toolkit.index import fit
from skillcue.toolkit.memory import Seen
from skillcue.toolkit.tools import CALL_SKILL
from skillcue.toolkit.trace import Step

if TYPE_CHECKING:
    from skillcue.routing import Route
    from skillcue.toolkit.toolkit import Toolkit

_FROM_US = "[From the skill library, not the user]"
_SHORTLIST = f"{_FROM_US} Skills that may fit this request:\n"


def brief(toolkit: "Toolkit", request: str) -> str:
    route, memory = toolkit.route_request(request), toolkit.memory
    files = [path for path in toolkit.sandbox.attached if path not in memory.attached]
    memory.attached += files
    attached = f"The user attached these files, which are in the workspace: {', '.join(files)}" if files else ""
    ahead = route.selected if route.by != "router" else route.load_ahead if toolkit.load_ahead else ()
    loaded = [_load_ahead(toolkit, toolkit.catalog.get(id), route) for id in ahead]
    return "\n\n".join(filter(None, [attached, *loaded, _offer(toolkit, route)]))


def _load_ahead(toolkit: "Toolkit", entry: Entry, route: "Route") -> str:
    guessed = route.by == "router"
    if not guessed and entry.manual_only and entry.id not in toolkit.memory.invited:
        toolkit.memory.invited.append(entry.id)
    apart = toolkit.delegate is not None and (entry.fork or entry.model is not None)
    if guessed and (apart or entry.kind == "function"):
        return ""  # These need the model's call in any case, so loading them would save no round trip.
    if apart:
        return f'{_FROM_US} Start with load_skill("{entry.id}").'
    text = toolkit.try_load(entry.id, by=route.by)
    return text and f"{_FROM_US} Loaded for this request. {'Follow it if it fits' if guessed else 'Use it'}.\n\n{text}"


def _offer(toolkit: "Toolkit", route: "Route") -> str:
    catalog, memory, prefix = toolkit.catalog, toolkit.memory, toolkit.memory.prefix
    shortlist = [catalog.get(id) for id in route.shortlist]
    known = [entry.id for entry in shortlist if memory.knows_of(entry)]
    # A function skill that was added after the tool list was fixed may have no way to be called.
    reachable = ("folder", "function") if any(tool.name == CALL_SKILL.name for tool in prefix.tools) else ("folder",)
    fresh = [catalog.translated(e, route.request) for e in shortlist if e.id not in known and e.kind in reachable]
    fitted = fit(fresh, catalog.settings.index_tokens - prefix.tokens - estimate_tokens(_SHORTLIST))
    memory.offered |= {entry.id: Seen(entry.digest, memory.turn) for entry in fitted.listed}
    text = _SHORTLIST + fitted.text if fitted.text else ""
    detail = {
        "whole": prefix.whole,
        "in_prompt": list(prefix.listed),
        "shortlist": [entry.id for entry in fitted.listed],
        "in_context": known,
        "shortened": [*prefix.shortened, *fitted.shortened],
        "over_budget": [*prefix.dropped, *fitted.dropped],
    }
    toolkit.record(Step("offer", tier="index", tokens=prefix.tokens + estimate_tokens(text), detail=detail))
    return text
