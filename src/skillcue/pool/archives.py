"""Unpacks untrusted files, from an archive or a commit, into one empty folder and within size limits."""

import io
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from skillcue.errors import UsageError
from skillcue.support.files import MEGABYTE
from skillcue.support.text import decode

# Each limit is far above the largest of eleven public libraries.
_MAX_BYTES = 1024 * MEGABYTE
_MAX_FILES = 100_000
_MAX_PATH_DEPTH = 64
_MAX_EXPANSION = 100  # Times the archive's own size.
_ALWAYS_ALLOWED_BYTES = 64 * MEGABYTE  # Whatever the expansion.

_SKIPPED_FOLDERS = frozenset({".git", "__macosx"})
_ZIP_ENCRYPTED = 0x1
_ZIP_UTF8_NAME = 0x800
_TAR_HEADER_TYPES = b"xgXLK"  # Three kinds of extended header, and GNU's long name and long link.
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, UnicodeError, RecursionError)


@dataclass(frozen=True)
class Member:
    """A file, or a link whose content is its target."""

    path: str
    content: IO[bytes]
    executable: bool = False
    link: bool = False


@dataclass
class SizeLimit:
    """Counts files and bytes, and refuses a source before it passes the limits."""

    max_bytes: int = _MAX_BYTES
    size: int = 0
    files: int = 0

    def count(self, size: int) -> None:
        self.size += size
        self.files += 1
        if self.size > self.max_bytes:
            raise UsageError(f"it unpacks to more than the limit of {self.max_bytes / MEGABYTE:,.0f} MB")
        if self.files > _MAX_FILES:
            raise UsageError(f"it holds more than the limit of {_MAX_FILES:,} files")


def stays_inside(relative: str) -> bool:
    """Whether a relative path cannot lead out of its folder, on any system."""
    return not re.search(r"^[/\\]|^[A-Za-z]:|\0|(?:^|[/\\])\.\.(?:$|[/\\])", relative)


def unpack(members: Iterable[Member], folder: Path) -> list[Path]:
    """Write the members, and return the links that were left out because they lead out of the folder."""
    folder.mkdir(parents=True)
    links: dict[Path, str] = {}
    for member in members:
        parts = member.path.split("/")
        if not stays_inside(member.path) or len(parts) > _MAX_PATH_DEPTH:
            raise UsageError(f"the path {member.path[:200]!r} leads out of it, or lies too deep")
        if _SKIPPED_FOLDERS.intersection(map(str.lower, parts)):
            continue
        path = folder.joinpath(*parts)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.link:
                links[path] = os.fsdecode(member.content.read(4096)).replace("\0", "") or "."
            else:
                write_file(member.content, path, executable=member.executable)
        except (FileExistsError, NotADirectoryError) as error:
            raise UsageError(f"it holds two things at the path {member.path!r}") from error
    for path, target in links.items():  # Links come last, so that nothing is ever written through one.
        if os.path.lexists(path):
            raise UsageError(f"{path.name!r} is both a link and a folder or a file")
        path.symlink_to(target)
    escaping = [path for path in links if not Path(os.path.realpath(path)).is_relative_to(folder.resolve())]
    for path in escaping:
        path.unlink()
    return escaping


def write_file(content: IO[bytes], path: Path, *, executable: bool) -> None:
    mode = 0o777 if executable else 0o666
    with content, open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        shutil.copyfileobj(content, file)


def unpack_archive(archive: Path, folder: Path) -> list[Path]:
    """Like `unpack`, for a zip or tar file. A decompression bomb is refused before its bytes are written."""
    allowed = max(archive.stat().st_size * _MAX_EXPANSION, _ALWAYS_ALLOWED_BYTES)
    with archive.open("rb") as file:
        members = _zip_members if file.read(2) == b"PK" and zipfile.is_zipfile(file) else _tar_members
    try:
        return unpack(members(archive, SizeLimit(min(allowed, _MAX_BYTES))), folder)
    except (*_DAMAGE, KeyError, NotImplementedError) as error:
        raise UsageError("it is not a zip or tar archive, or it is damaged") from error


def _zip_members(archive: Path, limit: SizeLimit) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as opened:
        items = opened.infolist()
        for item in items:
            limit.count(item.file_size)
            # Python bounds the memory of reading a member only for these two methods.
            if item.flag_bits & _ZIP_ENCRYPTED or item.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise UsageError("it is encrypted, or packed by an unusual method")
        # Windows and macOS write names in their own encoding without saying which, and Python reads those as cp437.
        names = [item.filename for item in items if not item.flag_bits & _ZIP_UTF8_NAME and not item.filename.isascii()]
        decoded = dict(zip(names, decode("\n".join(names).encode("cp437")).split("\n"), strict=False))
        for item in items:
            path = decoded.get(item.filename, item.filename).replace("\\", "/")
            mode = item.external_attr >> 16
            if not path.endswith("/"):
                yield Member(path, opened.open(item), bool(mode & stat.S_IXUSR), stat.S_ISLNK(mode))


class _BoundedHeader(tarfile.TarInfo):
    """Tar's long names and extended headers are read into memory whole, before any member is seen."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        header = super().frombuf(buf, encoding, errors)
        if header.size < 0 or (header.type in _TAR_HEADER_TYPES and header.size > MEGABYTE):
            raise UsageError("one of its headers is past the limit of 1 MB")
        return header


def _tar_members(archive: Path, limit: SizeLimit) -> Iterator[Member]:
    with tarfile.open(archive, tarinfo=_BoundedHeader) as opened:
        for item in opened:
            original = opened.getmember(item.linkname) if item.islnk() else item
            limit.count(max(original.size, 0) + item.offset_data - item.offset)
            if item.issym():
                yield Member(item.name, io.BytesIO(os.fsencode(item.linkname)), link=True)
            elif original.isfile() and (content := opened.extractfile(original)):
                yield Member(item.name, content, bool(item.mode & stat.S_IXUSR))
            elif not item.isdir():
                raise UsageError(f"{item.name!r} is a device or a pipe")
