"""What the user should know before a plan is applied: risks, grants, cost, changed files, and routing impact."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from skillcue.catalog import Catalog, DependencyError, SkillInfo, all_files, is_listed, read_enabled
from skillcue.checks.scan import Capabilities, ScanReport, scan_folder
from skillcue.errors import SkillError, UsageError
from skillcue.pool.plans import Plan, as_pool_skill, builtin_skills
from skillcue.pool.records import SHORT_HASH, Pin, read_index
from skillcue.pool.store import skills_in
from skillcue.settings import Settings
from skillcue.support.files import MEGABYTE, read_text

if TYPE_CHECKING:
    from skillcue.routing import Router

_MAX_PROBED_NEIGHBOURS = 20  # Probing every skill of a large library would take minutes.


@dataclass(frozen=True)
class FileChange:
    path: str
    change: Literal["added", "removed", "changed"]
    diff: str


@dataclass(frozen=True)
class MovedRequest:
    """A request that would go to an incoming skill, and no longer to the `victim`."""

    request: str
    victim: str
    probe: bool
    """The request is drawn from the text of a skill that has no cases."""
    intended: bool
    """A case says that the incoming skill should have it."""


@dataclass(frozen=True)
class IncomingSkill:
    pin: Pin
    skill: SkillInfo
    report: ScanReport
    accepted: bool
    grants_asked: list[str]
    index_tokens: int
    takes: list[MovedRequest]
    """The requests that it would take from other skills."""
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
    incoming: list[IncomingSkill]
    warnings: list[str]


def review_plan(
    catalog: Catalog, plan: Plan, router_of: Callable[[Catalog], "Router"], accept: Collection[str] = ()
) -> Review:
    """Scan and measure what a plan brings into a project's catalog. `accept` lists content hashes, or their starts."""
    settings = catalog.settings
    incoming = {pin.name: _pinned_skill(settings, pin) for pin in plan.incoming}
    accepted, accept_warnings = _accepted_hashes(settings, plan, accept)
    leaving = {*incoming, *plan.removing, *(pin.name for pin in plan.disabling)}
    staying = [skill for skill in catalog if not (skill.name in leaving and (skill.locked_hash or skill.builtin))]
    if catalog.only_builtin and incoming:  # The built-in skills stop serving once there is another.
        staying = []
    staying_by_name = {skill.name: skill for skill in staying}
    serving = [skill for skill in incoming.values() if skill.name not in staying_by_name]
    after = catalog.with_skills([*staying, *serving])
    routable = {skill.id for skill in serving if not skill.manual_only}
    moved = _routing_impact(routable, router_of(catalog), router_of(after)) if routable and staying else {}
    reviews = []
    for pin in plan.incoming:
        skill = incoming[pin.name]
        warnings = []
        if other := staying_by_name.get(pin.name):
            warnings.append(f"{other.path or other.id} has the same name, and will serve instead.")
        if (old := plan.lock.get(pin.name)) and old.enabled and old.origin != pin.origin:
            warnings.append(f"It replaces the skill of the same name from {old.source} {old.path}".strip())
        if is_listed(skill, settings.disabled):
            warnings.append("The settings list it under `disabled`, so it stays off until you remove it there.")
        reviews.append(_review_skill(settings, pin, skill, pin.content in accepted, moved.get(skill.id, []), warnings))
    newly_broken = sorted(set(_broken_dependencies(after)) - set(_broken_dependencies(catalog)))
    return Review(plan, reviews, [*newly_broken, *plan.warnings, *accept_warnings])


def _pinned_skill(settings: Settings, pin: Pin) -> SkillInfo:
    next_step = f"Run: skillcue remove {pin.name}"
    if pin.builtin:
        if skill := builtin_skills(settings).get(pin.name):
            return skill
        raise UsageError(f"`{pin.name}` is not built into this release. {next_step}")
    copy = settings.home / as_pool_skill(settings, pin).folder
    skills = skills_in(copy)[0]
    folders = {version.folder for skill in skills for version in (skill, *skill.variants)}
    # A lock file could otherwise bring in a second skill, or one under another name, past the review.
    if [skill.name for skill in skills] != [pin.name] or folders != set(copy.iterdir()):
        raise SkillError(f"What is pinned as `{pin.name}` is not one skill of that name. {next_step}")
    return skills[0]


