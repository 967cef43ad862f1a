"""Where skills come from: parsing a source's address, and fetching its files. Nothing in them is run or checked out."""

import contextlib
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

import msgspec

from skillcue.catalog import main_file
from skillcue.errors import UnavailableError, UsageError
from skillcue.pool.archives import Member, SizeLimit, stays_inside, unpack, unpack_archive
from skillcue.support.files import MEGABYTE
from skillcue.support.git import GitError, blob_reader, blobs, git

_ARCHIVE = re.compile(r"\.(?:zip|skill|tar|tgz|tar\.(?:gz|bz2|xz))$", re.IGNORECASE)
_REMOTE = re.compile(r"(?:https?|ssh|git|file)://|\w[\w.-]*@\w[\w.-]*:(?!:)")
_GITHUB_SHORTHAND = re.compile(r"(?:github:|github\.com/)?([A-Za-z0-9][\w-]*/[\w.-]+(?:/[^@]*)?)(?:@(.+))?")
_WEB_PAGE = re.compile(r"(https?://[^/]+/(?:[^/]+/[^/]+|.+?(?=/-/)))(?:/-)?/(?:tree|blob)/([^/]+)/?(.*)")
_WITH_PATH = re.compile(r"(https://github\.com/[^/]+/[^/]+|.+?[^:/](?=//)|.+?\.git(?=/))/+(.*)")
_USERINFO = re.compile(r"(?<=^http://)[^/]*@|(?<=^https://)[^/]*@|(?<=\w):[^/@:]*(?=@)")
_SECRET_QUERY = re.compile(r"(?<=[?&])[\w-]*(?:token|key|sig|secret|password|credential|auth)[\w-]*=[^&]*&?", re.I)
_PROTOCOLS = "https:http:ssh:git:file"
_STALL_SECONDS = 60
_GIT_FETCH = (
    *("-c", "http.lowSpeedLimit=1", "-c", f"http.lowSpeedTime={_STALL_SECONDS}"),
    *("fetch", "--quiet", "--no-recurse-submodules", "--no-auto-gc"),
)


