"""After a small edit to a large library, routes again only the requests that the edit can reach.

Those are the ones on which an edited skill was a contender, the close calls, and the ones nearest to its new text,
in meaning or in words. The nearest are taken in batches until a whole batch has no edited skill among its contenders.
Contending is far easier than being picked, which leaves a wide margin. A skill that is new, or that has taken a
request, may reach anywhere, so then every request is routed.
"""

import math
from collections import Counter
from collections.abc import Sequence

from skillcue.catalog import Catalog, Entry
from skillcue.catalog.case import Case
from skillcue.evals.held_out import HeldOut
from skillcue.routing import Route, Router
from skillcue.routing.intents import parts_of
from skillcue.routing.words import terms

# Set by hand; benchmarks/eval_planted.py checks the result against routing everything.
_LEAST_CASES, _MOST_EDITED, _BATCH = 400, 3, 32
_CONTENDS, _CLOSE_CALL = 5.0, 0.05  # Gaps to the best score. Scores are log-odds, so the first is odds of 1 to 150.
_TRIGGER_WEIGHT = 3  # of a word in the description, against one in the body


def edited_ids(base: Catalog, new: Catalog) -> set[str]:
    """The skills that were added, removed or changed."""
    then, now = ({(e.id, e.fingerprint, e.manual_only, e.user_invocable) for e in side} for side in (base, new))
    return {id for id, *_ in then ^ now}


def route_again(base: HeldOut, new: HeldOut, cases: Sequence[Case], before: Sequence[Route]) -> dict[int, Route]:
    """The new routes, by each case's place. A case that is left out is routed as before."""
    catalog = new.router.catalog
    edited = edited_ids(base.router.catalog, catalog)
    found: dict[int, Route] = {}

    def route(places: Sequence[int]) -> None:
        found.update(zip(places, new.routes([cases[place] for place in places]), strict=True))

    small = len(edited) <= _MOST_EDITED and all(id in base.router.catalog for id in edited)
    if len(cases) < _LEAST_CASES or not small or base.conditions != new.conditions:
        route(range(len(cases)))
        return found
    route([place for place, then in enumerate(before) if _touches(then, edited) or (edited and _is_close_call(then))])
    requests = [" ".join((*case.history, case.request)) for case in cases]
    for entry in (catalog.get(id) for id in sorted(edited) if id in catalog):
        for nearness in _nearness(new.router, entry, requests):
            waiting = sorted(range(len(cases)), key=lambda place: -nearness[place])
            while batch := waiting[:_BATCH]:
                route([place for place in batch if place not in found])
                reached = (_touches(found[n], edited) or found[n].selected != before[n].selected for n in batch)
                waiting = waiting[_BATCH:] if any(reached) else []
    if any(edited.intersection(now.selected) - set(before[place].selected) for place, now in found.items()):
        route([place for place in range(len(cases)) if place not in found])
    return found


def _touches(route: Route, ids: set[str]) -> bool:
    best = max((candidate.score for candidate in route.candidates), default=0)
    return not ids.isdisjoint([*route.selected, *(one.id for one in route.candidates if best - one.score < _CONTENDS)])


def _is_close_call(route: Route) -> bool:
    scores = [candidate.score for candidate in route.candidates[:2]]
    return len(scores) == 2 and abs(scores[0] - scores[1]) < _CLOSE_CALL


def _nearness(router: Router, entry: Entry, requests: Sequence[str]) -> list[Sequence[float]]:
    """How near each request is to a skill: by the rare words that they share, and by meaning."""
    versions = (entry, *entry.variants)
    trigger = " ".join(f"{one.name} {one.trigger}" for one in versions)
    weights = dict.fromkeys(terms(" ".join(f"{one.read_body()} {one.parameters or ''}" for one in versions)), 1)
    weights |= dict.fromkeys(terms(trigger), _TRIGGER_WEIGHT)
    # One part of a long request is enough for a skill to be picked beside another.
    parts = [[set(terms(part)) for part in (request, *parts_of(request))] for request in requests]
    counts = Counter(term for own in parts for term in own[0])
    worth = {term: weights.get(term, 0) * math.log(len(requests) / count) for term, count in counts.items()}
    by_words = [max(sum(worth.get(t, 0) for t in part) / math.sqrt(len(part) or 1) for part in own) for own in parts]
    by_meaning = router.closeness(trigger, requests)
    return [by_words, by_meaning] if by_meaning else [by_words]
