"""What an MCP host's model is told before it has searched: when to search, and what the library covers.

A server never sees the user's request, so it cannot send a shortlist. This text has to make the model ask for one.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from skillcue.catalog import Catalog, SkillInfo
from skillcue.functions import ToolDefinition
from skillcue.routing import split_words, terms, terms_of_word
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import SEARCH_SKILLS, Prefix, fit, prefix_of

# Claude Code cuts a server's instructions, and each tool's description, at 2 KB. That is 538 estimated tokens.
_MOST_TOKENS = 520
_GLIMPSE_TOKENS = 120  # Of topics in the instructions, for a host that shows a tool only once its model asks for it.
_INSTRUCTIONS = (
    "The user's skill library: their own instructions and tools for particular tasks. Before you start on a task, "
    "call search_skills, then load_skill on any that fits, and follow it."
)
_FILES = " Reach a skill's files and scripts with this server's read_file and execute_shell_command, not your own."
_PINNED = "\nLoad these without a search:\n"
_SEARCH = "Find the user's skills for a task: call this first, with the task in a sentence. Or search `within` a skill."
_SAYS_NOTHING = frozenset(
    terms(
        "advanced assistant basic best builder common complete core create expert general get guide guidelines helper "
        "kit list make manager master new overview patterns practices pro quick reference run set simple skill "
        "specialist system tool toolkit use using utils workflow"
    )
)


@dataclass(frozen=True)
class HostIndex:
    instructions: str
    prefix: Prefix
    """Its search tool's description holds the overview, since a host can be told when a tool changes."""


def host_index(catalog: Catalog) -> HostIndex:
    """The instructions and the tools. Together, the instructions and the overview keep to the index budget."""
    prefix, budget = prefix_of(catalog, whole=False), catalog.settings.index_tokens
    shown = [skill for skill in catalog if not skill.manual_only]
    room = min(_MOST_TOKENS, budget // 2)
    text = _INSTRUCTIONS + _FILES * (room > 100 and any(skill.kind == "folder" for skill in shown))
    pinned = fit([skill for skill in shown if skill.pinned], room - estimate_tokens(text + _PINNED) - _GLIMPSE_TOKENS)
    tail = _PINNED + pinned.text if pinned.text else ""
    text += _names_or_topics(shown, min(_GLIMPSE_TOKENS, room - estimate_tokens(text + tail))) + tail

    listed = {skill.id for skill in pinned.listed}
    room = min(_MOST_TOKENS, budget - estimate_tokens(text)) - estimate_tokens(_SEARCH)
    search = _SEARCH + overview([skill for skill in shown if skill.id not in listed], room)
    tools = tuple(_described(tool, search) for tool in prefix.tools)
    return HostIndex(text, replace(prefix, tools=tools, listed={}))


def overview(skills: Sequence[SkillInfo], tokens: int) -> str:
    """As much as fits: every description, else every name, else the words that cover the most names."""
    head = "\nThe skills:\n"
    if skills and len(skills) * 10 < tokens:
        fitted = fit(skills, tokens - estimate_tokens(head))
        if not fitted.dropped:
            return head + fitted.text
    return _names_or_topics(skills, tokens)


def topics(entries: Sequence[SkillInfo]) -> Iterator[str]:
    """The words of skills' names. Each is the one that covers the most skills that no earlier word covers."""
    holders: dict[str, set[int]] = defaultdict(set)
    spelled: dict[str, str] = {}
    for number, skill in enumerate(entries):
        for word in split_words(skill.name):
            for term in terms_of_word(word)[:1] if word.isascii() else (word,):
                if len(word.encode()) > 2 and not word.isdigit() and term not in _SAYS_NOTHING:
                    holders[term].add(number)
                    spelled.setdefault(term, word.lower())
    waiting = [(-len(skills), len(term), term) for term, skills in holders.items()]
    heapq.heapify(waiting)
    covered: set[int] = set()
    while waiting:
        hoped, length, term = heapq.heappop(waiting)
        gain = len(holders[term] - covered)
        if gain < -hoped:
            heapq.heappush(waiting, (-gain, length, term))
        else:
            covered |= holders[term]
            yield spelled[term]


def _names_or_topics(skills: Sequence[SkillInfo], tokens: int) -> str:
    if not skills:
        return ""
    names = f"\nThe skills: {', '.join(skill.id for skill in skills)}"
    if estimate_tokens(names) <= tokens:
        return names
    return _as_many_as_fit(f"\nThere are {len(skills):,} skills, on these subjects and more:", topics(skills), tokens)


def _as_many_as_fit(head: str, items: Iterable[str], tokens: int) -> str:
    text = head
    for item in items:
        if estimate_tokens(longer := f"{text} {item},") > tokens:
            break
        text = longer
    return "" if text == head else text.removesuffix(",")


def _described(tool: ToolDefinition, search: str) -> ToolDefinition:
    return replace(tool, description=search) if tool.name == SEARCH_SKILLS.name else tool
