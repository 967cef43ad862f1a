"""Reads git repositories without a checkout, so that none of their hooks, filters or helpers ever runs."""

import contextlib
import os
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillcue.errors import UnavailableError
from skillcue.support.text import one_line

_OPTIONS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "--literal-pathspecs")
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")  # Set inside a hook.


class GitError(UnavailableError):
    """Git is missing, or it failed with this message."""


@dataclass(frozen=True)
class Blob:
    path: str
    mode: str
    id: str
    size: int

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"

    @property
    def is_executable(self) -> bool:
        return self.mode == "100755"


def git(folder: str | Path, *words: str, protocols: str = "") -> str:
    """What a git command prints. It can reach another repository only by the given protocols."""
    with _start(folder, words, protocols, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        output, errors = process.communicate()
    if process.returncode:
        raise GitError(one_line(errors.decode(errors="replace")))
    return os.fsdecode(output).removesuffix("\n")


def blobs(folder: str | Path, tree: str) -> Iterator[Blob]:
    """The files and links of a revision that lie under the folder, one by one, so that the caller can stop early."""
    with _start(folder, ("ls-tree", "-r", "-l", "-z", tree), "", stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        rest = b""
        while chunk := process.stdout.read(1 << 16):
            *rows, rest = (rest + chunk).split(b"\0")
            for row in rows:
                head, _, path = os.fsdecode(row).partition("\t")
                mode, kind, id, size = head.split()
                if kind == "blob":
                    yield Blob(path, mode, id, int(size) if size.isdigit() else 0)
    if process.returncode:
        raise GitError(f"git cannot list the files of {tree}. Check the repository with: git fsck")


@contextlib.contextmanager
def blob_reader(folder: str | Path) -> Iterator[Callable[[Blob], bytes]]:
    """A function that gives a blob's bytes exactly as they were committed."""
    with _start(folder, ("cat-file", "--batch"), "", stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:

        def read(blob: Blob) -> bytes:
            assert process.stdin and process.stdout
            process.stdin.write(f"{blob.id}\n".encode())
            process.stdin.flush()
            if process.stdout.readline().split()[1:] != [b"blob", b"%d" % blob.size]:
                raise GitError(f"git cannot read {blob.path}. Check the repository with: git fsck")
            return process.stdout.read(blob.size + 1)[:-1]

        yield read


def _start(folder: str | Path, words: tuple[str, ...], protocols: str, **streams: Any) -> "subprocess.Popen[bytes]":
    env = {name: value for name, value in os.environ.items() if name not in _OTHER_REPOSITORY}
    env |= {"GIT_ALLOW_PROTOCOL": protocols, "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}
    try:
        return subprocess.Popen(["git", "-C", folder, *_OPTIONS, *words], env=env, stdout=subprocess.PIPE, **streams)
    except FileNotFoundError as error:
        raise GitError("git is not installed. Install it, and try again.") from error
