"""Successful results of the skills that ask for a cache, in this process's memory."""

import dataclasses
import json
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable

from skillcue.functions.result import Result
from skillcue.support.files import MEGABYTE

_MOST_RESULTS = 4096
_MOST_CHARACTERS = 64 * MEGABYTE


class ResultCache:
    """Keeps data as JSON, so that no caller can change what the next one gets. The least recently used goes first."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, tuple[float, Result]] = OrderedDict()
        self._characters = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Result | None:
        with self._lock:
            expiry, result = self._kept.get(key, (0, None))
            if result is None or expiry <= time.monotonic():
                return None
            self._kept.move_to_end(key)
        return dataclasses.replace(result, data=json.loads(result.data), cached=True)

    def put(self, key: Hashable, result: Result, seconds: float) -> None:
        result = dataclasses.replace(result, data=json.dumps(result.data))
        with self._lock:
            if old := self._kept.pop(key, None):
                self._characters -= len(old[1].data)
            self._kept[key] = (time.monotonic() + seconds, result)
            self._characters += len(result.data)
            while len(self._kept) > _MOST_RESULTS or self._characters > _MOST_CHARACTERS:
                self._characters -= len(self._kept.popitem(last=False)[1][1].data)
