"""Translations of a skill: which folders are one, and which of them suits a request."""

import dataclasses
import re
from collections.abc import Iterable

from skillcue.catalog.skill import SkillInfo
from skillcue.support.language import LANGUAGES_BY_SCRIPT, languages_of

_TAGS = frozenset(
    "af am ar az be bg bn bo bs ca cs cy da de el en eo es et eu fa fi fil fr ga gl gu ha he hi hr hu hy id ig is it "  # noqa: SIM905
    "ja jv ka kk km kn ko ku ky lo lt lv mk ml mn mr ms mt my nb ne nl nn no pa pl ps pt ro ru si sk sl so sq sr sv sw "
    "ta te tg th tk tl tr ug uk ur uz vi xh yi yo yue zh zu".split()
)
_COUNTRIES = {"cn": "zh", "tw": "zh-tw", "jp": "ja", "kr": "ko"}


def split_tag(folder_name: str) -> tuple[str, str]:
    """`weather-zh-CN` gives ("weather", "zh-cn"), and a name with no language tag gives itself and ""."""
    for pattern in (r"(.+)[-_.]([a-z]{2,3})([-_](?:[a-z]{2}|[a-z]{4}|\d{3}))", r"(.+)[-_.]([a-z]{2,3})()"):
        match = re.fullmatch(pattern, folder_name, re.IGNORECASE)
        if match and _is_language(match[2]):
            return match[1], _normalize_tag(match[2]) + _normalize_tag(match[3])
    return folder_name, ""


def in_language(skill: SkillInfo, language: str) -> SkillInfo:
    """The skill in the given language if it has that translation, and otherwise as it is."""
    return _switch_to(_find_translation(skill, language) or skill, skill)


def for_request(skill: SkillInfo, request: str) -> SkillInfo:
    """The translation in the request's script. Among several, the one that shares the most words with it."""
    if not skill.variants:
        return skill
    fitting = [version for tag in languages_of(request) for version in skill.versions if _base(version.language) == tag]
    if not fitting:
        fitting = [version for version in skill.versions if _base(version.language) not in LANGUAGES_BY_SCRIPT]
    if len(fitting) > 1:
        asked = _words(request)
        fitting.sort(key=lambda version: -len(asked & _words(f"{version.trigger} {version.read_body()}")))
    return _switch_to(fitting[0], skill) if fitting else skill


def language_problem(language: str, skills: Iterable[SkillInfo]) -> str:
    """Why the `language` setting picks no translation, or "" if nothing is wrong with it."""
    if not _is_language(language):
        return f"`{language}` is not a language tag, so it picks no translation. Write one such as en, zh or pt-BR."
    translated = [skill for skill in skills if skill.variants]
    tags = {version.language for skill in translated for version in skill.versions}
    is_default = "" in tags and language.lower().startswith("en")
    if translated and not is_default and not any(_find_translation(skill, language) for skill in translated):
        return f"no skill has a translation in `{language}`. Choose from: {', '.join(sorted(filter(None, tags)))}."
    return ""


def _find_translation(skill: SkillInfo, language: str) -> SkillInfo | None:
    """The version of a skill with this language tag, or else with the same language for another region."""
    wanted = _normalize_tag(language)
    near = [version for version in skill.versions if _base(version.language) == _base(wanted)]
    return max(near, key=lambda version: version.language == wanted, default=None)


def _is_language(tag: str) -> bool:
    return _base(_normalize_tag(tag)) in _TAGS


def _normalize_tag(tag: str) -> str:
    tag = tag.strip().lower().replace("_", "-")
    return _COUNTRIES.get(tag, tag)


def _base(tag: str) -> str:
    return tag.partition("-")[0]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+", text.lower()))


def _switch_to(choice: SkillInfo, skill: SkillInfo) -> SkillInfo:
    """One of the skill's versions, with the others as its variants."""
    if choice is skill:
        return skill
    others = (dataclasses.replace(skill, variants=()), *(other for other in skill.variants if other is not choice))
    return dataclasses.replace(choice, variants=others)
