"""Finds the parts of a description that say what a skill is not for, and which skill to use instead."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from skillcue.support.language import LIST_MARK, sentences

_CLAUSE_START = rf"(?:^(?:{LIST_MARK})?|(?<=[;,:(—–，；（\n])|(?<= -)|(?<=--))[ \t*_#❌]*"
_NAME = r"[`'\"“「/$]?(?P<name>[A-Za-z][\w.:-]*[A-Za-z0-9])[`'\"”」]?"
_LABEL_END = r"(?=[*_]*(?:\s*[:：—–]| - |$))"
_OUT_OF_SCOPE = r"(?:out[ -]of|not in|outside(?: of)?|beyond)(?: the| its| this skill['’]s)?[ -]scope"

_NOT_FOR = (
    r"(?:do not|don['’]t|never|should not|shouldn['’]t|must not) (?:be )?(?:use|load|trigger|invoke|call|activate)e?d?"
    rf"(?: (?:it|this)(?: skill| tool| function)?)?(?: (?:for|when|if|on|to|as|with|in)\b|{_LABEL_END})",
    r"(?:(?:is )?not(?: (?:intended|meant|suitable|suited|designed|appropriate|recommended|used|to be used))?"
    r"|(?:is )?unsuitable) (?:for|when)\b|(?:is )?not (?:intended|meant|designed|applicable) to\b",
    r"(?:does not|doesn['’]t|cannot|can['’]t|will not|won['’]t) (?:cover|handle|own|support|apply to|do)\b",
    r"(?:does not|doesn['’]t) work (?:with|for|on)\b|no support for\b",
    r"(?:skip|avoid)(?: using)?(?: it| this| this skill)? (?:for|when|if)\b",
    r"(?:never for|except for|excludes|^exclude|refuse and route(?: elsewhere)?(?: for)?)\b",
    rf"(?:{_OUT_OF_SCOPE}(?: (?:for|of) this skill| here)?|when not to use(?: it| this skill)?){_LABEL_END}",
    rf"{_OUT_OF_SCOPE} (?:is|are)\b",
    r"(?:skip|excluded|exclusions?|non-goals?|unsupported|not (?:supported|covered)|anti-triggers?)(?=[*_]*:)",
    "不[适適]用[于於]?|不[适適]合|不[要能可应應]?用[于於来來]|[请請]?勿用[于於]|不[负負][责責]|不[处處]理|不支[持援]",
    "不包[括含]|不涉及|(?:范围外|排除)(?=[:：])|(?:不要|请?勿)在(?=[^，。；]+(?:使用|加载|调用|触发))",
)
_SUBJECT = "(?:(?:but|and|also|note that|it|this|this skill|this tool|this function) |[但也]|[本此该](?:技能|工具))*"
_EXCLUSION = re.compile(
    rf"{_CLAUSE_START}{_SUBJECT}(?:{'|'.join(_NOT_FOR)})[*_]*[:：]?[*_]*|(?<= )but not for\b", re.IGNORECASE
)
# The topic comes first, and fills its part of the sentence: "Source builds are out of scope."
_TRAILING_EXCLUSION = re.compile(
    r"(?:^|(?<=[;；]))(?!\s*(?:use|load|when|if|当)\b)(?P<topic>[^;；:]{1,200}?)"
    rf"(?: (?:is|are) (?:{_OUT_OF_SCOPE}|not (?:supported|covered|handled)|unsupported)(?: here| \w+ this skill)?"
    r"|不在[^，。；]{0,8}范围|由其他技能)[^\s;；]{0,4}(?=$|[;；])",
    re.IGNORECASE,
)
# A negation or a comparison at the start of a clause. It may be about method or style, so it names no topic.
_CONTRAST = re.compile(
    rf"{_CLAUSE_START}{_SUBJECT}(?:not|no|nor|never|(?:does|do|is|will|can) ?not|(?:does|do|is|wo|ca)n['’]t)\s"
    r"|\b(?:but not|rather than|instead|unless|except|excluding|other than|not (?:for|when|to|intended|meant))\b"
    r"|而[非不]|除非|不要|其他技能|改用",
    re.IGNORECASE,
)
_RESUMPTION = re.compile(
    r"[;；\n]\s*(?:only )?(?:use|load)(?: it| this| this skill)?(?: only)? (?:for|when)\b|[，；](?:仅|只)?适?用于",
    re.IGNORECASE,
)
_REFERRAL = re.compile(
    r"(?:\b(?:use|see|prefer|try|load|call|(?:route|defer|go|switch)s?(?: \w+)? to|that is|that['’]s) (?:the )?"
    rf"|(?:请|应|则)(?:使用|改用|用|调用|参见|见)\s*|改用\s*|\((?=[a-z0-9]+[-_][\w-]+\))){_NAME}"
    r"(?: skill| tool| function)?(?: instead)?\s*(?:技能|工具)?\s*(?:\([^()]*\))?(?:[).,;）。，；]+|$| or | and )",
    re.IGNORECASE,
)
_REDIRECTION = re.compile(r"(?:^|(?<=[;(—（\n]))\s*(?:for|if|to) |^\s*(?=use \S+ (?:instead )?for )", re.IGNORECASE)
_REFERRAL_FIRST = re.compile(
    rf"(?:^|(?<=[;(—\n]))\s*(?:use|see|prefer|choose) (?:the )?{_NAME}(?: skill| tool)?"
    r"(?P<instead> instead)? for (?P<topic>[^;)]+)",
    re.IGNORECASE,
)
_CHINESE_REDIRECTION = re.compile(r"(?<![^，；（])[^，；（]+(?=，?(?:请|应|则)(?:使用|改用|用|调用|参见)|，?改用)")
_ITSELF = frozenset({"this", "it", "me", "skill", "tool", "function"})
_EDGES = " \t\n,;:.()—–-，；：。（）、"


@dataclass(frozen=True)
class Exclusion:
    topic: str
    """What the skill is not for."""
    instead: str = ""
    """The name given for the skill that is, which the catalog may not hold."""


def split_exclusions(description: str, name: str) -> tuple[str, list[Exclusion]]:
    """The description without its exclusions, and those. `name` is the skill's own, which refers to no other."""
    parts = list(_split_description(description, name))
    found = [exclusion for _, exclusions in parts for exclusion in exclusions if exclusion.topic]
    if not found:
        return description, []
    return " ".join(rest for rest, _ in parts if rest), found


