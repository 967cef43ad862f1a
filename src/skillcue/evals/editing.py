"""Adds a case to a case file's text, or a gotcha to a SKILL.md's, in the layout that is there."""

import contextlib
import re
from typing import Any

from skillcue.catalog import UnreadableFileError, frontmatter, parse_values
from skillcue.errors import UsageError

_GOTCHAS = re.compile(r"(?i)^#{1,6} +\W*(?:gotchas?|(?:common )?pitfalls|注意事项|常见陷阱)\W*$")
_CASES_KEY = re.compile(r"(?m)^cases:")
_DASH = re.compile(r"(?m)^( *)-(?=[ \n])")
_NEXT_KEY = re.compile(r"(?m)^(?:#.*\n|\n)*(?:[\w-]+:|\.\.\.)")  # The comments above a key belong to it.
_BULLET = re.compile(r"^(?:([-*+])|(\d+)([.)])) +")


def with_case(text: str, fields: dict[str, Any]) -> str:
    """A YAML case file's text with this case at the end of its list, unless it has it already."""
    import yaml

    case = yaml.safe_dump([fields], allow_unicode=True, sort_keys=False, width=1 << 30)
    if text and not text.endswith("\n"):
        text += "\n"
    before, added = _cases_in(text), _cases_in(case)
    if added[0] in before:
        return text
    text = re.sub(r"(?m)^(cases:) *\[ *\]", r"\1", text)
    if not before and not _CASES_KEY.search(text):
        text += "cases:\n"
    start = key.end() if (key := _CASES_KEY.search(text)) else 0
    dash = _DASH.search(text, start) if before else None
    following = _NEXT_KEY.search(text, dash.end() if dash else start)
    end = following.start() if following else len(text)
    indent = dash[1] if dash else "  "
    text = text[:end] + re.sub(r"(?m)^(?=.)", indent, case) + text[end:]
    with contextlib.suppress(UsageError):
        if _cases_in(text) == before + added:
            return text
    raise UsageError("a case cannot be added to it as it is laid out. Write its cases as a list with dashes")


def with_gotcha(text: str, gotcha: str) -> str:
    """A SKILL.md's text with one more line under its Gotchas, in the style of those there, unless it has it."""
    from markdown_it import MarkdownIt

    try:
        parts = frontmatter.split(text)
    except UnreadableFileError as error:
        raise UsageError(str(error)) from error
    lines = text.removesuffix("\n").split("\n")
    tokens = MarkdownIt().parse(parts.body)
    if any(token.content.split() == gotcha.split() for token in tokens):
        return text
    headings = [one.map[0] + parts.body_line - 1 for one in tokens if one.type == "heading_open" and one.map]
    start = next((line for line in headings if _GOTCHAS.match(lines[line])), None)
    if start is None:
        gap = [""] if lines[-1].strip() else []
        return "\n".join([*lines, *gap, "## Gotchas", "", f"- {gotcha}", ""])
    end = next((line for line in headings if line > start), len(lines))
    while not lines[end - 1].strip():
        end -= 1
    last = next((found for line in reversed(lines[start:end]) if (found := _BULLET.match(line))), None)
    mark = "-" if last is None else last[1] or f"{int(last[2]) + 1}{last[3]}"
    return "\n".join([*lines[:end], *([] if last else [""]), f"{mark} {gotcha}", *lines[end:], ""])


def _cases_in(text: str) -> list[Any]:
    try:
        value = parse_values("cases.yaml", text)[0]
    except UnreadableFileError as error:
        raise UsageError(str(error)) from error
    cases = (value.get("cases") if isinstance(value, dict) and "request" not in value else value) or []
    return cases if isinstance(cases, list) else [cases]
