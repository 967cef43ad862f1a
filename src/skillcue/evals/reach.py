"""After a small edit to a large library, routes again only the requests that the edit can reach.

Those are the ones on which an edited skill was a contender, the close calls, and the ones nearest to its new text,
in meaning or in words. The nearest are taken in batches until a whole batch has no edited skill among its contenders.
Contending is far easier than being picked, which leaves a wide margin.
"""

import math
from collections import Counter
from collections.abc import Sequence

from skillcue.catalog import Catalog, Entry
from skillcue.catalog.case import Case
from skillcue.evals.held_out import HeldOut
from skillcue.routing import Route, Router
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

    if len(cases) < _LEAST_CASES or len(edited) > _MOST_EDITED or base.conditions != new.conditions:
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
    spelled = [set(terms(request)) for request in requests]
    rarity = {term: math.log(len(requests) / n) for term, n in Counter(t for own in spelled for t in own).items()}
    by_words = [sum(weights.get(term, 0) * rarity[term] for term in own) / math.sqrt(len(own) or 1) for own in spelled]
    by_meaning = router.closeness(trigger, requests)
    return [by_words, by_meaning] if by_meaning else [by_words]
