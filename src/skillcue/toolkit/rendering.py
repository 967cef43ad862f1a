"""The load tier: the text that a model is given for a skill."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass

from skillcue.catalog import Catalog, SkillInfo, check_lock, shown_files, unmet_requirements
from skillcue.support.text import compact_json, estimate_tokens, one_line, shorten

_PLACEHOLDER = re.compile(
    r"\$?\{\{?(?:this_skill_dir|baseDir|skill_dir)\}\}?|\$\{(?:CLAUDE_)?SKILL_DIR\}|\$(?:CLAUDE_)?SKILL_DIR\b"
    r"|(?P<arguments>\$\{ARGUMENTS\}|\$ARGUMENTS\b(?:\[(?P<position>\d{1,4})\])?)"
)
_COMMAND_AT_LOAD = re.compile(r"(?<!\S)!`[^`\n]+`")
_MAX_LISTED_FILES = 20
_SUB_SKILL_TOKENS = 30


@dataclass(frozen=True)
class RenderedSkill:
    text: str
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class LoadResult:
    """A skill with its dependencies, which come first in `loaded`."""

    loaded: list[str]
    text: str
    tokens: int
    warnings: list[str]


def load_with_dependencies(catalog: Catalog, id: str, arguments: str = "") -> LoadResult:
    """Load a skill outside any conversation, so that its paths are those on disk."""
    order = skills_to_load(catalog, catalog.get(id), arguments)
    rendered = [render(catalog, skill, arguments=arguments) for skill in order]
    text = "\n\n".join(one.text for one in rendered)
    warnings = [line for one in rendered for line in one.warnings]
    return LoadResult([skill.id for skill in order], text, estimate_tokens(text), warnings)


def skills_to_load(catalog: Catalog, wanted: SkillInfo, request: str = "") -> list[SkillInfo]:
    """The skill after its dependencies, each in the language that the settings or else the request call for."""
    order = [catalog.translated(skill, request) for skill in catalog.load_order(catalog.translated(wanted, request))]
    for skill in order:
        check_lock(skill)
    return order


def render(catalog: Catalog, skill: SkillInfo, *, folder: str | None = None, arguments: str = "") -> RenderedSkill:
    """One skill's text. `folder` is where the model finds its files; by default, where they are on disk."""
    warnings = []
    parts = [f"# Skill: {skill.id}"]
    if missing := unmet_requirements(skill, catalog.settings):
        warnings.append(f"`{skill.id}` needs {' and '.join(missing)}, which this machine lacks.")
        parts.append(f"{warnings[-1]} Tell the user so if the task cannot be done without.")
    if skill.kind == "function":
        parts += [skill.trigger, f"This is a function skill. Its arguments: {compact_json(skill.parameters)}"]
        return RenderedSkill("\n\n".join(parts), tuple(warnings))

    folder = folder or str(skill.folder or "")
    body = skill.read_body().strip()
    if (size := estimate_tokens(body)) > (budget := catalog.settings.load_tokens):
        advice = "It was loaded whole. Move detail into files under references/."
        warnings.append(f"The body of `{skill.id}` is about {size:,} tokens, past the budget of {budget:,}. {advice}")
    parts.append(_PLACEHOLDER.sub(lambda match: _fill_placeholder(match, folder, arguments), body))
    if _COMMAND_AT_LOAD.search(body):
        parts.append("The commands written above as !`command` have not been run. Run one if you need its output.")
    parts.append(_file_map(catalog, skill, folder))
    return RenderedSkill("\n\n".join(filter(None, parts)), tuple(warnings))


def _fill_placeholder(match: re.Match[str], folder: str, arguments: str) -> str:
    if not match["arguments"]:
        return folder + "}" * (match[0].count("}") - match[0].count("{"))
    if not match["position"] or not arguments:
        return arguments or "<the user's request>"
    try:
        words = shlex.split(arguments)
    except ValueError:
        words = arguments.split()
    position = int(match["position"])
    return words[position] if position < len(words) else ""


def _file_map(catalog: Catalog, parent: SkillInfo, folder: str) -> str:
    """A few files by name; of many, only the top level."""
    files = [name for name in shown_files(parent.folder) if name.lower() != "skill.md"] if parent.folder else []
    if not files:
        return ""
    if len(files) <= _MAX_LISTED_FILES:
        lines = [f"Files in {folder} (read one only when you need it): {', '.join(files)}"]
    else:
        counts = Counter(name.partition("/")[0] for name in files if "/" in name)
        names = [f"{top}/ ({count:,} files)" for top, count in counts.items()] + [n for n in files if "/" not in n]
        lines = [
            f"{folder} holds {len(files):,} files: {', '.join(_first_few(names))}",
            f'Find a passage with search_skills(query, within="{parent.id}"), or list a folder with read_file.',
        ]
    if any(name.lower().endswith("/skill.md") for name in files):
        inner = catalog.sub_skills(parent)
        folders = {skill.folder for skill in inner}
        outermost = [skill for skill in inner if skill.folder and folders.isdisjoint(skill.folder.parents)]
        listed = [f"- {skill.id}: {shorten(one_line(skill.description), _SUB_SKILL_TOKENS)}" for skill in outermost]
        if listed:
            lines += ["Sub-skills, for load_skill:", *_first_few(listed)]
    return "\n".join(lines)


def _first_few(items: list[str]) -> list[str]:
    more = len(items) - _MAX_LISTED_FILES
    return items if more <= 0 else [*items[:_MAX_LISTED_FILES], f"and {more:,} more"]
