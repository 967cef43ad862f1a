"""Where skills come from, and the ways in which people write that."""

import os
import re
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

import msgspec

from skillcue.errors import UsageError

_ARCHIVE = re.compile(r"\.(?:zip|skill|tar|tgz|tar\.(?:gz|bz2|xz))$", re.IGNORECASE)
_REMOTE = re.compile(r"(?:https?|ssh|git|file)://|\w[\w.-]*@\w[\w.-]*:(?!:)")
_SHORT = re.compile(r"(?:github:|github\.com/)?([A-Za-z0-9][\w-]*/[\w.-]+(?:/[^@]*)?)(?:@(.+))?")
_WEB_PAGE = re.compile(r"(https?://[^/]+/(?:[^/]+/[^/]+|.+?(?=/-/)))(?:/-)?/(?:tree|blob)/([^/]+)/?(.*)")
_WITH_PATH = re.compile(r"(https://github\.com/[^/]+/[^/]+|.+?[^:/](?=//)|.+?\.git(?=/))/+(.*)")
_USER = re.compile(r"(?<=^http://)[^/]*@|(?<=^https://)[^/]*@|(?<=\w):[^/@:]*(?=@)")
_SECRET_QUERY = re.compile(r"(?<=[?&])[\w-]*(?:token|key|sig|secret|password|credential|auth)[\w-]*=[^&]*&?", re.I)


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
        where = self.public.location + f"//{self.path}" * bool(self.path) + f"#{self.ref}" * bool(self.ref)
        return where or "built in"

    @property
    def remote(self) -> bool:
        return bool(_REMOTE.match(self.location))

    @property
    def public(self) -> "Source":
        """Without the credentials in its URL, which are never stored or shown."""
        location = _SECRET_QUERY.sub("", _USER.sub("", self.location)).rstrip("?&") if self.remote else self.location
        return msgspec.structs.replace(self, location=location)

    def seen_from(self, project: Path) -> "Source":
        """With a path inside the project made relative, so that it holds in every clone."""
        if self.remote or not Path(self.location).is_relative_to(project):
            return self
        return msgspec.structs.replace(self, location=Path(self.location).relative_to(project).as_posix())

    def anchored_at(self, project: Path) -> "Source":
        if self.remote or self.kind == "builtin":
            return self
        return msgspec.structs.replace(self, location=os.path.abspath(project / self.location))


def stays_inside(relative: str) -> bool:
    """Whether a relative path cannot lead out of its folder, on any system."""
    return not re.search(r"^[/\\]|^[A-Za-z]:|\0|(?:^|[/\\])\.\.(?:$|[/\\])", relative)


def parse_source(text: str, ref: str = "") -> Source:
    """Read a path, a URL or `owner/repo`, with an optional folder and `#ref`."""
    source = _parse(text.strip(), ref)
    if ref and source.kind != "git":
        raise UsageError(f"{source} is an archive, which has no branches or tags. Leave out --ref.")
    return source


def _parse(text: str, ref: str) -> Source:
    if text and os.path.exists(path := os.path.abspath(os.path.expanduser(text))):
        return _local(path, ref)
    text, _, written_ref = text.partition("#")
    if not _REMOTE.match(text):
        short = _SHORT.fullmatch(text)
        # A mistyped path must not be sent to a server as the name of a repository.
        if not short or _ARCHIVE.search(text) or os.path.exists(text.partition("/")[0]):
            forms = "Give a folder, an archive, a git URL, or github:owner/repo."
            raise UsageError(f"There is no file or folder {_USER.sub('', text)}. {forms}")
        text, written_ref = f"https://github.com/{short[1]}", short[2] or written_ref
    if ref and written_ref and ref != written_ref:
        raise UsageError(f"The address names `{written_ref}`, and --ref names `{ref}`. Give one of them.")
    if text.startswith("http") and _ARCHIVE.search(text.partition("?")[0]):
        return Source("archive", text)
    path = ""
    if page := _WEB_PAGE.fullmatch(text.partition("?")[0]):
        text, written_ref, path = page[1], page[2], unquote(page[3])
    elif inside := _WITH_PATH.fullmatch(text):
        text, path = inside.groups()
    path = re.sub(r"(?i)(?:^|/)(?:skill\.md|manifest\.json)$", "", path).strip("/")
    location = text.removesuffix(".git") if text.startswith("https://github.com/") else text.rstrip("/")
    return Source("git", location, path, ref or written_ref)


def _local(path: str, ref: str) -> Source:
    if os.path.basename(path).lower() in ("skill.md", "manifest.json"):
        path = os.path.dirname(path)
    if not os.path.isdir(path):
        return Source("archive", path)
    bare = all(os.path.exists(os.path.join(path, name)) for name in ("HEAD", "objects", "refs"))
    return Source("git", path, ref=ref) if bare or ref else Source("folder", path)
