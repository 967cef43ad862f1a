"""Tells a body's prose from its code. A full Markdown parser would take ten times as long as all the rules."""

import re
from collections.abc import Iterator

_FENCE = re.compile(r"\n[ \t>]*+(?:[-*+] |\d+[.)] )?(`{3,}+|~{3,}+)([^\n`]*+)$", re.MULTILINE)
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_TICKS = re.compile("`+")


def prose_of(body: str) -> str:
    """The body with its fenced code and its comments emptied. Every line keeps its number."""
    text, pieces, position = f"\n{body}", [], 1
    for start, end in _fenced(text):
        pieces += [text[position:start], "\n" * text.count("\n", max(start, 1), end)]
        position = end
    prose = "".join([*pieces, text[position:]])
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), prose)


def _fenced(text: str) -> Iterator[tuple[int, int]]:
    opened: list[re.Match[str]] = []
    for fence in _FENCE.finditer(text):
        if not opened:
            opened = [fence]
        elif fence[1].startswith(opened[-1][1]):
            if fence[2].strip():  # Authors nest examples without lengthening the outer fence.
                opened.append(fence)
            elif (first := opened.pop()) and not opened:
                yield first.start(), fence.end()
    if opened:
        yield opened[0].start(), len(text)


class Lines:
    """Finds the line around a position in a text."""

    def __init__(self, text: str, first: int = 1) -> None:
        self._text, self._position, self._number = text, 0, first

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
