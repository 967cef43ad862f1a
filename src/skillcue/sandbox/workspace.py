"""The folder in which a conversation's commands work, and the rule by which old ones go."""

import contextlib
import functools
import os
import shutil
import stat
import tempfile
import time
from pathlib import Path

from skillcue.catalog import SKIPPED_FOLDERS
from skillcue.errors import UsageError
from skillcue.sandbox.confined_files import open_file, remove_tree, shown_path, walk
from skillcue.sandbox.copies import copies_folder, remove_copies, remove_unused_copies
from skillcue.sandbox.quota import Quota
from skillcue.settings import Settings
from skillcue.support.cache import digest_of
from skillcue.support.files import MEGABYTE

_DAY = 24 * 3600
_RECORDS = "workspace-records"
_RECORD_DAYS = 30  # For the records of a folder that is gone.


class Workspace:
    """A folder that is made when first needed, and knows which of its files are new."""

    def __init__(self, settings: Settings, named: Path | None, user: str) -> None:
        self._settings, self._user, self._named = settings, user, named
        self._place = named.expanduser().absolute() if named else _workspaces_of(settings, user) / _new_name(settings)
        self._before: dict[str, tuple[int, ...]] | None = None
        self.path = os.path.realpath(self._place)
        """The real path, whether or not the folder exists yet."""

    @property
    def opened(self) -> bool:
        return self._before is not None

    @functools.cached_property
    def managed(self) -> bool:
        """Whether skillcue made the folder, also for a conversation that is now resumed."""
        return not self._named or _is_managed(self._settings, Path(self.path))

    @property
    def predates_records(self) -> bool:
        """Whether it can hold files of which no record knows: the user named it, or release 0.1.0 made it."""
        return not (self.managed and _owner_of(Path(self.path)))

    @functools.cached_property
    def records(self) -> Path:
        """The folder for what skillcue knows about the workspace, out of its commands' reach."""
        return _records_of(self._settings, Path(self.path))

    @functools.cached_property
    def quota(self) -> Quota:
        record = None if self.managed else self.records / ".added.json"
        return Quota(self.open(), self._settings.workspace_mb * MEGABYTE, record)

    def open(self) -> str:
        """Make the folder if need be, and return its path."""
        if self._before is None:
            self._check_place()
        try:
            os.makedirs(self.path, 0o700 if self.managed else 0o777, exist_ok=True)
        except OSError as error:
            raise UsageError(f"{self._place} cannot be the workspace ({error.strerror}). Name a folder.") from error
        if self._before is None:
            self._before = _signatures(self.path)
        if self.managed:
            with contextlib.suppress(PermissionError):
                os.utime(self.path)  # Expiry counts from the last use, also one that changes no file.
        return self.path

    def attach(self, file: Path) -> str:
        """Copy a file in, under a name that overwrites nothing, and return its path there."""
        root, source = self.open(), Path(os.path.realpath(file.expanduser()))
        if not source.is_file() or not os.access(source, os.R_OK):
            cause = "it is a folder. Name it with --workspace" if source.is_dir() else "there is no such readable file"
            raise UsageError(f"{shown_path(str(file))} cannot be attached: {cause}.")
        if source.is_relative_to(root):
            return str(source)
        self.quota.require(max(source.stat().st_size, 1), shown_path(file.name))
        name, number = file.name, 1
        while os.path.lexists(os.path.join(root, name)):
            number += 1
            name = f"{file.stem}-{number}{file.suffix}"
        with source.open("rb") as original, open_file(root, name, write=True) as copy:
            shutil.copyfileobj(original, copy)
        self.quota.save()
        path = os.path.join(root, name)
        self._before = (self._before or {}) | {path: _signature(os.lstat(path))}
        return path

    def files_made(self) -> list[str]:
        """The regular files that are new or changed. Links are left out, since they may lead anywhere."""
        if self._before is None:
            return []
        return sorted(path for path, now in _signatures(self.path).items() if self._before.get(path) != now)

    def close(self) -> None:
        """Remove the skills' copies, and a fresh folder in which nothing was left."""
        remove_copies(copies_folder(self._settings, self.path))
        if not self._named:
            with contextlib.suppress(OSError):
                os.rmdir(self.path)

    def _check_place(self) -> None:
        home, path = self._settings.home.resolve(), Path(self.path)
        guarded = [home / part for part in ("projects", "cache", "pool", _RECORDS)]
        if home.is_relative_to(path) or any(map(path.is_relative_to, guarded)):
            cause = f"commands could then change the grants and skills in {home}"
            raise UsageError(f"{self._place} cannot be the workspace: {cause}. Name a folder of its own.")
        if Path(os.path.realpath(tempfile.gettempdir())).is_relative_to(path):
            cause = "it holds the temporary files of other programs"
            raise UsageError(f"{self._place} cannot be the workspace: {cause}. Name a folder inside it.")
        users = home / "workspaces" / "users"
        own = _workspaces_of(self._settings, self._user).resolve()
        if self._user and (users.is_relative_to(path) or path.is_relative_to(users)) and not path.is_relative_to(own):
            raise UsageError(f"{self._place} is not one of this user's workspaces.")


