"""Works out which library to read, and which part of it to report on, from the skills and paths that were named."""

import os
from collections.abc import Sequence
from pathlib import Path

from skillcue.catalog import Catalog, UnknownSkillError
from skillcue.errors import UsageError
from skillcue.settings import Settings

_MAIN_FILES = ("SKILL.md", "skill.md", "Skill.md", "manifest.json")


def libraries_of(targets: Sequence[str], settings: Settings) -> tuple[str, ...]:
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


def places_of(targets: Sequence[str], catalog: Catalog) -> list[str] | None:
    """The folders to report on. By default, all but the pool and the built-in skills, which are not the user's."""
    if not targets:
        skills = (*catalog, *(left.entry for left in catalog.left_out))
        if catalog.settings.skills or not any(skill.locked_folder or skill.builtin for skill in skills):
            return None
        own = [root for root in catalog.roots if Path(root) in catalog.settings.standard_folders]
        return [*own, *catalog.settings.cases, *(skill.id for skill in catalog if not skill.path)]
    return [place for target in targets for place in _places(target, catalog)]


def _places(target: str, catalog: Catalog) -> list[str]:
    if os.path.exists(target):
        return [str(_skill_around(target))]
    try:
        skill = catalog.get(target)
    except UnknownSkillError:
        if refusal := catalog.refusal(target):
            return [os.path.dirname(refusal.path)]
        if os.sep in target:
            raise UsageError(f"{target} is neither a path nor a skill's id.") from None
        raise
    return [os.path.dirname(version.path) or version.id for version in (skill, *skill.variants)]


def _skill_around(target: str) -> Path:
    """A folder as it is, and for a file the skill that holds it."""
    path = Path(os.path.abspath(target))
    return path if path.is_dir() else next(filter(_is_skill, path.parents), path.parent)


def _library_around(place: Path, project: Path) -> Path:
    beside = place.parent.name == "skills" or place.parent.is_relative_to(project)
    if _is_skill(place) and beside and any(other != place and _is_skill(other) for other in place.parent.iterdir()):
        return place.parent
    return place


def _is_skill(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in _MAIN_FILES)
