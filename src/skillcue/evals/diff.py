"""What a change to a library does to its requests: which change hands, from which skill, and to which."""

import dataclasses
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from skillcue.catalog import Case, Catalog, Finding, SkillInfo, read_cases
from skillcue.evals.folds import assign_folds
from skillcue.evals.held_out import HeldOutRouter
from skillcue.evals.probes import not_excluded, probes_of
from skillcue.evals.results import ROUTER, Attempt
from skillcue.evals.router_eval import WORDS_ONLY, grade_route
from skillcue.evals.stats import Rate
from skillcue.evals.suite import find_unopened_files
from skillcue.routing import Router
from skillcue.toolkit import index_tokens

_OVERLAPPING_COSINE = 0.8
Read = tuple[list[Case], list[Finding]]


@dataclass(frozen=True)
class Change:
    """A request that is served differently now."""

    case: Case
    before: tuple[str, ...]
    now: tuple[str, ...]
    shortlisted: bool | None = None
    """Whether the expected skill is still on offer."""
    deleted: bool = False
    """The case is only in the base."""
    subject: str = ROUTER
    detail: str = ""

    @property
    def victim(self) -> str | None:
        """The skill that lost the request."""
        lost = [id for id in self.before if id not in self.now]
        return next((id for id in lost if id in self.case.expect), next(iter(lost), None))

    @property
    def taker(self) -> str | None:
        """The skill that has the request now, and did not before."""
        return next((id for id in self.now if id not in self.before), None)

    def as_json(self) -> dict[str, Any]:
        case = self.case
        return {
            "request": case.request,
            "expected": case.expect,
            "forbidden": case.forbid,
            **{key: getattr(self, key) for key in ("before", "now", "victim", "taker", "shortlisted", "deleted")},
            "probe": case.probe,
            "path": case.path,
            "line": case.line,
            "subject": self.subject,
            "detail": self.detail,
        }


@dataclass(frozen=True)
class Overlap:
    """Two skills that are hard to tell apart, judged on their own text."""

    skill: str
    other: str
    probes_taken: int
    similarity: float | None


@dataclass(frozen=True)
class Edits:
    """How two catalogs differ, by skill id."""

    added: tuple[str, ...]
    removed: tuple[str, ...]
    redescribed: tuple[str, ...]
    untested: tuple[str, ...]
    """The added and redescribed skills that no case expects."""
    index_tokens: tuple[int, int]
    """What listing every skill would cost, before and now."""


@dataclass(frozen=True)
class Diff:
    edits: Edits
    cases: int
    probes: int = 0
    regressions: tuple[Change, ...] = ()
    fixes: tuple[Change, ...] = ()
    moves: tuple[Change, ...] = ()
    """Requests that changed hands without passing or failing because of it."""
    unmeasured: tuple[Change, ...] = ()
    shortlisted: tuple[Rate, Rate] = (Rate(), Rate())
    overlaps: tuple[Overlap, ...] = ()
    subjects: tuple[str, ...] = (ROUTER,)
    findings: tuple[Finding, ...] = ()
    """Errors that the base did not have."""
    notes: tuple[str, ...] = ()

    @property
    def exit_status(self) -> int:
        if self.regressions:
            return 1
        return 2 if self.findings else 3 if self.unmeasured or not self.cases + self.probes else 0

    def as_json(self) -> dict[str, Any]:
        lists = ("regressions", "fixes", "moves", "unmeasured")
        return {
            **{key: [change.as_json() for change in getattr(self, key)] for key in lists},
            **{key: getattr(self, key) for key in ("subjects", "cases", "probes", "notes")},
            **vars(self.edits),
            "shortlisted": [rate.as_json() for rate in self.shortlisted],
            "overlaps": [vars(overlap) for overlap in self.overlaps],
            "findings": [vars(finding) for finding in self.findings],
        }


@dataclass(frozen=True)
class Comparison:
    """What two catalogs are compared on. Each side is taught by its own cases, and graded on those of both."""

    base_cases: tuple[Case, ...]
    new_cases: tuple[Case, ...]
    graded: tuple[Case, ...]
    deleted: frozenset[Case]
    folds: dict[str, int]
    blank: Diff
    """The result if no request changes hands."""


def diff_routing(base: Router, new: Router, *, base_read: Read | None = None, keep: bool = False) -> Diff:
    """Compare two routers' picks, cross-validated. Skills with no cases are probed with their own text.

    `base_read` is what `read_cases` gave for the base, if its files have been edited since. For `keep`, see HeldOut.
    """
    comparison = compare(base.catalog, new.catalog, probe=True, base_read=base_read)
    graded = comparison.graded
    then = HeldOutRouter(base, comparison.base_cases, comparison.folds, keep=keep)
    since = HeldOutRouter(new, comparison.new_cases, comparison.folds, keep=keep)
    earlier, later = then.routes(graded), since.routes(graded)
    sides = [
        [grade_route(router.catalog, *pair) for pair in zip(graded, routes, strict=True)]
        for router, routes in ((base, earlier), (new, later))
    ]
    notes = [WORDS_ONLY] if any(route.words_only for route in (*earlier, *later)) else []
    changes: dict[str, list[Change]] = {"failed": [], "passed": [], "same": []}
    for case, before, now in zip(graded, *sides, strict=True):
        if set(before.loaded) != set(now.loaded):
            change = Change(case, before.loaded, now.loaded, now.shortlisted, case in comparison.deleted)
            changes["same" if now.outcome == before.outcome else now.outcome].append(change)
    return dataclasses.replace(
        comparison.blank,
        regressions=tuple(changes["failed"]),
        fixes=tuple(changes["passed"]),
        moves=tuple(changes["same"]),
        shortlisted=(shortlist_rate(sides[0]), shortlist_rate(sides[1])),
        overlaps=_overlaps(new, graded, sides[1]),
        notes=(*comparison.blank.notes, *notes),
    )


