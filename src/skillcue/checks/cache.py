"""Caches what a check found in each skill until a file that it read changes."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

import msgspec

from skillcue.catalog import Catalog
from skillcue.support import watch
from skillcue.support.cache import digest_of, read_cached, write_cached

T = TypeVar("T")
Watched = dict[str, int]
"""The paths that a result depends on, as `watch.note` records them."""


@dataclass(frozen=True)
class _CachedResult:
    stamp: str
    watched: Watched
    value: msgspec.Raw


class ResultsCache:
    """One check's results for one library. Use it in a `with` block, which saves what is new."""

    def __init__(self, check: str, catalog: Catalog) -> None:
        self._file = catalog.settings.cache / check / digest_of("\0".join(catalog.roots))
        self._results = read_cached(self._file, dict[str, _CachedResult]) or {}
        self._changed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._changed:
            write_cached(self._file, self._results)

    def get(self, key: str, stamp: str, kind: type[T], compute: Callable[[Watched], T]) -> T:
        """The cached result. It is computed again if the stamp differs or a path that `compute` noted has changed."""
        cached = self._results.get(key)
        if cached and cached.stamp == stamp and watch.unchanged(cached.watched):
            return msgspec.msgpack.decode(cached.value, type=kind)
        watched: Watched = {}
        value = compute(watched)
        with contextlib.suppress(UnicodeError):  # A file name that is not Unicode cannot be cached.
            self._results[key] = _CachedResult(stamp, watched, msgspec.Raw(msgspec.msgpack.encode(value)))
            self._changed = True
        return value
