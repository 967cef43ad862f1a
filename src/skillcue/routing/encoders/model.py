"""A local sentence encoder. It is converted once, and loaded once a process."""

import functools
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skillcue.errors import UnavailableError
from skillcue.routing.encoders import Converted
from skillcue.support.cache import digest_of, read_cached, write_cached

Vectors = NDArray[np.float32]

CONVERSION = 2
"""Names the converted encoders, which outlive every other cache. Raise it when a change here, in `convert` or to a
pinned revision gives other vectors."""
_MOST_WINDOWS = 6
_WINDOW_CHARACTERS = 2500  # More than a window's tokens can cover.
_RETRY_SECONDS = 300
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_loaded: dict[str, "Model"] = {}
_failed: dict[str, tuple[float, str]] = {}
_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


class Model:
    """Texts run one at a time, never in a padded batch: int8 scales are shared within a run, so a vector would depend
    on its neighbours."""

    def __init__(self, converted: Converted) -> None:
        from tokenizers import Tokenizer

        self._graph, self._window, self._first_only = converted.graph, converted.window, converted.first_token_only
        self._scales = np.frombuffer(converted.scales, np.float32)[:, None]
        self._table = np.frombuffer(converted.table, np.int8).reshape(len(self._scales), -1)
        self._cores_in_use = threading.Lock()
        self.tokenizer = Tokenizer.from_str(converted.tokenizer)
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()

    def encode(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each text. A lone text gets several cores; of many, each core takes its own."""
        if len(texts) == 1:
            alone = self._cores_in_use.acquire(blocking=False)
            try:
                return self._encode(texts[0], self._shared_cores if alone else self._one_core)[None]
            finally:
                if alone:
                    self._cores_in_use.release()
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_CORES) as pool:
            return np.array(list(pool.map(functools.partial(self._encode, session=self._one_core), texts)))

    def token_ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def token_vectors(self, ids: Any) -> Vectors:
        """The tokens' own vectors, before any context."""
        vectors: Vectors = self._table[ids] * self._scales[ids]
        return vectors

    def _encode(self, text: str, session: Any) -> Vectors:
        """A text past one window is the mean of its windows, and a very long one of its first and last few."""
        reach = _MOST_WINDOWS // 2 * _WINDOW_CHARACTERS
        first, *ids, last = self.tokenizer.encode(text if len(text) < 2 * reach else text[:reach] + text[-reach:]).ids
        step = self._window - 2
        starts = list(range(0, max(len(ids), 1), step))
        del starts[_MOST_WINDOWS // 2 : -_MOST_WINDOWS // 2]
        total = np.zeros(self._table.shape[1], np.float32)
        for start in starts:
            tokens = self.token_vectors([first, *ids[start : start + step], last])
            states = session.run(None, {"tokens": tokens[None]})[0][0]
            total += len(tokens) * unit(states[0] if self._first_only else states.sum(axis=0))
        return unit(total)

    @functools.cached_property
    def _one_core(self) -> Any:
        return self._session(1)

    @functools.cached_property
    def _shared_cores(self) -> Any:
        return self._session(min(_CORES, 4))

    def _session(self, threads: int) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # It is built fused.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # It doubles a busy server's work.
        return onnxruntime.InferenceSession(self._graph, options, providers=["CPUExecutionProvider"])


def unit(vectors: NDArray[np.floating]) -> Vectors:
    """Each vector at length one. A zero vector stays as it is."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return np.asarray(vectors / np.maximum(lengths, 1e-9), np.float32)


def load_model(name: str, cache: Path, notify: Callable[[str], None]) -> Model:
    """The model of that name. After an UnavailableError the network is left alone for some minutes."""
    version = version_of(name)
    with _locks[name]:
        if version not in _loaded:
            converted = read_cached(_file(name, cache), Converted, versioned=False)
            _loaded[version] = Model(converted or _fetch(name, cache, notify))
        return _loaded[version]


def is_loaded(name: str) -> bool:
    return version_of(name) in _loaded


def is_fetched(name: str, cache: Path) -> bool:
    return os.path.exists(_file(name, cache))


def version_of(name: str) -> str:
    """Changes with the conversion, and with the files of a model that is a folder."""
    files = sorted([*Path(name).glob("**/*.json"), *Path(name).glob("*.safetensors")]) if os.path.isdir(name) else []
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, filter(os.path.exists, files))]
    return f"{CONVERSION} {name} {stamps or ''}"


def _file(name: str, cache: Path) -> Path:
    return cache / "models" / digest_of(version_of(name))


def _fetch(name: str, cache: Path, notify: Callable[[str], None]) -> Converted:
    if name in _failed and time.monotonic() < _failed[name][0]:
        raise UnavailableError(_failed[name][1])
    from skillcue.routing.encoders.download import fetch_model

    notify(f"Fetching the encoder {name}. This happens once.")
    try:
        converted = fetch_model(name)
    except UnavailableError as error:
        _failed[name] = time.monotonic() + _RETRY_SECONDS, str(error)
        raise
    write_cached(_file(name, cache), converted, versioned=False)
    return converted
