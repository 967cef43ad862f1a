"""Mounts: the read-only copies through which commands see the skills that a conversation has loaded.

Their layout mirrors the originals', so relative links between skills hold. Nothing is copied until a command runs.
Each content is copied once, and a workspace gets hard links to those files for as long as its sandbox is open.
"""

import contextlib
import itertools
import os
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from skillcue.catalog import SkillInfo, check_lock, content_hash, shown_files
from skillcue.errors import SkillError
from skillcue.sandbox.files import is_within, open_file, relative_to, remove_tree
from skillcue.settings import BUILTIN_FOLDER, Settings
from skillcue.support import watch
from skillcue.support.cache import digest_of
from skillcue.support.files import temporary_beside, writing_folder

MAX_BYTES = 2 << 30
_MAX_FILES = 50_000
_COPIES = "copies"
_SHARED = "shared-copies"
_UNUSED_SECONDS = 24 * 3600


@dataclass(frozen=True)
class SkillContent:
    """A skill's folder at one moment."""

    hash: str
    files: frozenset[str]
    """Those that a model may see."""
    version: str
    """Tells one copy from another. Unlike the hash, it also changes when a file is made runnable."""
    watched: dict[str, int]


_contents: dict[str, SkillContent] = {}


def content_of(folder: str | Path) -> SkillContent:
    """The folder as it is now. Its files are read again only after one has changed."""
    folder = os.fspath(folder)
    cached = _contents.get(folder)
    if cached is None or not watch.unchanged(cached.watched):
        watched: dict[str, int] = {}
        files = _list_files(folder)
        for inner in {str(parent) for relative in files for parent in PurePath(relative).parents}:
            watch.note(os.path.join(folder, inner), watched)
        hash = content_hash(folder, watched)
        runnable = {relative: os.access(os.path.join(folder, relative), os.X_OK) for relative in sorted(files)}
        cached = _contents[folder] = SkillContent(hash, files, digest_of(f"{hash} {runnable!a}"), watched)
    return cached


def check_pool_lock(skill: SkillInfo) -> None:
    """`check_lock`, without reading the files again while none has changed."""
    if skill.locked_hash and content_of(skill.locked_folder).hash != skill.locked_hash:
        check_lock(skill)


def _list_files(folder: str) -> frozenset[str]:
    files = frozenset(itertools.islice(shown_files(folder), _MAX_FILES + 1))
    if len(files) > _MAX_FILES or sum(os.path.getsize(os.path.join(folder, name)) for name in files) > MAX_BYTES:
        limit = f"{_MAX_FILES:,} files or {MAX_BYTES >> 30} GB"
        raise SkillError(f"{folder} holds more than {limit}, which is too much to copy. Move its data out of it.")
    return files


class Mounts:
    """The copies for one workspace. Commands that could write to them must not be given `shared` ones."""

    def __init__(self, settings: Settings, workspace: str, *, shared: bool) -> None:
        self.root = str(mounts_folder(settings, workspace))
        self._shared = settings.cache / _SHARED if shared else None
        self._bases = {"builtin": BUILTIN_FOLDER, "project": settings.project, "own": settings.home, "root": Path("/")}
        self._sources: dict[str, str] = {}
        """The original folder of each copy."""
        self._aliases: dict[str, str] = {}
        """The copy to which each link leads."""
        self.withheld: frozenset[str] = frozenset()
        """The real paths of the original folders whose files are left out for now."""

    def add(self, skill: SkillInfo) -> str:
        """Note a skill that has a folder, and return the path of its copy."""
        source = os.path.dirname(skill.path)
        name, base = next((name, str(base)) for name, base in self._bases.items() if is_within(source, str(base)))
        path = os.path.normpath(f"{self.root}/{name}/{relative_to(source, base)}")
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

    def available(self, source: str) -> SkillContent:
        """A skill's content. While it is withheld, it has no files."""
        content = content_of(source)
        if any(is_within(os.path.realpath(source), folder) for folder in self.withheld):
            return replace(content, files=frozenset(), version="withheld")
        return content

    @contextlib.contextmanager
    def in_use(self) -> Iterator[dict[str, SkillContent]]:
        """Bring every copy up to date, and protect it from removal. Gives what was copied, by the copy's path."""
        contents = {path: self.available(source) for path, source in self._sources.items()}
        outermost = [path for path in contents if not any(relative_to(path, other) for other in contents)]
        with contextlib.ExitStack() as stack:
            try:
                if contents:
                    stack.enter_context(_lock_folder(Path(self.root), shared=True))
                    with _lock_folder(Path(self.root, ".updating")):  # Another process may have the same workspace.
                        for path in outermost:
                            self._update(Path(path), contents[path])
                for alias, path in self._aliases.items():
                    with contextlib.suppress(FileExistsError):
                        os.symlink(path, alias)
            except OSError as error:
                raise SkillError(f"The loaded skills cannot be copied into the sandbox: {error}.") from error
            yield contents

    def _update(self, path: Path, content: SkillContent) -> None:
        source = self._sources[str(path)]
        stamp = path.with_name(f".{path.name}.content")
        version = f"{content.version} {'linked' if self._shared else 'copied'}"
        if path.is_dir() and not path.is_symlink() and stamp.exists() and stamp.read_text() == version:
            return
        stamp.unlink(missing_ok=True)
        if path.is_symlink():
            path.unlink()
        remove_tree(path)
        if not content.files:
            path.mkdir(parents=True)
        elif self._shared:
            _link_skill(source, content, self._shared / digest_of(path.name), path)
        else:
            _copy_skill(source, content, path)
        stamp.write_text(version)

    def _find_aliases(self) -> Iterator[tuple[str, str]]:
        """`../other` should also reach a loaded skill that lives somewhere else."""
        parents = {os.path.dirname(path) for path in self._sources}
        for parent in parents:
            if not any(is_within(parent, path) for path in self._sources):
                for path in self._sources:
                    alias = os.path.join(parent, os.path.basename(path))
                    if not any(is_within(other, alias) for other in self._sources):
                        yield alias, path


