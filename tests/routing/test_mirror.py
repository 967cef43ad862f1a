"""The real hub client against a mirror on loopback, which advertises Xet storage on a second server as the hub does."""

import contextlib
import hashlib
import http.server
import json
import os
import re
import subprocess
import sys
import threading

import numpy as np
import pytest
from safetensors.numpy import save
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from skillcue.routing.encoders import ENGLISH
from skillcue.routing.encoders.encoder import WIDTH

MOVED_ON = "f" * 40


def tiny_encoder():
    """The published files of a BERT with no layers."""
    vocabulary = {word: number for number, word in enumerate(["[UNK]", "[CLS]", "[SEP]", "rain", "weather"])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    shapes = {
        "word_embeddings.weight": (len(vocabulary), WIDTH),
        "position_embeddings.weight": (64, WIDTH),
        "token_type_embeddings.weight": (1, WIDTH),
        "LayerNorm.weight": WIDTH,
        "LayerNorm.bias": WIDTH,
    }
    random = np.random.default_rng(0)
    weights = {f"embeddings.{name}": random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    config = {"model_type": "bert", "hidden_act": "gelu", "layer_norm_eps": 1e-12, "hidden_size": WIDTH}
    config |= {"num_hidden_layers": 0, "max_position_embeddings": 64}
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": tokenizer.to_str().encode(),
        "model.safetensors": save(weights),
    }


@contextlib.contextmanager
def hub_server(files, xet_url=""):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.command, self.path, self.headers["User-Agent"]))
            asked = re.fullmatch("/[^/]+/[^/]+/resolve/([^/]+)/(.+)", self.path)
            data = files.get(asked[2]) if asked else None
            self.send_response(200 if data else 404)
            self.send_header("Content-Length", str(len(data or b"")))
            self.send_header("X-Repo-Commit", asked[1] if asked and asked[1] != "main" else MOVED_ON)
            if data:
                self.send_header("ETag", f'"{hashlib.sha256(data).hexdigest()}"')
            else:
                self.send_header("X-Error-Code", "EntryNotFound")
            if data and asked[2] == "model.safetensors":
                self.send_header("X-Xet-Hash", "a" * 64)
                self.send_header("Link", f'<{xet_url}/xet-read-token>; rel="xet-auth"')
            self.end_headers()
            if data and self.command == "GET":
                self.wfile.write(data)

        do_HEAD = do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Processes that the test starts have nothing cached, and the hub client's defaults."""
    for name in [name for name in os.environ if re.match("HF_|DO_NOT_TRACK|DISABLE_TELEMETRY", name)]:
        monkeypatch.delenv(name)
    with hub_server({}) as elsewhere, hub_server(tiny_encoder(), elsewhere.url) as server:
        server.elsewhere = elsewhere
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("SKILLCUE_HOME", str(tmp_path / "bare"))
        yield server


def test_the_standard_encoder_comes_from_the_mirror_at_its_pinned_revision(cli, library, mirror, tmp_path):
    assert cli("route", "rain", "--json").json["words_only"] is False
    assert mirror.elsewhere.seen == []
    pinned = f"/{ENGLISH}/resolve/1110a243fdf4706b3f48f1d95db1a4f5529b4d41/"
    assert ("GET", f"{pinned}model.safetensors") in [request[:2] for request in mirror.seen]
    assert all(path.startswith(pinned) for _, path, _ in mirror.seen)

    mirror.seen.clear()
    again = cli("route", "rain", "--json", env={"SKILLCUE_HOME": str(tmp_path / "another")})
    assert (again.json["words_only"], mirror.seen) == (False, [])


def test_a_program_that_imported_the_hub_client_first_stays_on_the_mirror_without_telemetry(library, mirror):
    code = """
import huggingface_hub.constants
from skillcue import Catalog, Router, Settings
print(Router(Catalog("skills", settings=Settings(encoder="maker/tiny"))).route("rain").words_only)
"""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | {"AI_AGENT": "x"}
    )
    assert (done.stdout, mirror.elsewhere.seen) == ("False\n", [])
    assert all(path.startswith("/maker/tiny/resolve/") and "agent/" not in agent for _, path, agent in mirror.seen)
