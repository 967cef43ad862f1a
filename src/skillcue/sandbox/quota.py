"""How much disk a workspace may take: its quota, and never the last of the disk, which the store needs."""

import contextlib
import glob
import math
import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from skillcue.errors import UsageError
from skillcue.sandbox.files import walk
from skillcue.support.files import MEGABYTE
from skillcue.support.records import Record, read_record, write_record

_RESERVE = 256 * MEGABYTE
_RESERVED_INODES = 1000
_MIN_FILE_BYTES = 4096  # What any file or folder counts as, so that empty ones cannot use up the disk's inodes.
_SLACK = MEGABYTE  # A command that is there to delete files is not stopped for a few small files of its own.
_NEXT_STEP = "Delete files that are no longer needed with `rm`, in a command of its own, which always works."


class QuotaError(UsageError):
    """A file does not fit in the workspace."""


class RecordedUsage(Record, frozen=True, kw_only=True):
    """How much of a folder that the user named was put there through skillcue."""

    size: int = 0


@dataclass(frozen=True)
class _DiskUsage:
    size: int
    largest_file: int
    free: float
    """On the whole disk."""
    expires: float


class Quota:
    """For a workspace that exists. With a `record`, what the folder holds of the user's own does not count."""

    def __init__(self, folder: str, limit: int, record: Path | None) -> None:
        self._folder = folder
        self._limit = limit
        self._record = record
        self._last = self._measure()
        usage = read_record(record, RecordedUsage) if record else None
        self._added = usage.size if usage else 0
        self._users_own = max(self._last.size - self._added, 0) if record else 0

    def room(self) -> float:
        """The bytes that may still be added. It is negative past the limit."""
        return min(self._limit - self._used(), self._spare())

    def max_file_size(self) -> int:
        """The size to which a command may grow one file. A file that is there may be written again."""
        room = self.room()
        return int(room) + self._last.largest_file if room > 0 else 0

    def require(self, size: int, name: str) -> None:
        """Refuse to add so many bytes if they do not fit. A file may always shrink."""
        if size > 0 and size > min(self._limit - self._used(size), self._spare()):
            raise QuotaError(f"{name} does not fit. {self.explanation()}")

    def watch(self) -> Callable[[int], bool]:
        """A test of whether a command that starts now must be stopped, given the bytes in its temporary files."""
        ceiling = max(self._limit, self._used() + _SLACK)
        floor = min(0, self._spare() - _SLACK)
        return lambda temporary: self._used(temporary) + temporary > ceiling or self._spare() < floor

    def save(self) -> None:
        """Note what was added to a folder that the user named, so that the next conversation counts it."""
        if self._record and abs((used := self._used()) - self._added) > _SLACK // 4:
            with contextlib.suppress(OSError):  # The reserve still protects a full disk.
                write_record(self._record, RecordedUsage(size=used))
                self._added = used

    def explanation(self) -> str:
        if self._spare() < self._limit - self._used():
            return f"The disk that holds the workspace is nearly full. {_NEXT_STEP}"
        limit = f"The workspace and $TMPDIR may hold {self._limit // MEGABYTE:,} MB (the setting `workspace_mb`)"
        return f"{limit}, of which the workspace has {self._used() / MEGABYTE:,.0f}. {_NEXT_STEP}"

    def _used(self, planned: int = 0) -> int:
        """A large folder is measured again early only if the disk has lost enough for it to be past its limit."""
        last = self._last
        at_most = last.size - self._users_own + planned + max(last.free - self._free(), 0)
        if at_most > self._limit or time.monotonic() > last.expires:
            self._last = last = self._measure()
            self._users_own = min(self._users_own, last.size)
        return last.size - self._users_own

    def _measure(self) -> _DiskUsage:
        """The result is reused for ten times as long as it took, so measuring takes a tenth of the time at most."""
        started = time.monotonic()
        free = self._free()
        found = [status for _, status in walk(self._folder)]
        largest = max((status.st_size for status in found), default=0)
        seconds = time.monotonic() - started
        return _DiskUsage(_size_of(found), largest, free, started + 10 * seconds)

    def _disk(self) -> os.statvfs_result:
        return os.statvfs(self._folder if os.path.exists(self._folder) else "/")

    def _free(self) -> float:
        disk = self._disk()
        return disk.f_bavail * disk.f_frsize

    def _spare(self) -> float:
        """The free bytes above the reserve. Some file systems report no size, and some no inodes."""
        disk = self._disk()
        if 0 < disk.f_favail < _RESERVED_INODES:
            return (disk.f_favail - _RESERVED_INODES) * _SLACK
        reserve = min(_RESERVE, disk.f_blocks * disk.f_frsize // 10)
        return disk.f_bavail * disk.f_frsize - reserve if disk.f_blocks else math.inf


def temporary_bytes(scratch: str, workspace: str, pids: Iterable[int]) -> int:
    """What a job holds on disk outside its workspace's listing: its scratch folder, and deleted files that are open."""
    found = [status for _, status in walk(scratch)] if scratch else []
    disks = {os.stat(folder).st_dev for folder in (workspace, tempfile.gettempdir()) if os.path.exists(folder)}
    for pid in pids:
        for descriptor in glob.glob(f"/proc/{pid}/fd/*"):
            with contextlib.suppress(OSError):
                status = os.stat(descriptor)
                if stat.S_ISREG(status.st_mode) and not status.st_nlink and status.st_dev in disks:
                    found.append(status)
    return _size_of(found)


def _size_of(found: list[os.stat_result]) -> int:
    """Space on the disk. A file with several names counts once."""
    blocks = {status.st_ino: status.st_blocks for status in found}
    return sum(max(count * 512, _MIN_FILE_BYTES) for count in blocks.values())
