"""The library as it was: in another folder, or at a git revision."""

import dataclasses
import os
from pathlib import Path

from skillcue.catalog import Catalog, SkillInfo
from skillcue.evals.revision import Revision
from skillcue.settings import SETTINGS_FILE, Settings, load_settings

_ROUTING_KEYS = ("rules", "priorities", "pinned", "disabled", "language", "index_tokens", "system_prompt")


def base_catalog(catalog: Catalog, base: str) -> Catalog:
    """The catalog with `base` in place of its own folders. Skills from elsewhere, such as the pool, stay."""
    settings = catalog.settings
    own = [root for root in catalog.roots if settings.skills or Path(root) in settings.standard_folders[:3]]
    if os.path.isdir(folder := os.path.expanduser(base)):
        return Catalog(folder, _from_elsewhere(catalog, own), settings=settings, standard=False)
    revision = Revision.find(base, own[0] if own else os.fspath(settings.project))
    own = [root for root in own if revision.holds(root)]
    wanted = [*own, *map(os.fspath, settings.standard_folders[:3] if not settings.skills else ())]
    beside = [os.path.join(os.path.dirname(root), name) for root in wanted for name in ("evals", ".reach")]
    file = os.fspath(settings.project / SETTINGS_FILE)
    place = revision.export([*wanted, *beside, *settings.cases, file], settings.cache / "revisions")
    cases = tuple(then for path in settings.cases if os.path.exists(then := place(path)))
    then_settings = _settings_then(settings, Path(place(file)).parent) if revision.holds(file) else settings
    return Catalog(
        [folder for root in dict.fromkeys(wanted) if os.path.isdir(folder := place(root))],
        _from_elsewhere(catalog, own),
        settings=dataclasses.replace(then_settings, cases=cases),
        standard=False,
    )


def _from_elsewhere(catalog: Catalog, own: list[str]) -> list[SkillInfo]:
    inside = tuple(os.path.join(root, "") for root in own)
    return [skill for skill in catalog if not skill.path.startswith(inside) and not catalog.only_builtin]


def _settings_then(settings: Settings, project_then: Path) -> Settings:
    """An edit to the project's rules or system prompt is part of the change."""
    then, now = load_settings(project=project_then), load_settings(project=settings.project)
    changed = {key: getattr(then, key) for key in _ROUTING_KEYS if getattr(then, key) != getattr(now, key)}
    return dataclasses.replace(settings, **changed)