def claims(description: str, name: str) -> list[str]:
    """The sentences that say what the skill is for: each without its exclusion, and cut where a contrast starts."""
    parts = _split_description(description, name)
    starts = (_CONTRAST.split(rest, maxsplit=1)[0].rstrip(_EDGES) for rest, _ in parts)
    return [start for start in starts if start]


def sets_limits(text: str, name: str) -> bool:
    """Whether the text holds an exclusion, the lead-in to a list of them, or a contrast such as "rather than"."""
    return any(exclusions or _CONTRAST.search(rest) for rest, exclusions in _split_description(text, name))


def _split_description(description: str, name: str) -> Iterator[tuple[str, list[Exclusion]]]:
    """For each sentence, what is left of it and its exclusions. A lead-in such as "Not for:" has an empty topic."""
    itself = {*_ITSELF, name.lower()}
    if (opening := _REFERRAL_FIRST.match(description)) and not opening["instead"]:
        itself.add(opening["name"].lower())  # "Use curve_fit for …", as the first words, names the skill's own tool.
    after_lead_in = in_list = False
    for sentence in sentences(description):
        item = re.match(LIST_MARK, sentence)
        in_list = after_lead_in or (in_list and bool(item))
        if in_list:
            rest = ""
            exclusions = _split_topics(sentence[item.end() if item else 0 :], itself)
        else:
            rest, exclusions = _split_sentence(sentence, itself)
            in_list = bool(exclusions and re.search(r"(?:for|when|scope)\W*:\s+- ", sentence, re.IGNORECASE))
        after_lead_in = exclusions == [Exclusion("")] and sentence.rstrip("*_").endswith((":", "："))
        yield rest, exclusions


def _split_sentence(sentence: str, itself: set[str]) -> tuple[str, list[Exclusion]]:
    if exclusion := _EXCLUSION.search(sentence):
        resumed = _RESUMPTION.search(sentence, exclusion.end())
        end = resumed.start() if resumed else len(sentence)
        close = re.search("[)）]", sentence[exclusion.end() :])
        if close and sentence[: exclusion.start()].endswith(("(", "（")):
            end = exclusion.end() + close.end()
        rest = sentence[: exclusion.start()].rstrip(_EDGES) + sentence[end:]
        return rest, _split_topics(sentence[exclusion.end() : end], itself)
    if trailing := _TRAILING_EXCLUSION.search(sentence):
        rest = sentence[: trailing.start()] + sentence[trailing.end() :]
        return rest.strip(_EDGES), [Exclusion(_trim_topic(trailing["topic"]))]
    first = _REFERRAL_FIRST.search(sentence)
    if first and first["name"].lower() not in itself and (first["instead"] or re.search("[-_]", first["name"])):
        rest = sentence[: first.start()].rstrip(_EDGES) + sentence[first.end() :].lstrip(")")
        return rest, [Exclusion(first["topic"].strip(_EDGES), first["name"])]
    if lead := _REDIRECTION.search(sentence) or _CHINESE_REDIRECTION.search(sentence):
        start = lead.end() if lead.re is _REDIRECTION else lead.start()
        exclusions = _split_topics(sentence[start:], itself)
        if exclusions[0].instead:
            return sentence[: lead.start()].rstrip(_EDGES), exclusions
    return sentence, []


def _split_topics(text: str, itself: set[str]) -> list[Exclusion]:
    """Cuts `A (use x), or B (use y)` after each referral."""
    exclusions = []
    start = 0
    for referral in _REFERRAL.finditer(text):
        if referral["name"].lower() not in itself:
            exclusions.append(Exclusion(_trim_topic(text[start : referral.start()]), referral["name"]))
            start = referral.end()
    return [*exclusions, Exclusion(_trim_topic(text[start:]))]


def _trim_topic(topic: str) -> str:
    return re.sub(r"^(?:(?:or|and|nor|for|not) )+", "", topic.strip(_EDGES), flags=re.IGNORECASE)
