"""The system prompt and the tool list, which stay byte-identical through a conversation so that caches hit."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from skillcue.catalog import Catalog, Entry
from skillcue.catalog.contents import shown_files
from skillcue.functions import ToolDefinition, tool_names
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import tools
from skillcue.toolkit.index import fit, index_line, index_tokens

_WHOLE = (
    "You have skills: instructions for particular tasks. When a request matches one, even in part, call load_skill "
    "before you answer or act, and follow what it says.\n\nSkills:\n"
)
_SHORTLISTED = (
    "You have a library of skills for particular tasks. Those that may fit are listed after each request. When one "
    "matches, even in part, call load_skill before you answer or act, and follow what it says. If none does and the "
    "task is specialised, try search_skills.\n"
)
_FUNCTIONS = "Run a skill marked (function) with call_skill.\n"
_PINNED = "\nAlways at hand:\n"
_PINNED_SHARE = 0.6  # Of the index budget. The rest is kept for each turn's shortlist.

_prefixes: WeakKeyDictionary[Catalog, "Prefix"] = WeakKeyDictionary()


@dataclass(frozen=True)
class Prefix:
    prompt: str
    tools: tuple[ToolDefinition, ...]
    whole: bool
    """Whether every skill is listed, so that no shortlist is needed."""
    listed: dict[str, str]
    """The digest of each skill that the prompt or the tools show."""
    native: dict[str, str]
    """The id of the function skill behind each tool of its own."""
    tokens: int
    """What the prefix takes of the index budget."""
    shortened: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()


def prefix_of(catalog: Catalog, *, whole: bool | None = None) -> Prefix:
    """The catalog listed whole if it fits the index budget, and otherwise only its pinned skills."""
    if whole is not None:
        return _whole(catalog) if whole else _shortlisted(catalog)
    if catalog not in _prefixes:
        _prefixes[catalog] = _whole(catalog) if _fits(catalog) else _shortlisted(catalog)
    return _prefixes[catalog]


def _fits(catalog: Catalog) -> bool:
    room = catalog.settings.index_tokens - estimate_tokens(_WHOLE)
    for entry in catalog:
        room -= 0 if entry.manual_only else index_tokens(entry)
        if room < 0:
            return False
    return True


def _whole(catalog: Catalog) -> Prefix:
    shown = [entry for entry in catalog if not entry.manual_only]
    lines = "".join(index_line(entry) for entry in shown if entry.kind == "folder")
    functions = [entry for entry in shown if entry.kind == "function"]
    names = tool_names([entry.id for entry in functions], tools.OWN_TOOLS)
    own = [ToolDefinition(names[entry.id], entry.trigger, entry.parameters or {}) for entry in functions]
    searchable = any(_has_accessory_files(entry) for entry in catalog if entry.kind == "folder")
    return Prefix(
        prompt=_WHOLE + lines if lines else "",
        tools=(*_standard_tools(catalog.skills, search=searchable, call=False), *own),
        whole=True,
        listed={entry.id: entry.digest for entry in shown},
        native={name: id for id, name in names.items()},
        tokens=estimate_tokens(_WHOLE if lines else "") + sum(map(index_tokens, shown)),
    )


def _shortlisted(catalog: Catalog) -> Prefix:
    call = any(entry.kind == "function" for entry in catalog)
    prompt = _SHORTLISTED + _FUNCTIONS * call
    room = int(catalog.settings.index_tokens * _PINNED_SHARE) - estimate_tokens(prompt + _PINNED)
    pinned = fit([entry for entry in catalog if entry.pinned and not entry.manual_only], room)
    prompt += _PINNED + pinned.text if pinned.text else ""
    return Prefix(
        prompt=prompt,
        tools=_standard_tools(catalog.skills, search=True, call=call),
        whole=False,
        listed={entry.id: entry.digest for entry in pinned.listed},
        native={},
        tokens=estimate_tokens(prompt),
        shortened=pinned.shortened,
        dropped=pinned.dropped,
    )


def _standard_tools(skills: Sequence[Entry], *, search: bool, call: bool) -> tuple[ToolDefinition, ...]:
    folders = any(entry.kind == "folder" for entry in skills)
    apart = any(entry.fork or entry.model for entry in skills)
    needed = (
        (tools.LOAD_SKILL_WITH_TASK if apart else tools.LOAD_SKILL, folders or call),
        (tools.SEARCH_SKILLS, search),
        (tools.CALL_SKILL, call),
        (tools.READ_FILE, bool(skills)),  # Function skills need it too, for the rest of an oversized result.
        (tools.WRITE_FILE, folders),
        (tools.EXECUTE_SHELL_COMMAND, folders),
    )
    return tuple(tool for tool, wanted in needed if wanted)


def _has_accessory_files(entry: Entry) -> bool:
    return entry.folder is not None and any(name.lower() != "skill.md" for name in shown_files(entry.folder))
