"""Caches what a check found in each skill until a file that it read changes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from skillcue.catalog import Catalog
from skillcue.support import watch
from skillcue.support.cache import digest_of, read_cached, write_cached

T = TypeVar("T")
Watched = dict[str, int]


@dataclass(frozen=True)
class _Result:
    stamp: str
    watched: Watched
    value: msgspec.Raw


class ResultsCache:
    """One job's results for one library. Use it in a `with` block, which saves what is new."""

    def __init__(self, job: str, catalog: Catalog) -> None:
        self._file = catalog.settings.cache / job / digest_of("\0".join(catalog.roots))
        self._results = read_cached(self._file, dict[str, _Result]) or {}
        self._changed = False

    def __enter__(self) -> "ResultsCache":
        return self

    def __exit__(self, *_: object) -> None:
        if self._changed:
            write_cached(self._file, self._results)

    def recall(self, name: str, stamp: str, kind: type[T], work: Callable[[Watched], T]) -> T:
        """The result cached under the name, unless the stamp differs or a path that `work` noted has changed."""
        cached = self._results.get(name)
        if cached and cached.stamp == stamp and watch.unchanged(cached.watched):
            return msgspec.msgpack.decode(cached.value, type=kind)
        watched: Watched = {}
        value = work(watched)
        try:
            self._results[name] = _Result(stamp, watched, msgspec.Raw(msgspec.msgpack.encode(value)))
        except UnicodeError:  # A file name that is not Unicode cannot be stored.
            return value
        self._changed = True
        return value
