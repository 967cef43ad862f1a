"""Stand-in requests for a skill that has no cases, drawn from its own text."""

import re
from collections.abc import Iterator

from skillcue.catalog import Case, SkillInfo, claims, sets_limits, split_exclusions
from skillcue.errors import SkillcueError
from skillcue.routing import terms
from skillcue.support.language import LIST_MARK
from skillcue.support.text import one_line

MOST_PROBES = 8
_LEAST_TERMS, _MOST_TERMS = 2, 60
_EXCLUDED_SHARE = 2 / 3  # "Plain CSV files" excludes "read a CSV file", but not "Excel files".
_LEAD_IN = re.compile(
    r"(?i)^(?:.{0,30}?\b(?:load|use|trigger|activate|invoke)\w*\b.{0,20}?\b(?:when(?:ever)?|for|to|on)\b:?\s*)"
    r"(?:(?:someone|the user|a user|users?|you)\s+(?:\w+\s+)??"
    r"(?:ask|want|need|say|mention|ha)\w*\s+(?:to |for |about )?)?"
    r"|^当?用户|时(?:加载|使用)$"
)
_QUOTED = re.compile(r"""["“]([^"”\n]{6,120})["”]""")
_CLAUSE_END = re.compile(r"[,;:，、；]\s*(?:or |and |或)?|\s+or\s+")
_WHEN_SECTION = re.compile(
    r"(?im)^#+ *(?:when to use|use when|triggers?|example (?:requests|prompts)|使用场景).*\n(?:(?!#).*\n?)*"
)
_ITEM = re.compile(rf"\s*{LIST_MARK}(.+)")


def probes_of(skill: SkillInfo) -> list[Case]:
    """Phrases that the skill quotes, the sentences and clauses of its description, and its "when to use" items."""
    phrases = dict.fromkeys(phrase.strip(" .。！？*`\"'") for phrase in _phrases(skill))
    sized = [phrase for phrase in phrases if _LEAST_TERMS <= len(terms(phrase)) <= _MOST_TERMS]
    probes = [Case(text, expect=(skill.id,), path=skill.path, owner=skill.id, probe=True) for text in sized]
    return not_excluded(probes, skill)[:MOST_PROBES]


def not_excluded(probes: list[Case], skill: SkillInfo) -> list[Case]:
    """The probes whose words are not largely those of something that the skill's description excludes."""
    topics = [exclusion.topic for exclusion in split_exclusions(skill.trigger, skill.name)[1]]
    excluded = [set(terms(clause)) for topic in topics for clause in _CLAUSE_END.split(topic)]

    def is_excluded(asked: set[str]) -> bool:
        return any(len(asked & topic) >= _EXCLUDED_SHARE * min(len(asked), len(topic)) for topic in excluded if topic)

    return [probe for probe in probes if not is_excluded(set(terms(probe.request)))]


def _phrases(skill: SkillInfo) -> Iterator[str]:
    said = [_LEAD_IN.sub("", one_line(claim).rstrip("。")) for claim in claims(skill.trigger, skill.name)]
    yield from _QUOTED.findall(" ".join(said))[: MOST_PROBES // 2]
    yield from said[:2]
    yield from (clause for sentence in said for clause in _CLAUSE_END.split(sentence))
    try:
        section = _WHEN_SECTION.search(skill.read_body())
    except SkillcueError:
        return
    for line in section[0].split("\n") if section else ():
        item = _ITEM.match(line)
        if (not item or line.rstrip(" *_").endswith((":", "："))) and sets_limits(line, skill.name):
            return  # What follows is the list of when not to use it.
        if item:
            yield from claims(item[1], skill.name)[:1]
