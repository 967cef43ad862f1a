"""The system prompt and the tool list, which stay byte-identical through a conversation so that caches hit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from skillcue.catalog import Catalog, SkillInfo, shown_files
from skillcue.functions import ToolDefinition, portable_schema, tool_names
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import tools
from skillcue.toolkit.index import fit, index_line, index_tokens

WHOLE_INDEX_HEAD = (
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
_RENAMED = "Where the skill library names the tool {old}, use {new}.\n"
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
    renamed: dict[str, str] = field(default_factory=dict)
    """The usual name of each standard tool that goes by another here."""

    def tool_for(self, function: SkillInfo) -> str | None:
        """The name of the tool that calls a function skill, if there is one."""
        own = (name for name, id in self.native.items() if id == function.id)
        standard = (tool.name for tool in self.tools if tool.name not in self.native)
        general = (name for name in standard if self.renamed.get(name, name) == tools.CALL_SKILL.name)
        return next(own, None) or next(general, None)

    def beside(self, taken: Collection[str]) -> "Prefix":
        """This prefix for an agent that has tools of its own. They keep their names, and ours give way."""
        clashes = [tool.name for tool in self.tools if tool.name in taken]
        if not clashes:
            return self
        free = tool_names([f"skillcue_{name}" for name in clashes], [*taken, *(tool.name for tool in self.tools)])
        names = dict(zip(clashes, free.values(), strict=True))
        standard = {old: new for old, new in names.items() if old not in self.native}
        note = "".join(_RENAMED.format(old=old, new=new) for old, new in standard.items())
        return replace(
            self,
            prompt=self.prompt + note,
            tools=tuple(replace(tool, name=names.get(tool.name, tool.name)) for tool in self.tools),
            native={names.get(name, name): id for name, id in self.native.items()},
            tokens=self.tokens + estimate_tokens(note),
            renamed=self.renamed | {new: self.renamed.get(old, old) for old, new in standard.items()},
        )

    def with_functions(self, functions: Mapping[str, SkillInfo]) -> "Prefix":
        """This prefix with a tool of the given name for each of some function skills."""
        base = self.beside(functions)
        added = [
            ToolDefinition(name, skill.trigger, portable_schema(skill.parameters or {}))
            for name, skill in functions.items()
        ]
        native = base.native | {name: skill.id for name, skill in functions.items()}
        return replace(base, tools=(*base.tools, *added), native=native)


def prefix_of(catalog: Catalog, *, whole: bool | None = None) -> Prefix:
    """The catalog listed whole if it fits the index budget, and otherwise only its pinned skills."""
    if whole is not None:
        return _whole_prefix(catalog) if whole else _shortlist_prefix(catalog)
    if catalog not in _prefixes:
        _prefixes[catalog] = _whole_prefix(catalog) if _fits(catalog) else _shortlist_prefix(catalog)
    return _prefixes[catalog]


def _fits(catalog: Catalog) -> bool:
    room = catalog.settings.index_tokens - estimate_tokens(WHOLE_INDEX_HEAD)
    for skill in catalog:
        if not skill.manual_only:
            room -= index_tokens(skill)
        if room < 0:
            return False
    return True


def _whole_prefix(catalog: Catalog) -> Prefix:
    shown = [skill for skill in catalog if not skill.manual_only]
    lines = "".join(index_line(skill) for skill in shown if skill.kind == "folder")
    functions = [skill for skill in shown if skill.kind == "function"]
    # A function of the user's program keeps its name. A skill from a folder cannot take a standard tool's.
    reserved = tools.STANDARD_TOOLS.keys() - {skill.id for skill in functions if not skill.path}
    names = tool_names([skill.id for skill in functions], reserved)
    searchable = any(_has_accessory_files(skill) for skill in catalog if skill.kind == "folder")
    has_unlisted_functions = any(skill.kind == "function" and skill.manual_only for skill in catalog)
    prefix = Prefix(
        prompt=WHOLE_INDEX_HEAD + lines if lines else "",
        tools=_standard_tools(catalog.skills, search=searchable, call=has_unlisted_functions),
        whole=True,
        listed={skill.id: skill.digest for skill in shown},
        native={},
        tokens=estimate_tokens(WHOLE_INDEX_HEAD if lines else "") + sum(map(index_tokens, shown)),
    )
    return prefix.with_functions({names[skill.id]: skill for skill in functions})


def _shortlist_prefix(catalog: Catalog) -> Prefix:
    call = any(skill.kind == "function" for skill in catalog)
    prompt = _SHORTLISTED + _FUNCTIONS if call else _SHORTLISTED
    room = int(catalog.settings.index_tokens * _PINNED_SHARE) - estimate_tokens(prompt + _PINNED)
    pinned = fit([skill for skill in catalog if skill.pinned and not skill.manual_only], room)
    if pinned.listed:
        prompt += _PINNED + pinned.text
    return Prefix(
        prompt=prompt,
        tools=_standard_tools(catalog.skills, search=True, call=call),
        whole=False,
        listed={skill.id: skill.digest for skill in pinned.listed},
        native={},
        tokens=estimate_tokens(prompt),
        shortened=pinned.shortened,
        dropped=pinned.dropped,
    )


def _standard_tools(skills: Sequence[SkillInfo], *, search: bool, call: bool) -> tuple[ToolDefinition, ...]:
    folders = any(skill.kind == "folder" for skill in skills)
    has_subtasks = any(skill.fork or skill.model for skill in skills)
    needed = (
        (tools.LOAD_SKILL_WITH_TASK if has_subtasks else tools.LOAD_SKILL, folders or call),
        (tools.SEARCH_SKILLS, search),
        (tools.CALL_SKILL, call),
        (tools.READ_FILE, bool(skills)),  # Function skills need it too, for the rest of an oversized result.
        (tools.WRITE_FILE, folders),
        (tools.EXECUTE_SHELL_COMMAND, folders),
    )
    return tuple(tool for tool, wanted in needed if wanted)


def _has_accessory_files(skill: SkillInfo) -> bool:
    return skill.folder is not None and any(name.lower() != "skill.md" for name in shown_files(skill.folder))
