"""The read-only copies of the skills that a conversation has loaded.

Their layout mirrors the originals', so relative links between skills hold. Nothing is copied until a command runs.
"""

import contextlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from skillcue.catalog import Entry, watch
from skillcue.catalog.contents import content_hash, shown_files
from skillcue.catalog.requirements import check_lock
from skillcue.errors import SkillError
from skillcue.sandbox.confined_files import open_file, relative_to, remove_tree
from skillcue.settings import BUILTIN_FOLDER, Settings

MOST_FILES, MOST_BYTES = 50_000, 2 << 30


@dataclass(frozen=True)
class Content:
    """A skill's folder at one moment."""

    hash: str
    files: frozenset[str]
    """Those that a model may see."""
    watched: dict[str, int]


_contents: dict[str, Content] = {}


def content_of(folder: str | Path) -> Content:
    """The folder as it is now. Its files are read again only after one has changed."""
    folder = os.fspath(folder)
    known = _contents.get(folder)
    if known is None or not watch.unchanged(known.watched):
        watched: dict[str, int] = {}
        files = _within_limits(folder)
        for inner in {str(parent) for relative in files for parent in PurePath(relative).parents}:
            watch.note(os.path.join(folder, inner), watched)
        known = _contents[folder] = Content(content_hash(folder, watched), files, watched)
    return known


def check_pool_lock(entry: Entry) -> None:
    """`check_lock`, without reading the files again while none has changed."""
    if entry.locked_hash and content_of(entry.locked_folder).hash != entry.locked_hash:
        check_lock(entry)


def _within_limits(folder: str) -> frozenset[str]:
    files = frozenset(itertools.islice(shown_files(folder), MOST_FILES + 1))
    if len(files) > MOST_FILES or sum(os.path.getsize(os.path.join(folder, name)) for name in files) > MOST_BYTES:
        limit = f"{MOST_FILES:,} files or {MOST_BYTES >> 30} GB"
        raise SkillError(f"{folder} holds more than {limit}, which is too much to copy. Move its data out of it.")
    return files


class Copies:
    """The copies for one workspace."""

    def __init__(self, settings: Settings, root: Path) -> None:
        self.root = str(root)
        self._anchors = {
            "builtin": BUILTIN_FOLDER,
            "project": settings.project,
            "own": settings.home,
            "root": Path("/"),
        }
        self._sources: dict[str, str] = {}
        self._aliases: dict[str, str] = {}
        self._made: dict[str, str] = {}

    def add(self, entry: Entry) -> str:
        """Note a skill that has a folder, and return the path of its copy."""
        source = os.path.dirname(entry.path)
        places = ((name, relative_to(source, os.fspath(anchor))) for name, anchor in self._anchors.items())
        path = os.path.normpath(next(f"{self.root}/{name}/{rest}" for name, rest in places if rest is not None))
        if path not in self._sources:
            self._sources[path] = source
            self._aliases = dict(self._find_aliases())
        return path

    def locate(self, path: str) -> tuple[str, str] | None:
        """The original folder of the skill that holds a path among the copies, and the path inside it."""
        places = self._sources | {alias: self._sources[copy] for alias, copy in self._aliases.items()}
        for copy, source in places.items():
            if (relative := relative_to(path, copy)) is not None:
                return source, relative
        return None

    def make(self) -> dict[str, Content]:
        """Bring every copy up to date, and return what was copied, by the copy's path."""
        contents = {path: content_of(source) for path, source in self._sources.items()}
        outermost = [path for path in contents if not any(relative_to(path, other) for other in contents)]
        stale = [path for path in outermost if self._made.get(path) != contents[path].hash or not os.path.isdir(path)]
        if stale:
            import fcntl

            os.makedirs(self.root, 0o700, exist_ok=True)
            with open(self.root + "/.lock", "w") as lock:  # Another process may have the same workspace.
                fcntl.flock(lock, fcntl.LOCK_EX)
                for path in stale:
                    self._copy(path, contents[path])
                    self._made[path] = contents[path].hash
        for alias, path in self._aliases.items():
            with contextlib.suppress(FileExistsError):
                os.symlink(path, alias)
        return contents

    def _copy(self, path: str, content: Content) -> None:
        source, stamp = os.path.realpath(self._sources[path]), Path(path).with_name(f".{Path(path).name}.content")
        if os.path.isdir(path) and stamp.exists() and stamp.read_text() == content.hash:
            return
        draft = tempfile.mkdtemp(dir=self.root, prefix=".draft-")
        try:
            for folder in {os.path.dirname(relative) for relative in content.files}:
                os.makedirs(os.path.join(draft, folder), exist_ok=True)
            for relative in content.files:
                _copy_file(source, relative, os.path.join(draft, relative))
            if content_of(self._sources[path]).hash != content.hash:
                raise SkillError(f"{source} changed while it was being copied. Try again.")
            stamp.unlink(missing_ok=True)
            if os.path.islink(path):
                os.unlink(path)
            remove_tree(path)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.rename(draft, path)
            stamp.write_text(content.hash)
        except OSError as error:
            raise SkillError(f"{source} cannot be copied into the sandbox: {error}.") from error
        finally:
            remove_tree(draft)

    def _find_aliases(self) -> Iterator[tuple[str, str]]:
        """`../other` should also reach a loaded skill that lives somewhere else."""
        parents = {os.path.dirname(path) for path in self._sources}
        for parent in parents:
            if not any(relative_to(parent, path) is not None for path in self._sources):
                for path in self._sources:
                    alias = os.path.join(parent, os.path.basename(path))
                    if not any(relative_to(other, alias) is not None for other in self._sources):
                        yield alias, path


def _copy_file(root: str, relative: str, target: str) -> None:
    if os.path.islink(link := os.path.join(root, relative)):
        os.symlink(os.path.relpath(os.path.realpath(link), os.path.dirname(link)), target)
        return
    with open_file(root, relative) as original:
        # Archives and some hosts drop the mode, so whatever starts like a script is made runnable.
        runnable = os.fstat(original.fileno()).st_mode & 0o100 or os.pread(original.fileno(), 2, 0) == b"#!"
        with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755 if runnable else 0o644), "wb") as copy:
            shutil.copyfileobj(original, copy)