def compare(base: Catalog, new: Catalog, *, probe: bool, base_read: Read | None = None) -> Comparison:
    (base_cases, base_findings), (new_cases, new_findings) = base_read or read_cases(base), read_cases(new)
    present = {_meaning(case): case for case in new_cases}
    deleted = {_meaning(case): case for case in base_cases if _meaning(case) not in present}
    cases = [*present.values(), *deleted.values()]
    covered = {id for case in cases for id in case.expect}
    bare = [skill for skill in base if probe and skill.id not in covered and skill.id in new and not skill.manual_only]
    # Probes come from the old text, so a skill that now excludes one has given it up on purpose.
    probes = [case for skill in bare for case in not_excluded(probes_of(skill), new.get(skill.id))]
    folds = assign_folds([*base_cases, *new_cases])
    findings = _new_errors([*base.diagnostics, *base_findings], [*new.diagnostics, *new_findings])
    notes: tuple[str, ...] = (
        () if cases or probes else ("Nothing was measured, since there are no cases. Add one with: skillcue learn",)
    )
    # An unread case file, however old, hides regressions, so it fails the diff too.
    old = [finding for finding in (*new_findings, *find_unopened_files(new)) if finding not in findings]
    unread = [f for f in old if f.severity == "error" and f.code not in ("bad-case", "unknown-skill", "dependency")]
    named = [f for f in old if f.severity != "note" and f not in unread]
    findings = (*findings, *unread)
    notes = (*notes, *(f"{f.path.removeprefix(os.getcwd() + os.sep)}:{f.line}: {f.message}" for f in named))
    blank = Diff(_edits(base, new, new_cases), len(cases), len(probes), findings=findings, notes=notes)
    folds = {case.request: -1 for case in probes} | folds  # A probe teaches nothing, so it needs no fold of cases.
    return Comparison((*base_cases,), (*new_cases,), (*cases, *probes), frozenset(deleted.values()), folds, blank)


def reworded(catalog: Catalog, id: str, description: str) -> Catalog:
    """The catalog with another description for one skill."""
    id = catalog.get(id).id
    return catalog.with_skills(skill.described_as(description) if skill.id == id else skill for skill in catalog)


def shortlist_rate(attempts: Sequence[Attempt]) -> Rate:
    return Rate.of(attempt.shortlisted for attempt in attempts if attempt.shortlisted is not None)


def _meaning(case: Case) -> tuple[object, ...]:
    """What makes two cases the same, wherever they are written."""
    asked = (case.request, case.history, case.expect, case.forbid, case.acceptable, case.none)
    return (*asked, case.reads, case.checks, case.rubric, str(case.arguments))


def _edits(base: Catalog, new: Catalog, cases: Sequence[Case]) -> Edits:
    def wording(skill: SkillInfo) -> set[str]:
        return {version.trigger for version in (skill, *skill.variants)}

    added = [skill.id for skill in new if skill.id not in base]
    redescribed = [skill.id for skill in new if skill.id in base and wording(skill) != wording(base.get(skill.id))]
    covered = {id for case in cases for id in case.expect}
    before, now = (sum(index_tokens(skill) for skill in side if not skill.manual_only) for side in (base, new))
    removed = tuple(skill.id for skill in base if skill.id not in new)
    untested = tuple(id for id in (*added, *redescribed) if id not in covered)
    return Edits(tuple(added), removed, tuple(redescribed), untested, (before, now))


def _new_errors(before: Sequence[Finding], now: Sequence[Finding]) -> tuple[Finding, ...]:
    def gist(finding: Finding) -> tuple[str, ...]:
        return (finding.code, *finding.path.split("/")[-2:], finding.message.partition(" Did you mean")[0])

    known = {gist(finding) for finding in before}
    return tuple(finding for finding in now if finding.severity == "error" and gist(finding) not in known)


def _overlaps(router: Router, graded: Sequence[Case], attempts: Sequence[Attempt]) -> tuple[Overlap, ...]:
    probed = [(case.owner, attempt) for case, attempt in zip(graded, attempts, strict=True) if case.probe]
    taken = Counter(_pair(id, other) for id, attempt in probed if id not in attempt.loaded for other in attempt.loaded)
    untaught = router.taught(()) if probed else router
    cosines = {_pair(id, other): cosine for id in dict(probed) for other, cosine in untaught.similar(id, 3)}
    pairs = {*taken, *(pair for pair, cosine in cosines.items() if cosine >= _OVERLAPPING_COSINE)}
    overlaps = [Overlap(*pair, taken[pair], cosines.get(pair)) for pair in pairs]
    return tuple(sorted(overlaps, key=lambda one: (-one.probes_taken, -(one.similarity or 0), one.skill, one.other)))


def _pair(first: str, second: str) -> tuple[str, str]:
    return min(first, second), max(first, second)
