"""What a change to a library does to its requests: which change hands, from which skill, and to which."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from skillcue.catalog import Case, Catalog, Finding, SkillInfo, digest_files, read_cases
from skillcue.evals.results import ROUTER, Attempt, location_of
from skillcue.evals.router_eval import HeldOutRouter
from skillcue.evals.stats import Rate
from skillcue.evals.suite import assign_folds, drop_excluded, find_unopened_files, probes_of
from skillcue.routing import Router
from skillcue.toolkit import index_tokens

_OVERLAPPING_COSINE = 0.8
_LOCAL_ERRORS = ("bad-case", "unknown-skill", "dependency")
"""Errors that concern one case or skill. Any other leaves a whole file of cases unread."""
ParsedCases = tuple[list[Case], list[Finding]]


@dataclass(frozen=True)
class ChangedRequest:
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
        """The skill that lost the request. Of several, one that the case expects."""
        lost = [id for id in self.before if id not in self.now]
        return max(lost, key=lambda id: id in self.case.expect, default=None)

    @property
    def taker(self) -> str | None:
        """The skill that has the request now, and did not before."""
        return next((id for id in self.now if id not in self.before), None)

    def as_json(self) -> dict[str, Any]:
        return {
            "request": self.case.request,
            "expected": self.case.expect,
            "forbidden": self.case.forbid,
            **{key: getattr(self, key) for key in ("before", "now", "victim", "taker", "shortlisted", "deleted")},
            **{key: getattr(self.case, key) for key in ("probe", "path", "line")},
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
class LibraryEdits:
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
    edits: LibraryEdits
    cases: int
    probes: int = 0
    regressions: tuple[ChangedRequest, ...] = ()
    fixes: tuple[ChangedRequest, ...] = ()
    moves: tuple[ChangedRequest, ...] = ()
    """Requests that changed hands without passing or failing because of it."""
    unmeasured: tuple[ChangedRequest, ...] = ()
    shortlisted: tuple[Rate, Rate] = (Rate(), Rate())
    overlaps: tuple[Overlap, ...] = ()
    subjects: tuple[str, ...] = (ROUTER,)
    findings: tuple[Finding, ...] = ()
    """Errors that the base did not have, and case files that cannot be read."""
    notes: tuple[str, ...] = ()

    @property
    def exit_status(self) -> int:
        if self.regressions:
            return 1
        if self.findings:
            return 2
        return 3 if self.unmeasured or not self.cases + self.probes else 0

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
    """What two catalogs are compared on. Each is taught by its own cases, and graded on those of both."""

    base_cases: tuple[Case, ...]
    new_cases: tuple[Case, ...]
    graded: tuple[Case, ...]
    deleted: frozenset[Case]
    folds: dict[str, int]
    unchanged: Diff
    """The result if no request changes hands."""


def diff_routing(base: Router, new: Router, *, parsed_base: ParsedCases | None = None, cache: bool = False) -> Diff:
    """Compare two routers' picks, cross-validated. Skills with no cases are probed with their own text.

    `parsed_base` is what `read_cases` gave for the base, if its files have been edited since. For `cache`, see
    HeldOutRouter.
    """
    both = compare(base.catalog, new.catalog, probe=True, parsed_base=parsed_base)
    base_attempts, base_notes = HeldOutRouter(base, both.base_cases, both.folds, cache=cache).grade(both.graded)
    new_attempts, new_notes = HeldOutRouter(new, both.new_cases, both.folds, cache=cache).grade(both.graded)
    changes: dict[str, list[ChangedRequest]] = {"failed": [], "passed": [], "same": []}
    for case, before, now in zip(both.graded, base_attempts, new_attempts, strict=True):
        if set(before.loaded) != set(now.loaded):
            change = ChangedRequest(case, before.loaded, now.loaded, now.shortlisted, case in both.deleted)
            changes["same" if now.outcome == before.outcome else now.outcome].append(change)
    return dataclasses.replace(
        both.unchanged,
        regressions=tuple(changes["failed"]),
        fixes=tuple(changes["passed"]),
        moves=tuple(changes["same"]),
        shortlisted=(shortlist_rate(base_attempts), shortlist_rate(new_attempts)),
        overlaps=_find_overlaps(new, both.graded, new_attempts),
        notes=(*both.unchanged.notes, *dict.fromkeys(base_notes + new_notes)),
    )


def compare(base: Catalog, new: Catalog, *, probe: bool, parsed_base: ParsedCases | None = None) -> Comparison:
    base_cases, base_findings = parsed_base or read_cases(base)
    new_cases, new_findings = read_cases(new)
    present = {_case_key(case): case for case in new_cases}
    deleted = {_case_key(case): case for case in base_cases if _case_key(case) not in present}
    cases = [*present.values(), *deleted.values()]
    covered = {id for case in cases for id in case.expect}
    probes = []
    for skill in base:
        if probe and skill.id not in covered and skill.id in new and not skill.manual_only:
            # Probes come from the old text, so a skill that now excludes one has given it up on purpose.
            probes += drop_excluded(probes_of(skill), new.get(skill.id))
    # A probe teaches nothing, so no fold of cases is held out for it.
    folds = {case.request: -1 for case in probes} | assign_folds([*base_cases, *new_cases])

    notes = [] if cases or probes else ["Nothing was measured, since there are no cases. Add one with: skillcue learn"]
    errors = _find_new_errors([*base.diagnostics, *base_findings], [*new.diagnostics, *new_findings])
    for finding in (*new_findings, *find_unopened_files(new)):
        if finding in errors or finding.severity == "note":
            continue
        if finding.severity == "error" and finding.code not in _LOCAL_ERRORS:
            errors.append(finding)  # An unread case file hides regressions, however old it is.
        else:
            notes.append(f"{location_of(finding)}: {finding.message}")
    edits = _find_edits(base, new, new_cases)
    unchanged = Diff(edits, len(cases), len(probes), findings=tuple(errors), notes=tuple(notes))
    return Comparison((*base_cases,), (*new_cases,), (*cases, *probes), frozenset(deleted.values()), folds, unchanged)


def with_new_description(catalog: Catalog, id: str, description: str) -> Catalog:
    """The catalog with another description for one skill."""
    id = catalog.get(id).id
    return catalog.with_skills(skill.described_as(description) if skill.id == id else skill for skill in catalog)


def shortlist_rate(attempts: Sequence[Attempt]) -> Rate:
    return Rate.of(attempt.shortlisted for attempt in attempts)


def _case_key(case: Case) -> tuple[object, ...]:
    """What makes two cases the same, wherever they are written."""
    routing = (case.request, case.history, case.expect, case.forbid, case.acceptable, case.none)
    return (*routing, case.reads, case.checks, case.rubric, str(case.arguments))


def _find_edits(base: Catalog, new: Catalog, cases: Sequence[Case]) -> LibraryEdits:
    def triggers(skill: SkillInfo) -> set[str]:
        return {version.trigger for version in (skill, *skill.variants)}

    added = tuple(skill.id for skill in new if skill.id not in base)
    removed = tuple(skill.id for skill in base if skill.id not in new)
    redescribed = tuple(s.id for s in new if s.id in base and triggers(s) != triggers(base.get(s.id)))
    covered = {id for case in cases for id in case.expect}
    untested = tuple(id for id in (*added, *redescribed) if id not in covered)
    before, now = (sum(index_tokens(skill) for skill in catalog if not skill.manual_only) for catalog in (base, new))
    return LibraryEdits(added, removed, redescribed, untested, (before, now))


def _find_new_errors(before: Sequence[Finding], now: Sequence[Finding]) -> list[Finding]:
    """An error is old if the base has the same message for that file, or the same code at a line of an unedited file.

    The message alone would not do, since the skills that it suggests change with the library.
    """

    def keys(error: Finding) -> set[tuple[object, ...]]:
        file = (error.code, *error.path.split("/")[-2:])
        if error.code not in _LOCAL_ERRORS:
            return {(*file, error.message)}
        return {(*file, error.message), (*file, error.line, digest_files([error.path], {}))}

    known = {key for finding in before if finding.severity == "error" for key in keys(finding)}
    return [finding for finding in now if finding.severity == "error" and known.isdisjoint(keys(finding))]


def _find_overlaps(router: Router, cases: Sequence[Case], attempts: Sequence[Attempt]) -> tuple[Overlap, ...]:
    probed = [(case.owner, attempt.loaded) for case, attempt in zip(cases, attempts, strict=True) if case.probe]
    if not probed:
        return ()
    taken = Counter(_pair(id, other) for id, selected in probed if id not in selected for other in selected)
    untaught = router.taught(())
    cosines = {_pair(id, other): cosine for id in dict(probed) for other, cosine in untaught.similar(id, 3)}
    pairs = {*taken, *(pair for pair, cosine in cosines.items() if cosine >= _OVERLAPPING_COSINE)}
    worst_first = sorted(pairs, key=lambda pair: (-taken[pair], -cosines.get(pair, 0), pair))
    return tuple(Overlap(*pair, taken[pair], cosines.get(pair)) for pair in worst_first)


def _pair(first: str, second: str) -> tuple[str, str]:
    return min(first, second), max(first, second)
