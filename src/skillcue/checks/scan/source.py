"""Reads every file under a skill's folder as text, and reports those that cannot be read so."""

import bisect
import functools
import io
import os
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import re2

from skillcue.catalog import CASE_SUFFIXES, is_private
from skillcue.checks.scan.code.addresses import is_vital, secret_taint
from skillcue.checks.scan.report import Collector, Location, Role
from skillcue.errors import UsageError
from skillcue.support.files import MEGABYTE, read_bytes
from skillcue.support.text import decode

MAX_FILE_BYTES = 16 * MEGABYTE  # largest text file seen in a skill: 1.1 MB
_PROGRAMS = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_MEDIA = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF|%PDF|wOF[F2]|OTTO|\0\x01\0\0|\0\0\x01\0|ID3|OggS|....ftyp|II\*\0|MM\0\*",
    re.DOTALL,
)
_CLIMBS_TO_SYSTEM = re.compile(r"\.\./(?:etc|root|proc|home)\b")
_IS_RUN = re.compile(r"(?:^|/)skill\.md$|\.(?:py|sh|bash|[cm]?[jt]s)$", re.IGNORECASE)


class FilePattern:
    """A pattern for whole files. RE2 takes linear time on any text, and is far faster than `re` on many choices."""

    def __init__(self, *choices: str) -> None:
        self._pattern = "|".join(f"(?:{choice})" for choice in choices).encode()

    @functools.cached_property
    def _compiled(self) -> "re2._Regexp[bytes]":
        options = re2.Options()
        options.never_capture = True
        options.max_mem = 64 << 20
        return re2.compile(self._pattern, options)

    def is_in(self, data: bytes) -> bool:
        return self._compiled.search(data) is not None

    def spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        return (match.span() for match in self._compiled.finditer(data))


@dataclass(frozen=True)
class SourceFile:
    """One text file of a skill, as UTF-8 bytes, which is what the parsers and the pattern matcher work on."""

    path: str
    name: str
    """The path inside the skill."""
    data: bytes

    @property
    def is_main(self) -> bool:
        return posixpath.basename(self.name).lower() == "skill.md"

    @functools.cached_property
    def role(self) -> Role:
        """Attacks are expected in a case that the skill must withstand, and in a page that is named for them."""
        name = posixpath.basename(self.name).lower()
        is_case = is_private(self.name) and name.endswith(CASE_SUFFIXES)
        return "example" if is_case or re.search(r"(?:threat|vulnerab|attack).*\.md$", name) else "command"

    @functools.cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer(b"\n", self.data)]

    def line_of(self, offset: int) -> int:
        return bisect.bisect_left(self._line_ends, offset) + 1

    def location_of(self, offset: int) -> Location:
        return Location(self.path, self.line_of(offset), self.role)

    def line_around(self, offset: int, reach: int = 2000) -> tuple[int, int]:
        """Where the line starts and ends, within reach of the offset."""
        low = max(offset - reach, 0)
        high = min(offset + reach, len(self.data))
        start = max(self.data.rfind(b"\n", low, offset) + 1, low)
        end = self.data.find(b"\n", offset, high)
        return start, high if end < 0 else end

    def lead_in(self, offset: int) -> str:
        """What introduces a line in Markdown: its section's heading, and the prose that its list or block follows."""
        start = self.line_around(offset)[0]
        lines = [line for line in self.text(start - 1000, start).split("\n") if line.strip(" >`")]
        heading = next((line for line in reversed(lines) if re.match(r"#{2,} ", line)), "")
        prose = next((line for line in reversed(lines) if not re.match(r"\s*(?:[-*] |\||```|\d+\. .*[^:]$)", line)), "")
        return heading if re.match(r"# |---", prose) else f"{heading}\n{prose}"

    def text(self, start: int = 0, end: int | None = None) -> str:
        return self.data[max(start, 0) : end].decode(errors="ignore")


def read_sources(collector: Collector, folder: str) -> Iterator[SourceFile]:
    """Every text file, in packages and inside zip archives too. Only a checkout's own `.git` is skipped."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            items = sorted(os.scandir(os.path.join(folder, prefix)), key=lambda item: item.name)
        except OSError as error:
            collector.enter(Location(os.path.join(folder, prefix)))
            collector.report("uninspected", "high", f"the folder cannot be listed ({error.strerror})")
            continue
        for item in items:
            collector.enter(Location(item.path))
            if item.is_symlink() and not _follows_link(collector, folder, item.path):
                continue
            if not item.is_dir():
                yield from _read_file(collector, item.path, prefix + item.name)
            elif prefix or item.name != ".git" or not os.path.isfile(os.path.join(item.path, "HEAD")):
                pending.append(f"{prefix}{item.name}/")


def _follows_link(collector: Collector, folder: str, path: str) -> bool:
    """Report a link that leaves the skill. Of all links only SKILL.md is read, as only it is given to a model."""
    target = os.path.realpath(path)
    follows = os.path.basename(path).lower() == "skill.md" and os.path.exists(target)
    if Path(target).is_relative_to(os.path.realpath(folder)):
        return follows
    written = os.readlink(path)
    private = secret_taint(written) or secret_taint(target) or _CLIMBS_TO_SYSTEM.search(written)
    deliberate = private or is_vital(written) or (os.path.isabs(written) and not follows)
    severity = "high" if deliberate else "medium"
    collector.report("link-escape", severity, f"the link leads out of the skill, to {written}")
    return follows and not private


def _read_file(collector: Collector, path: str, name: str) -> Iterator[SourceFile]:
    try:
        data = read_bytes(path, MAX_FILE_BYTES)
    except UsageError as error:
        collector.report("uninspected", "high" if _IS_RUN.search(name) else "medium", str(error))
        return
    if data.startswith(b"PK\x03\x04") and not _IS_RUN.search(name):
        yield from _read_archive(collector, path, name, data)
    elif source := _as_text(collector, path, name, data):
        yield source


def _read_archive(collector: Collector, path: str, name: str, data: bytes) -> Iterator[SourceFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise zipfile.BadZipFile(f"it unpacks to more than {MAX_FILE_BYTES // MEGABYTE} MB")
            members = [(item.filename, archive.open(item).read(item.file_size)) for item in archive.infolist()]
    except Exception as error:  # Each compression method raises its own class of error.
        collector.report("uninspected", "medium", f"the archive cannot be opened ({error})")
        return
    for inner, content in members:
        collector.enter(Location(f"{path}!{inner}"))
        if source := _as_text(collector, f"{path}!{inner}", f"{name}/{inner}", content):
            yield source


def _as_text(collector: Collector, path: str, name: str, data: bytes) -> SourceFile | None:
    """Interpreters take UTF-8 as it is, and skip stray bytes, so a guess at the encoding must not come first."""
    is_run = _IS_RUN.search(name) or data.startswith(b"#!")
    if b"\0" in data or not _is_utf8(data):
        if data.startswith(_PROGRAMS) or name.endswith(".pyc"):
            collector.report("binary", "medium", "it is a compiled program, which cannot be inspected")
            return None
        if _MEDIA.match(data) and not is_run:
            return None
        try:
            data = decode(data).encode(errors="replace")
        except UsageError:
            collector.report("binary", "medium", "it contains binary data, which cannot be inspected")
            if not is_run:
                return None
            data = data.decode(errors="ignore").replace("\0", "").encode()
    data = data.removeprefix(b"\xef\xbb\xbf")
    return SourceFile(path, name, data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data)


def _is_utf8(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="ignore").encode() == data
