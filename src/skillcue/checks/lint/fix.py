"""Safe repairs: each writes down, in strict YAML, what the catalog already reads from a faulty frontmatter.

A repair touches only its own lines, and is dropped unless the skill then reads exactly as it did before.
"""

import dataclasses
import json
import os
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from skillcue.catalog import Catalog, Finding, frontmatter, limits
from skillcue.catalog.finding import Unreadable
from skillcue.catalog.frontmatter import KEY, Repair
from skillcue.catalog.skill_file import VALID_NAME, read_skill
from skillcue.checks.lint.fields import ignored_codes, odd_delimiters
from skillcue.checks.lint.rules import FIXABLE, is_fixable
from skillcue.support.files import read_bytes, write_atomically
from skillcue.support.text import encoding_of, unix_lines

_MOST_REPAIRS = 200
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f：—–]\\*")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")

Lines = list[str]
"""A file's lines, each with its own line end."""


def fix(findings: Iterable[Finding], catalog: Catalog) -> list[str]:
    """Repair the files that the findings are about, and return the paths of those that changed.

    One repair can bring another fault to light, so all are tried but those for rules that are switched off.
    """
    pool = os.path.realpath(catalog.settings.home / "pool") + os.sep  # Its content is locked.
    codes, changed = set(FIXABLE) - set(catalog.settings.lint_ignore), []
    for path in dict.fromkeys(finding.path for finding in findings if is_fixable(finding)):
        data = read_bytes(path, limits.FILE_BYTES)
        if not os.path.realpath(path).startswith(pool) and (mended := repaired(path, data, codes)) != data:
            write_atomically(Path(path), mended)
            changed.append(path)
    return changed


def repaired(path: str, data: bytes, codes: Iterable[str] = FIXABLE) -> bytes:
    """A SKILL.md's bytes after its repairs, in the same encoding and with the same line ends."""
    encoding = encoding_of(data)
    if encoding.lower() in ("utf-16", "utf-32"):  # These would be written back in this machine's byte order.
        encoding += "-le" if data.startswith(b"\xff") else "-be"
    text = data.decode(encoding, errors="replace")
    if text.encode(encoding, errors="replace") != data:
        return data
    mark = "\ufeff" * (encoding.lower()[:6] in ("utf-16", "utf-32") and text.startswith("\ufeff"))
    lines = _LINE.findall(text.removeprefix(mark))
    meaning = _meaning(path, lines)
    wanted = set(codes) - set(_switched_off(lines) if meaning else ())
    for _ in range(_MOST_REPAIRS if meaning else 0):
        attempts = (
            new for new in _attempts(path, lines, wanted) if new != lines and _keeps_bytes(lines, new, encoding)
        )
        if (better := next((new for new in attempts if _meaning(path, new) == meaning), None)) is None:
            break
        lines = better
    return (mark + "".join(lines)).encode(encoding)


def _switched_off(lines: Lines) -> tuple[str, ...]:
    return ignored_codes(frontmatter.parse(unix_lines("".join(lines))))


def _meaning(path: str, lines: Lines) -> object:
    text = unix_lines("".join(lines))
    try:
        entry, document = read_skill(path, text)[0], frontmatter.parse(text)
    except Unreadable:
        return None
    fields = _trimmed(document.fields | {"name": entry.name})
    return dataclasses.replace(entry, digest="", depends_line=0), fields, document.body.strip()


def _trimmed(value: Any) -> Any:
    """Beside a fault, a block of text is read without its last line end."""
    if isinstance(value, dict):
        return {key: _trimmed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_trimmed(item) for item in value]
    return value.rstrip("\n")


def _keeps_bytes(old: Lines, new: Lines, encoding: str) -> bool:
    """An older encoding is only ever guessed, so what looks like a space or a backslash may be half a character."""
    before, after = (_BEYOND_ASCII.findall("".join(lines)) for lines in (old, new))
    return encoding.lower().startswith("utf") or before == after


