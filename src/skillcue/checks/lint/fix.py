"""Safe repairs: each writes down, in strict YAML, what the catalog already reads from a faulty frontmatter.

A repair touches only its own lines, and is dropped unless the skill then reads exactly as it did before.
"""

import dataclasses
import functools
import os
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from skillcue.catalog import (
    KEY,
    VALID_NAME,
    Finding,
    Repair,
    UnreadableFileError,
    frontmatter,
    indent_of,
    key_lines,
    quoted,
    read_skill,
    with_value,
)
from skillcue.checks.lint.fields import ignored_codes, odd_delimiters
from skillcue.checks.lint.rules import FIXABLE, is_fixable
from skillcue.errors import UsageError
from skillcue.settings import Settings
from skillcue.support.editing import Edit, plan_edit

_MOST_REPAIRS = 200


def plan_fixes(
    findings: Iterable[Finding], settings: Settings, named: Sequence[str] = ()
) -> tuple[list[Edit], list[str]]:
    """The edits that repair the findings' files, and why any file is left alone. Nothing is written.

    Files outside the project are repaired only in the folders that the user has `named`. One repair can bring another
    fault to light, so all are tried but those for rules that are switched off.
    """
    codes = set(FIXABLE) - set(settings.lint_ignore)
    edits, refusals = [], []
    for path in dict.fromkeys(finding.path for finding in findings if is_fixable(finding)):
        try:
            _check_reach(Path(path), settings, named)
            edits.append(plan_edit(path, functools.partial(repaired, path, codes=codes)))
        except UsageError as error:
            refusals.append(str(error))
    return [edit for edit in edits if edit.after != edit.before], refusals


def _check_reach(path: Path, settings: Settings, named: Sequence[str]) -> None:
    """A link that leads out of the project is followed only for a skill that is named itself."""
    real, project = path.resolve(), settings.project.resolve()
    if real.is_relative_to((settings.home / "pool").resolve()):
        raise UsageError(f"{path}: it is locked in the pool. Repair it at its source.")
    around = [place for place in (Path(os.path.abspath(name)) for name in named) if path.is_relative_to(place)]
    if any(place == path.parent or not place.resolve().is_relative_to(project) for place in around):
        return
    is_personal = any(map(path.is_relative_to, settings.standard_folders[3:]))  # The project may be the home folder.
    if not real.is_relative_to(project) or (is_personal and not around):
        raise UsageError(f"{path}: it is not one of this project's files. Name it to repair it.")


def repaired(path: str, text: str, codes: Iterable[str] = FIXABLE) -> str:
    """A SKILL.md's text after its repairs."""
    reading = _reading(path, text)
    if reading is None:
        return text
    wanted = set(codes) - set(ignored_codes(frontmatter.parse(text)))
    for _ in range(_MOST_REPAIRS):
        attempts = (new for new in _attempts(path, text, wanted) if new != text)
        if (better := next((new for new in attempts if _reading(path, new) == reading), None)) is None:
            break
        text = better
    return text


def _reading(path: str, text: str) -> object:
    try:
        skill, document = read_skill(path, text)[0], frontmatter.parse(text)
    except UnreadableFileError:
        return None
    fields = _trimmed(document.fields | {"name": skill.name})
    return dataclasses.replace(skill, digest="", depends_line=0), fields, document.body.strip()


def _trimmed(value: Any) -> Any:
    """Beside a fault, a block of text is read without its last line end."""
    if isinstance(value, dict):
        return {key: _trimmed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_trimmed(item) for item in value]
    return value.rstrip("\n")


def _attempts(path: str, text: str, codes: set[str]) -> Iterator[str]:
    parts, document, lines = frontmatter.split(text), frontmatter.parse(text), text.split("\n")
    if parts.head is None:
        return
    opening, closing = parts.head_line - 2, parts.head_line - 1 + parts.head.count("\n")
    if parts.lead and "text-before-frontmatter" in codes:
        yield _lead_as_comments(lines, parts.lead, opening, closing)
    if "delimiter" in codes and (odd := odd_delimiters(text)):
        yield _plain_delimiters(lines, opening, closing, odd)
    in_doubt = {repair.line for repair in document.repairs if not repair.certain}
    for repair in document.repairs:
        if repair.key and repair.code in codes and repair.line not in in_doubt:
            yield _with_repair(text, repair, document)
    name = os.path.basename(os.path.dirname(path))
    if "name-missing" in codes and "name" not in document.fields and VALID_NAME.fullmatch(name):
        yield "\n".join([*lines[: opening + 1], yaml.dump({"name": name}).rstrip(), *lines[opening + 1 :]])


def _lead_as_comments(lines: list[str], lead: str, opening: int, closing: int) -> str:
    """Blank lines and a wrapping code fence go. A comment is kept, inside the frontmatter."""
    rest = lines[opening + 1 :]
    kept = [line for line in re.sub("[\ufeff\u200b]", "", lead).split("\n") if line.strip() and "```" not in line[:8]]
    if fence := re.search("`{3,}", lead):
        filled = [number for number in range(closing - opening, len(rest)) if rest[number].strip()]
        if closer := next((n for n in (*filled[:1], *filled[-1:]) if rest[n].strip() == fence[0]), None):
            del rest[closer]
    return "\n".join(["---", *(f"# {line}" for line in kept), *rest])


def _plain_delimiters(lines: list[str], opening: int, closing: int, odd: list[int]) -> str:
    new = ["---" if number in odd else line for number, line in enumerate(lines, 1)]
    indent = indent_of(lines[opening + 1])
    new[opening + 1 : closing] = [line.removeprefix(indent) for line in lines[opening + 1 : closing]]
    return "\n".join(new)


def _with_repair(text: str, repair: Repair, document: frontmatter.Document) -> str:
    own = key_lines(text, repair.line)
    head, *others = own
    key = KEY.match(head, len(indent_of(head)))
    if not key:
        return text
    if repair.code == "key-spacing":
        new = [f"{indent_of(head)}{key[1]}: {head[key.end() :]}".rstrip(), *map(_with_spaces, others)]
    elif repair.code != "key-case":
        value = _value_of(own)
        return with_value(text, repair.line, quoted(value)) if isinstance(value, str) else text
    elif document.lines[key[1].lower()] == repair.line:
        new = [head.replace(key[1], key[1].lower(), 1), *others]
    else:  # In lower case it would be a duplicate.
        new = [f"# {line}" for line in own]
    lines = text.split("\n")
    lines[repair.line - 1 : repair.line - 1 + len(own)] = new
    return "\n".join(lines)


def _value_of(own: list[str]) -> Any:
    """The value that the catalog reads from one key's lines."""
    head = textwrap.dedent("\n".join(own))
    return next(iter(frontmatter.parse(f"---\n{head}\n---\n").fields.values()), None)


def _with_spaces(line: str) -> str:
    return " " * len(indent_of(line).expandtabs(2)) + line.lstrip()
