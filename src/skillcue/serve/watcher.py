"""Keeps a running server's catalog and router in step with the skills on disk."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import Self

import watchfiles

from skillcue.catalog import Catalog, LiveCatalog
from skillcue.routing import Router, SkillRouter
from skillcue.settings import Rule
from skillcue.support.text import join_names

# File events tell of most edits at once. Polling finds the rest: a new standard folder, a skill enabled in the
# pool, the target of a link, and an edit that another machine made on a shared volume.
_POLL_SECONDS = 1.0
_POLL_CPU_SHARE = 0.005
_MAX_NAMES = 5


class Watcher:
    """Between `start` and `stop`, `router` is the one for the skills as they are now. Take it once for each request.

    A skill whose edit does not parse goes on in its last good version. `notify` gets a line about each change.
    """

    def __init__(
        self,
        catalog: Catalog,
        *,
        rules: SkillRouter | Sequence[Rule | SkillRouter] = (),
        notify: Callable[[str], None],
        on_change: Callable[[], None] | None = None,
    ) -> None:
        self._live = LiveCatalog(catalog)
        self._rules = rules
        self._notify = notify
        self._on_change = on_change
        self.router = Router(self._live.current, rules=rules, notify=notify, background=True)
        self._refreshing = threading.Lock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="skillcue-watcher", daemon=True)
        self._next_poll = 0.0
        self._last_error = ""

    @property
    def catalog(self) -> Catalog:
        return self.router.catalog

    def start(self) -> Self:
        self.router.prepare()
        self._thread.start()
        return self

    def stop(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join(timeout=1)  # It may be indexing, which is safe to abandon.

    def refresh(self) -> None:
        """Read the disk now. The old router serves until the new one is ready."""
        with self._refreshing:
            started = time.thread_time()
            old = self.catalog
            try:
                self._live.refresh()
                spent = time.thread_time() - started
                if self._live.current is not old:
                    self.router = Router(self._live.current, rules=self._rules, notify=self._notify).prepare()
                    self._report(old, self.catalog)
                    if self._on_change:
                        self._on_change()
                self._last_error = ""
            except Exception as error:  # Whatever went wrong, the next edit may fix it.
                spent = time.thread_time() - started
                if str(error) != self._last_error:
                    self._notify(f"The skills could not be read again, so the last good ones serve. {error}")
                self._last_error = str(error)
            self._next_poll = time.monotonic() + spent / _POLL_CPU_SHARE

    def _follow(self) -> None:
        while not self._stopped.is_set():
            roots = self._roots()
            try:
                self._watch(roots)
            except (OSError, RuntimeError) as error:
                self._notify(f"File events are not available ({error}), so edits will take longer to be noticed.")
                while roots == self._roots() and not self._stopped.wait(_POLL_SECONDS):
                    self._poll()

    def _watch(self, roots: list[str]) -> None:
        """Follow these folders until they are no longer the catalog's."""
        for changes in watchfiles.watch(
            *roots,
            stop_event=self._stopped,
            rust_timeout=int(_POLL_SECONDS * 1000),
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if changes:
                self.refresh()
            else:
                self._poll()
            if roots != self._roots():
                return

    def _poll(self) -> None:
        if time.monotonic() >= self._next_poll:
            self.refresh()

    def _roots(self) -> list[str]:
        return [root for root in self.catalog.roots if os.path.isdir(root)]

    def _report(self, old: Catalog, new: Catalog) -> None:
        before, now = ({skill.id: skill.fingerprint for skill in catalog} for catalog in (old, new))
        changes = {
            "Added": [id for id in now if id not in before],
            "Reloaded": [id for id in now if id in before and before[id] != now[id]],
            "Removed": [id for id in before if id not in now],
        }
        for verb, ids in changes.items():
            if ids:
                self._notify(f"{verb} {join_names(ids, _MAX_NAMES)}.")
        known = set(old.diagnostics)
        for finding in new.diagnostics:
            if finding.severity != "note" and finding not in known:
                self._notify(f"{finding.path}:{finding.line}: {finding.severity}: {finding.message}")
