"""What an MCP client's model is told before it has searched: when to search, and what the library covers.

A server never sees the user's request, so it cannot send a shortlist. This text has to make the model ask for one.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from skillcue.catalog import Catalog, SkillInfo
from skillcue.routing import split_words, terms, terms_of_word
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import SEARCH_SKILLS, Prefix, fit, prefix_of

# Claude Code cuts a server's instructions, and each tool's description, at 2 KB. That is 538 estimated tokens.
_MAX_TOKENS = 520
_TOPIC_TOKENS = 120  # Of topics in the instructions, for a client that shows a tool only once its model asks for it.
_INSTRUCTIONS = (
    "The user's skill library: their own instructions and tools for particular tasks. Before you start on a task, "
    "call search_skills, then load_skill on any that fits, and follow it."
)
_FILES = " Reach a skill's files and scripts with this server's read_file and execute_shell_command, not your own."
_PINNED = "\nLoad these without a search:\n"
_SEARCH = "Find the user's skills for a task: call this first, with the task in a sentence. Or search `within` a skill."
_GENERIC_TERMS = frozenset(
    terms(
        "advanced assistant basic best builder common complete core create expert general get guide guidelines helper "
        "kit list make manager master new overview patterns practices pro quick reference run set simple skill "
        "specialist system tool toolkit use using utils workflow"
    )
)


@dataclass(frozen=True)
class McpIndex:
    instructions: str
    prefix: Prefix
    """Its search tool's description has the overview, since a client can be told when a tool changes."""


def build_index(catalog: Catalog) -> McpIndex:
    """The instructions and the tools. Together, the instructions and the overview keep to the index budget."""
    budget = catalog.settings.index_tokens
    shown = [skill for skill in catalog if not skill.manual_only]

    room = min(_MAX_TOKENS, budget // 2)
    text = _INSTRUCTIONS
    if room > 100 and any(skill.kind == "folder" for skill in shown):
        text += _FILES
    pinned = fit([skill for skill in shown if skill.pinned], room - estimate_tokens(text + _PINNED) - _TOPIC_TOKENS)
    tail = _PINNED + pinned.text if pinned.text else ""
    text += _names_or_topics(shown, min(_TOPIC_TOKENS, room - estimate_tokens(text + tail))) + tail

    listed = {skill.id for skill in pinned.listed}
    room = min(_MAX_TOKENS, budget - estimate_tokens(text)) - estimate_tokens(_SEARCH)
    search = _SEARCH + _overview([skill for skill in shown if skill.id not in listed], room)
    prefix = prefix_of(catalog, whole=False)
    tools = [replace(tool, description=search) if tool.name == SEARCH_SKILLS.name else tool for tool in prefix.tools]
    return McpIndex(text, replace(prefix, tools=tuple(tools), listed={}))


def _overview(skills: Sequence[SkillInfo], tokens: int) -> str:
    """As much as fits: every description, else every name, else the words that cover the most names."""
    head = "\nThe skills:\n"
    if skills and len(skills) * 10 < tokens:
        fitted = fit(skills, tokens - estimate_tokens(head))
        if not fitted.dropped:
            return head + fitted.text
    return _names_or_topics(skills, tokens)


def _topics(skills: Sequence[SkillInfo]) -> Iterator[str]:
    """The words of skills' names. Each is the one that covers the most skills that no earlier word covers."""
    skills_with: dict[str, set[int]] = defaultdict(set)
    spellings: dict[str, str] = {}
    for number, skill in enumerate(skills):
        for word in split_words(skill.name):
            for term in terms_of_word(word)[:1] if word.isascii() else (word,):
                if len(word.encode()) > 2 and not word.isdigit() and term not in _GENERIC_TERMS:
                    skills_with[term].add(number)
                    spellings.setdefault(term, word.lower())
    # Greedy set cover. A word's gain only ever falls, so it is recomputed only when the word comes to the top.
    heap = [(-len(numbers), len(term), term) for term, numbers in skills_with.items()]
    heapq.heapify(heap)
    covered: set[int] = set()
    while heap:
        priority, length, term = heapq.heappop(heap)
        gain = len(skills_with[term] - covered)
        if gain < -priority:
            heapq.heappush(heap, (-gain, length, term))
        else:
            covered |= skills_with[term]
            yield spellings[term]


def _names_or_topics(skills: Sequence[SkillInfo], tokens: int) -> str:
    if not skills:
        return ""
    names = f"\nThe skills: {', '.join(skill.id for skill in skills)}"
    if estimate_tokens(names) <= tokens:
        return names
    head = text = f"\nThere are {len(skills):,} skills, on these subjects and more:"
    for topic in _topics(skills):
        longer = f"{text} {topic},"
        if estimate_tokens(longer) > tokens:
            break
        text = longer
    return "" if text == head else text.removesuffix(",")
