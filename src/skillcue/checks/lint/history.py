"""Finds the descriptions that have changed since a git revision while their cases have not."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillcue.catalog import Catalog, SkillInfo, UnreadableFileError, limits
from skillcue.errors import UsageError
from skillcue.support.files import read_bytes, read_text
from skillcue.support.git import Blob, GitError, blob_reader, blobs, git
from skillcue.support.text import decode, one_line, unix_lines


def find_untested_changes(catalog: Catalog, skills: Sequence[SkillInfo], base: str | None) -> list[SkillInfo]:
    """Without a `base` the revision is HEAD, and a folder that is not in git is skipped."""
    untested: list[SkillInfo] = []
    compared = False
    for root in catalog.roots:
        inside = [skill for skill in skills if skill.path.startswith(root + os.sep)]
        real = Path(root).resolve()
        if not inside or not any(os.path.exists(folder / ".git") for folder in (real, *real.parents)):
            continue
        with contextlib.suppress(GitError):  # The revision may be unknown, and a partial clone may lack its files.
            commit = git(root, "rev-parse", "--verify", "--end-of-options", f"{base or 'HEAD'}^{{commit}}")
            old_files = {os.path.join(root, os.path.normpath(blob.path)): blob for blob in blobs(root, commit)}
            shared_cases = [path for path in catalog.case_files if path.startswith(root + os.sep)]
            with blob_reader(root) as read:
                untested += _PastCommit(old_files, read).untested_changes(inside, shared_cases)
            compared = True
    if base and not compared:
        raise UsageError(f"`{base}` is no revision of the repository that holds the skills. Fetch it, or name another.")
    return untested


@dataclass(frozen=True)
class _PastCommit:
    files: dict[str, Blob]
    read: Callable[[Blob], bytes]

    def untested_changes(self, skills: list[SkillInfo], shared_cases: list[str]) -> Iterator[SkillInfo]:
        reworded = [skill for skill in skills if self._is_reworded(skill)]
        new_shared_lines = "".join(map(self._new_lines, shared_cases)) if reworded else ""
        for skill in reworded:
            if skill.name not in new_shared_lines and not any(map(self._new_lines, skill.case_files)):
                yield skill

    def _is_reworded(self, skill: SkillInfo) -> bool:
        blob = self.files.get(skill.path)
        try:
            if not blob or blob.is_link or blob.size > limits.FILE_BYTES or _is_current(skill.path, blob):
                return False
            from skillcue.catalog import read_manifest, read_skill

            parse = read_manifest if skill.kind == "function" else read_skill
            parsed = parse(skill.path, unix_lines(decode(self.read(blob))))
        except (UnreadableFileError, UsageError):
            return False
        return parsed is not None and one_line(parsed[0].trigger) != one_line(skill.trigger)

    def _new_lines(self, path: str) -> str:
        blob = self.files.get(path)
        try:
            old_lines = set(decode(self.read(blob)).splitlines()) if blob else set()
            return "\n".join(set(read_text(path).splitlines()) - old_lines)
        except UsageError:
            return ""


def _is_current(path: str, blob: Blob) -> bool:
    data = read_bytes(path, limits.FILE_BYTES)
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest() == blob.id