def _attempts(path: str, lines: Lines, codes: set[str]) -> Iterator[Lines]:
    text = unix_lines("".join(lines))
    parts, document = frontmatter.split(text), frontmatter.parse(text)
    if parts.head is None:
        return
    opening, closing = parts.head_line - 2, parts.head_line - 1 + parts.head.count("\n")
    if parts.lead and "text-before-frontmatter" in codes:
        yield _lead_as_comments(lines, parts.lead, opening, closing)
    if "delimiter" in codes and (odd := odd_delimiters(text)):
        yield _plain_delimiters(lines, opening, closing, odd)
    for repair in document.repairs:
        if repair.key and repair.code in codes:
            yield _mended(lines, repair, closing, document)
    name = os.path.basename(os.path.dirname(path))
    if "name-missing" in codes and "name" not in document.fields and VALID_NAME.fullmatch(name):
        line = yaml.dump({"name": name}).replace("\n", _end(lines[opening]))
        yield [*lines[: opening + 1], line, *lines[opening + 1 :]]


def _lead_as_comments(lines: Lines, lead: str, opening: int, closing: int) -> Lines:
    """Blank lines and a wrapping code fence go. A comment is kept, inside the frontmatter."""
    end, rest = _end(lines[opening]), lines[opening + 1 :]
    kept = [line for line in re.sub("[\ufeff\u200b]", "", lead).split("\n") if line.strip() and "```" not in line[:8]]
    if fence := re.search("`{3,}", lead):
        filled = [number for number in range(closing - opening, len(rest)) if rest[number].strip()]
        if closer := next((n for n in (*filled[:1], *filled[-1:]) if rest[n].strip() == fence[0]), None):
            del rest[closer]
    return [f"---{end}", *(f"# {line}{end}" for line in kept), *rest]


def _plain_delimiters(lines: Lines, opening: int, closing: int, odd: list[int]) -> Lines:
    new = [f"---{_end(line)}" if number in odd else line for number, line in enumerate(lines, 1)]
    indent = _indent(lines[opening + 1])
    new[opening + 1 : closing] = [line.removeprefix(indent) for line in lines[opening + 1 : closing]]
    return new


def _mended(lines: Lines, repair: Repair, closing: int, document: frontmatter.Document) -> Lines:
    first, indent = repair.line - 1, _indent(lines[repair.line - 1])
    key = KEY.match(lines[first], len(indent))
    if not key:
        return lines
    last = next((n for n in range(first + 1, closing) if _starts_key(lines[n], indent)), closing)
    head, *others = lines[first:last]
    if repair.code == "key-case":
        overridden = document.lines[key[1].lower()] != repair.line  # In lower case it would be a duplicate.
        new = (
            [f"# {line}" for line in (head, *others)]
            if overridden
            else [head.replace(key[1], key[1].lower(), 1), *others]
        )
    elif repair.code == "key-spacing":
        value = head[key.end() :].rstrip("\r\n")
        new = [f"{indent}{key[1]}: {value}".rstrip() + _end(head), *map(_with_spaces, others)]
    else:
        value = _reading([head, *others])
        if not isinstance(value, str):
            return lines
        comments = [
            line for line in others if not line.strip() or (re.match(r"#|\s+# ", line) and line.strip() not in value)
        ]
        new = [f"{indent}{key[1]}: {_quoted(value)}{_end(head)}", *comments]
    return [*lines[:first], *new, *lines[last:]]


def _reading(own: Lines) -> Any:
    """The value that the catalog reads from one key's lines."""
    alone = frontmatter.parse(f"---\n{textwrap.dedent(unix_lines(''.join(own)))}---\n").fields
    return next(iter(alone.values()), None)


def _starts_key(line: str, indent: str) -> bool:
    own = _indent(line)
    return len(own.expandtabs(2)) <= len(indent.expandtabs(2)) and bool(KEY.match(line, len(own)))


def _quoted(text: str) -> str:
    """JSON's strings are YAML's too, and leave emoji as they are."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))


def _with_spaces(line: str) -> str:
    indent = _indent(line)
    return " " * len(indent.expandtabs(2)) + line[len(indent) :]


def _indent(line: str) -> str:
    content = line.rstrip("\r\n")
    return content[: len(content) - len(content.lstrip())]


def _end(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]
