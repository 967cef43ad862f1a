"""File access beneath a folder that a sandboxed command may be changing at the same moment.

A path is opened one name at a time, following no link, so a file that is swapped for a link is refused.
nono's supervisor imports this module, so it uses only the standard library.
"""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO


def relative_to(path: str, folder: str) -> str | None:
    """The rest of an absolute path that lies in the folder: empty for the folder itself, None for any other place."""
    if path == folder:
        return ""
    prefix = folder.rstrip("/") + "/"
    return path[len(prefix) :] if path.startswith(prefix) else None


def is_within(path: str, folder: str) -> bool:
    return relative_to(path, folder) is not None


def shown_path(path: str) -> str:
    r"""A path as valid text. A byte that is not UTF-8 is written as in `caf\xe9.txt`, which `real_path` undoes."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) - 0xDC00:02x}", path)


def real_path(path: str) -> str:
    """The path to open for one that a sandbox gave out. A file whose name really has such a backslash comes first."""
    if os.path.lexists(path):
        return path
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), path)


def walk(root: str, skipped: Collection[str] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Everything beneath a folder, without what the `skipped` folders hold. No link is followed."""
    pending = [root]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as items:
            for item in items:
                with contextlib.suppress(OSError):
                    status = item.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode) and item.name not in skipped:
                        pending.append(item.path)
                    yield item.path, status


@contextlib.contextmanager
def open_file(root: str, relative: str, *, write: bool = False) -> Iterator[BinaryIO]:
    """A regular file. For writing, it and its folders are made, and it is emptied."""
    inner, _, name = relative.rpartition("/")
    flags = os.O_WRONLY | os.O_CREAT if write else os.O_RDONLY
    with _open_folder(root, inner, create=write) as folder:
        descriptor = os.open(name or ".", flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
    try:
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISREG(mode):
            raise OSError(0, "Is a directory" if stat.S_ISDIR(mode) else "Not a regular file")
        if write:
            os.ftruncate(descriptor, 0)
        with open(descriptor, "wb" if write else "rb", closefd=False) as file:
            yield file
    finally:
        os.close(descriptor)


def list_folder(root: str, relative: str) -> list[str]:
    """The names in a folder, in order. Those of folders end in a slash."""
    with _open_folder(root, relative) as folder, os.scandir(folder) as items:
        return sorted(f"{item.name}/" if item.is_dir(follow_symlinks=False) else item.name for item in items)


def remove_tree(path: str | Path) -> None:
    """Delete a folder, also where a command has taken away its owner's rights to the folders in it."""
    try:
        os.rmdir(path)
    except FileNotFoundError:
        pass
    except OSError:
        with contextlib.suppress(RecursionError):
            shutil.rmtree(path, ignore_errors=True)
        if os.path.lexists(path) and not os.path.islink(path):
            import subprocess

            for command in (["/bin/chmod", "-R", "u+rwX"], ["/bin/rm", "-rf"]):
                subprocess.run([*command, os.path.abspath(path)], stderr=subprocess.DEVNULL, check=False)


@contextlib.contextmanager
def _open_folder(root: str, relative: str, *, create: bool = False) -> Iterator[int]:
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    folder = os.open(root, flags)
    try:
        for name in filter(None, relative.split("/")):
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            outer = folder
            folder = os.open(name, flags, dir_fd=outer)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)
