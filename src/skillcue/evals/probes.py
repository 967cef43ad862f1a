"""Stand-in requests for a skill that has no cases, drawn from its own text."""

import re
from collections.abc import Iterator

from skillcue.catalog import Entry
from skillcue.catalog.case import Case
from skillcue.errors import SkillcueError
from skillcue.routing.words import terms

MOST_PROBES = 8
_LEAST_TERMS, _MOST_TERMS = 2, 60
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[。！？；\n]")
_BOUNDARY = re.compile(
    r"(?i)\b(?:not (?:for|when|to)|(?:do not|don't|never|not) (?:be )?(?:use|load|trigger)|instead)|不[用适要]"
)
_LEAD_IN = re.compile(
    r"(?i)^(?:.{0,30}?\b(?:load|use|trigger|activate|invoke)\w*\b.{0,20}?\b(?:when(?:ever)?|for|to|on)\b:?\s*)"
    r"(?:(?:someone|the user|a user|users?|you)\s+(?:\w+\s+)??"
    r"(?:ask|want|need|say|mention|ha)\w*\s+(?:to |for |about )?)?"
    r"|^当?用户|时(?:加载|使用)$"
)
_QUOTED = re.compile(r"""["“]([^"”\n]{6,120})["”]""")
_CLAUSE_END = re.compile(r"[,;:，、]\s*(?:or |and |或)?|\s+or\s+")
_WHEN_SECTION = re.compile(
    r"(?im)^#+ *(?:when to use|use when|triggers?|example (?:requests|prompts)|使用场景).*\n((?:[^#].*\n?)*)"
)
_ITEM = re.compile(r"(?m)^\s*(?:[-*]|\d+\.) +(.+)")


def probes_of(entry: Entry) -> list[Case]:
    """Phrases that the skill quotes, the sentences and clauses of its description, and its "when to use" items."""
    phrases = dict.fromkeys(phrase.strip(" .*`\"'") for phrase in _phrases(entry))
    usable = [phrase for phrase in phrases if _LEAST_TERMS <= len(terms(phrase)) <= _MOST_TERMS]
    return [
        Case(text, expect=(entry.id,), path=entry.path, owner=entry.id, probe=True) for text in usable[:MOST_PROBES]
    ]


def _phrases(entry: Entry) -> Iterator[str]:
    sentences = [_LEAD_IN.sub("", text) for text in _SENTENCE_END.split(entry.trigger) if not _BOUNDARY.search(text)]
    yield from _QUOTED.findall(" ".join(sentences))[: MOST_PROBES // 2]
    yield from sentences[:2]
    yield from (clause for sentence in sentences for clause in _CLAUSE_END.split(sentence))
    try:
        section = _WHEN_SECTION.search(entry.read_body())
    except SkillcueError:
        return
    yield from _ITEM.findall(_BOUNDARY.split(section[1])[0] if section else "")
