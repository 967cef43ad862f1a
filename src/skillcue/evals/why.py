"""The one reason that a skill does or does not serve a request, with its remedy."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from skillcue.catalog import Catalog, DependencyError, LeftOut, SkillInfo, UnknownSkillError, unmet_requirements
from skillcue.hosts import AS_OF, Host, list_as
from skillcue.routing import Route, Router
from skillcue.toolkit import OfferStep, Toolkit, Trace

Reason = Literal[
    "selected",
    "not-found",
    "unreadable",
    "shadowed",
    "disabled",
    "requirement-unmet",
    "manual-only",
    "forbidden",
    "no-match",
    "outranked",
    "over-budget",
    "passed-over",
]
_WORDS_SHOWN = 5


@dataclass(frozen=True)
class Cause:
    reason: Reason
    detail: str
    remedy: str = ""
    rival: str | None = None
    """The skill that serves instead."""


def find_cause(
    router: Router,
    id: str,
    request: str,
    *,
    history: Sequence[str] = (),
    trace: Trace | None = None,
    host: Host | None = None,
) -> Cause:
    """`trace` is a model's turn on this request, and `host` lists the skills in our place."""
    catalog = router.catalog
    try:
        skill = catalog.find(id) or next((one for one in catalog if _lies_at(one, id)), None) or catalog.get(id)
    except UnknownSkillError as error:
        if catalog.named(id):
            raise
        return _absent(catalog, id, error)
    if skill.parent:
        cause = find_cause(router, skill.parent, request, history=history, trace=trace, host=host)
        return dataclasses.replace(cause, detail=f"It is loaded through `{skill.parent}`. {cause.detail}")
    route = router.route(request, history=history, top=len(catalog))
    return (
        _shadowed_twin(catalog, skill, request)
        or _barred(catalog, skill, route)
        or (_cut_by_host(catalog, skill, host) if host else _cut_by_budget(router, skill, route))
        or (trace and _model_choice(skill, trace))
        or _ranked(router, skill, route)
    )


def _lies_at(skill: SkillInfo, path: str) -> bool:
    """Users also name a skill by its folder, which may differ from its name."""
    files = [version.path for version in (skill, *skill.variants) if version.path]
    folders = [os.path.dirname(file) for file in files]
    return os.path.abspath(path) in (*files, *folders) or path in map(os.path.basename, folders)


def _absent(catalog: Catalog, id: str, error: UnknownSkillError) -> Cause:
    for left in catalog.left_out:
        if id in (left.entry.id, left.entry.name) or _lies_at(left.entry, id):
            return _left_out(left)
    if refusal := catalog.refusal(os.path.basename(id.removesuffix("/SKILL.md").rstrip("/"))):
        return Cause("unreadable", f"{refusal.path}:{refusal.line}: {refusal.message}", "Fix it, then: skillcue lint")
    searched = f" These folders were read: {', '.join(catalog.roots)}." if catalog.roots else ""
    return Cause("not-found", f"{error}{searched}", "Check the name with `skillcue list`, or pass --skills DIR.")


def _left_out(left: LeftOut) -> Cause:
    cause, _, remedy = left.detail.rpartition(". ")
    return Cause(left.reason, f"{left.entry.path or left.entry.id}: {cause}.", remedy)


def _shadowed_twin(catalog: Catalog, skill: SkillInfo, request: str) -> Cause | None:
    """A shadowed skill has the name of the one that serves. It is the one meant if it fits the request better."""
    for left in catalog.left_out:
        if left.reason == "shadowed" and left.entry.name == skill.name and left.entry.digest != skill.digest:
            twin = dataclasses.replace(left.entry, id=f"{skill.id} (shadowed)")
            if Router(catalog.with_skills([*catalog, twin]), cases=()).route(request).selected[:1] == (twin.id,):
                return _left_out(left)
    return None


def _barred(catalog: Catalog, entry: SkillInfo, route: Route) -> Cause | None:
    try:
        needed = catalog.load_order(entry)
    except DependencyError as error:
        return Cause("requirement-unmet", f"It cannot be loaded. {error}", f"Fix `depends` in {entry.path}")
    for skill in reversed(needed):
        if missing := unmet_requirements(skill, catalog.settings):
            detail = f"`{skill.id}` needs {' and '.join(missing)}, which this machine lacks."
            return Cause("requirement-unmet", detail, "Install a missing program; set a missing variable in .env.")
    if entry.manual_only and entry.id not in route.selected:
        remedy = f"Start the request with /{entry.id}, or let the skill be invoked by the model in {entry.path}"
        return Cause("manual-only", "Only the user may invoke it, so it is never in the index.", remedy)
    if rule := route.forbidden.get(entry.id):
        return Cause("forbidden", f"The rule {rule} forbids it for this request.", "Narrow that rule in skillcue.toml.")
    return None


