"""Remembers every path that a reading depended on, so that the next one can tell at a glance that nothing changed."""

import os
import time
from collections.abc import Mapping

_ABSENT = 0
_UNSETTLED = -1
_SETTLING_NS = (
    2_000_000_000  # The coarsest clock that a file system keeps; a second edit within it could look unchanged.
)


def _signature(status: os.stat_result) -> int:
    return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))


def note(path: str, watched: dict[str, int]) -> os.stat_result | None:
    """Record a path's state, or its absence. Call this before reading it, so that an edit in between is caught."""
    try:
        status = os.stat(path)
    except OSError:
        watched[path] = _ABSENT
        return None
    recent = abs(time.time_ns() - status.st_ctime_ns) < _SETTLING_NS
    watched[path] = _UNSETTLED if recent else _signature(status)
    return status


def unchanged(watched: Mapping[str, int]) -> bool:
    """Whether every path is as it was noted."""
    for path, signature in watched.items():
        try:
            if _signature(os.stat(path)) != signature:
                return False
        except OSError:
            if signature != _ABSENT:
                return False
    return True
