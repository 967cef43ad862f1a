"""The one reason that a skill does or does not serve a request, with its remedy."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass

from skillcue.catalog import Catalog, DependencyError, LeftOut, SkillInfo, UnknownSkillError, unmet_requirements
from skillcue.hosts import AS_OF, CodingAgent, list_as
from skillcue.routing import Route, Router
from skillcue.toolkit import OfferStep, Toolkit, Trace

_MAX_WORDS = 5


@dataclass(frozen=True)
class Cause:
    reason: str
    """`selected`, or a code such as `outranked`. docs/evals.md lists them."""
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
    host: CodingAgent | None = None,
    shown_request: str = "REQUEST",
) -> Cause:
    """`trace` is a model's turn on this request, and `host` is a coding agent that lists the skills in our place.

    `shown_request` stands for the request where the remedy is a command.
    """
    catalog = router.catalog
    try:
        skill = _find_skill(catalog, id)
    except UnknownSkillError as error:
        if catalog.named(id):  # Several skills share the name.
            raise
        return _explain_absence(catalog, id, error)
    if parent := skill.parent:
        cause = find_cause(
            router, parent, request, history=history, trace=trace, host=host, shown_request=shown_request
        )
        return dataclasses.replace(cause, detail=f"It is loaded through `{parent}`. {cause.detail}")
    route = router.route(request, history=history, top=len(catalog))
    learn_command = f"skillcue learn {shown_request} --expect {skill.id}"
    return (
        _check_shadowed(catalog, skill, request)
        or _check_requirements(catalog, skill)
        or _check_rules(skill, route)
        or (_check_listing(catalog, skill, host) if host else _check_budget(router, skill, route))
        or _check_trace(skill, trace, learn_command)
        or _explain_ranking(router, skill, route, learn_command)
    )


def _find_skill(catalog: Catalog, id: str) -> SkillInfo:
    if not catalog.find(id):
        for skill in catalog:
            if _is_at(skill, id):
                return skill
    return catalog.get(id)


def _is_at(skill: SkillInfo, path: str) -> bool:
    """Users also name a skill by its folder, which may differ from its name."""
    files = [version.path for version in (skill, *skill.variants) if version.path]
    folders = [os.path.dirname(file) for file in files]
    return os.path.abspath(path) in (*files, *folders) or path in map(os.path.basename, folders)


def _explain_absence(catalog: Catalog, id: str, error: UnknownSkillError) -> Cause:
    for left in catalog.left_out:
        if id in (left.skill.id, left.skill.name) or _is_at(left.skill, id):
            return _explain_left_out(left)
    if finding := catalog.read_error(os.path.basename(id.removesuffix("/SKILL.md").rstrip("/"))):
        return Cause("unreadable", f"{finding.path}:{finding.line}: {finding.message}", "Fix it, then: skillcue lint")
    searched = f" These folders were read: {', '.join(catalog.roots)}." if catalog.roots else ""
    return Cause("not-found", f"{error}{searched}", "Check the name with `skillcue list`, or pass --skills DIR.")


def _explain_left_out(left: LeftOut) -> Cause:
    return Cause(left.reason, f"{left.skill.path or left.skill.id}: {left.cause}", left.remedy)


def _check_shadowed(catalog: Catalog, skill: SkillInfo, request: str) -> Cause | None:
    """A shadowed skill has the name of the one that serves. It is the one meant if it fits the request better."""
    for left in catalog.left_out:
        if left.reason == "shadowed" and left.skill.name == skill.name and left.skill.digest != skill.digest:
            twin = dataclasses.replace(left.skill, id=f"{skill.id} (shadowed)")
            if Router(catalog.with_skills([*catalog, twin]), cases=()).route(request).selected[:1] == (twin.id,):
                return _explain_left_out(left)
    return None


def _check_requirements(catalog: Catalog, skill: SkillInfo) -> Cause | None:
    try:
        load_order = catalog.load_order(skill)
    except DependencyError as error:
        return Cause("requirement-unmet", f"It cannot be loaded. {error}", f"Fix `depends` in {skill.path}")
    for needed in reversed(load_order):
        if missing := unmet_requirements(needed, catalog.settings):
            detail = f"`{needed.id}` needs {' and '.join(missing)}, which this machine lacks."
            return Cause("requirement-unmet", detail, "Install a missing program; set a missing variable in .env.")
    return None


def _check_rules(skill: SkillInfo, route: Route) -> Cause | None:
    if skill.manual_only and skill.id not in route.selected:
        remedy = f"Start the request with /{skill.id}, or let the skill be invoked by the model in {skill.path}"
        return Cause("manual-only", "Only the user may invoke it, so it is never in the index.", remedy)
    if rule := route.forbidden.get(skill.id):
        return Cause("forbidden", f"The rule {rule} forbids it for this request.", "Narrow that rule in skillcue.toml.")
    return None


def _check_budget(router: Router, skill: SkillInfo, route: Route) -> Cause | None:
    if route.by != "router":
        return None
    toolkit = Toolkit(router.catalog, router=router, load_ahead=False)
    toolkit.begin_turn(route.request)
    offer = toolkit.end_turn().steps_of(OfferStep)[0]
    if skill.id not in offer.over_budget or skill.id in offer.shortlist:
        return None
    budget = router.catalog.settings.index_tokens
    detail = f"It would have been offered, but the index budget of {budget:,} tokens ran out."
    return Cause("over-budget", detail, "Raise `index_tokens` in skillcue.toml, or pin fewer skills.")


def _check_listing(catalog: Catalog, skill: SkillInfo, host: CodingAgent) -> Cause | None:
    listing = list_as(host, catalog)
    if skill.id not in (*listing.ids("omitted"), *listing.ids("name-only")):
        return None
    cut = "leave it out" if skill.id in listing.ids("omitted") else "show only its name"
    detail = f"The index needs {listing.needed:,} characters, so {host.title} would {cut} (estimate of {AS_OF})."
    return Cause("over-budget", detail, "Give that coding agent fewer skills, or serve them to it with: skillcue mcp")


def _check_trace(skill: SkillInfo, trace: Trace | None, learn_command: str) -> Cause | None:
    if trace is None:
        return None
    if skill.id in (used := trace.used()):
        by = next(step.by for step in trace.steps if step.skill == skill.id)
        return Cause("selected", f"It was used in trace {trace.id}, by the {by}'s choice.")
    if trace.stop != "done" or skill.id not in trace.offered():
        return None
    rival = used[0] if used else None
    instead = f"`{rival}`" if rival else "no skill"
    detail = f"It was offered to {trace.model or 'the model'} in trace {trace.id}, and the model used {instead}."
    remedy = f"Put the user's words in its description, or force it with a rule. Start with: {learn_command}"
    return Cause("passed-over", detail, remedy, rival)


def _explain_ranking(router: Router, skill: SkillInfo, route: Route, learn_command: str) -> Cause:
    evidence = router.explain(route.request, skill.id)
    forced_by = {"user": "The request names", "rule": f"The rule {route.rule} forces"}.get(route.by)
    if skill.id in route.selected and forced_by:
        return Cause("selected", f"{forced_by} it.")
    if skill.id in route.selected:
        detail = f"The router selects it, on {_describe_match(evidence.words)}. A model may still decide otherwise."
        return Cause("selected", detail)

    ranking = [candidate.id for candidate in route.candidates]
    rank = f"It ranks {ranking.index(skill.id) + 1} of {len(ranking)}" if skill.id in ranking else "It is not ranked"
    shared = _describe_match(evidence.words) if evidence.words else "no words with the request"
    standing = f"{rank}, shares {shared}, and {'made' if skill.id in route.shortlist else 'missed'} the shortlist."
    if evidence.boundary:
        standing += f' Its description steers the request away: "{evidence.boundary}"'
    if not route.selected:
        remedy = f"Add the user's words to its description, or add a case: {learn_command}"
        return Cause("no-match", f"No skill fits the request well enough. {standing}", remedy)

    rival = route.selected[0]
    if forced_by:
        return Cause("outranked", f"{forced_by} `{rival}`. {standing}", "Change the rule or the request.", rival)
    rival_words = router.explain(route.request, rival).words
    decisive = [word for word in rival_words if word not in evidence.words]
    detail = f"`{rival}` comes first, on {_describe_match(decisive or rival_words)}. {standing}"
    return Cause("outranked", detail, f"Draw the line between the two: {learn_command} --forbid {rival}", rival)


def _describe_match(words: Sequence[str]) -> str:
    return ", ".join(f'"{word}"' for word in words[:_MAX_WORDS]) if words else "embeddings alone"
