"""Finds the settings that name a skill, a file or a language which is not there, and so do nothing."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from skillcue.catalog.finding import Finding
from skillcue.catalog.identity import is_listed
from skillcue.catalog.languages import is_language, translation_in
from skillcue.settings import SETTINGS_FILE

if TYPE_CHECKING:
    from skillcue.catalog.catalog import Catalog


def find_unused_settings(catalog: "Catalog") -> Iterator[tuple[str, Finding]]:
    """Each finding, after the key of its setting."""
    settings = catalog.settings
    home_file = os.fspath(settings.home / SETTINGS_FILE)
    for key, name in _named_skills(catalog):
        if cause := _why_unused(catalog, key, name):
            path = settings.origins.get(key, SETTINGS_FILE)
            # The home folder's file serves every project, so a name that resembles none here is probably another's.
            severity = "note" if path == home_file and not catalog.suggestion(name) else "warning"
            yield key, Finding(path, 1, severity, "unknown-skill", f"`{name}` in `{key}` does nothing, since {cause}")
    for file in settings.cases:
        if not os.path.isfile(file):
            message = "it is named in `cases`, but is not a file. Correct the path."
            yield "cases", Finding(file, 1, "warning", "unreadable-file", message)
    if settings.language and (cause := _why_untranslated(catalog, settings.language)):
        path = settings.origins.get("language", SETTINGS_FILE)
        yield "language", Finding(path, 1, "warning", "option-invalid", cause)


def _named_skills(catalog: "Catalog") -> list[tuple[str, str]]:
    settings = catalog.settings
    named = [(key, name) for key in ("pinned", "disabled", "priorities") for name in getattr(settings, key)]
    return list(dict.fromkeys([*named, *(("rules", rule.skill) for rule in settings.rules)]))


def _why_unused(catalog: "Catalog", key: str, name: str) -> str:
    if skills := [catalog.get(name)] if name in catalog else catalog.named(name):
        manual = key == "pinned" and all(skill.manual_only for skill in skills)
        return "that skill is manual, and is never offered to the model. Unpin it." if manual else ""
    if any(is_listed(left.entry, [name]) for left in catalog.left_out):
        return "it is disabled. Unpin it, or enable it." if key == "pinned" else ""
    if catalog.refusal(name):  # That error says more.
        return ""
    return f"no skill has that name.{catalog.suggestion(name) or ' See: skillcue list'}"


def _why_untranslated(catalog: "Catalog", language: str) -> str:
    if not is_language(language):
        return f"`{language}` is not a language tag, so it picks no translation. Write one such as en, zh or pt-BR."
    translated = [skill for skill in catalog if skill.variants]
    tags = {version.language for skill in translated for version in (skill, *skill.variants)}
    is_default = "" in tags and language.lower().startswith("en")
    if translated and not is_default and not any(translation_in(skill, language) for skill in translated):
        return f"no skill has a translation in `{language}`. Choose from: {', '.join(sorted(filter(None, tags)))}."
    return ""
