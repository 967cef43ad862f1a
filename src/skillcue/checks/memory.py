"""Keeps what was worked out about each skill until a file that it rested on changes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from skillcue.catalog import Catalog, watch
from skillcue.support.cache import digest_of, read_cached, write_cached

T = TypeVar("T")
Watched = dict[str, int]
_PACKAGE = Path(__file__).parent.parent
_CODE = ("text.py", "catalog/*.py", "checks/*.py", "checks/lint/*.py", "routing/words.py")


@dataclass(frozen=True)
class _Kept:
    stamp: str
    watched: Watched
    value: msgspec.Raw


class Memory:
    """One job's results for one library. Use it in a `with` block, which saves what is new."""

    def __init__(self, job: str, catalog: Catalog) -> None:
        self._file = catalog.settings.cache / job / digest_of("\0".join(catalog.roots))
        self._changed = False
        self._code, self._kept = read_cached(self._file, tuple[Watched, dict[str, _Kept]]) or ({}, {})
        if not self._code or not watch.unchanged(self._code):  # An upgrade never trusts what older code concluded.
            self._code, self._kept = {}, {}
            for module in (module for pattern in _CODE for module in _PACKAGE.glob(pattern)):
                watch.note(str(module), self._code)

    def __enter__(self) -> "Memory":
        return self

    def __exit__(self, *_: object) -> None:
        if self._changed:
            write_cached(self._file, (self._code, self._kept))

    def recall(self, name: str, stamp: str, kind: type[T], work: Callable[[Watched], T]) -> T:
        """The result kept under the name, unless the stamp differs or a path that `work` noted has changed."""
        kept = self._kept.get(name)
        if kept and kept.stamp == stamp and watch.unchanged(kept.watched):
            return msgspec.msgpack.decode(kept.value, type=kind)
        watched: Watched = {}
        value = work(watched)
        try:
            self._kept[name] = _Kept(stamp, watched, msgspec.Raw(msgspec.msgpack.encode(value)))
        except UnicodeError:  # A file name that is not Unicode cannot be kept.
            return value
        self._changed = True
        return value
