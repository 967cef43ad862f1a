"""Reads zip and tar archives as members, refusing one that balloons before its bytes are unpacked."""

import io
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from skillcue.errors import UsageError
from skillcue.pool import limits
from skillcue.pool.unpacking import Allowance, Member, unpack
from skillcue.support.text import decode

_NAMES_ARE_UTF8 = 0x800
_ENCRYPTED = 0x1
_HEADERS = (
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
)
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, UnicodeError, RecursionError)


def unpack_archive(archive: Path, folder: Path) -> list[Path]:
    """Like `unpack`, for an archive's file."""
    most = min(max(archive.stat().st_size * limits.EXPANSION, limits.SMALL_BYTES), limits.BYTES)
    with archive.open("rb") as file:
        members = _zip_members if file.read(2) == b"PK" and zipfile.is_zipfile(file) else _tar_members
    try:
        return unpack(members(archive, Allowance(most)), folder)
    except (*_DAMAGE, KeyError, NotImplementedError) as error:
        raise UsageError("it is not a zip or tar archive, or it is damaged") from error


def _zip_members(archive: Path, allowance: Allowance) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as opened:
        items = opened.infolist()
        for item in items:
            allowance.spend(item.file_size)
            # Python bounds the memory of reading a member only for these two methods.
            if item.flag_bits & _ENCRYPTED or item.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise UsageError("it is encrypted, or packed by an unusual method")
        for item, name in zip(items, _zip_names(items), strict=True):
            mode, path = item.external_attr >> 16, name.replace("\\", "/")
            if not path.endswith("/"):
                yield Member(path, opened.open(item), bool(mode & 0o100), stat.S_ISLNK(mode))


def _zip_names(items: list[zipfile.ZipInfo]) -> list[str]:
    """Windows and macOS write names in their own encoding, without saying which."""
    unmarked = [item.filename for item in items if not item.flag_bits & _NAMES_ARE_UTF8 and not item.filename.isascii()]
    meant = dict(zip(unmarked, decode("\n".join(unmarked).encode("cp437")).split("\n"), strict=False))
    return [meant.get(item.filename, item.filename) for item in items]


class _BoundedHeader(tarfile.TarInfo):
    """Tar's long names and extended headers are read into memory whole, before any member is seen."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        header = super().frombuf(buf, encoding, errors)
        if header.size < 0 or (header.type in _HEADERS and header.size > limits.HEADER_BYTES):
            raise UsageError("one of its headers is past the limit of 1 MB")
        return header


def _tar_members(archive: Path, allowance: Allowance) -> Iterator[Member]:
    with tarfile.open(archive, tarinfo=_BoundedHeader) as opened:
        for item in opened:
            original = opened.getmember(item.linkname) if item.islnk() else item
            allowance.spend(max(original.size, 0) + item.offset_data - item.offset)
            if item.issym():
                yield Member(item.name, io.BytesIO(os.fsencode(item.linkname)), link=True)
            elif original.isfile() and (content := opened.extractfile(original)):
                yield Member(item.name, content, bool(item.mode & 0o100))
            elif not item.isdir():
                raise UsageError(f"{item.name!r} is a device or a pipe")
