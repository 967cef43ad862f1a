"""The folder in which a conversation's commands work, the file tools that act on it, and when old ones are deleted."""

import contextlib
import functools
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from skillcue.catalog import SKIPPED_FOLDERS
from skillcue.errors import UsageError
from skillcue.sandbox.files import list_folder, open_file, real_path, relative_to, remove_tree, shown_path, walk
from skillcue.sandbox.mounts import Mounts, mounts_folder, remove_mounts, remove_unused_mounts
from skillcue.sandbox.quota import Quota
from skillcue.settings import Settings
from skillcue.support.cache import digest_of
from skillcue.support.files import MEGABYTE

_MAX_READ_BYTES = 64 * MEGABYTE
_DAY = 24 * 3600
_RECORDS = "projects/workspace-records"  # Replicas share `projects`, and each must know what the others masked.
_RECORD_DAYS = 30  # For the records of a folder that is gone.


class Workspace:
    """A folder that is made when first needed, and knows which of its files are new.

    Reading, listing and writing keep to the same bounds as commands do, and need no back end.
    """

    def __init__(self, settings: Settings, named: Path | None, user: str, *, confined: bool) -> None:
        self._settings = settings
        self._user = user
        self._named = named
        self._place = named.expanduser().absolute() if named else _workspaces_of(settings, user) / _new_name(settings)
        self._before: dict[str, tuple[int, ...]] | None = None
        self.path = os.path.realpath(self._place)
        """The real path, whether or not the folder exists yet."""
        self.mounts = Mounts(settings, self.path, shared=confined)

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

    @contextlib.contextmanager
    def open_for_reading(self, path: str) -> Iterator[BinaryIO]:
        """A file of the workspace or of a loaded skill."""
        with _as_usage_errors(path):
            root, relative, skill_files = self._locate(path)
            if skill_files is not None:
                if relative not in skill_files:
                    raise OSError(0, "Is a directory") if _names_in(skill_files, relative) else FileNotFoundError
                relative = os.path.relpath(os.path.realpath(os.path.join(root, relative)), root)
                if relative.startswith("../"):
                    raise FileNotFoundError
            with open_file(root, relative) as file:
                yield file

    def read(self, path: str) -> bytes:
        with self.open_for_reading(path) as file:
            if os.fstat(file.fileno()).st_size > _MAX_READ_BYTES:
                limit = f"{_MAX_READ_BYTES // MEGABYTE} MB"
                raise UsageError(f"{path}: it holds over {limit}. Pick from it with a command.")
            return file.read(_MAX_READ_BYTES)

    def list_names(self, path: str) -> list[str]:
        with _as_usage_errors(path):
            root, relative, skill_files = self._locate(path)
            if skill_files is None:
                return list_folder(root, relative)
            if names := _names_in(skill_files, relative):
                return names
            raise OSError(0, "Not a directory") if relative in skill_files else FileNotFoundError

    def write(self, path: str, data: bytes) -> str:
        with _as_usage_errors(path):
            root, relative, skill_files = self._locate(path)
            if skill_files is not None:
                next_step = "Write in the workspace, with a relative path."
                raise UsageError(f"{path}: a skill's folder is read-only. {next_step}")
            target = os.path.join(root, relative)
            replaced = os.path.getsize(target) if os.path.isfile(target) else -1  # An empty new file takes room too.
            self.quota.require(len(data) - replaced, path)
            with open_file(root, relative, write=True) as file:
                file.write(data)
            self.quota.save()
            return target

    def attach(self, file: Path) -> str:
        """Copy a file in, under a name that overwrites nothing, and return its path there."""
        root = self.open()
        source = Path(os.path.realpath(file.expanduser()))
        if not source.is_file() or not os.access(source, os.R_OK):
            cause = "it is a folder. Name it with --workspace" if source.is_dir() else "there is no such readable file"
            raise UsageError(f"{shown_path(str(file))} cannot be attached: {cause}.")
        if source.is_relative_to(root):
            return str(source)
        self.quota.require(max(source.stat().st_size, 1), shown_path(file.name))
        name = file.name
        number = 1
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
        remove_mounts(Path(self.mounts.root))
        if not self._named:
            with contextlib.suppress(OSError):
                os.rmdir(self.path)

    def _locate(self, path: str) -> tuple[str, str, frozenset[str] | None]:
        """The real folder that holds a path, the path inside it, and for a skill the files that may be shown."""
        full = real_path(os.path.join(self.path, path))
        for candidate in (os.path.normpath(full), os.path.realpath(full)):
            if found := self.mounts.locate(candidate):
                source, inner = found
                return os.path.realpath(source), inner, self.mounts.available(source).files
        if (relative := relative_to(os.path.realpath(full), self.path)) is None:
            next_step = "Load the skill that holds it, or ask the user to attach it with --file."
            raise UsageError(f"{path}: it leads outside the workspace and the loaded skills. {next_step}")
        return self.open(), relative, None

    def _check_place(self) -> None:
        """Refuse a folder in which commands could reach skillcue's own data, or other programs' or users' files."""
        home = self._settings.home.resolve()
        path = Path(self.path)
        guarded = [home / part for part in ("projects", "cache", "pool")]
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
    remove_mounts(mounts_folder(settings, str(path)))
    if _is_managed(settings, path):
        remove_tree(path)
        remove_tree(_records_of(settings, path))


def expire_workspaces(settings: Settings) -> list[Path]:
    """Delete the workspaces that were made for this project and have gone unused for `workspace_days`. Return them.

    Those of release 0.1.0 do not say whose they are, so they go only with their conversations.
    """
    root = settings.home / "workspaces"
    limit = time.time() - settings.workspace_days * _DAY
    owners = _owner_tags(settings)

    def is_old(folder: Path) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return folder.stat().st_mtime < limit and all(status.st_mtime < limit for _, status in walk(str(folder)))
        return False

    own = [folder for folder in (*root.glob("*"), *root.glob("users/*/*")) if _owner_of(folder) in owners]
    old = list(filter(is_old, own))
    for folder in old:
        remove_tree(folder)
    remove_unused_mounts(settings)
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
    root = str(settings.home / _RECORDS)
    limit = time.time() - _RECORD_DAYS * _DAY
    for path, status in list(walk(root)):
        folder = os.path.dirname(path)
        if stat.S_ISREG(status.st_mode) and status.st_mtime < limit and not os.path.exists(folder.removeprefix(root)):
            with contextlib.suppress(OSError):
                os.unlink(path)
                os.rmdir(folder)


@contextlib.contextmanager
def _as_usage_errors(path: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except FileNotFoundError as error:
        raise UsageError(f"{path}: there is no such file. A relative path is in the workspace.") from error
    except OSError as error:
        raise UsageError(f"{path}: {(error.strerror or 'it cannot be opened').lower()}.") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path!r} is not a usable path.") from error


def _names_in(files: frozenset[str], folder: str) -> list[str]:
    """A folder's listing, made from the paths of a skill's files. The names of folders end in a slash."""
    prefix = f"{folder}/" if folder else ""
    parts = (file.removeprefix(prefix).partition("/") for file in files if file.startswith(prefix))
    return sorted({name + slash for name, slash, _ in parts})


def _signatures(root: str) -> dict[str, tuple[int, ...]]:
    return {path: _signature(status) for path, status in walk(root, SKIPPED_FOLDERS) if stat.S_ISREG(status.st_mode)}


def _signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mtime_ns, status.st_size, status.st_ino
