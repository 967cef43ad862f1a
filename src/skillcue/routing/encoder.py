"""Encoders turn text into unit vectors. A local one is downloaded and converted once, and loaded once a process."""

import json
import os
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skillcue.catalog.entry import digest_of
from skillcue.errors import UnavailableError
from skillcue.files import read_cached, write_cached

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_FORMAT = 1
_loaded: dict[str, "LocalEncoder"] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class Converted:
    graph: bytes
    tokenizer: str
    table: bytes
    scales: bytes


class LocalEncoder:
    def __init__(self, model: Converted) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = onnxruntime.InferenceSession(model.graph, options, providers=["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_str(model.tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(256)
        self._scales = np.frombuffer(model.scales, np.float32)[:, None]
        self._table = np.frombuffer(model.table, np.int8).reshape(len(self._scales), -1)

    def encode(self, text: str) -> NDArray[np.float32]:
        ids = self._tokenizer.encode(text.encode(errors="replace").decode()).ids
        states = self._session.run(None, {"tokens": (self._table[ids] * self._scales[ids])[None]})[0][0]
        vector: NDArray[np.float32] = states.sum(axis=0)
        return vector / np.linalg.norm(vector)


def load_encoder(name: str, cache: Path) -> LocalEncoder:
    with _loading:
        if name not in _loaded:
            file = cache / "models" / digest_of(f"{_FORMAT} {name}")
            model = read_cached(file, Converted)
            if model is None:
                write_cached(file, model := _convert(name))
            _loaded[name] = LocalEncoder(model)
        return _loaded[name]


def _convert(name: str) -> Converted:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    from skillcue.routing.convert import build_graph, token_table

    try:
        config, tokenizer, file = (
            Path(hf_hub_download(name, f)) for f in ("config.json", "tokenizer.json", "model.safetensors")
        )
    except Exception as error:
        raise UnavailableError(f"The encoder {name} could not be downloaded: {error}") from error
    weights = load_file(file)
    table, scales = token_table(weights)
    graph = build_graph(json.loads(config.read_bytes()), weights)
    return Converted(graph, tokenizer.read_text("utf-8"), table.tobytes(), scales.tobytes())
