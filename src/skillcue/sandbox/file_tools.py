"""Reading, listing and writing for the model, within the same bounds as its commands. They need no back end."""

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO

from skillcue.errors import UsageError
from skillcue.sandbox.confined_files import list_folder, open_file, real_path, relative_to
from skillcue.sandbox.copies import Copies, content_of
from skillcue.sandbox.workspace import Workspace
from skillcue.support.files import MEGABYTE

LARGEST_READ = 64 * MEGABYTE


@contextlib.contextmanager
def reading(workspace: Workspace, copies: Copies, path: str) -> Iterator[BinaryIO]:
    with _explained(path):
        root, relative, shown = _locate(workspace, copies, path)
        if shown is not None:
            if relative not in shown:
                raise IsADirectoryError(0, "Is a directory") if _names_in(shown, relative) else FileNotFoundError
            relative = os.path.relpath(os.path.realpath(os.path.join(root, relative)), root)
            if relative.startswith("../"):
                raise FileNotFoundError
        with open_file(root, relative) as file:
            yield file


def read(workspace: Workspace, copies: Copies, path: str) -> bytes:
    with reading(workspace, copies, path) as file:
        if os.fstat(file.fileno()).st_size > LARGEST_READ:
            raise UsageError(f"{path}: it holds over {LARGEST_READ // MEGABYTE} MB. Pick from it with a command.")
        return file.read(LARGEST_READ)


def listing(workspace: Workspace, copies: Copies, path: str) -> list[str]:
    with _explained(path):
        root, relative, shown = _locate(workspace, copies, path)
        if shown is None:
            return list_folder(root, relative)
        if names := _names_in(shown, relative):
            return names
        raise NotADirectoryError(0, "Not a directory") if relative in shown else FileNotFoundError


def write(workspace: Workspace, copies: Copies, path: str, data: bytes) -> str:
    with _explained(path):
        root, relative, shown = _locate(workspace, copies, path)
        if shown is not None:
            raise UsageError(f"{path}: a skill's folder is read-only. Write in the workspace, with a relative path.")
        target = os.path.join(root, relative)
        replaced = os.path.getsize(target) if os.path.isfile(target) else -1  # An empty new file takes room too.
        workspace.quota.require(len(data) - replaced, path)
        with open_file(root, relative, write=True) as file:
            file.write(data)
        workspace.quota.save()
        return target


def _locate(workspace: Workspace, copies: Copies, path: str) -> tuple[str, str, frozenset[str] | None]:
    """The real folder, the path in it, and for a skill the files that may be shown."""
    full = real_path(os.path.join(workspace.path, path))
    for candidate in (os.path.normpath(full), os.path.realpath(full)):
        if found := copies.locate(candidate):
            return os.path.realpath(found[0]), found[1], content_of(found[0]).files
    if (relative := relative_to(os.path.realpath(full), workspace.path)) is None:
        cause = "it leads outside the workspace and the loaded skills"
        raise UsageError(f"{path}: {cause}. Load the skill that holds it, or ask the user to attach it with --file.")
    return workspace.open(), relative, None


def _names_in(files: frozenset[str], folder: str) -> list[str]:
    prefix = folder and f"{folder}/"
    return sorted({"".join(file[len(prefix) :].partition("/")[:2]) for file in files if file.startswith(prefix)})


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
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
