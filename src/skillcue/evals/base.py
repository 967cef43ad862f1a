"""The library as it was: in another folder, or at a git revision. The working tree is never touched."""

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from skillcue.catalog import Catalog, SkillInfo
from skillcue.errors import UsageError
from skillcue.settings import SETTINGS_FILE, Settings, load_settings
from skillcue.support.cache import digest_of
from skillcue.support.files import writing_folder
from skillcue.support.git import Blob, GitError, blob_reader, blobs, git

_ROUTING_KEYS = ("rules", "priorities", "pinned", "disabled", "language", "index_tokens", "system_prompt")
_SUBMODULE_MODE = "160000"
_EXECUTABLE_MODE = "100755"
_MAX_EXPORTS = 8


def base_catalog(catalog: Catalog, base: str) -> Catalog:
    """The catalog with `base` in place of its own folders. Skills from elsewhere, such as the pool, stay."""
    settings = catalog.settings
    own_roots = [root for root in catalog.roots if settings.skills or Path(root) in settings.project_folders]
    if os.path.isdir(folder := os.path.expanduser(base)):
        return Catalog(folder, _skills_outside(catalog, own_roots), settings=settings, standard=False)

    revision = _Revision(base, own_roots[0] if own_roots else os.fspath(settings.project))
    own_roots = [root for root in own_roots if revision.contains(root)]
    # A standard folder that is gone now may have been there then.
    roots = own_roots if settings.skills else [*own_roots, *map(os.fspath, settings.project_folders)]
    case_folders = [os.path.join(os.path.dirname(root), name) for root in roots for name in ("evals", ".reach")]
    settings_file = os.fspath(settings.project / SETTINGS_FILE)
    copy_of = revision.export([*roots, *case_folders, *settings.cases, settings_file], settings.cache / "revisions")
    if revision.contains(settings_file):
        settings = _with_old_settings(settings, Path(copy_of(settings_file)).parent)
    return Catalog(
        list(filter(os.path.isdir, map(copy_of, dict.fromkeys(roots)))),
        _skills_outside(catalog, own_roots),
        settings=dataclasses.replace(settings, cases=tuple(filter(os.path.exists, map(copy_of, settings.cases)))),
        standard=False,
    )


def _skills_outside(catalog: Catalog, roots: list[str]) -> list[SkillInfo]:
    prefixes = tuple(os.path.join(root, "") for root in roots)
    return [skill for skill in catalog if not skill.path.startswith(prefixes) and not catalog.only_builtin]


def _with_old_settings(settings: Settings, old_project: Path) -> Settings:
    """An edit to the project's rules or system prompt is part of the change."""
    old = load_settings(project=old_project)
    new = load_settings(project=settings.project)
    changed = {key: getattr(old, key) for key in _ROUTING_KEYS if getattr(old, key) != getattr(new, key)}
    return dataclasses.replace(settings, **changed)


class _Revision:
    """The git revision of this name, in the repository that contains the folder."""

    def __init__(self, name: str, folder: str) -> None:
        try:
            self._top = os.path.realpath(git(folder, "rev-parse", "--show-toplevel"))
        except GitError as error:
            raise UsageError(f"`{name}` is not a folder, and git cannot look for it in {folder}: {error}") from error
        try:
            self._tree = git(self._top, "rev-parse", "--verify", "--end-of-options", f"{name}^{{tree}}")
        except GitError as error:
            message = f"`{name}` is neither a folder nor a git revision. In a shallow clone, fetch it first."
            raise UsageError(message) from error

    def contains(self, path: str) -> bool:
        """Whether the path lies in this repository."""
        return Path(os.path.realpath(path)).is_relative_to(self._top)

    def export(self, paths: Sequence[str], cache: Path) -> Callable[[str], str]:
        """Copy these paths as they were into the cache, and return the function that says where a path's copy is."""
        files, links = self._select([self._relative(path) for path in paths if self.contains(path)])
        folder = cache / digest_of(repr((files, links)))
        if not folder.exists():
            # Another process may finish the same copy first.
            with contextlib.suppress(FileExistsError), writing_folder(folder) as draft:
                self._write(files, links, draft / "tree")
        (folder / "used").touch()
        for marker in sorted(cache.glob("*/used"), key=os.path.getmtime)[:-_MAX_EXPORTS]:
            shutil.rmtree(marker.parent, ignore_errors=True)
        return lambda path: os.fspath(folder / "tree" / self._relative(path)) if self.contains(path) else path

    def _relative(self, path: str) -> str:
        return Path(os.path.realpath(path)).relative_to(self._top).as_posix()

    def _select(self, paths: list[str]) -> tuple[list[Blob], dict[str, str]]:
        """The files under the paths and under whatever their links lead to, and the target of each link."""
        rest = {blob.path: blob for blob in blobs(self._top, self._tree) if ".." not in blob.path.split("/")}
        rows = (row.partition("\t") for row in git(self._top, "ls-tree", "-r", "-d", "-z", self._tree).split("\0"))
        # A submodule's files are not in this repository, so it is taken as it is now.
        links = {path: os.path.join(self._top, path) for head, _, path in rows if head.startswith(_SUBMODULE_MODE)}
        files = []
        with blob_reader(self._top) as read:
            while paths:
                prefixes = tuple("" if path == "." else f"{path}/" for path in paths)
                paths = []
                for blob in [rest.pop(path) for path in list(rest) if f"{path}/".startswith(prefixes)]:
                    if not blob.is_link:
                        files.append(blob)
                        continue
                    folder = os.path.dirname(os.path.join(self._top, blob.path))
                    target = os.path.normpath(os.path.join(folder, os.fsdecode(read(blob))))
                    if Path(target).is_relative_to(self._top):
                        paths.append(os.path.relpath(target, self._top))
                        target = os.path.relpath(target, folder)
                    links[blob.path] = target
        return files, links

    def _write(self, files: list[Blob], links: dict[str, str], tree: Path) -> None:
        for parent in {tree, *((tree / path).parent for path in (*(blob.path for blob in files), *links))}:
            parent.mkdir(parents=True, exist_ok=True)
        with blob_reader(self._top) as read:
            for blob in files:
                (tree / blob.path).write_bytes(read(blob))
                if blob.mode == _EXECUTABLE_MODE:
                    (tree / blob.path).chmod(0o755)
        for path, target in links.items():  # Last, so that nothing is written through one.
            (tree / path).symlink_to(target)
