"""The one way to change a user's file: under a lock, and with nothing altered but what was meant."""

import contextlib
import errno
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillcue.errors import UnavailableError, UsageError
from skillcue.support.files import TEXT_BYTES, read_bytes, temporary_beside
from skillcue.support.text import decode, encoding_of, unix_lines

_LINE_END = re.compile(r"\r\n?|\n")
# In an older encoding, what looks like a backslash may be the second half of the character before it. The wide colon
# and the dashes may be removed, since `lint --fix` puts ASCII in their place.
_REMOVABLE = "：—–"
_BEYOND_ASCII = re.compile(rf"[^\x00-\x7f{_REMOVABLE}]\\*")
_NOT_UTF8 = "it is not UTF-8, and this edit would need a guess at its encoding. Save it as UTF-8, and try again"

Change = Callable[[str], str]
"""Turns a file's text, with Unix line ends, into its new text. It refuses with a UsageError that gives the cause."""


@dataclass(frozen=True)
class Edit:
    """Changes to a user's file, and what they made of it when they were planned."""

    path: str
    changes: tuple[Change, ...]
    before: bytes
    after: bytes
    anchor: Path
    """The file, or for a new one the nearest folder that existed. If it is gone, the edit must not bring it back."""

    @property
    def patch(self) -> str:
        """The edit as the hunks of a unified diff."""
        import difflib

        before, after = (unix_lines(decode(data)).splitlines() if data else [] for data in (self.before, self.after))
        return "\n".join(list(difflib.unified_diff(before, after, lineterm="", n=2))[2:])


def plan_edit(path: str | Path, *changes: Change) -> Edit:
    """Work out an edit without writing it. A file that is not there counts as empty."""
    place = Path(path).absolute()
    anchor = next(filter(os.path.lexists, (place, *place.parents)))
    try:
        before = read_bytes(place, TEXT_BYTES) if anchor == place else b""
        return Edit(str(path), changes, before, edited(before, *changes), anchor)
    except UsageError as error:
        raise UsageError(f"{path}: {str(error).removesuffix('.')}.") from error


def apply_edits(edits: Sequence[Edit]) -> list[Edit]:
    """Make the changes to the files as they are now, under a lock, and return the edits that changed something.

    Every new version is on disk before the first takes its place, so a refusal or a full disk leaves all as they were.
    """
    for edit in edits:
        if not edit.anchor.exists():
            raise UsageError(f"{edit.anchor} has been moved or deleted. Nothing was written; try again.")
    with contextlib.ExitStack() as stack:
        _lock([edit.path for edit in edits], stack)
        fresh = [plan_edit(edit.path, *edit.changes) for edit in edits]
        made = [edit for edit in fresh if edit.after != edit.before]
        drafts = [stack.enter_context(_draft_of(edit)) for edit in made]
        for edit, draft in zip(made, drafts, strict=True):
            _commit(edit, draft)
    return made


def edited(data: bytes, *changes: Change) -> bytes:
    """A file's bytes after the changes, with its encoding, byte order mark, line ends and final newline as they were.

    Only Unicode can be told for certain. In any other encoding, a change may touch nothing but ASCII.
    """
    encoding = encoding_of(data).lower() if data else "utf-8"
    if encoding in ("utf-16", "utf-32"):  # Without its byte order, it would be written back in this machine's.
        encoding += "-le" if data.startswith(b"\xff") else "-be"
    elif encoding in ("ascii", "utf-8-sig"):
        encoding = "utf-8"
    whole = data.decode(encoding, errors="replace")
    mark = "\ufeff" if whole.startswith("\ufeff") else ""
    old = whole.removeprefix(mark)
    new = unix_lines(old)
    for change in changes:
        new = change(new)
    if new == unix_lines(old):
        return data
    is_exact = whole.encode(encoding, errors="replace") == data
    if not is_exact or not (encoding.startswith("utf") or _is_safe_in_guess(old, new, encoding)):
        raise UsageError(_NOT_UTF8)
    return (mark + _with_line_ends_of(old, new)).encode(encoding)


def _is_safe_in_guess(old: str, new: str, encoding: str) -> bool:
    growth = [new.count(character) - old.count(character) for character in _REMOVABLE]
    if max(growth) > 0 or _BEYOND_ASCII.findall(old) != _BEYOND_ASCII.findall(new):
        return False
    return not any(growth) or decode(new.encode(encoding)) == new  # What was removed may have decided the guess.


