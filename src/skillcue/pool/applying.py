"""Carries out a reviewed plan, and links the enabled skills into the folders that coding agents read.

The project changes in one step: when its record of enabled skills is replaced.
"""

import os
from pathlib import Path

from skillcue.catalog import PoolSkill, enabled_file, in_language, read_enabled, write_enabled
from skillcue.errors import SkillError
from skillcue.pool.plans import Plan, as_pool_skill, builtin_skills, link_folder
from skillcue.pool.records import (
    Pin,
    edit_lock,
    read_index,
    read_link_folders,
    read_lock,
    update_index,
    write_link_folders,
)
from skillcue.pool.review import Review
from skillcue.pool.source import folder_name
from skillcue.pool.store import discard_unused, lock_pool, skills_in
from skillcue.settings import BUILTIN_FOLDER, Settings
from skillcue.support.records import Record, read_record


class _ProjectSkills(Record, frozen=True, kw_only=True):
    """What a purge needs from any project's record of enabled skills."""

    skills: dict[str, PoolSkill]


def apply(settings: Settings, review: Review) -> list[str]:
    """Change the project, unless a finding blocks that. The result names the links that could not be made."""
    if blocked := [skill.pin for skill in review.incoming if skill.blocked]:
        names = ", ".join(f"`{pin.name}`" for pin in blocked)
        options = " ".join(f"--accept {pin.short_hash}" for pin in blocked)
        raise SkillError(
            f"Nothing was changed: the scan blocks {names}. "
            f"If you have read the findings and trust this exact content, run the command again with {options}"
        )
    plan = review.plan
    pins = {pin.name: pin for pin in (*plan.incoming, *plan.repinning, *plan.disabling)}

    def change_lock(lock: dict[str, Pin]) -> dict[str, Pin]:
        new_lock = {name: pin for name, pin in (lock | pins).items() if name not in plan.removing}
        for name in (*pins, *plan.removing):
            if lock.get(name) not in (plan.lock.get(name), new_lock.get(name)):
                raise SkillError(f"Nothing was changed, since another command has just changed `{name}`. Try again.")
        return new_lock

    with lock_pool(settings) as scratch:
        lock = read_lock(settings)
        lock_changes = change_lock(lock) != lock
        enabled = read_enabled(settings)
        merged = enabled | {name: as_pool_skill(settings, pin) for name, pin in pins.items()}
        new_enabled = {name: skill for name, skill in merged.items() if name not in plan.removing}
        accepted = [skill.pin.content for skill in review.incoming if skill.report.blocking]
        used = _content_in_use(settings, new_enabled) if plan.purging else set()
        update_index(settings, add=plan.incoming if plan.updates_index else (), accept=accepted)
        if lock_changes:  # First, so that after a kill the lock file is merely ahead, as it is after a pull.
            edit_lock(settings, change_lock)
        if new_enabled != enabled:
            write_enabled(settings, new_enabled)
        problems = _update_links(settings, plan)
        if plan.purging:
            update_index(settings, remove=plan.purging)
            discard_unused(settings, used | {pin.content for pin in read_index(settings).skills}, scratch)
    return problems


def _content_in_use(settings: Settings, enabled: dict[str, PoolSkill]) -> set[str]:
    """The content hashes of this project's `enabled` skills, and of every other project's."""
    next_step = "Nothing was changed, since that project may use the skill. Delete the file, and try again."
    paths = (settings.home / "projects").glob(f"*/{enabled_file(settings).name}")
    records = [read_record(path, _ProjectSkills, next_step) for path in paths if path != enabled_file(settings)]
    projects = [enabled, *(record.skills for record in records if record)]
    return {skill.content_hash for skills in projects for skill in skills.values()}


def _update_links(settings: Settings, plan: Plan) -> list[str]:
    added = [link_folder(settings, word) for word in plan.link]
    dropped = [link_folder(settings, word) for word in plan.unlink]
    folders = [folder for folder in dict.fromkeys((*read_link_folders(settings), *added)) if folder not in dropped]
    for folder in dropped:
        _set_links(settings, Path(folder), {})
    if added or dropped:
        write_link_folders(settings, folders)
    targets = _link_targets(settings) if folders else {}
    return [problem for folder in folders for problem in _set_links(settings, Path(folder), targets)]


def _link_targets(settings: Settings) -> dict[str, Path]:
    builtin = builtin_skills(settings)
    targets = {}
    for name, recorded in read_enabled(settings).items():
        if not recorded.enabled:
            continue
        for skill in skills_in(settings.home / recorded.folder)[0] if recorded.folder else [builtin.get(name)]:
            if skill and skill.kind == "folder":
                targets[folder_name(name)] = Path(in_language(skill, settings.language or "en").path).parent
    return targets


def _set_links(settings: Settings, folder: Path, targets: dict[str, Path]) -> list[str]:
    """Make our links in a folder match the targets. Whatever else is in the folder is ignored."""

    def is_ours(path: Path) -> bool:
        return path.is_symlink() and any(map(path.readlink().is_relative_to, (settings.home / "pool", BUILTIN_FOLDER)))

    for path in folder.glob("*"):
        if path.name not in targets and is_ours(path):
            path.unlink()
    problems = []
    for name, target in targets.items():
        link = folder / name
        if os.path.lexists(link) and not is_ours(link):
            problems.append(f"{link} is not skillcue's link, so it was skipped. Move it away, then: skillcue sync")
        elif not link.is_symlink() or link.readlink() != target:
            folder.mkdir(parents=True, exist_ok=True)
            draft = folder / ".skillcue-link"
            draft.symlink_to(target, target_is_directory=True)
            draft.replace(link)
    return problems
