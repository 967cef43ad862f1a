"""Brings a source's files onto this machine. Nothing in them is run, and git never checks them out."""

import contextlib
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from skillcue.errors import UnavailableError, UsageError
from skillcue.pool import limits
from skillcue.pool.archives import unpack_archive
from skillcue.pool.records import folder_name
from skillcue.pool.source import Source
from skillcue.pool.unpacking import Allowance, Member, unpack
from skillcue.support.files import MEGABYTE
from skillcue.support.git import GitError, blob_reader, blobs, git

_PROTOCOLS = "https:http:ssh:git:file"
_FETCH = (
    *("-c", "http.lowSpeedLimit=1", "-c", f"http.lowSpeedTime={limits.STALL_SECONDS}"),
    *("fetch", "--quiet", "--no-recurse-submodules", "--no-auto-gc"),
)


@dataclass(frozen=True)
class Fetched:
    folder: Path
    commit: str = ""
    escaping_links: tuple[Path, ...] = ()


def fetch(source: Source, scratch: Path, commit: str = "") -> Fetched:
    """The source's files, at a commit or else as they are now. They last as long as `scratch` does."""
    # A skill at the top that gives no name takes its folder's.
    stem = os.path.basename(source.path or source.public.location.partition("?")[0]).partition(".")[0]
    folder = scratch / "files" / folder_name(stem)
    try:
        if not source.remote and not os.path.exists(source.location):
            raise UsageError("it is not there")
        if source.kind == "folder":
            return Fetched(Path(source.location))
        if source.kind == "archive":
            archive = _download(source, scratch / "archive") if source.remote else Path(source.location)
            return Fetched(folder, "", tuple(unpack_archive(archive, folder)))
        commit = _fetch_commit(source, commit or source.ref or "HEAD", scratch / "git")
        return Fetched(folder, commit, tuple(unpack(_members(scratch / "git", commit, source.path), folder)))
    except UsageError as error:
        raise UsageError(f"{source} is refused, since {error}. Nothing was changed.") from error
    except GitError as error:
        cause = str(error).replace(source.location, source.public.location)
        raise UnavailableError(f"{source} could not be fetched. {cause}") from None


def _download(source: Source, target: Path) -> Path:
    import http.client
    import urllib.request

    if not source.location.startswith(("https://", "http://")):
        raise UsageError("an archive is downloaded only by HTTP or HTTPS")
    try:
        with urllib.request.urlopen(source.location, timeout=limits.STALL_SECONDS) as reply, target.open("wb") as file:
            allowance = Allowance()
            while chunk := reply.read(MEGABYTE):
                allowance.spend(len(chunk))
                file.write(chunk)
    except (OSError, UnicodeError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", None) or getattr(error, "strerror", None) or type(error).__name__
        raise UnavailableError(f"{source} could not be downloaded ({cause}). Check the URL and the network.") from None
    return target


def _fetch_commit(source: Source, wanted: str, repository: Path) -> str:
    git(repository.parent, "init", "--quiet", "--bare", "--template=", repository.name)
    try:
        git(repository, *_FETCH, "--depth=1", "--no-tags", "--", source.location, wanted, protocols=_PROTOCOLS)
        return git(repository, "rev-parse", "--verify", "FETCH_HEAD^{commit}")
    except GitError as error:
        if not re.fullmatch("[0-9a-f]{7,64}", wanted):
            raise
        # Some servers hand out only branches and tags, and none knows a shortened commit.
        git(repository, *_FETCH, "--tags", "--", source.location, "+refs/heads/*:refs/heads/*", protocols=_PROTOCOLS)
        with contextlib.suppress(GitError):
            return git(repository, "rev-parse", "--verify", f"{wanted}^{{commit}}")
        raise GitError(f"It has no commit {wanted}. If its history was rewritten: skillcue update") from error


def _members(repository: Path, commit: str, path: str) -> Iterator[Member]:
    if path and not git(repository, "ls-tree", "-d", commit, "--", path):
        raise UsageError(f"it has no folder {path}")
    allowance, files = Allowance(), []
    for blob in blobs(repository, f"{commit}:{path}"):
        allowance.spend(blob.size)
        files.append(blob)
    with blob_reader(repository) as read:
        for blob in files:
            yield Member(blob.path, io.BytesIO(read(blob)), blob.mode == "100755", blob.mode == "120000")
