"""Lints a library: picks the skills, checks each by itself, then against its cases, its past and the others.

The modules with the checks are imported only when a result is not cached, since their patterns are slow to compile.
"""

import dataclasses
import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from skillcue.catalog import (
    Catalog,
    Finding,
    SkillInfo,
    UnknownSkillError,
    UnreadableFileError,
    limits,
    main_file,
    read_cases,
)
from skillcue.checks.cache import ResultsCache, Watched
from skillcue.checks.lint.history import find_untested_changes
from skillcue.checks.lint.rules import RULES, TO_DO, at_lint_level, ignored_codes, make_finding
from skillcue.errors import UsageError
from skillcue.settings import Settings
from skillcue.support import watch
from skillcue.support.cache import digest_of
from skillcue.support.files import read_bytes, read_text
from skillcue.support.text import closest

if TYPE_CHECKING:
    from skillcue.checks.lint.body import LinkResolver
    from skillcue.routing import Router

_PROMPT_FILES = ("AGENTS.md", "CLAUDE.md")
# The catalog's notes that ask nothing of the author.
_HARMLESS = {("note", code) for code in ("copy", "variant", "shadowed", "disabled")}


@dataclasses.dataclass(frozen=True)
class _FileResult:
    """The findings about one SKILL.md or manifest."""

    path: str
    findings: list[Finding]
    ignored: tuple[str, ...] = ()
    """The codes that the skill has switched off for itself."""
    description_line: int = 1


class _CaseCoverage:
    def __init__(self, catalog: Catalog) -> None:
        cases, findings = read_cases(catalog)
        self.findings = [finding for finding in findings if finding.severity != "note"]  # Notes are about other files.
        self.expected: set[str] = set()
        self.forbidden: set[str] = set()
        self.distinguished: set[tuple[str, str]] = set()  # Pairs of which a case expects one and forbids the other.
        for case in cases:
            forbidden = {*case.forbid, *({case.owner} - {"", *case.expect, *case.acceptable})}
            self.expected.update(case.expect)
            self.forbidden.update(forbidden)
            self.distinguished.update((one, other) for one in case.expect for other in forbidden)


def lint(
    catalog: Catalog, within: Sequence[str] | None = None, *, base: str | None = None, router: "Router | None" = None
) -> list[Finding]:
    """The findings about a library, or about the part of it `within` some folders, in order of path and line.

    `base` is the git revision that descriptions are compared with. With a `router`, overlap uses embeddings too.
    """
    ignored = set(catalog.settings.lint_ignore)
    if unknown := sorted(ignored - RULES.keys()):
        hint = f"Did you mean `{close}`?" if (close := closest(unknown[0], RULES)) else "See: skillcue lint --rules"
        raise UsageError(f"`{unknown[0]}` is not a lint rule. {hint}")
    skills = skills_within(catalog, within)
    coverage = _CaseCoverage(catalog)
    with ResultsCache("lint", catalog) as cache:
        results = {result.path: result for result in _check_skills(skills, catalog.settings, cache)}
        overlaps = {} if "overlap" in ignored else _find_overlaps(catalog, coverage, router, cache)

    findings = [at_lint_level(one) for one in catalog.diagnostics if (one.severity, one.code) not in _HARMLESS]
    ignored_in = defaultdict(list)
    for result in results.values():
        findings += result.findings
        for code in result.ignored:
            ignored_in[code].append(os.path.dirname(result.path))
    findings += coverage.findings
    for skill, code, message in _check_library(catalog, skills, coverage, overlaps, base):
        findings.append(make_finding(_place(skill), results[_place(skill)].description_line, code, message))

    if within is not None:
        findings = [one for one in findings if _is_within(one.path, within)]
    findings = [one for one in findings if one.code not in ignored and not _is_within(one.path, ignored_in[one.code])]
    return sorted(dict.fromkeys(findings), key=lambda finding: (finding.path, finding.line))


