"""Which requests some newcomers would take from the skills that serve them today."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skillcue.routing import Router

_PROBED_NEIGHBOURS = 20  # Probing every skill of a large library would take minutes.


@dataclass(frozen=True)
class MovedRequest:
    request: str
    victim: str
    probe: bool
    """The request is drawn from the text of a skill that has no cases."""
    intended: bool
    """A case says that the newcomer should have it."""


def takes_of(newcomers: Collection[str], before: "Router", after: "Router") -> dict[str, list[MovedRequest]]:
    """Each newcomer's takes among all the cases, cross-validated, and among probes of its nearest skills."""
    from skillcue.evals import HeldOutRouter, compare, probes_of

    both = compare(before.catalog, after.catalog, probe=False)
    covered = {id for case in both.graded for id in case.expect}
    near = {id for newcomer in newcomers for id, _ in after.similar(newcomer, _PROBED_NEIGHBOURS)}
    probes = [case for id in sorted(near - covered - set(newcomers)) for case in probes_of(after.catalog.get(id))]
    cases, folds = [*both.graded, *probes], {case.request: -1 for case in probes} | both.folds
    routed = zip(cases, HeldOutRouter(after, both.new_cases, folds, keep=False).routes(cases), strict=True)
    won = {case: route.selected for case, route in routed if any(id in newcomers for id in route.selected)}
    takes: dict[str, list[MovedRequest]] = {}
    routes_before = HeldOutRouter(before, both.base_cases, folds, keep=False).routes([*won])
    for (case, now), earlier in zip(won.items(), routes_before, strict=True):
        victim = next((id for id in earlier.selected if id not in now), None)
        for taker in now:
            if victim and taker in newcomers and taker not in earlier.selected:
                takes.setdefault(taker, []).append(MovedRequest(case.request, victim, case.probe, taker in case.expect))
    return {taker: sorted(found, key=lambda take: (take.intended, take.probe)) for taker, found in takes.items()}
