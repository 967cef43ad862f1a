"""Reads the Python packages that a skill lists, in requirements.txt or in its scripts' inline metadata."""

import os
import re

from skillcue.catalog import SkillInfo
from skillcue.errors import UsageError
from skillcue.sandbox.copies import MOST_BYTES, Content
from skillcue.support.files import MEGABYTE, read_bytes, read_text

REQUIREMENTS_FILES = frozenset({"requirements.txt", "scripts/requirements.txt"})
_INLINE = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)+?)# ///[ \t]*$", re.MULTILINE)
_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(\S+)")
Lists = dict[str, tuple[str, ...]]
_by_content: dict[tuple[str, str], tuple[Lists, list[str]]] = {}


def listed_packages(skill: SkillInfo, content: Content) -> tuple[Lists, list[str]]:
    """The requirement lines of each file that has any, and what is wrong with those that cannot be read."""
    folder = os.path.dirname(skill.path)
    if (folder, content.hash) not in _by_content:
        lists: Lists = {}
        faults = []
        for name in sorted(name for name in content.files if name in REQUIREMENTS_FILES or name.endswith(".py")):
            try:
                lines = (
                    _inline(f"{folder}/{name}") if name.endswith(".py") else _requirements(folder, name, content, set())
                )
                lists |= {name: tuple(lines)} if lines else {}
            except UsageError as error:
                faults.append(str(error))
        _by_content[folder, content.hash] = lists, faults
    return _by_content[folder, content.hash]


def packages_for(command: str, skill: SkillInfo, lists: Lists) -> tuple[str, ...]:
    """What a command needs: requirements.txt, and the lists of the scripts that it names.

    Scripts' lists are not merged beforehand, since two scripts may want different versions of one package.
    """
    words = set(re.split(r"""[\s/'";|&()]+""", command)) | ({"skill.py"} if skill.kind == "function" else set())
    names = [name for name in lists if name in REQUIREMENTS_FILES or os.path.basename(name) in words]
    return tuple(dict.fromkeys(line for name in names for line in lists[name]))


def _requirements(folder: str, name: str, content: Content, seen: set[str]) -> list[str]:
    seen.add(name)
    lines: list[str] = []
    for line in read_text(os.path.join(folder, name), MEGABYTE).replace("\\\n", " ").split("\n"):
        line = " ".join(re.sub(r"(^|\s)#.*", "", line).split())
        if include := _INCLUDE.fullmatch(line):
            other = os.path.normpath(os.path.join(os.path.dirname(name), include[1]))
            if other not in content.files:
                raise UsageError(
                    f"{folder}/{name}: `{include[1]}` is not a file of this skill. List its packages here."
                )
            lines += [] if other in seen else _requirements(folder, other, content, seen)
        elif line:
            lines.append(line)
    return lines


def _inline(path: str) -> list[str]:
    if b"# /// script" not in read_bytes(path, MOST_BYTES):
        return []
    if not (block := _INLINE.search(read_text(path))):
        return []
    import tomllib

    try:
        listed = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1])).get("dependencies", [])
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: its `# /// script` block is not valid TOML: {error}.") from error
    if not isinstance(listed, list) or not all(isinstance(line, str) for line in listed):
        raise UsageError(f'{path}: `dependencies` must be a list of texts, such as ["requests"].')
    return [" ".join(line.split()) for line in listed]