def _check_library(
    catalog: Catalog, skills: list[SkillInfo], coverage: _CaseCoverage, overlaps: dict[str, str], base: str | None
) -> Iterator[tuple[SkillInfo, str, str]]:
    """The rules that need more than a skill's own files. Yields a skill, a rule's code and a message."""
    for skill in skills:
        if skill.manual_only or catalog.find(skill.id) is not skill:
            continue
        if skill.id not in coverage.expected:
            yield skill, "no-cases", "no case expects this skill. List some real requests in evals/cases.yaml."
        elif skill.id not in coverage.forbidden:
            step = f"Add a request that is near but not its own, with `forbid: {skill.name}`."
            yield skill, "no-negative-cases", f"no case keeps this skill out. {step}"
    for skill in {skill.id: skill for skill in reversed(skills)}.values():  # Translations share an id; the first wins.
        if other := overlaps.get(skill.id):
            step = 'Say what this one is "not for", add a case that tells them apart, or merge them.'
            yield skill, "overlap", f"the description is much like that of `{other}`. {step}"
    if "description-changed" not in catalog.settings.lint_ignore:
        for skill in find_untested_changes(catalog, skills, base):
            step = f"Add the request that called for it, then run: skillcue diff {base or 'HEAD'}"
            yield skill, "description-changed", f"the description has changed, and no case has. {step}"


def _find_overlaps(
    catalog: Catalog, coverage: _CaseCoverage, router: "Router | None", cache: ResultsCache
) -> dict[str, str]:
    skills = [skill for skill in catalog if not skill.manual_only and TO_DO not in skill.description]

    def compute(_: Watched) -> dict[str, str]:
        from skillcue.checks.lint.overlap import find_overlaps

        return find_overlaps(skills, coverage.distinguished, router)

    if router:
        return compute({})
    triggers = "\0".join(f"{skill.id} {skill.trigger}" for skill in skills)
    return cache.get("overlap", digest_of(f"{triggers}{sorted(coverage.distinguished)}"), dict[str, str], compute)


def _check_skills(skills: list[SkillInfo], settings: Settings, cache: ResultsCache) -> Iterator[_FileResult]:
    prompts = {"the system prompt": settings.system_prompt} if settings.system_prompt else {}
    prompts |= {name: read_text(path) for name in _PROMPT_FILES if (path := settings.project / name).is_file()}
    settings_digest = digest_of(f"{settings.load_tokens} {prompts}")
    for skill in skills:
        stamp = f"{skill.text_fingerprint} {skill.pinned} {settings_digest}"
        compute = functools.partial(_check_skill, skill, settings.load_tokens, prompts)
        yield from cache.get(f"skill {_place(skill)}", stamp, list[_FileResult], compute)


def _check_skill(skill: SkillInfo, load_tokens: int, prompts: dict[str, str], watched: Watched) -> list[_FileResult]:
    """Runs the rules that need only a skill's own files, on the skill and then on each of its sub-skills."""
    from skillcue.catalog import all_files, is_private, read_sub_skills
    from skillcue.checks.lint.body import LinkResolver, check_references
    from skillcue.checks.lint.frontmatter import check_description
    from skillcue.checks.lint.runtime import check_access

    if not skill.path:
        return [_FileResult(skill.id, [make_finding(skill.id, *problem) for problem in check_description(skill, 1)])]
    folder = os.path.dirname(skill.path)
    names = [name for name in all_files(folder, watched) if not is_private(name)]
    links = LinkResolver(folder, watched)
    own = _check_main_file(skill, links, load_tokens, prompts)
    own.findings.extend([*check_access(skill, watched), *check_references(skill, names, links)])
    inner_files = [name for name in names if name.lower().endswith("/skill.md")]
    if not inner_files:
        return [own]
    for name in inner_files:
        watch.note(os.path.join(folder, name), watched)
    sub_skills, diagnostics = read_sub_skills(skill)
    own.findings.extend(map(at_lint_level, diagnostics))
    # A sub-skill is never in the index, so it is not chosen by its description.
    unlisted = [dataclasses.replace(sub_skill, manual_only=True) for sub_skill in sub_skills]
    return [own, *(_check_main_file(sub_skill, links, load_tokens, prompts) for sub_skill in unlisted)]