def remove_workspace(settings: Settings, workspace: str | Path) -> None:
    """Delete a workspace that skillcue made. Of a folder that the user named, only the skills' copies go."""
    path = Path(os.path.realpath(workspace))
    remove_copies(copies_folder(settings, str(path)))
    if _is_managed(settings, path):
        remove_tree(path)
        remove_tree(_records_of(settings, path))


def expire_workspaces(settings: Settings) -> list[Path]:
    """Delete the workspaces that were made for this project and have gone unused for `workspace_days`. Return them.

    Those of release 0.1.0 do not say whose they are, so they go only with their conversations.
    """
    limit, root = time.time() - settings.workspace_days * _DAY, settings.home / "workspaces"
    owners = _owner_tags(settings)

    def is_old(folder: Path) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return folder.stat().st_mtime < limit and all(status.st_mtime < limit for _, status in walk(str(folder)))
        return False

    own = [folder for folder in (*root.glob("*"), *root.glob("users/*/*")) if _owner_of(folder) in owners]
    old = list(filter(is_old, own))
    for folder in old:
        remove_tree(folder)
    remove_unused_copies(settings)
    _remove_old_records(settings)
    return old


def _new_name(settings: Settings) -> str:
    return f"{time.strftime('%Y%m%d')}-{_owner_tags(settings)[0]}-{os.urandom(6).hex()}"


def _owner_tags(settings: Settings) -> list[str]:
    """What stands for the project in a workspace's name. One that was given an id still owns its earlier workspaces."""
    names = [settings.project_id, os.path.realpath(settings.project)]
    return [digest_of(os.fsencode(name))[:12] for name in names if name]


def _owner_of(workspace: Path) -> str | None:
    parts = workspace.name.split("-")
    return parts[1] if len(parts) == 3 else None


def _is_managed(settings: Settings, path: Path) -> bool:
    """The folders that hold several workspaces are none themselves."""
    root = (settings.home / "workspaces").resolve()
    return (path.parent == root and path.name != "users") or path.parent.parent == root / "users"


def _workspaces_of(settings: Settings, user: str) -> Path:
    root = settings.home / "workspaces"
    return root / "users" / digest_of(user)[:16] if user else root


def _records_of(settings: Settings, workspace: Path) -> Path:
    """The records' folders nest as the workspaces do."""
    return settings.home.joinpath(_RECORDS, *workspace.parts[1:])


def _remove_old_records(settings: Settings) -> None:
    root, limit = str(settings.home / _RECORDS), time.time() - _RECORD_DAYS * _DAY
    for path, status in list(walk(root)):
        folder = os.path.dirname(path)
        if stat.S_ISREG(status.st_mode) and status.st_mtime < limit and not os.path.exists(folder.removeprefix(root)):
            with contextlib.suppress(OSError):
                os.unlink(path)
                os.rmdir(folder)


def _signatures(root: str) -> dict[str, tuple[int, ...]]:
    return {path: _signature(status) for path, status in walk(root, SKIPPED_FOLDERS) if stat.S_ISREG(status.st_mode)}


def _signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mtime_ns, status.st_size, status.st_ino
