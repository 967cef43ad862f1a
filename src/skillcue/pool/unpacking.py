"""Writes the files of an archive or a commit into an empty folder, and nowhere else."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from skillcue.errors import UsageError
from skillcue.pool import limits
from skillcue.pool.source import stays_inside
from skillcue.support.files import MEGABYTE

_LITTER = frozenset({".git", "__macosx"})


@dataclass(frozen=True)
class Member:
    """A file, or a link whose content is its target."""

    path: str
    content: IO[bytes]
    executable: bool = False
    link: bool = False


class Allowance:
    """Counts files and bytes, and refuses a source before it passes the limits."""

    def __init__(self, most_bytes: int = limits.BYTES) -> None:
        self._most, self._bytes, self._files = most_bytes, 0, 0

    def spend(self, size: int) -> None:
        self._bytes, self._files = self._bytes + size, self._files + 1
        if self._bytes > self._most:
            raise UsageError(f"it unpacks to more than the limit of {self._most / MEGABYTE:,.0f} MB")
        if self._files > limits.FILES:
            raise UsageError(f"it holds more than the limit of {limits.FILES:,} files")


def unpack(members: Iterable[Member], folder: Path) -> list[Path]:
    """Write the members, and return the links that were left out because they lead out of the folder."""
    folder.mkdir(parents=True)
    links: dict[Path, str] = {}
    for member in members:
        parts = member.path.split("/")
        if not stays_inside(member.path) or len(parts) > limits.PATH_DEPTH:
            raise UsageError(f"the path {member.path[:200]!r} leads out of it, or lies too deep")
        if _LITTER.intersection(map(str.lower, parts)):
            continue
        target = folder.joinpath(*parts)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            if member.link:
                links[target] = os.fsdecode(member.content.read(4096)).replace("\0", "") or "."
            else:
                write_file(member.content, target, executable=member.executable)
        except (FileExistsError, NotADirectoryError) as error:
            raise UsageError(f"it holds two things at the path {member.path!r}") from error
    return _make_links(links, folder.resolve())


def write_file(content: IO[bytes], target: Path, *, executable: bool) -> None:
    with (
        content,
        open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if executable else 0o666), "wb") as file,
    ):
        shutil.copyfileobj(content, file)


def _make_links(links: dict[Path, str], folder: Path) -> list[Path]:
    """Links come after every file and folder, so that nothing is ever written through one."""
    for path, target in links.items():
        if os.path.lexists(path):
            raise UsageError(f"{path.name!r} is both a link and a folder or a file")
        path.symlink_to(target)
    leaving = [path for path in links if not Path(os.path.realpath(path)).is_relative_to(folder)]
    for path in leaving:
        path.unlink()
    return leaving
