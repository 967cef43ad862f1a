"""Small edits to users' files that leave the rest as it was: its layout, comments, encoding and line ends."""

import difflib
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillcue.catalog import frontmatter
from skillcue.catalog.case_syntax import parse_values
from skillcue.catalog.finding import Unreadable
from skillcue.errors import UsageError
from skillcue.support.files import MEGABYTE, read_bytes, write_atomically
from skillcue.support.text import decode, encoding_of, unix_lines

_FILE_BYTES = 16 * MEGABYTE
_GOTCHAS = re.compile(r"(?i)^#{1,6} +\W*(?:gotchas?|(?:common )?pitfalls|注意事项|常见陷阱)\W*$")
_BULLET = re.compile(r"^(?:([-*+])|(\d+)([.)])) +")


@dataclass(frozen=True)
class Edit:
    path: str
    before: bytes | None
    """None for a new file."""
    after: bytes

    @property
    def patch(self) -> str:
        """The edit as the hunks of a unified diff."""
        before, after = (unix_lines(decode(data)).splitlines() if data else [] for data in (self.before, self.after))
        return "\n".join(list(difflib.unified_diff(before, after, lineterm="", n=2))[2:])


def edit_file(path: str, *changes: Callable[[str], str]) -> Edit:
    """Plan changes to a file's text, which they see with Unix line ends. Nothing is written yet."""
    try:
        before = read_bytes(path, _FILE_BYTES) if os.path.lexists(path) else None
        encoding = encoding_of(before) if before and not (before.isascii() and b"\0" not in before) else "utf-8"
        old = (before or b"").decode(encoding)
        text = unix_lines(old)
        for change in changes:
            text = change(text)
        line_end = match[0] if (match := re.search(r"\r\n?|\n", old)) else "\n"
        return Edit(path, before, text.replace("\n", line_end).encode(encoding))
    except UnicodeError as error:
        raise UsageError(f"{path}: its encoding cannot hold the edit. Save it as UTF-8, and try again.") from error
    except (UsageError, Unreadable) as error:
        raise UsageError(f"{path}: {str(error).removesuffix('.')}.") from error


def apply_edits(edits: Sequence[Edit]) -> None:
    """Write the edits, unless one of the files has changed since they were planned."""
    for edit in edits:
        if (Path(edit.path).read_bytes() if os.path.exists(edit.path) else None) != edit.before:
            raise UsageError(f"{edit.path} has changed since the edit was shown. Nothing was written; try again.")
    for edit in edits:
        write_atomically(Path(edit.path), edit.after)


def with_case(text: str, fields: dict[str, Any]) -> str:
    """A YAML case file's text with one more case at the end of its list."""
    import yaml

    before = _cases_in(text)
    dash = re.search(r"(?m)^( *)-[ \n]", text) if before else None
    indent = dash[1] if dash else "  "
    lines = yaml.safe_dump([fields], allow_unicode=True, sort_keys=False, width=1 << 30).rstrip("\n").split("\n")
    text = re.sub(r"(?m)^(cases:) *\[ *\]", r"\1", text)
    text = text + "\n" if text and not text.endswith("\n") else text
    if not before and not re.search(r"(?m)^cases:", text):
        text += "cases:\n"
    later_key = re.compile(r"(?m)^(?:\w+:|\.\.\.)").search(text, dash.end()) if dash else None
    end = later_key.start() if later_key else len(text)
    text = text[:end] + "".join(f"{indent}{line}\n" for line in lines) + text[end:]
    try:
        after = _cases_in(text)
    except Unreadable:
        after = []
    if after[:-1] != before or len(after) != len(before) + 1:
        raise UsageError("a case cannot be added to it as it is laid out. Write its cases as a list with dashes")
    return text


def with_gotcha(text: str, gotcha: str) -> str:
    """A SKILL.md's text with one more line under its Gotchas, in the style of those that are there."""
    from markdown_it import MarkdownIt

    parts, lines = frontmatter.split(text), text.rstrip("\n").split("\n")
    tokens = MarkdownIt().parse(parts.body)
    headings = [one.map[0] + parts.body_line - 1 for one in tokens if one.type == "heading_open" and one.map]
    start = next((line for line in headings if _GOTCHAS.match(lines[line])), None)
    if start is None:
        return "\n".join([*lines, "", "## Gotchas", "", f"- {gotcha}", ""])
    end = next((line for line in headings if line > start), len(lines))
    while not lines[end - 1].strip():
        end -= 1
    last = next((found for line in reversed(lines[start:end]) if (found := _BULLET.match(line))), None)
    mark = "-" if last is None else last[1] or f"{int(last[2]) + 1}{last[3]}"
    return "\n".join([*lines[:end], *([] if last else [""]), f"{mark} {gotcha}", *lines[end:], ""])


def with_description(text: str, old: str, addition: str) -> str:
    """A SKILL.md's or a manifest's text with plain words added to its description, whichever way that is quoted."""
    if text.lstrip().startswith("{"):
        for ascii_only in (False, True):
            if (quoted := json.dumps(old, ensure_ascii=ascii_only)) in text:
                return text.replace(quoted, json.dumps(old + addition, ensure_ascii=ascii_only), 1)
    else:
        document = frontmatter.parse(text)
        wanted = document.fields | {"description": f"{old}{addition}"}
        start = sum(len(line) + 1 for line in text.split("\n")[: document.lines.get("description", 1) - 1])
        ending = re.escape(old.rstrip()[-1])
        for match in re.compile(rf"""{ending}'?(?=["']?[^\S\n]*(?:#.*)?$)""", re.MULTILINE).finditer(text, start):
            for end in (match.end(), match.start() + 1):
                edited = text[:end] + addition + text[end:]
                if _spaced(frontmatter.parse(edited).fields) == _spaced(wanted):
                    return edited
            if match.end() > len(text) - len(document.body):
                break
    raise UsageError("its description cannot be extended as it is written. Edit it by hand")


def _spaced(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"description": str(fields.get("description")).split()}


def _cases_in(text: str) -> list[Any]:
    value = parse_values("cases.yaml", text)[0]
    cases = (value.get("cases") if isinstance(value, dict) and "request" not in value else value) or []
    return cases if isinstance(cases, list) else [cases]