def _accepted_hashes(settings: Settings, plan: Plan, accept: Collection[str]) -> tuple[set[str], list[str]]:
    """The content hashes that are accepted, now or earlier, and a warning for each word that matches none."""
    accepted = set(read_index(settings).accepted)
    warnings = []
    for word in accept:
        start = word.removeprefix("sha256:")
        if len(start) < SHORT_HASH:
            raise UsageError(f"--accept takes the first {SHORT_HASH} characters of a hash, as the review shows.")
        matches = {pin.content for pin in plan.incoming if pin.content.startswith(f"sha256:{start}")}
        accepted |= matches
        if not matches:
            warnings.append(f"--accept {word} is the hash of nothing that is being enabled.")
    return accepted, warnings


def _review_skill(
    settings: Settings, pin: Pin, skill: SkillInfo, accepted: bool, moved: list[MovedRequest], warnings: list[str]
) -> IncomingSkill:
    from skillcue.sandbox import access_of
    from skillcue.toolkit import index_tokens

    folder = Path(skill.path).parent
    report = scan_folder(folder, skill)
    changes = None
    new_capabilities = Capabilities()
    current = read_enabled(settings).get(pin.name)
    if current and current.folder and current.content_hash != pin.content and not pin.builtin:
        for old in skills_in(settings.home / current.folder)[0]:
            changes = list(_file_changes(settings.home / current.folder, folder.parent))
            new_capabilities = report.capabilities.beyond(scan_folder(Path(old.path).parent, old).capabilities)
    access = access_of(settings, skill)
    warnings = [*warnings, *access.errors]
    asked = access.missing.describe()
    tokens = 0 if skill.manual_only else index_tokens(skill)
    return IncomingSkill(pin, skill, report, accepted, asked, tokens, moved, warnings, changes, new_capabilities)


def _routing_impact(incoming: set[str], before: "Router", after: "Router") -> dict[str, list[MovedRequest]]:
    """The requests that each incoming skill would win: of all cases, cross-validated, and of its neighbours' probes."""
    from skillcue.evals import HeldOutRouter, compare, probes_of

    both = compare(before.catalog, after.catalog, probe=False)
    with_cases = {id for case in both.graded for id in case.expect}
    neighbours = {id for skill_id in incoming for id, _ in after.similar(skill_id, _MAX_PROBED_NEIGHBOURS)}
    probes = [case for id in sorted(neighbours - with_cases - incoming) for case in probes_of(after.catalog.get(id))]
    cases = [*both.graded, *probes]
    folds = {case.request: -1 for case in probes} | both.folds  # A probe is in no fold, so nothing is held out for it.
    routes = HeldOutRouter(after, both.new_cases, folds, cache=False).routes(cases)
    won = {case: route.selected for case, route in zip(cases, routes, strict=True) if incoming & set(route.selected)}
    old_routes = HeldOutRouter(before, both.base_cases, folds, cache=False).routes(list(won))
    moved = defaultdict(list)
    for (case, selected), old in zip(won.items(), old_routes, strict=True):
        losers = [id for id in old.selected if id not in selected]
        for winner in selected:
            if losers and winner in incoming and winner not in old.selected:
                moved[winner].append(MovedRequest(case.request, losers[0], case.probe, winner in case.expect))
    return {id: sorted(requests, key=lambda one: (one.intended, one.probe)) for id, requests in moved.items()}


def _broken_dependencies(catalog: Catalog) -> Iterator[str]:
    for skill in catalog:
        try:
            catalog.load_order(skill)
        except DependencyError as error:
            yield f"`{skill.id}` will not load. {error}"


def _file_changes(old: Path, new: Path) -> Iterator[FileChange]:
    before = set(all_files(old))
    after = set(all_files(new))
    for path in sorted(before | after):
        if path not in after:
            yield FileChange(path, "removed", "")
        elif path not in before:
            yield FileChange(path, "added", _diff("", _display_text(new / path)))
        elif _content(old / path) != _content(new / path):
            yield FileChange(path, "changed", _diff(_display_text(old / path), _display_text(new / path)))


def _content(path: Path) -> Path | bytes:
    return path.readlink() if path.is_symlink() else path.read_bytes()


def _display_text(path: Path) -> str:
    try:
        return f"(a link to {path.readlink()})" if path.is_symlink() else read_text(path, MEGABYTE // 4)
    except UsageError:
        return f"({path.stat().st_size:,} bytes, not shown)"


def _diff(old: str, new: str) -> str:
    return "\n".join(list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=1))[2:])
