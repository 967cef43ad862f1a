"""Finds the skills that a request names outright."""

import re
from dataclasses import dataclass

from skillcue.catalog import Catalog, SkillInfo

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.:-]*[A-Za-z0-9]"
_SLASH = re.compile(r"\s*[/／](\S+)\s*(.*)", re.DOTALL)
_MENTION = re.compile(rf"(?<![A-Za-z0-9_./-])(?P<sign>[/$@]?)(?P<name>{_NAME})(?![A-Za-z0-9_/-])")
_QUOTES = "`'\"“”‘’「」* "
_BEFORE_SKILL = re.compile(r"(?:\b(?:the|use|using|run|load|call|with) skill|\bskill:|技能:?)$", re.IGNORECASE)
_AFTER_SKILL = re.compile(r"skill\b|(?:这个)?技能", re.IGNORECASE)
_VERB = re.compile(r"(?:\b(?:use|using|run|load|call|invoke|with|via|try|ask)(?: the)?|用|调用|运行)$", re.IGNORECASE)
_DONE = re.compile(r"\b(?:finished|used|ran|after|already|(?:I|we) just)\b[^.!?]*$|(?:已经|刚)[^。，]*$", re.IGNORECASE)
_STATEMENT = re.compile(r"(?:skill )?(?:is|was|has|had|keeps|says|said)\b", re.IGNORECASE)
_REFUSAL = re.compile(
    r"(?:\b(?:not|never|without|instead of|rather than|except|avoid|skip|no)|n['’]t|不要?|别|勿)"
    r"\W*(?:(?:use|using|run|load|call|invoke|with|the|skill)\W*|使用|调用|用)*$",
    re.IGNORECASE,
)
_COINED = re.compile("[A-Za-z0-9][-_.:][A-Za-z0-9]|[a-z][A-Z]")
_CONTEXT = 60


@dataclass(frozen=True)
class Mentions:
    """The ids of the skills whose names stand in a request."""

    asked: list[str]
    """As in "use the pdf skill"."""
    mentioned: list[str]
    """As in "I just finished pdf-tools; what next?"."""
    refused: list[str]
    """As in "without pdf-tools"."""


def commanded(request: str, catalog: Catalog) -> tuple[SkillInfo, str] | None:
    """The skill of a request that starts with `/name`, and the text after it."""
    if not (match := _SLASH.match(request)):
        return None
    plain = re.match(_NAME, match[1])  # Chinese puts no space after the name.
    if not (skill := catalog.find(match[1].rstrip(",:.!?"))) and plain and not match[1][plain.end() :].isascii():
        skill = catalog.find(plain[0])
        return (skill, request[match.start(1) + plain.end() :].strip()) if skill and skill.user_invocable else None
    return (skill, match[2].strip()) if skill and skill.user_invocable else None


def mentions(request: str, catalog: Catalog) -> Mentions:
    """A name that is an ordinary word, such as `pdf`, counts only where it is called a skill or follows `$` or `@`."""
    asked: list[str] = []
    mentioned: list[str] = []
    refused: list[str] = []
    for match in _MENTION.finditer(request):
        ids = [skill.id for skill in catalog.named(match["name"]) if not skill.manual_only]
        if not ids:
            continue
        before = request[max(match.start() - _CONTEXT, 0) : match.start()].rstrip(_QUOTES)
        after = request[match.end() : match.end() + _CONTEXT].lstrip(_QUOTES)
        coined = _COINED.search(match["name"])
        called = match["sign"] in ("$", "@") or _BEFORE_SKILL.search(before) or _AFTER_SKILL.match(after)
        addressed = called or (coined and (not before or _VERB.search(before)))
        if (called or coined) and _REFUSAL.search(before):
            refused += ids
        elif len(ids) == 1 and addressed and not _DONE.search(before) and not _STATEMENT.match(after):
            asked += ids
        elif called or coined:
            mentioned += ids
    return Mentions(list(dict.fromkeys(asked)), mentioned, refused)