class Source(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    kind: Literal["git", "archive", "folder", "builtin"]
    location: str = ""
    """A URL or a path."""
    path: str = ""
    """The folder to look in, inside a repository."""
    ref: str = ""
    """The branch, tag or commit that `update` follows. Empty for the default branch."""

    def __post_init__(self) -> None:
        if self.ref and not re.fullmatch(r"\w[\w./@+-]*", self.ref):
            raise UsageError(f"`{self.ref}` is not the name of a branch, a tag or a commit")
        if not stays_inside(self.path) or "\0" in self.location:
            raise UsageError(f"the path {self.path or self.location!r} leads out of its source")

    def __str__(self) -> str:
        path = f"//{self.path}" if self.path else ""
        ref = f"#{self.ref}" if self.ref else ""
        return f"{self.public.location}{path}{ref}" or "built in"

    @property
    def remote(self) -> bool:
        return bool(_REMOTE.match(self.location))

    @property
    def public(self) -> "Source":
        """Without the credentials in its URL, which are never stored or shown."""
        if not self.remote:
            return self
        return msgspec.structs.replace(
            self, location=_SECRET_QUERY.sub("", _USERINFO.sub("", self.location)).rstrip("?&")
        )


@dataclass(frozen=True)
class Fetched:
    folder: Path
    commit: str = ""
    escaping_links: Sequence[Path] = ()


def folder_name(name: str) -> str:
    """A safe name for a skill's folder, whatever its author put in the skill's name."""
    return re.sub(r"[^\w -]", "-", name)[:72].strip() or "skill"


def parse_source(text: str, ref: str = "") -> Source:
    """Parse a path, a URL or `owner/repo`, with an optional folder and `#ref`."""
    text = text.strip()
    path = os.path.abspath(os.path.expanduser(text))
    source = _parse_path(path, ref) if text and os.path.exists(path) else _parse_url(text, ref)
    if ref and source.kind != "git":
        raise UsageError(f"{source} is an archive, which has no branches or tags. Leave out --ref.")
    return source


def _parse_path(path: str, ref: str) -> Source:
    if main_file([os.path.basename(path)]):
        path = os.path.dirname(path)
    if not os.path.isdir(path):
        return Source("archive", path)
    is_bare_repository = all(os.path.exists(os.path.join(path, name)) for name in ("HEAD", "objects", "refs"))
    return Source("git", path, ref=ref) if is_bare_repository or ref else Source("folder", path)


def _parse_url(text: str, ref: str) -> Source:
    url, _, url_ref = text.partition("#")
    if not _REMOTE.match(url):
        shorthand = _GITHUB_SHORTHAND.fullmatch(url)
        # A mistyped path must not be sent to a server as the name of a repository.
        if not shorthand or _ARCHIVE.search(url) or os.path.exists(url.partition("/")[0]):
            forms = "Give a folder, an archive, a git URL, or github:owner/repo."
            raise UsageError(f"There is no file or folder {_USERINFO.sub('', url)}. {forms}")
        url = f"https://github.com/{shorthand[1]}"
        url_ref = shorthand[2] or url_ref
    if ref and url_ref and ref != url_ref:
        raise UsageError(f"The address names `{url_ref}`, and --ref names `{ref}`. Give one of them.")
    if url.startswith("http") and _ARCHIVE.search(url.partition("?")[0]):
        return Source("archive", url)
    path = ""
    if page := _WEB_PAGE.fullmatch(url.partition("?")[0]):
        url, url_ref, quoted_path = page.groups()
        path = unquote(quoted_path)
    elif parts := _WITH_PATH.fullmatch(url):
        url, path = parts.groups()
    location = url.removesuffix(".git") if url.startswith("https://github.com/") else url.rstrip("/")
    folder, _, name = path.rpartition("/")
    return Source("git", location, (folder if main_file([name]) else path).strip("/"), ref or url_ref)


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
            return Fetched(folder, "", unpack_archive(archive, folder))
        commit = _fetch_commit(source, commit or source.ref or "HEAD", scratch / "git")
        return Fetched(folder, commit, unpack(_git_members(scratch / "git", commit, source.path), folder))
    except UsageError as error:
        raise UsageError(f"{source} is refused, since {error}. Nothing was changed.") from error
    except GitError as error:
        cause = str(error).replace(source.location, source.public.location)  # Git may quote the URL's credentials.
        raise UnavailableError(f"{source} could not be fetched. {cause}") from None


def _download(source: Source, target: Path) -> Path:
    import http.client
    import urllib.request

    if not source.location.startswith(("https://", "http://")):
        raise UsageError("an archive is downloaded only by HTTP or HTTPS")
    limit = SizeLimit()
    try:
        with urllib.request.urlopen(source.location, timeout=_STALL_SECONDS) as reply, target.open("wb") as file:
            while chunk := reply.read(MEGABYTE):
                limit.count(len(chunk))
                file.write(chunk)
    except (OSError, UnicodeError, http.client.HTTPException) as error:
        # Not the error's whole text, which may quote the URL's credentials.
        cause = getattr(error, "reason", None) or getattr(error, "strerror", None) or type(error).__name__
        raise UnavailableError(f"{source} could not be downloaded ({cause}). Check the URL and the network.") from None
    return target


def _fetch_commit(source: Source, ref: str, repository: Path) -> str:
    git(repository.parent, "init", "--quiet", "--bare", "--template=", repository.name)
    try:
        git(repository, *_GIT_FETCH, "--depth=1", "--no-tags", "--", source.location, ref, protocols=_PROTOCOLS)
        return git(repository, "rev-parse", "--verify", "FETCH_HEAD^{commit}")
    except GitError as error:
        if not re.fullmatch("[0-9a-f]{7,64}", ref):
            raise
        # Some servers hand out only branches and tags, and none knows a shortened commit.
        branches = "+refs/heads/*:refs/heads/*"
        git(repository, *_GIT_FETCH, "--tags", "--", source.location, branches, protocols=_PROTOCOLS)
        with contextlib.suppress(GitError):
            return git(repository, "rev-parse", "--verify", f"{ref}^{{commit}}")
        raise GitError(f"It has no commit {ref}. If its history was rewritten: skillcue update") from error


def _git_members(repository: Path, commit: str, path: str) -> Iterator[Member]:
    if path and not git(repository, "ls-tree", "-d", commit, "--", path):
        raise UsageError(f"it has no folder {path}")
    limit = SizeLimit()
    files = []
    for blob in blobs(repository, f"{commit}:{path}"):
        limit.count(blob.size)
        files.append(blob)
    with blob_reader(repository) as read:
        for blob in files:
            yield Member(blob.path, io.BytesIO(read(blob)), blob.is_executable, blob.is_link)
