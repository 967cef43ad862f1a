"""What the user should know before a plan is applied: risks, grants, cost, changes, and requests that would move."""

import difflib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from skillcue.catalog import Catalog, DependencyError, SkillInfo, all_files, is_listed, read_enabled
from skillcue.checks.scan import Capabilities, ScanReport, scan_folder
from skillcue.errors import SkillError, UsageError
from skillcue.pool.adding import skills_in
from skillcue.pool.choices import builtin_skills
from skillcue.pool.plans import Plan, as_recorded
from skillcue.pool.records import SHORT_HASH, Pin, read_holdings
from skillcue.pool.takes import MovedRequest, takes_of
from skillcue.support.files import MEGABYTE, read_text

if TYPE_CHECKING:
    from skillcue.routing import Router


@dataclass(frozen=True)
class FileChange:
    path: str
    change: Literal["added", "removed", "changed"]
    diff: str


@dataclass(frozen=True)
class IncomingSkill:
    pin: Pin
    entry: SkillInfo
    report: ScanReport
    accepted: bool
    grants_asked: list[str]
    index_tokens: int
    takes: list[MovedRequest]
    warnings: list[str]
    changes: list[FileChange] | None
    """Since the version that the project has. None if it has none."""
    new_capabilities: Capabilities

    @property
    def blocked(self) -> bool:
        return bool(self.report.blocking) and not self.accepted


@dataclass(frozen=True)
class Review:
    plan: Plan
    newcomers: list[IncomingSkill]
    warnings: list[str]


def review_plan(
    catalog: Catalog, plan: Plan, router_of: Callable[[Catalog], "Router"], accept: Collection[str] = ()
) -> Review:
    """Scan and weigh what a plan brings into a project's catalog. `accept` holds content hashes, or their starts."""
    skills = {pin.name: _entry(catalog, pin) for pin in plan.arriving}
    accepted, unmatched = _accepted(catalog, plan, accept)
    gone = {*skills, *plan.removing, *(pin.name for pin in plan.disabling)}
    staying = [e for e in catalog if not (e.name in gone and (e.locked_hash or e.builtin))]
    staying = [e for e in staying if not (catalog.only_builtin and skills)]
    shadowing = {skill.name: skill for skill in staying if skill.name in skills}
    after = catalog.with_skills([*staying, *(skill for name, skill in skills.items() if name not in shadowing)])
    listed = {skill.id for name, skill in skills.items() if name not in shadowing and not skill.manual_only}
    takes = takes_of(listed, router_of(catalog), router_of(after)) if listed and staying else {}
    newcomers = []
    for pin in plan.arriving:
        skill, other = skills[pin.name], shadowing.get(pin.name)
        warnings = [f"{other.path or other.id} has the same name, and will serve instead."] if other else []
        if (old := plan.lock.get(pin.name)) and old.enabled and old.origin != pin.origin:
            warnings.append(f"It replaces the skill of the same name from {old.source} {old.origin[2]}".strip())
        if is_listed(skill, catalog.settings.disabled):
            warnings.append("The settings list it under `disabled`, so it stays off until you remove it there.")
        newcomers.append(_newcomer(catalog, pin, skill, pin.content in accepted, takes.get(skill.id, []), warnings))
    broken = sorted(set(_broken_dependencies(after)) - set(_broken_dependencies(catalog)))
    unused = [f"--accept {word} is the hash of nothing that is being enabled." for word in unmatched]
    return Review(plan, newcomers, [*broken, *plan.warnings, *unused])


def _entry(catalog: Catalog, pin: Pin) -> SkillInfo:
    if pin.builtin:
        if skill := builtin_skills(catalog.settings).get(pin.name):
            return skill
        raise UsageError(f"`{pin.name}` is not built into this release. Run: skillcue remove {pin.name}")
    copy = catalog.settings.home / as_recorded(catalog.settings, pin).folder
    skills = skills_in(copy)[0]
    folders = {version.folder for skill in skills[:1] for version in (skill, *skill.variants)}
    # A lock file could otherwise bring in a second skill, or one under another name, past the review.
    if [skill.name for skill in skills] != [pin.name] or folders != set(copy.iterdir()):
        raise SkillError(
            f"What is pinned as `{pin.name}` is not one skill of that name. Run: skillcue remove {pin.name}"
        )
    return skills[0]


def _accepted(catalog: Catalog, plan: Plan, accept: Collection[str]) -> tuple[set[str], list[str]]:
    """The content hashes that are accepted, and the words that match none."""
    accepted, unmatched = set(read_holdings(catalog.settings).accepted), []
    for word in accept:
        start = word.removeprefix("sha256:")
        if len(start) < SHORT_HASH:
            raise UsageError(
                f"--accept takes the first {SHORT_HASH} characters of a content hash, as the review shows."
            )
        matches = {pin.content for pin in plan.arriving if pin.content.startswith(f"sha256:{start}")}
        accepted |= matches
        if not matches:
            unmatched.append(word)
    return accepted, unmatched


def _newcomer(
    catalog: Catalog, pin: Pin, skill: SkillInfo, accepted: bool, takes: list[MovedRequest], warnings: list[str]
) -> IncomingSkill:
    from skillcue.sandbox import access_of
    from skillcue.toolkit import index_tokens

    settings, report = catalog.settings, _scan(skill)
    access = access_of(settings, skill)
    asked, warnings = access.missing.describe(), [*warnings, *access.faults]
    changes, new = None, Capabilities()
    now = read_enabled(settings).get(pin.name)
    if now and now.folder and now.content_hash != pin.content and not pin.builtin:
        for old in skills_in(settings.home / now.folder)[0]:
            changes = list(_changes(settings.home / now.folder, Path(skill.path).parent.parent))
            new = report.capabilities.beyond(_scan(old).capabilities)
    tokens = 0 if skill.manual_only else index_tokens(skill)
    return IncomingSkill(pin, skill, report, accepted, asked, tokens, takes, warnings, changes, new)


def _scan(skill: SkillInfo) -> ScanReport:
    return scan_folder(Path(skill.path).parent, skill)


def _broken_dependencies(catalog: Catalog) -> Iterator[str]:
    for skill in catalog:
        try:
            catalog.load_order(skill)
        except DependencyError as error:
            yield f"`{skill.id}` will not load. {error}"


def _changes(old: Path, new: Path) -> Iterator[FileChange]:
    before, after = set(all_files(old)), set(all_files(new))
    for path in sorted(before | after):
        if path not in after:
            yield FileChange(path, "removed", "")
        elif path not in before:
            yield FileChange(path, "added", _diff("", _shown(new / path)))
        elif _content(old / path) != _content(new / path):
            yield FileChange(path, "changed", _diff(_shown(old / path), _shown(new / path)))


def _content(path: Path) -> object:
    return path.readlink() if path.is_symlink() else path.read_bytes()


def _shown(path: Path) -> str:
    try:
        return f"(a link to {path.readlink()})" if path.is_symlink() else read_text(path, MEGABYTE // 4)
    except UsageError:
        return f"({path.stat().st_size:,} bytes, not shown)"


def _diff(old: str, new: str) -> str:
    return "\n".join(list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=1))[2:])