def mounts_folder(settings: Settings, workspace: str) -> Path:
    """Where the skills that are loaded for a workspace are copied. It lies outside, so that it can be read-only."""
    return Path(os.path.realpath(settings.cache)) / _COPIES / digest_of(workspace)[:12]


def with_folder_placeholder(command: str, skill: SkillInfo) -> str:
    """The command with `{this_skill_dir}` for the path of the skill's copy, which differs in every workspace."""
    parts = PurePath(skill.path).parent.parts
    endings = "|".join(re.escape("/".join(parts[start:])) for start in range(1, len(parts)))
    copy = rf"""(?<![^\s'"=])/[^\s'"=]*/{_COPIES}/[0-9a-f]+/(?:[a-z]+/)?(?:{endings})(?![\w.-])"""
    return re.sub(copy, "{this_skill_dir}", command)


def remove_mounts(folder: Path) -> None:
    """Delete a folder of copies unless it is in use. The next command that needs it makes it again."""
    if folder.is_dir():
        with contextlib.suppress(OSError), _lock_folder(folder, wait=False):
            # Whoever waits for the lock must find a new folder, never one that is half deleted.
            remove_tree(folder.rename(temporary_beside(folder)))


def remove_unused_mounts(settings: Settings) -> None:
    """Delete the shared copies that no command has needed for a day, and whatever a killed process left."""
    for folder in [*settings.cache.glob(f"{_COPIES}/*"), *settings.cache.glob(f"{_SHARED}/*")]:
        with contextlib.suppress(FileNotFoundError):
            if folder.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                remove_mounts(folder)


@contextlib.contextmanager
def _lock_folder(folder: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Make a folder, lock it, and mark it as used. The lock is on the folder itself, so that it leaves no file."""
    import fcntl

    operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if not wait:
        operation |= fcntl.LOCK_NB
    while True:
        with contextlib.ExitStack() as stack:
            try:
                os.makedirs(folder, 0o700, exist_ok=True)
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, operation)
                if not os.path.samestat(os.fstat(descriptor), folder.stat()):
                    continue
            except FileNotFoundError:
                if folder.parent.is_dir():  # It was removed while this waited.
                    continue
                raise
            os.utime(descriptor)
            yield
            return


def _link_skill(source: str, content: SkillContent, versions: Path, target: Path) -> None:
    """Hard-link the skill's shared copy in `versions`. Deleting an earlier one there spares the links made to it."""
    shared = versions / content.version
    with _lock_folder(versions):
        if not shared.is_dir():
            for earlier in list(versions.iterdir()):
                remove_tree(earlier.rename(temporary_beside(earlier)))
            with writing_folder(shared) as draft:
                _copy_skill(source, content, draft)
        shutil.copytree(shared, target, symlinks=True, copy_function=_link_file)


def _link_file(shared: str, target: str) -> None:
    try:
        os.link(shared, target)
    except OSError:  # Some file systems have no hard links.
        shutil.copy(shared, target)


def _copy_skill(source: str, content: SkillContent, target: Path) -> None:
    real = os.path.realpath(source)
    for folder in {os.path.dirname(relative) for relative in content.files}:
        os.makedirs(target / folder, exist_ok=True)
    for relative in content.files:
        _copy_file(real, relative, os.path.join(target, relative))
    if content_of(source).hash != content.hash:
        raise SkillError(f"{real} changed while it was being copied. Try again.")


def _copy_file(root: str, relative: str, target: str) -> None:
    if os.path.islink(link := os.path.join(root, relative)):
        os.symlink(os.path.relpath(os.path.realpath(link), os.path.dirname(link)), target)
        return
    with open_file(root, relative) as original:
        # Archives and some download sites drop the mode, so whatever starts like a script is made runnable.
        runnable = os.fstat(original.fileno()).st_mode & 0o100 or os.pread(original.fileno(), 2, 0) == b"#!"
        with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755 if runnable else 0o644), "wb") as copy:
            shutil.copyfileobj(original, copy)
