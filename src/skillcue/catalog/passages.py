"""Cuts a skill's file into passages that each know their line and heading."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from skillcue.support.markdown import prose_of
from skillcue.support.text import estimate_tokens, fitting_length

PASSAGE_TOKENS = 180
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*)")
_MAX_HEADING_CHARACTERS = 120


@dataclass(frozen=True)
class Passage:
    path: str
    """Relative to the skill's folder."""
    line: int
    heading: str
    """The headings above it, outermost first."""
    text: str


def passages_of(path: str, text: str) -> Iterator[Passage]:
    """A passage ends at a heading, at its full size, or at a blank line once it is half that size."""
    prose = prose_of(text) if path.lower().endswith((".md", ".mdx", ".markdown")) else ""
    heading_lines = {number for number, line in enumerate(prose.split("\n"), 1) if _HEADING.match(line)}
    headings: dict[int, str] = {}
    lines: list[str] = []
    first = size = 0

    def current_passage() -> Iterator[Passage]:
        if lines:
            yield Passage(path, first, " > ".join(headings.values()), "\n".join(lines).rstrip())

    for number, line in _short_lines(text):
        heading = _HEADING.match(line) if number in heading_lines else None
        tokens = estimate_tokens(line)
        if heading or size + tokens > PASSAGE_TOKENS or (size > PASSAGE_TOKENS // 2 and not line.strip()):
            yield from current_passage()
            lines = []
            size = 0
        if heading:
            level = len(heading[1])
            title = heading[2].rstrip("# \t")[:_MAX_HEADING_CHARACTERS]
            headings = {outer: name for outer, name in headings.items() if outer < level} | {level: title}
        if not lines:
            first = number
        if lines or line.strip():
            size += tokens
            lines.append(line)
    yield from current_passage()


def _short_lines(text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, with a long one in pieces that each fill most of a passage."""
    for number, line in enumerate(text.split("\n"), 1):
        start = 0
        while len(line) - start > PASSAGE_TOKENS // 2:
            window = line[start : start + 4 * PASSAGE_TOKENS]
            length = fitting_length(window, PASSAGE_TOKENS)
            if start + length == len(line):
                break
            length = window.rfind(" ", length * 3 // 4, length) + 1 or length
            yield number, window[:length]
            start += length
        yield number, line[start:]
