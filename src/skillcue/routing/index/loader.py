"""Gets an engine ready: with the best encoder that can be had, and for a server without keeping requests waiting."""

import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from skillcue.catalog import Catalog, SkillInfo
from skillcue.errors import UnavailableError
from skillcue.routing.encoders import MULTILINGUAL
from skillcue.routing.encoders.encoder import Encoder, StandardEncoder, encoders_for
from skillcue.routing.encoders.model import is_fetched, is_loaded
from skillcue.routing.index.engine import Engine
from skillcue.routing.index.rows import Index, Progress
from skillcue.routing.index.terms import Gloss, request_bag
from skillcue.routing.query import Query, read, read_all
from skillcue.support.language import is_foreign

if TYPE_CHECKING:
    from skillcue.catalog import Case

T = TypeVar("T")
_PATIENCE_SECONDS = 2.0


class IndexLoader:
    def __init__(
        self,
        catalog: Catalog,
        skills: Sequence[SkillInfo],
        progress: Progress,
        notify: Callable[[str], None],
        background: bool,
    ) -> None:
        self._catalog, self._skills, self._progress, self._background = catalog, skills, progress, background
        self._notify = functools.cache(notify)  # Each line is said once.
        self.failures: set[str] = set()
        """Why an encoder could not be used, each time that one could not. Taught copies share it."""
        self.encoders = encoders_for(catalog.settings, self._notify)
        self._indexes: dict[str, Index] = {}
        self._start(None)

    def _start(self, cases: Sequence["Case"] | None) -> None:
        self._cases, self._lock = cases, threading.Lock()
        self._ready: Engine | None = None
        self._coming: Future[Engine] | None = None
        self._by_words: Engine | None = None

    def taught(self, cases: Sequence["Case"] | None) -> "IndexLoader":
        """An opener that shares this one's indexes."""
        other = copy.copy(self)
        other._start(cases)
        return other

    def fetch_models(self) -> None:
        """Load the models that the library and the `language` setting call for."""
        language = (self._catalog.settings.language or "en").lower()
        with self._told_if_unavailable():
            (encoder := self.encoders[0]).meanings(["Ready."])
            foreign = any(is_foreign(skill.trigger) for skill in self._skills if not skill.variants)
            if isinstance(encoder, StandardEncoder) and (foreign or not language.startswith("en")):
                encoder.translator()

    def engine(self) -> Engine:
        """In the background, one that ranks by words serves while the real one takes more than a moment."""
        if self._ready:
            return self._ready
        with self._lock:
            if not self._background:
                self._ready = self._ready or self._open()
                return self._ready
            patience = 0 if self._coming else _PATIENCE_SECONDS
            self._coming = self._coming or _in_thread(self._open)
            try:
                self._ready, self._by_words = self._coming.result(patience), None
            except TimeoutError:
                self._by_words = self._by_words or Engine(self._catalog, self._skills, Encoder(), self._cases)
                return self._by_words
            return self._ready

    def read(self, engine: Engine, text: str, *, words_alone: bool = False) -> Query:
        """The text as the engine's encoder reads it, or its words alone if that cannot be done now."""
        gloss: Gloss = {}
        with self._told_if_unavailable():
            if not self._must_wait_for(engine.encoder, text):
                if not words_alone:
                    return read(text, engine.encoder)
                gloss = engine.encoder.gloss(text)
        meaning, topic = (np.zeros(one.shape[1], np.float32) for one in (engine.index.meanings, engine.index.topics))
        return Query(meaning, topic, request_bag(text, gloss), bool(gloss))

    def read_all(self, engine: Engine, texts: Sequence[str]) -> dict[str, Query]:
        """Those of the texts that can be read now, on every core and through the cache."""
        texts = [text for text in texts if not self._must_wait_for(engine.encoder, text)]
        with contextlib.suppress(UnavailableError):
            advance = functools.partial(self._progress, "Reading requests")
            return dict(zip(texts, read_all(texts, engine.encoder, self._catalog.settings.cache, advance), strict=True))
        return {}

    def _open(self) -> Engine:
        for encoder in self.encoders[:-1]:
            with self._told_if_unavailable():
                return self._open_with(encoder)
        return self._open_with(self.encoders[-1])

    def _open_with(self, encoder: Encoder) -> Engine:
        index = self._indexes.get(encoder.name)
        engine = Engine(self._catalog, self._skills, encoder, self._cases, self._progress, index)
        self._indexes[encoder.name] = engine.index
        return engine

    def _must_wait_for(self, encoder: Encoder, text: str) -> bool:
        """Whether the text needs a download that a server's request should not wait for. If so, it is started."""
        if not (self._background and isinstance(encoder, StandardEncoder) and encoder.multilingual):
            return False
        if is_loaded(MULTILINGUAL) or not is_foreign(text) or is_fetched(MULTILINGUAL, self._catalog.settings.cache):
            return False
        _in_thread(self._told_if_unavailable()(encoder.translator))
        return True

    @contextlib.contextmanager
    def _told_if_unavailable(self) -> Iterator[None]:
        try:
            yield
        except UnavailableError as error:
            self.failures.add(str(error))
            self._notify(f"{error}. Whatever needs it is ranked by words alone.")


def _in_thread(work: Callable[[], T]) -> Future[T]:
    """Not an executor, whose threads would keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="skillcue-index", daemon=True).start()
    return future
