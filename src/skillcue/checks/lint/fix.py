"""Safe fixes: each writes down, in strict YAML, what the catalog already reads from a faulty frontmatter.

A fix touches only its own lines, and is dropped unless the skill then reads exactly as it did before.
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
from skillcue.checks.lint.rules import FIXABLE, ignored_codes
from skillcue.errors import UsageError
from skillcue.settings import Settings
from skillcue.support.editing import Edit, plan_edit

_MAX_FIXES = 200


def plan_fixes(
    findings: Iterable[Finding], settings: Settings, named: Sequence[str] = ()
) -> tuple[list[Edit], list[str]]:
    """The edits that fix the findings' files, and the reason for each file that is skipped. Nothing is written.

    Files outside the project are fixed only in the folders that the user has `named`. One fix can bring another
    problem to light, so all are tried but those for rules that are switched off.
    """
    codes = set(FIXABLE) - set(settings.lint_ignore)
    paths = [one.path for one in findings if one.code in FIXABLE and one.path.lower().endswith("skill.md")]
    edits = []
    skipped = []
    for path in dict.fromkeys(paths):
        try:
            _check_may_edit(Path(path), settings, named)
            edits.append(plan_edit(path, functools.partial(fix_text, path, codes=codes)))
        except UsageError as error:
            skipped.append(str(error))
    return [edit for edit in edits if edit.after != edit.before], skipped


def _check_may_edit(path: Path, settings: Settings, named: Sequence[str]) -> None:
    """A link that leads out of the project is followed only for a skill that is named itself."""
    real = path.resolve()
    project = settings.project.resolve()
    if real.is_relative_to((settings.home / "pool").resolve()):
        raise UsageError(f"{path}: it is locked in the pool. Fix it at its source.")
    named_parents = [place for place in (Path(os.path.abspath(name)) for name in named) if path.is_relative_to(place)]
    if any(place == path.parent or not place.resolve().is_relative_to(project) for place in named_parents):
        return
    is_personal = any(map(path.is_relative_to, settings.personal_folders))  # The project may be the home folder.
    if not real.is_relative_to(project) or (is_personal and not named_parents):
        raise UsageError(f"{path}: it is not one of this project's files. Name it to fix it.")


def fix_text(path: str, text: str, codes: Iterable[str] = FIXABLE) -> str:
    """A SKILL.md's text after its fixes."""
    original = _parse_for_comparison(path, text)
    if original is None:
        return text
    for _ in range(_MAX_FIXES):
        for candidate in _candidates(path, text, set(codes)):
            if candidate != text and _parse_for_comparison(path, candidate) == original:
                text = candidate
                break
        else:
            break
    return text


def _parse_for_comparison(path: str, text: str) -> object:
    """All that a fix must leave as it is, or None if the text is unreadable."""
    try:
        skill = read_skill(path, text)[0]
        document = frontmatter.parse(text)
    except UnreadableFileError:
        return None
    fields = _strip_line_ends(document.fields | {"name": skill.name})
    return dataclasses.replace(skill, digest="", depends_line=0), fields, document.body.strip()


def _strip_line_ends(value: Any) -> Any:
    """In invalid YAML, a block of text is read without its last line end. That difference does not count."""
    if isinstance(value, dict):
        return {key: _strip_line_ends(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strip_line_ends(item) for item in value]
    return value.rstrip("\n")


def _candidates(path: str, text: str, codes: set[str]) -> Iterator[str]:
    """The text with one fix made, for each fix that may apply."""
    parts = frontmatter.split(text)
    if parts.head is None:
        return
    document = frontmatter.parse(text)
    codes = codes - set(ignored_codes(document))
    lines = text.split("\n")
    opening = parts.head_line - 2  # The delimiters' indexes in `lines`.
    closing = opening + 1 + parts.head.count("\n")
    if parts.lead and "text-before-frontmatter" in codes:
        yield _lead_as_comments(lines, parts.lead, opening, closing)
    if "delimiter" in codes and (odd := find_odd_delimiters(text)):
        yield _plain_delimiters(lines, opening, closing, odd)
    uncertain_lines = {repair.line for repair in document.repairs if not repair.certain}
    for repair in document.repairs:
        if repair.key and repair.code in codes and repair.line not in uncertain_lines:
            yield _with_repair(text, repair, document)
    name = os.path.basename(os.path.dirname(path))
    if "name-missing" in codes and "name" not in document.fields and VALID_NAME.fullmatch(name):
        yield "\n".join([*lines[: opening + 1], yaml.dump({"name": name}).rstrip(), *lines[opening + 1 :]])


def _lead_as_comments(lines: list[str], lead: str, opening: int, closing: int) -> str:
    """Blank lines and a wrapping code fence go. Any other text becomes comments inside the frontmatter."""
    rest = lines[opening + 1 :]
    lead_lines = re.sub("[\ufeff\u200b]", "", lead).split("\n")
    comments = [f"# {line}" for line in lead_lines if line.strip() and "```" not in line[:8]]
    if fence := re.search("`{3,}", lead):
        body = [number for number in range(closing - opening, len(rest)) if rest[number].strip()]
        for number in (*body[:1], *body[-1:]):  # The fence closes after the frontmatter, or after the whole file.
            if rest[number].strip() == fence[0]:
                del rest[number]
                break
    return "\n".join(["---", *comments, *rest])


def find_odd_delimiters(text: str) -> list[int]:
    """The lines that open or close the frontmatter with something other than three hyphens."""
    parts = frontmatter.split(text)
    if parts.head is None:
        return []
    closing = parts.head_line + parts.head.count("\n")
    numbers = [closing] if parts.lead else [parts.head_line - 1, closing]  # Text before the opening has its own rule.
    lines = text.split("\n", closing)
    return [number for number in numbers if lines[number - 1].rstrip() != "---"]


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
        new = [f"{indent_of(head)}{key[1]}: {head[key.end() :]}".rstrip(), *map(_indent_with_spaces, others)]
    elif repair.code != "key-case":
        value = _parse_value(own)
        return with_value(text, repair.line, quoted(value)) if isinstance(value, str) else text
    elif document.lines[key[1].lower()] == repair.line:
        new = [head.replace(key[1], key[1].lower(), 1), *others]
    else:  # In lower case it would be a duplicate.
        new = [f"# {line}" for line in own]
    lines = text.split("\n")
    lines[repair.line - 1 : repair.line - 1 + len(own)] = new
    return "\n".join(lines)


def _parse_value(own: list[str]) -> Any:
    """The value that the catalog reads from one key's lines."""
    head = textwrap.dedent("\n".join(own))
    return next(iter(frontmatter.parse(f"---\n{head}\n---\n").fields.values()), None)


def _indent_with_spaces(line: str) -> str:
    return " " * len(indent_of(line).expandtabs(2)) + line.lstrip()