def _with_line_ends_of(old: str, new: str) -> str:
    """Each line gets the end of the old line that it is or replaces. An added line gets that of the line above."""
    import difflib

    if old and not old.endswith(("\r", "\n")):
        new = new.removesuffix("\n")
    ends = _LINE_END.findall(old) or ["\n"]
    if len(set(ends)) == 1:
        return new.replace("\n", ends[0])
    *lines, unended = new.split("\n")
    ended = []
    matcher = difflib.SequenceMatcher(None, _LINE_END.split(old)[:-1], lines)
    for _, old_start, old_stop, start, stop in matcher.get_opcodes():
        for number, line in enumerate(lines[start:stop], old_start):
            ended.append(line + ends[min(number, max(old_stop - 1, 0))])
    return "".join(ended) + unended


def _lock(paths: Sequence[str], stack: contextlib.ExitStack) -> None:
    """Lock each file's folder, which needs no lock file and, unlike the file, is not replaced by the edit.

    A file with hard links is locked itself: it is never replaced, and its other names may be in other folders.
    """
    import tempfile

    import filelock

    if os.name == "nt":  # Windows cannot open a folder.
        stack.enter_context(filelock.FileLock(Path(tempfile.gettempdir(), "skillcue-edits.lock")))
        return
    descriptors = {}
    for path in paths:
        with _writing(path):
            real = Path(os.path.realpath(path))
            real.parent.mkdir(parents=True, exist_ok=True)
            has_links = real.is_file() and real.stat().st_nlink > 1
            descriptor = os.open(real, os.O_RDWR) if has_links else os.open(real.parent, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        status = os.fstat(descriptor)
        descriptors[status.st_dev, status.st_ino] = descriptor
    for _, descriptor in sorted(descriptors.items()):  # In one order, so that two writers never wait for each other.
        filelock.lock_descriptor(descriptor, poll_interval=0.005)


@contextlib.contextmanager
def _draft_of(edit: Edit) -> Iterator[Path]:
    """The new version beside the file, with the file's mode and attributes, and its owner where that is allowed."""
    import shutil

    real = Path(os.path.realpath(edit.path))
    draft = temporary_beside(real)
    exists = real.exists()
    try:
        with _writing(edit.path):
            if exists:
                os.close(os.open(real, os.O_WRONLY))  # A rename would get round a file's being read-only.
            draft.touch(0o600 if exists else 0o666, exist_ok=False)
            with open(draft, "wb") as file:
                if exists:
                    with contextlib.suppress(OSError, AttributeError):  # `_commit` finds out. Windows has no `chown`.
                        os.chown(draft, *_owner(real))
                    with contextlib.suppress(OSError):  # Some file systems have no modes.
                        shutil.copystat(real, draft)
                file.write(edit.after)
                file.flush()
                os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _commit(edit: Edit, draft: Path) -> None:
    """Rename the draft over the file, unless that would part it from its hard links, its owner or its mount."""
    real = Path(os.path.realpath(edit.path))
    with _writing(edit.path):
        can_rename = not real.exists() or (real.stat().st_nlink == 1 and _owner(real) == _owner(draft))
        if can_rename and _renamed(draft, real):
            return
        try:
            _overwrite(real, edit.after)  # Until this is done, the draft is a whole copy that outlasts a kill.
        except BaseException:
            draft.unlink()  # This frees the room that putting the old version back may need.
            _overwrite(real, edit.before)
            raise


def _renamed(draft: Path, path: Path) -> bool:
    try:
        draft.replace(path)
    except OSError as error:
        if error.errno != errno.EBUSY:  # The file is mounted by itself, as into a container.
            raise
        return False
    return True


def _overwrite(path: Path, data: bytes) -> None:
    with open(path, "r+b") as file:
        # A kill before the cut leaves blank lines at the end, and not the end of the old text.
        file.write(data.ljust(path.stat().st_size, b"\n"))
        file.truncate(len(data))
        os.fsync(file.fileno())


def _owner(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_uid, status.st_gid


@contextlib.contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        step = "Check the permissions" if isinstance(error, PermissionError) else "Check the disk"
        raise UnavailableError(f"{path}: it cannot be written ({error.strerror}). {step}, and try again.") from error
