"""Copies folders out of a git revision into the cache, leaving the working tree alone."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillcue.errors import UsageError
from skillcue.support.cache import digest_of
from skillcue.support.git import Blob, GitError, blob_reader, blobs, git

_LINK, _SUBMODULE, _PROGRAM = "120000", "160000", "100755"
_COPIES_KEPT = 8


@dataclass(frozen=True)
class Revision:
    top: str
    tree: str

    @staticmethod
    def find(name: str, folder: str) -> "Revision":
        """The revision of this name in the repository that holds the folder."""
        try:
            top = os.path.realpath(git(folder, "rev-parse", "--show-toplevel"))
        except GitError as error:
            raise UsageError(f"`{name}` is not a folder, and git cannot look for it in {folder}: {error}") from error
        try:
            return Revision(top, git(top, "rev-parse", "--verify", "--end-of-options", f"{name}^{{tree}}"))
        except GitError as error:
            message = f"`{name}` is neither a folder nor a git revision. In a shallow clone, fetch it first."
            raise UsageError(message) from error

    def holds(self, path: str) -> bool:
        """Whether the path lies in this repository."""
        return Path(os.path.realpath(path)).is_relative_to(self.top)

    def export(self, paths: Sequence[str], cache: Path) -> Callable[[str], str]:
        """Copy these paths as they were, and return the function that says where a path's copy is."""
        files, links = self._select([self._relative(path) for path in paths if self.holds(path)])
        folder = cache / digest_of(repr((files, links)))
        if not folder.exists():
            self._write(files, links, folder)
        (folder / "used").touch()
        for old in sorted(cache.glob("*/used"), key=os.path.getmtime)[:-_COPIES_KEPT]:
            shutil.rmtree(old.parent, ignore_errors=True)
        return lambda path: os.fspath(folder / "tree" / self._relative(path)) if self.holds(path) else path

    def _relative(self, path: str) -> str:
        return Path(os.path.realpath(path)).relative_to(self.top).as_posix()

    def _select(self, paths: list[str]) -> tuple[list[Blob], dict[str, str]]:
        """The files under the paths and under whatever their links lead to, and the target of each link."""
        rest = {blob.path: blob for blob in blobs(self.top, self.tree) if ".." not in blob.path.split("/")}
        rows = (row.partition("\t") for row in git(self.top, "ls-tree", "-r", "-d", "-z", self.tree).split("\0"))
        # A submodule's files are not in this repository, so it is taken as it is now.
        links = {path: os.path.join(self.top, path) for head, _, path in rows if head.startswith(_SUBMODULE)}
        files = []
        with blob_reader(self.top) as read:
            while paths:
                inside, paths = tuple("" if path == "." else f"{path}/" for path in paths), []
                for blob in [rest.pop(path) for path in list(rest) if f"{path}/".startswith(inside)]:
                    if blob.mode != _LINK:
                        files.append(blob)
                        continue
                    folder = os.path.dirname(os.path.join(self.top, blob.path))
                    links[blob.path] = target = os.path.normpath(os.path.join(folder, os.fsdecode(read(blob))))
                    if Path(target).is_relative_to(self.top):
                        links[blob.path] = os.path.relpath(target, folder)
                        paths.append(os.path.relpath(target, self.top))
        return files, links

    def _write(self, files: list[Blob], links: dict[str, str], folder: Path) -> None:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, blob_reader(self.top) as read:
            tree = Path(scratch, "draft", "tree")
            for parent in {tree, *((tree / path).parent for path in (*(blob.path for blob in files), *links))}:
                parent.mkdir(parents=True, exist_ok=True)
            for blob in files:
                (tree / blob.path).write_bytes(read(blob))
                if blob.mode == _PROGRAM:
                    (tree / blob.path).chmod(0o755)
            for path, target in links.items():  # Last, so that nothing is written through one.
                (tree / path).symlink_to(target)
            with contextlib.suppress(OSError):  # Another process has made the same copy.
                tree.parent.rename(folder)
