"""Translations of a skill: which folders are one, and which of them suits a request."""

import dataclasses
import re

from skillcue.catalog.skill import SkillInfo

_TAGS = frozenset(
    "af am ar az be bg bn bo bs ca cs cy da de el en eo es et eu fa fi fil fr ga gl gu ha he hi hr hu hy id ig is it "  # noqa: SIM905
    "ja jv ka kk km kn ko ku ky lo lt lv mk ml mn mr ms mt my nb ne nl nn no pa pl ps pt ro ru si sk sl so sq sr sv sw "
    "ta te tg th tk tl tr ug uk ur uz vi xh yi yo yue zh zu".split()
)
_COUNTRIES = {"cn": "zh", "tw": "zh-tw", "jp": "ja", "kr": "ko"}
_SCRIPTS = (  # Kana comes before Han, which Japanese uses too.
    ("[\u3040-\u30ff]", ("ja",)),
    ("[\uac00-\ud7af]", ("ko",)),
    ("[\u4e00-\u9fff]", ("zh", "yue", "ja")),
    ("[\u0400-\u04ff]", ("ru", "uk", "bg", "sr", "be", "kk", "mk")),
    ("[\u0600-\u06ff]", ("ar", "fa", "ur")),
    ("[\u0590-\u05ff]", ("he",)),
    ("[\u0e00-\u0e7f]", ("th",)),
    ("[\u0900-\u097f]", ("hi", "mr", "ne")),
    ("[\u0370-\u03ff]", ("el",)),
)


def split_tag(folder_name: str) -> tuple[str, str]:
    """`weather-zh-CN` gives ("weather", "zh-cn"), and a name with no language tag gives itself and ""."""
    for pattern in (r"(.+)[-_.]([a-z]{2,3})([-_](?:[a-z]{2}|[a-z]{4}|\d{3}))", r"(.+)[-_.]([a-z]{2,3})()"):
        if match := re.fullmatch(pattern, folder_name, re.IGNORECASE):
            tag, region = match[2].lower(), match[3].lower().replace("_", "-")
            if tag in _TAGS or tag in _COUNTRIES:
                return match[1], _COUNTRIES.get(tag, tag) + region
    return folder_name, ""


def is_language(tag: str) -> bool:
    return _usual_tag(tag).partition("-")[0] in _TAGS


def translation_in(skill: SkillInfo, language: str) -> SkillInfo | None:
    """The version of a skill with this language tag, or else with the same language for another region."""
    wanted = _usual_tag(language)
    choices = (skill, *skill.variants)
    exact = [choice for choice in choices if choice.language == wanted]
    near = [choice for choice in choices if _base(choice) == wanted.partition("-")[0]]
    return next(iter(exact or near), None)


def in_language(skill: SkillInfo, language: str) -> SkillInfo:
    """The skill in the given language if it has that translation, and otherwise as it is."""
    return _led_by(translation_in(skill, language) or skill, skill)


def for_request(skill: SkillInfo, request: str) -> SkillInfo:
    """The translation in the request's script. Among several, the one that shares the most words with it."""
    if not skill.variants:
        return skill
    choices = [skill, *skill.variants]
    tags = next((tags for script, tags in _SCRIPTS if re.search(script, request)), ())
    other_scripts = {tag for _, tags in _SCRIPTS for tag in tags}
    fitting = [choice for tag in tags for choice in choices if _base(choice) == tag]
    fitting = fitting or [choice for choice in choices if _base(choice) not in other_scripts] or [skill]
    if len(fitting) > 1:
        asked = _words(request)
        fitting.sort(key=lambda choice: -len(asked & _words(f"{choice.trigger} {choice.read_body()}")))
    return _led_by(fitting[0], skill)


def _usual_tag(tag: str) -> str:
    tag = tag.strip().lower().replace("_", "-")
    return _COUNTRIES.get(tag, tag)


def _base(skill: SkillInfo) -> str:
    return skill.language.partition("-")[0]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+", text.lower()))


def _led_by(choice: SkillInfo, skill: SkillInfo) -> SkillInfo:
    if choice is skill:
        return skill
    others = (dataclasses.replace(skill, variants=()), *(other for other in skill.variants if other is not choice))
    return dataclasses.replace(choice, variants=others)
