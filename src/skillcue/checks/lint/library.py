"""Lints a library: each skill by itself, and then the skills against their cases, their past and each other."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from skillcue.catalog import Catalog, Finding, SkillInfo
from skillcue.checks.cache import ResultsCache, Watched
from skillcue.checks.lint.coverage import Coverage, coverage_of
from skillcue.checks.lint.history import changed_without_cases
from skillcue.checks.lint.inspection import Inspection, Standards, standards_of
from skillcue.checks.lint.rules import RULES, TO_DO, as_lint, found
from skillcue.errors import UsageError
from skillcue.support.cache import digest_of

if TYPE_CHECKING:
    from skillcue.routing import Router


def lint(
    catalog: Catalog,
    within: Sequence[str] | None = None,
    *,
    base: str | None = None,
    router: "Router | None" = None,
) -> list[Finding]:
    """The findings about a library, or about the part of it `within` some folders, in order of path and line.

    `base` is the git revision that descriptions are compared with. With a `router`, overlap is judged by meaning too.
    """
    ignored = _known(set(catalog.settings.lint_ignore))
    skills = skills_within(catalog, within)
    standards = standards_of(catalog.settings)
    findings = [as_lint(diagnostic) for diagnostic in catalog.diagnostics if _needs_action(diagnostic)]
    coverage = coverage_of(catalog)
    with ResultsCache("lint", catalog) as memory:
        inspections = {part.path: part for skill in skills for part in _inspect(skill, standards, memory)}
        overlaps = {} if "overlap" in ignored else _overlaps(catalog, coverage, router, memory)
    findings += [finding for inspection in inspections.values() for finding in inspection.findings]
    findings += coverage.findings
    remarks = [*_case_remarks(catalog, skills, coverage), *_overlap_remarks(skills, overlaps)]
    if "description-changed" not in ignored:
        remarks += _history_remarks(catalog, skills, base)
    findings += [found(_place(e), inspections[_place(e)].description_line, code, text) for e, code, text in remarks]
    if within is not None:
        findings = [finding for finding in findings if _is_within(finding.path, within)]
    kept = _not_switched_off(findings, ignored, inspections.values())
    return sorted(dict.fromkeys(kept), key=lambda finding: (finding.path, finding.line))


def skills_within(catalog: Catalog, within: Sequence[str] | None) -> list[SkillInfo]:
    """The skills and translations to lint. Those that are shadowed count too: they may serve in another host."""
    skills = (*catalog, *(left.entry for left in catalog.left_out if left.reason == "shadowed"))
    versions = [version for skill in skills for version in (skill, *skill.variants)]
    return [skill for skill in versions if within is None or _is_within(_place(skill), within)]


def _place(skill: SkillInfo) -> str:
    return skill.path or skill.id


def _is_within(path: str, places: Sequence[str]) -> bool:
    return f"{path}{os.sep}".startswith(tuple(os.path.join(place, "") for place in places))


def _known(codes: set[str]) -> set[str]:
    if unknown := sorted(codes - RULES.keys()):
        import difflib

        close = difflib.get_close_matches(unknown[0], RULES, n=1)
        hint = f"Did you mean `{close[0]}`?" if close else "See: skillcue lint --rules"
        raise UsageError(f"`{unknown[0]}` is not a lint rule. {hint}")
    return codes


def _needs_action(diagnostic: Finding) -> bool:
    return not diagnostic.message.endswith("Nothing needs doing.") and diagnostic.code != "disabled"


def _inspect(skill: SkillInfo, standards: Standards, memory: ResultsCache) -> list[Inspection]:
    def work(watched: Watched) -> list[Inspection]:
        from skillcue.checks.lint.skill import inspect

        return inspect(skill, standards, watched)

    stamp = f"{skill.text_fingerprint} {skill.pinned} {standards.digest}"
    return memory.recall(f"skill {_place(skill)}", stamp, list[Inspection], work)


def _overlaps(catalog: Catalog, coverage: Coverage, router: "Router | None", memory: ResultsCache) -> dict[str, str]:
    skills = [skill for skill in catalog if not skill.manual_only and TO_DO not in skill.description]

    def work(_: Watched) -> dict[str, str]:
        from skillcue.checks.lint import overlap

        pairs = [*overlap.alike_in_words(skills), *(overlap.alike_in_meaning(skills, router) if router else ())]
        return overlap.without_boundary(pairs, skills, coverage.boundaries)

    if router:
        return work({})
    stamp = digest_of("\0".join(f"{skill.id} {skill.trigger}" for skill in skills) + str(sorted(coverage.boundaries)))
    return memory.recall("overlap", stamp, dict[str, str], work)


def _case_remarks(
    catalog: Catalog, skills: list[SkillInfo], coverage: Coverage
) -> Iterator[tuple[SkillInfo, str, str]]:
    for skill in skills:
        if skill.manual_only or catalog.find(skill.id) is not skill:
            continue
        if skill.id not in coverage.positive:
            yield skill, "no-cases", "no case expects this skill. List some real requests in evals/cases.yaml."
        elif skill.id not in coverage.negative:
            step = f"Add a request that is near but not its own, with `forbid: {skill.name}`."
            yield skill, "no-negative-cases", f"no case keeps this skill out. {step}"


def _overlap_remarks(skills: list[SkillInfo], overlaps: dict[str, str]) -> Iterator[tuple[SkillInfo, str, str]]:
    for skill in {skill.id: skill for skill in reversed(skills)}.values():
        if other := overlaps.get(skill.id):
            step = 'Say what this one is "not for", add a case that tells them apart, or merge them.'
            yield skill, "overlap", f"the description is much like that of `{other}`. {step}"


def _history_remarks(
    catalog: Catalog, skills: list[SkillInfo], base: str | None
) -> Iterator[tuple[SkillInfo, str, str]]:
    for skill in changed_without_cases(catalog, skills, base):
        step = f"Add the request that called for it, then run: skillcue diff {base or 'HEAD'}"
        yield skill, "description-changed", f"the description has changed, and no case has. {step}"


def _not_switched_off(findings: list[Finding], ignored: set[str], parts: Iterable[Inspection]) -> Iterator[Finding]:
    by_code: dict[str, list[str]] = {}
    for part in parts:
        for code in part.ignored:
            by_code.setdefault(code, []).append(os.path.dirname(part.path))
    for finding in findings:
        if finding.code not in ignored and not _is_within(finding.path, by_code.get(finding.code, ())):
            yield finding
