"""Finds the parts of a description that say what a skill is not for, and which skill to use instead."""

import re
from dataclasses import dataclass

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!etc\.)(?<!vs\.)\s+|(?<=[。！？])|\n+")
_CLAUSE_START = r"(?:^|(?<=[;,:(—–，；（])|(?<= -)|(?<=--))\s*"
_NAME = r"[`'\"“「/$]?(?P<name>[A-Za-z][\w.:-]*[A-Za-z0-9])[`'\"”」]?"

_NOT_FOR = (
    r"(?:do not|don['’]t|never|should not|must not) (?:be )?(?:use|load|trigger|invoke|call|activate)e?d?"
    r"(?: (?:it|this)(?: skill| tool| function)?)?(?: (?:for|when|if|on|to|as|with|in)\b|(?=:))",
    r"(?:is )?not (?:(?:intended|meant|suitable|designed|used|to be used) )?(?:for|when)\b",
    r"(?:does not|doesn['’]t|cannot|can['’]t) (?:cover|handle|own|support|apply to|do)\b",
    r"(?:skip|avoid)(?: it| this| this skill)? (?:for|when|if)\b",
    r"(?:never for|except for|excludes|refuse and route(?: elsewhere)?(?: for)?)\b|(?:skip|out of scope)(?=:)",
    "不适用于?|不适合|不[要能可应]?用[于来]|请?勿用于|不负责|不处理|不支持|不包[括含]",
)
_SUBJECT = "(?:(?:but|and|it|this|this skill|this tool) |但|[本此该](?:技能|工具))*"
_EXCLUSION = re.compile(rf"{_CLAUSE_START}{_SUBJECT}(?:{'|'.join(_NOT_FOR)})[:：]?|(?<= )but not for\b", re.IGNORECASE)
_RESUMPTION = re.compile(
    r"[;；]\s*(?:only )?(?:use|load)(?: it| this| this skill)?(?: only)? (?:for|when)\b|[，；](?:仅|只)?适?用于",
    re.IGNORECASE,
)
_REFERRAL = re.compile(
    r"(?:\b(?:use|see|prefer|try|load|call|(?:route|defer|go|switch)s?(?: \w+)? to|that is|that['’]s) (?:the )?"
    rf"|(?:请|应|则)(?:使用|改用|用|调用|参见|见)\s*|改用\s*|\((?=[a-z0-9]+[-_][\w-]+\))){_NAME}"
    r"(?: skill| tool| function)?(?: instead)?\s*(?:技能|工具)?\s*(?:\([^()]*\))?(?:[).,;）。，；]+|$| or | and )",
    re.IGNORECASE,
)
_REDIRECTION = re.compile(r"(?:^|(?<=[;(—（]))\s*(?:for|if|to) |^\s*(?=use \S+ (?:instead )?for )", re.IGNORECASE)
_REFERRAL_FIRST = re.compile(
    rf"(?:^|(?<=[;(—]))\s*(?:use|see|prefer) (?:the )?{_NAME}(?: skill| tool)?"
    r"(?P<instead> instead)? for (?P<topic>[^;)]+)",
    re.IGNORECASE,
)
_CHINESE_REDIRECTION = re.compile(r"(?<![^，；（])[^，；（]+(?=，?(?:请|应|则)(?:使用|改用|用|调用|参见)|，?改用)")
_ITSELF = frozenset({"this", "it", "me", "skill", "tool", "function"})
_EDGES = " \t,;:.()—–-，；：。（）、"


@dataclass(frozen=True)
class Boundary:
    topic: str
    """What the skill is not for."""
    instead: str = ""
    """The name given for the skill that is, which the catalog may not hold."""


def split_boundaries(description: str, name: str) -> tuple[str, list[Boundary]]:
    """The description without its boundaries, and those. One that is all boundary stays as it is."""
    kept: list[str] = []
    found: list[Boundary] = []
    for sentence in _SENTENCE_END.split(description):
        rest, boundaries = _split_sentence(sentence, {*_ITSELF, name.lower()})
        kept.append(rest)
        found += [boundary for boundary in boundaries if boundary.topic]
    return " ".join(filter(None, kept)) if found else description, found


def _split_sentence(sentence: str, itself: set[str]) -> tuple[str, list[Boundary]]:
    if exclusion := _EXCLUSION.search(sentence):
        resumed = _RESUMPTION.search(sentence, exclusion.end())
        end = resumed.start() if resumed else len(sentence)
        if sentence[: exclusion.start()].endswith(("(", "（")) and (
            close := re.search("[)）]", sentence[exclusion.end() :])
        ):
            end = exclusion.end() + close.end()
        rest = sentence[: exclusion.start()].rstrip(_EDGES) + sentence[end:]
        return rest, _topics(sentence[exclusion.end() : end], itself)
    first = _REFERRAL_FIRST.search(sentence)
    if first and first["name"].lower() not in itself and (first["instead"] or re.search("[-_]", first["name"])):
        rest = sentence[: first.start()].rstrip(_EDGES) + sentence[first.end() :].lstrip(")")
        return rest, [Boundary(first["topic"].strip(_EDGES), first["name"])]
    if lead := _REDIRECTION.search(sentence) or _CHINESE_REDIRECTION.search(sentence):
        start = lead.end() if lead.re is _REDIRECTION else lead.start()
        boundaries = _topics(sentence[start:], itself)
        if boundaries and boundaries[0].instead:
            return sentence[: lead.start()].rstrip(_EDGES), boundaries
    return sentence, []


def _topics(text: str, itself: set[str]) -> list[Boundary]:
    """Cuts `A (use x), or B (use y)` after each referral."""
    boundaries, start = [], 0
    for referral in _REFERRAL.finditer(text):
        if referral["name"].lower() not in itself:
            boundaries.append(Boundary(_trimmed(text[start : referral.start()]), referral["name"]))
            start = referral.end()
    return [*boundaries, Boundary(_trimmed(text[start:]))]


def _trimmed(topic: str) -> str:
    return re.sub(r"^(?:(?:or|and|nor|for|not) )+", "", topic.strip(_EDGES), flags=re.IGNORECASE)
