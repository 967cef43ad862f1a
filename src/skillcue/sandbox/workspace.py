"""The folder in which a conversation's commands work, and the rule by which old ones go."""

import contextlib
import os
import shutil
import stat
import tempfile
import time
from pathlib import Path

from skillcue.catalog.contents import SKIPPED_FOLDERS
from skillcue.errors import UsageError
from skillcue.sandbox.confined_files import open_file, remove_tree
from skillcue.settings import Settings
from skillcue.support.cache import digest_of

_DAY = 24 * 3600


class Workspace:
    """A folder that is made when first needed, and knows which of its files are new."""

    def __init__(self, settings: Settings, named: Path | None, user: str) -> None:
        self._fresh = named is None
        name = f"{time.strftime('%Y%m%d')}-{os.urandom(6).hex()}"
        self._place = named.expanduser().absolute() if named else _workspaces_of(settings, user) / name
        self._settings, self._user = settings, user
        self._before: dict[str, tuple[int, ...]] | None = None
        self._path = ""

    @property
    def path(self) -> str:
        """The real path, whether or not the folder exists yet."""
        self._path = self._path or os.path.realpath(self._place)
        return self._path

    @property
    def opened(self) -> bool:
        return self._before is not None

    def open(self) -> str:
        """Make the folder if need be, and return its path."""
        if self._before is None:
            self._check_place()
        try:
            os.makedirs(self.path, 0o700 if self._fresh else 0o777, exist_ok=True)
        except OSError as error:
            raise UsageError(f"{self._place} cannot be the workspace ({error.strerror}). Name a folder.") from error
        if self._before is None:
            self._before = _signatures(self.path)
            with contextlib.suppress(PermissionError):
                os.utime(self.path)
        return self.path

    def attach(self, file: Path) -> str:
        """Copy a file in, under a name that overwrites nothing, and return its path there."""
        root, source = self.open(), Path(os.path.realpath(file.expanduser()))
        if not source.is_file() or not os.access(source, os.R_OK):
            cause = "it is a folder. Name it with --workspace" if source.is_dir() else "there is no such readable file"
            raise UsageError(f"{file} cannot be attached: {cause}.")
        if source.is_relative_to(root):
            return str(source)
        name, number = file.name, 1
        while os.path.lexists(os.path.join(root, name)):
            number += 1
            name = f"{file.stem}-{number}{file.suffix}"
        with source.open("rb") as original, open_file(root, name, write=True) as copy:
            shutil.copyfileobj(original, copy)
        path = os.path.join(root, name)
        self._before = (self._before or {}) | {path: _signature(os.lstat(path))}
        return path

    def files_made(self) -> list[str]:
        """The regular files that are new or changed. Links are left out, since they may lead anywhere."""
        if self._before is None:
            return []
        return sorted(path for path, now in _signatures(self.path).items() if self._before.get(path) != now)

    def close(self) -> None:
        """Remove a fresh folder in which nothing was left."""
        if self._fresh:
            remove_tree(copies_folder(self._settings, self.path))
            with contextlib.suppress(OSError):
                os.rmdir(self.path)

    def _check_place(self) -> None:
        home, path = self._settings.home.resolve(), Path(self.path)
        if home.is_relative_to(path) or any(path.is_relative_to(home / part) for part in ("projects", "cache", "pool")):
            cause = f"commands could then change the grants and skills in {home}"
            raise UsageError(f"{self._place} cannot be the workspace: {cause}. Name a folder of its own.")
        if Path(os.path.realpath(tempfile.gettempdir())).is_relative_to(path):
            cause = "it holds the temporary files of other programs"
            raise UsageError(f"{self._place} cannot be the workspace: {cause}. Name a folder inside it.")
        users = home / "workspaces" / "users"
        own = _workspaces_of(self._settings, self._user).resolve()
        if self._user and (users.is_relative_to(path) or path.is_relative_to(users)) and not path.is_relative_to(own):
            raise UsageError(f"{self._place} is not one of this user's workspaces.")


def copies_folder(settings: Settings, workspace: str) -> Path:
    """Where the skills that are loaded for a workspace are copied. It lies outside, so that it can be read-only."""
    return Path(os.path.realpath(settings.cache)) / "copies" / digest_of(workspace)[:12]


def remove_workspace(settings: Settings, workspace: str | Path) -> None:
    """Delete a workspace that skillcue made. Of a folder that the user named, only the skills' copies go."""
    path = Path(os.path.realpath(workspace))
    remove_tree(copies_folder(settings, str(path)))
    if (settings.home / "workspaces").resolve() in path.parents:
        remove_tree(path)


def expire_workspaces(settings: Settings) -> list[Path]:
    """Delete the workspaces that skillcue made and that nothing has used for `workspace_days`, and return them."""
    limit, root = time.time() - settings.workspace_days * _DAY, settings.home / "workspaces"

    def is_old(folder: Path) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return folder.stat().st_mtime < limit and all(s[0] / 1e9 < limit for s in _signatures(folder).values())
        return False

    old = [folder for folder in (*root.glob("*"), *root.glob("users/*/*")) if folder.name != "users" and is_old(folder)]
    for folder in old:
        remove_workspace(settings, folder)
    for copies in filter(is_old, list(settings.cache.glob("copies/*"))):
        remove_tree(copies)
    return old


def _workspaces_of(settings: Settings, user: str) -> Path:
    root = settings.home / "workspaces"
    return root / "users" / digest_of(user)[:16] if user else root


def _signatures(root: str | Path) -> dict[str, tuple[int, ...]]:
    found, pending = {}, [os.fspath(root)]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as items:
            for item in items:
                if item.is_dir(follow_symlinks=False):
                    pending += [item.path] if item.name not in SKIPPED_FOLDERS else []
                    continue
                with contextlib.suppress(OSError):
                    if stat.S_ISREG((status := item.stat(follow_symlinks=False)).st_mode):
                        found[item.path] = _signature(status)
    return found


def _signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mtime_ns, status.st_size, status.st_ino