def _check_main_file(skill: SkillInfo, links: "LinkResolver", load_tokens: int, prompts: dict[str, str]) -> _FileResult:
    from skillcue.catalog import frontmatter, split_names
    from skillcue.checks.lint.body import check_body, decode_file
    from skillcue.checks.lint.frontmatter import check_description, check_frontmatter
    from skillcue.checks.lint.runtime import check_function

    watch.note(skill.path, links.watched)
    findings: list[Finding] = []
    try:
        text, problems = decode_file(read_bytes(skill.path, limits.FILE_BYTES))
        if skill.kind == "function":
            line = text.count("\n", 0, max(text.find('"description"'), 0)) + 1
            ignored = split_names(skill.options.get("lint-ignore"))
            findings += check_function(skill, links.watched)
        else:
            document = frontmatter.parse(text)
            line = document.lines.get("description", 1)
            ignored = ignored_codes(document)
            problems += check_frontmatter(skill, text, document)
            problems += check_body(skill, document, links, load_tokens, prompts)
    except (UsageError, UnreadableFileError) as error:
        message = f"it changed, and now {error}."
        return _FileResult(skill.path, [make_finding(skill.path, 1, "unreadable-file", message)])
    problems += check_description(skill, line)
    for code in ignored:
        if code not in RULES:
            message = f"`lint-ignore` names `{code}`, which is no rule. See: skillcue lint --rules"
            problems.append((1, "option-invalid", message))
    if (position := text.find(TO_DO)) >= 0:
        problems.append((text.count("\n", 0, position) + 1, "unfinished", "this is still to be written."))
    findings += [make_finding(skill.path, *problem) for problem in problems]
    return _FileResult(skill.path, findings, ignored, line)


def skills_within(catalog: Catalog, within: Sequence[str] | None) -> list[SkillInfo]:
    """The skills and translations to lint. Those that are shadowed count too: they may serve in a coding agent."""
    skills = (*catalog, *(left.skill for left in catalog.left_out if left.reason == "shadowed"))
    versions = [version for skill in skills for version in (skill, *skill.variants)]
    return [skill for skill in versions if within is None or _is_within(_place(skill), within)]


def _place(skill: SkillInfo) -> str:
    """Where a skill's findings point. A function in the user's program has no file."""
    return skill.path or skill.id


def _is_within(path: str, places: Sequence[str]) -> bool:
    return f"{path}{os.sep}".startswith(tuple(os.path.join(place, "") for place in places))


def library_folders(targets: Sequence[str], settings: Settings) -> tuple[str, ...]:
    """The folders to read, as the `skills` setting. A skill is read with its neighbours, which it may depend on."""
    usual = [Path(os.path.abspath(folder)) for folder in settings.skills or settings.standard_folders]
    places = [_skill_around(target) for target in targets if os.path.exists(target)]
    outside = [place for place in places if not any(map(place.is_relative_to, usual))]
    if not outside:
        return settings.skills
    folders = {_library_around(place, settings.project) for place in outside}
    if settings.skills or len(outside) < len(targets):
        folders.update(filter(Path.is_dir, usual))
    return tuple(str(folder) for folder in sorted(folders) if folders.isdisjoint(folder.parents))


def report_paths(targets: Sequence[str], catalog: Catalog) -> list[str] | None:
    """The folders to report on. By default, all but the pool and the built-in skills, which are not the user's."""
    if not targets:
        skills = (*catalog, *(left.skill for left in catalog.left_out))
        if catalog.settings.skills or not any(skill.locked_folder or skill.builtin for skill in skills):
            return None
        own = [root for root in catalog.roots if Path(root) in catalog.settings.standard_folders]
        return [*own, *catalog.settings.cases, *(skill.id for skill in catalog if not skill.path)]
    return [place for target in targets for place in _places_of_target(target, catalog)]


def _places_of_target(target: str, catalog: Catalog) -> list[str]:
    if os.path.exists(target):
        return [str(_skill_around(target))]
    try:
        skill = catalog.get(target)
    except UnknownSkillError:
        if error := catalog.read_error(target):
            return [os.path.dirname(error.path)]
        if os.sep in target:
            raise UsageError(f"{target} is neither a path nor a skill's id.") from None
        raise
    return [os.path.dirname(version.path) or version.id for version in (skill, *skill.variants)]


def _skill_around(target: str) -> Path:
    """A folder as it is, and for a file the skill that holds it."""
    path = Path(os.path.abspath(target))
    if path.is_dir():
        return path
    return next(filter(_is_skill, path.parents), path.parent)


def _library_around(place: Path, project: Path) -> Path:
    """The parent of a skill that has other skills beside it. A stray folder, such as Downloads, is no library."""
    parent = place.parent
    if not _is_skill(place) or not (parent.name == "skills" or parent.is_relative_to(project)):
        return place
    return parent if any(other != place and _is_skill(other) for other in parent.iterdir()) else place


def _is_skill(folder: Path) -> bool:
    return main_file([path.name for path in folder.glob("*.*")]) is not None