def _cut_by_budget(router: Router, skill: SkillInfo, route: Route) -> Cause | None:
    if route.by != "router":
        return None
    toolkit = Toolkit(router.catalog, router=router, load_ahead=False)
    toolkit.begin_turn(route.request)
    offer = toolkit.end_turn().steps_of(OfferStep)[0]
    if skill.id not in offer.over_budget or skill.id in offer.shortlist:
        return None
    detail = (
        f"It would have been offered, but the index budget of {router.catalog.settings.index_tokens:,} tokens ran out."
    )
    return Cause("over-budget", detail, "Raise `index_tokens` in skillcue.toml, or pin fewer skills.")


def _cut_by_host(catalog: Catalog, entry: SkillInfo, host: Host) -> Cause | None:
    listing = list_as(host, catalog)
    fate = {"omitted": "leave it out", "name-only": "show only its name"}
    state = next((skill.state for skill in listing.skills if skill.id == entry.id), "")
    if state not in fate:
        return None
    detail = (
        f"The index needs {listing.needed:,} characters, so {host.title} would {fate[state]} (estimate of {AS_OF})."
    )
    return Cause("over-budget", detail, "Give that host fewer skills, or serve the library to it with: skillcue mcp")


def _model_choice(skill: SkillInfo, trace: Trace) -> Cause | None:
    if skill.id in trace.used():
        by = next(step.by for step in trace.steps if step.skill == skill.id)
        return Cause("selected", f"It was used in trace {trace.id}, by the {by}'s choice.")
    if trace.stop != "done" or skill.id not in trace.offered():
        return None
    rival = next(iter(trace.used()), None)
    instead = f"used `{rival}`" if rival else "used no skill"
    detail = f"It was offered to {trace.model or 'the model'} in trace {trace.id}, and the model {instead}."
    remedy = f"Put the user's words in its description, or force it with a rule. Start with: {_learn(skill)}"
    return Cause("passed-over", detail, remedy, rival)


def _ranked(router: Router, skill: SkillInfo, route: Route) -> Cause:
    evidence = router.explain(route.request, skill.id)
    if skill.id in route.selected:
        by = {"user": "The request names it.", "rule": f"The rule {route.rule} forces it."}
        words = f", on {_words(evidence.words)}" if evidence.words else ", on meaning alone"
        return Cause("selected", by.get(route.by, f"The router selects it{words}. A model may still decide otherwise."))
    ranking = [candidate.id for candidate in route.candidates]
    place = f"It ranks {ranking.index(skill.id) + 1} of {len(ranking)}" if skill.id in ranking else "It is not ranked"
    own = f"shares {_words(evidence.words)}" if evidence.words else "shares no words with the request"
    listed = "made the shortlist" if skill.id in route.shortlist else "missed the shortlist"
    standing = f"{place}, {own}, and {listed}."
    standing += f' Its description steers the request away: "{evidence.boundary}"' if evidence.boundary else ""
    if not route.selected:
        remedy = f"Add the user's words to its description, or add a case: {_learn(skill)}"
        return Cause("no-match", f"No skill fits the request well enough. {standing}", remedy)
    rival = route.selected[0]
    if route.by != "router":
        cause = f"The rule {route.rule} forces" if route.by == "rule" else "The request names"
        return Cause("outranked", f"{cause} `{rival}`. {standing}", "Change the rule or the request.", rival)
    words_of_rival = router.explain(route.request, rival).words
    telling = [word for word in words_of_rival if word not in evidence.words] or words_of_rival
    detail = f"`{rival}` comes first, on {_words(telling) if telling else 'meaning alone'}. {standing}"
    return Cause("outranked", detail, f"Draw the line between the two: {_learn(skill)} --forbid {rival}", rival)


def _words(words: Sequence[str]) -> str:
    return ", ".join(f'"{word}"' for word in words[:_WORDS_SHOWN])


def _learn(skill: SkillInfo) -> str:
    return f"skillcue learn REQUEST --expect {skill.id}"
