"""One text file of a skill, as UTF-8 bytes, which is what the parsers and the pattern matcher work on."""

import bisect
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import re2


class Pattern:
    """A pattern for whole files. RE2 takes linear time on any text, and is far faster than `re` on many choices."""

    def __init__(self, *choices: str) -> None:
        self._pattern = "|".join(f"(?:{choice})" for choice in choices).encode()

    @functools.cached_property
    def _compiled(self) -> "re2._Regexp[bytes]":
        options = re2.Options()
        options.never_capture, options.max_mem = True, 64 << 20
        return re2.compile(self._pattern, options)

    def within(self, data: bytes) -> bool:
        return self._compiled.search(data) is not None

    def spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        return (match.span() for match in self._compiled.finditer(data))


@dataclass(frozen=True)
class Source:
    path: str
    name: str
    """The path inside the skill."""
    data: bytes

    @functools.cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer(b"\n", self.data)]

    def line_of(self, offset: int) -> int:
        return bisect.bisect_left(self._line_ends, offset) + 1

    def line_around(self, offset: int, reach: int = 2000) -> tuple[int, int]:
        """Where the line starts and ends, within reach of the offset."""
        low, high = max(offset - reach, 0), min(offset + reach, len(self.data))
        end = self.data.find(b"\n", offset, high)
        return max(self.data.rfind(b"\n", low, offset) + 1, low), high if end < 0 else end

    def lead_in(self, offset: int) -> str:
        """What introduces a line in Markdown: its section's heading, and the prose that its list or block follows."""
        start = self.line_around(offset)[0]
        lines = [line for line in self.text(start - 1000, start).split("\n") if line.strip(" >`")]
        heading = next((line for line in reversed(lines) if re.match(r"#{2,} ", line)), "")
        prose = next((line for line in reversed(lines) if not re.match(r"\s*(?:[-*] |\||```|\d+\. .*[^:]$)", line)), "")
        return heading if re.match(r"# |---", prose) else f"{heading}\n{prose}"

    def text(self, start: int = 0, end: int | None = None) -> str:
        return self.data[max(start, 0) : end].decode(errors="ignore")
