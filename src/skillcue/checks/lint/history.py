"""Finds the descriptions that have changed since a git revision while their cases have not."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from skillcue.catalog import Catalog, SkillInfo, UnreadableFileError, limits
from skillcue.errors import UsageError
from skillcue.support.files import read_bytes
from skillcue.support.git import Blob, GitError, blob_reader, blobs, git
from skillcue.support.text import decode, one_line, unix_lines


def changed_without_cases(catalog: Catalog, skills: Sequence[SkillInfo], base: str | None) -> Iterator[SkillInfo]:
    """Without a `base` the revision is HEAD, and a folder that git does not keep is passed over."""
    compared = False
    for root in catalog.roots:
        inside = [skill for skill in skills if skill.path.startswith(root + os.sep)]
        if inside and (revision := _revision(root, base or "HEAD")):
            with contextlib.suppress(GitError), blob_reader(root) as read:  # A partial clone may lack the past.
                then = {os.path.join(root, os.path.normpath(blob.path)): blob for blob in blobs(root, revision)}
                yield from _Past(then, read).changed(catalog, inside, root)
                compared = True
    if base and not compared:
        raise UsageError(f"`{base}` is no revision of the repository that holds the skills. Fetch it, or name another.")


def _revision(root: str, name: str) -> str | None:
    real = Path(root).resolve()
    if not any(os.path.exists(folder / ".git") for folder in (real, *real.parents)):
        return None
    try:
        return git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except GitError:
        return None


class _Past:
    def __init__(self, then: dict[str, Blob], read: Callable[[Blob], bytes]) -> None:
        self._then, self._read = then, read

    def changed(self, catalog: Catalog, skills: list[SkillInfo], root: str) -> Iterator[SkillInfo]:
        shared = [path for path in catalog.case_files if path.startswith(root + os.sep)]
        reworded = [skill for skill in skills if self._trigger(skill) not in (None, one_line(skill.trigger))]
        new_in_library = "".join(map(self._new_lines, shared)) if reworded else ""
        for skill in reworded:
            if skill.name not in new_in_library and not any(map(self._new_lines, skill.case_files)):
                yield skill

    def _trigger(self, skill: SkillInfo) -> str | None:
        """What the skill's trigger was, if its file was there and has changed."""
        blob = self._then.get(skill.path)
        try:
            if not blob or blob.mode == "120000" or blob.size > limits.FILE_BYTES or _is_current(skill.path, blob):
                return None
            from skillcue.catalog import read_manifest, read_skill

            reader = read_manifest if skill.kind == "function" else read_skill
            read = reader(skill.path, unix_lines(decode(self._read(blob))))
        except (UnreadableFileError, UsageError):
            return None
        return one_line(read[0].trigger) if read else None

    def _new_lines(self, path: str) -> str:
        blob = self._then.get(path)
        try:
            before = set(decode(self._read(blob)).splitlines()) if blob else set()
            return "\n".join(set(decode(read_bytes(path, 16 * limits.FILE_BYTES)).splitlines()) - before)
        except UsageError:
            return ""


def _is_current(path: str, blob: Blob) -> bool:
    data = read_bytes(path, limits.FILE_BYTES)
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest() == blob.id
