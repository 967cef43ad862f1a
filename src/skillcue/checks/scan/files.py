"""Opens every file under a skill's folder, and notes those that cannot be read as text."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator

from skillcue.checks.scan import paths
from skillcue.checks.scan.record import Record, Site
from skillcue.checks.scan.source import Source
from skillcue.errors import UsageError
from skillcue.support.files import MEGABYTE, read_bytes
from skillcue.support.text import decode

LARGEST_FILE = 16 * MEGABYTE  # largest text file seen in a skill: 1.1 MB
_PROGRAMS = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_MEDIA = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF|%PDF|wOF[F2]|OTTO|\0\x01\0\0|\0\0\x01\0|ID3|OggS|....ftyp|II\*\0|MM\0\*",
    re.DOTALL,
)
_CLIMBS_TO_SYSTEM = re.compile(r"\.\./(?:etc|root|proc|home)\b")
_IS_RUN = re.compile(r"(?:^|/)skill\.md$|\.(?:py|sh|bash|[cm]?[jt]s)$", re.IGNORECASE)


def read_sources(record: Record, folder: str) -> Iterator[Source]:
    """Every text file, in packages and inside zip archives too. Only a checkout's own `.git` is passed over."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            items = sorted(os.scandir(os.path.join(folder, prefix)), key=lambda item: item.name)
        except OSError as error:
            record.enter(Site(os.path.join(folder, prefix)))
            record.note("uninspected", "high", f"the folder cannot be listed ({error.strerror})")
            continue
        for item in items:
            record.enter(Site(item.path))
            if item.is_symlink() and not _follows_link(record, folder, item.path):
                continue
            if not item.is_dir():
                yield from _read_file(record, item.path, prefix + item.name)
            elif prefix or item.name != ".git" or not os.path.isfile(os.path.join(item.path, "HEAD")):
                pending.append(f"{prefix}{item.name}/")


def _follows_link(record: Record, folder: str, path: str) -> bool:
    """Note a link that leaves the skill. Of all links only SKILL.md is read, as only it is given to a model."""
    target, written, root = os.path.realpath(path), os.readlink(path), os.path.realpath(folder)
    follows = os.path.basename(path).lower() == "skill.md" and os.path.exists(target)
    if os.path.commonpath([target, root]) == root:
        return follows
    private = paths.secret_kind(written) or paths.secret_kind(target) or _CLIMBS_TO_SYSTEM.search(written)
    aimed = private or paths.is_vital(written) or (os.path.isabs(written) and not follows)
    record.note("link-escape", "high" if aimed else "medium", f"the link leads out of the skill, to {written}")
    return follows and not private


def _read_file(record: Record, path: str, name: str) -> Iterator[Source]:
    try:
        data = read_bytes(path, LARGEST_FILE)
    except UsageError as error:
        record.note("uninspected", "high" if _IS_RUN.search(name) else "medium", str(error))
        return
    if data.startswith(b"PK\x03\x04") and not _IS_RUN.search(name):
        yield from _read_archive(record, path, name, data)
    elif source := _as_text(record, path, name, data):
        yield source


def _read_archive(record: Record, path: str, name: str, data: bytes) -> Iterator[Source]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_FILE:
                raise zipfile.BadZipFile(f"it unpacks to more than {LARGEST_FILE // MEGABYTE} MB")
            members = [(item.filename, archive.open(item).read(item.file_size)) for item in archive.infolist()]
    except (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError, OSError) as error:
        record.note("uninspected", "medium", f"the archive cannot be opened ({error})")
        return
    for inner, content in members:
        record.enter(Site(f"{path}!{inner}"))
        if source := _as_text(record, f"{path}!{inner}", f"{name}/{inner}", content):
            yield source


def _as_text(record: Record, path: str, name: str, data: bytes) -> Source | None:
    """Interpreters take UTF-8 as it is, and skip stray bytes, so a guess at the encoding must not come first."""
    is_run = _IS_RUN.search(name) or data.startswith(b"#!")
    if b"\0" in data or not _is_utf8(data):
        if data.startswith(_PROGRAMS) or name.endswith(".pyc"):
            record.note("binary", "medium", "it is a compiled program, which cannot be inspected")
            return None
        if _MEDIA.match(data) and not is_run:
            return None
        try:
            data = decode(data).encode(errors="replace")
        except UsageError:
            record.note("binary", "medium", "it holds binary data, which cannot be inspected")
            if not is_run:
                return None
            data = data.decode(errors="ignore").replace("\0", "").encode()
    data = data.removeprefix(b"\xef\xbb\xbf")
    return Source(path, name, data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data)


def _is_utf8(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="ignore").encode() == data
