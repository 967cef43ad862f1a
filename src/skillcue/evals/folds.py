"""Cross-validation: no case, and no near-duplicate of it, teaches the router that grades it."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from skillcue.catalog import Case
from skillcue.routing import Router, terms, with_context

FOLDS = 5
NEAR = 0.6
"""Two requests are near-duplicates if they share this much of their terms (Jaccard's index)."""


def assign_folds(cases: Iterable[Case]) -> dict[str, int]:
    """Each request's fold. It follows from the request's words, so adding a case does not reshuffle the others."""
    texts = {case.request: with_context(case.request, case.history) for case in cases}  # As the router learns them.
    spelled = {request: frozenset(terms(text) or text.casefold().split()) for request, text in texts.items()}
    leaders = _leaders(set(spelled.values()))
    return {request: zlib.crc32(" ".join(sorted(leaders[own])).encode()) % FOLDS for request, own in spelled.items()}


def without_fold(router: Router, cases: Iterable[Case], folds: Mapping[str, int], fold: int) -> Router:
    return router.taught([case for case in cases if folds[case.request] != fold])


def _leaders(requests: set[frozenset[str]]) -> dict[frozenset[str], frozenset[str]]:
    """One member for each chain of near-duplicates.

    Two sets that are near must share one of their few rarest terms, so only such pairs are compared.
    """
    ordered = sorted(requests, key=lambda own: (len(own), sorted(own)))
    counts = Counter(term for own in ordered for term in own)
    parents = list(range(len(ordered)))

    def leader(place: int) -> int:
        while parents[place] != place:
            parents[place] = parents[parents[place]]
            place = parents[place]
        return place

    holders: dict[str, list[int]] = defaultdict(list)
    for place, own in enumerate(ordered):
        rarest = sorted(own, key=lambda term: (counts[term], term))[: len(own) - math.ceil(NEAR * len(own)) + 1]
        for other in {other for term in rarest for other in holders[term]}:
            shared = len(own & ordered[other])
            if shared >= NEAR * (len(own) + len(ordered[other]) - shared):
                first, second = sorted((leader(other), leader(place)))
                parents[second] = first
        for term in rarest:
            holders[term].append(place)
    return {own: ordered[leader(place)] for place, own in enumerate(ordered)}
