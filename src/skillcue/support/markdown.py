"""Tells Markdown's prose from its code, for whole libraries at a time.

markdown-it-py would take ten times as long as all the lint rules, and would end a fence at an example nested in it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_FENCE = re.compile(r"\n[ \t>]*+(?:[-*+] |\d+[.)] )?(`{3,}+|~{3,}+)([^\n`]*+)$", re.MULTILINE)
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_TICKS = re.compile("`+")


@dataclass(frozen=True)
class FencedBlock:
    """Positions in the text: the block runs from its opening line to the end of its closing line."""

    start: int
    code_start: int
    code_end: int
    end: int
    info: str
    """What follows the opening fence, such as a language."""


def fenced_blocks(text: str) -> Iterator[FencedBlock]:
    """The outermost code blocks. One that is never closed runs to the end of the text."""
    opened: list[re.Match[str]] = []
    for fence in _FENCE.finditer(f"\n{text}"):  # So each match's positions are those of its line, and one past it.
        if not opened:
            opened.append(fence)
        elif not fence[1].startswith(opened[-1][1]):
            continue
        elif fence[2].strip():  # Authors nest examples without lengthening the outer fence.
            opened.append(fence)
        else:
            first = opened.pop()
            if not opened:
                yield FencedBlock(first.start(), first.end(), fence.start(), fence.end() - 1, first[2].strip())
    if opened:
        first = opened[0]
        yield FencedBlock(first.start(), min(first.end(), len(text)), len(text), len(text), first[2].strip())


def prose_of(body: str) -> str:
    """The body with its fenced code and its comments emptied. Every line keeps its number."""
    pieces = []
    position = 0
    for block in fenced_blocks(body):
        pieces += [body[position : block.start], "\n" * body.count("\n", block.start, block.end)]
        position = block.end
    prose = "".join([*pieces, body[position:]])
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), prose)


class Lines:
    """Finds the line around a position in a text."""

    def __init__(self, text: str, first: int = 1) -> None:
        self._text = text
        self._position = 0
        self._number = first

    def number(self, position: int) -> int:
        """Counts on from the last position, so that going through a text in order reads it once."""
        self._number += self._text.count("\n", self._position, position) - self._text.count(
            "\n", position, self._position
        )
        self._position = position
        return self._number

    def before(self, position: int) -> str:
        """The line's text up to the position, or as much of it as a sentence could hold."""
        return self._text[max(position - 2000, 0) : position].rpartition("\n")[2]

    def in_code(self, position: int) -> bool:
        """Whether the position is between backticks."""
        opened = ""
        for ticks in _TICKS.findall(self.before(position)):
            opened = "" if ticks == opened else opened or ticks
        return bool(opened)
