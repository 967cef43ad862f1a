"""Fetches an encoder's published files, from a folder or the Hugging Face hub, and converts them."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import EntryNotFoundError
from safetensors import SafetensorError
from safetensors.numpy import load_file

from skillcue.errors import UsageError
from skillcue.routing.encoders import ENGLISH, MULTILINGUAL, Converted
from skillcue.support.hub import hub_client

REVISIONS = {
    ENGLISH: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}
"""The commits that the router's weights were fitted on. Raise `model.CONVERSION` when one changes."""
_CONFIG, _TOKENIZER, _WEIGHTS = _NEEDED = ("config.json", "tokenizer.json", "model.safetensors")
_POOLING, _LENGTH = _OPTIONAL = ("1_Pooling/config.json", "sentence_bert_config.json")
_PROBE_SECONDS = 5
_LONGEST_WINDOW = 256
_DAMAGED = (OSError, ValueError, KeyError, SafetensorError)


def fetch_model(name: str) -> Converted:
    """The model in that folder or of that name. A sound copy in the hub's own cache is used with no network call."""
    if os.path.isdir(name):
        try:
            return _convert(name, {file: Path(name, file) for file in _NEEDED + _OPTIONAL})
        except _DAMAGED as error:
            raise UsageError(f"{name} must hold a BERT encoder's {', '.join(_NEEDED)}: {error}") from error
    try:
        return _convert(name, _cached(name))
    except UsageError:
        raise
    except _DAMAGED:
        pass
    with hub_client(f"The encoder {name}") as client, tempfile.TemporaryDirectory() as spare:
        return _convert(name, _download(client, name, None if _can_write(hub.constants.HF_HUB_CACHE) else spare))


def _cached(name: str) -> dict[str, Path]:
    found = {file: hub.try_to_load_from_cache(name, file, revision=REVISIONS.get(name)) for file in _NEEDED + _OPTIONAL}
    if None in found.values():
        raise FileNotFoundError(name)
    return {file: Path(path) for file, path in found.items() if isinstance(path, str)}


def _download(client: hub.HfApi, name: str, cache: str | None) -> dict[str, Path]:
    revision = REVISIONS.get(name)
    # A download retries for half a minute before it gives up. This one call does not.
    url = hub.hf_hub_url(name, _WEIGHTS, revision=revision, endpoint=client.endpoint)
    client.get_hf_file_metadata(url=url, timeout=_PROBE_SECONDS)
    files = {}
    for file in _NEEDED + _OPTIONAL:
        try:
            path = client.hf_hub_download(name, file, revision=revision, cache_dir=cache, force_download=True)
            files[file] = Path(path)
        except EntryNotFoundError:
            if file in _NEEDED:
                raise
    return files


def _can_write(folder: str) -> bool:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _options(file: Path | None) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes())) if file and file.exists() else {}


def _convert(name: str, files: dict[str, Path]) -> Converted:
    from skillcue.routing.encoders.convert import build_graph, token_table

    config = json.loads(files[_CONFIG].read_bytes())
    if config.get("model_type") != "bert" or config.get("hidden_act") != "gelu":
        hint = "Serve it elsewhere and set `encoder_url`."
        raise UsageError(f"The encoder {name} is a `{config.get('model_type')}` model; only BERT runs here. {hint}")
    pooling, length = _options(files.get(_POOLING)), _options(files.get(_LENGTH))
    weights = {key.removeprefix("bert."): value for key, value in load_file(files[_WEIGHTS]).items()}
    table, scales = token_table(weights)
    return Converted(
        graph=build_graph(config, weights),
        tokenizer=json.dumps(json.loads(files[_TOKENIZER].read_bytes()), ensure_ascii=False),
        table=table.tobytes(),
        scales=scales.tobytes(),
        window=min(length.get("max_seq_length") or _LONGEST_WINDOW, config["max_position_embeddings"], _LONGEST_WINDOW),
        first_token_only=bool(pooling.get("pooling_mode_cls_token")),
    )
