"""Fit the linear map from the multilingual encoder's space to the English one's, and write routing/encoders/bridge.npy.

Usage: python benchmarks/fit_bridge.py DATA CORPUS

Both encoders read the same English texts, and ridge regression joins the results. No label and no text in another
language is used, so every set that the map is judged on is new to it.
"""

import random
import re
import sys
from pathlib import Path

import numpy as np
from routing_sets import read_requests

from skillcue import Catalog, Settings
from skillcue.routing.encoders import ENGLISH, MULTILINGUAL
from skillcue.routing.encoders.model import load_model, unit
from skillcue.routing.encoders.translate import BRIDGE_FILE
from skillcue.routing.index.profile import prose

REQUESTS = {"clinc": 1200, "toole": 500, "bfcl-live": 700, "magnus": 100}
SENTENCES = 3000
RIDGE = 0.5


def english_texts(data: Path, corpus: Path) -> list[str]:
    texts = []
    for name, count in REQUESTS.items():
        requests = (case.request for case in read_requests(data / "routing" / name / "queries.jsonl"))
        texts += [request for request in requests if len(request) < 130 and request.isascii()][:count]
    openings = (f"{entry.description}. {prose(entry.read_body()[:1500])}" for entry in Catalog(corpus))
    pieces = {" ".join(piece.split()) for opening in openings for piece in re.split(r"[.;:]\s|\n", opening)}
    sentences = sorted(piece for piece in pieces if re.fullmatch(r"[A-Za-z ,'-]{15,90}", piece))
    return texts + random.Random(0).sample(sentences, SENTENCES)


def fit(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.linalg.solve(source.T @ source + RIDGE * np.eye(source.shape[1]), source.T @ target)


def main(data: str, corpus: str) -> None:
    texts = english_texts(Path(data), Path(corpus))
    source, target = (load_model(name, Settings().cache, print).encode(texts) for name in (MULTILINGUAL, ENGLISH))
    held = np.arange(len(texts)) % 10 == 0
    cosines = np.vecdot(unit(source[held] @ fit(source[~held], target[~held])), target[held])
    print(f"{len(texts)} texts; mean cosine to the English vector on a held-out tenth: {cosines.mean():.3f}")
    np.save(BRIDGE_FILE, fit(source, target).astype(np.float16))


if __name__ == "__main__":
    main(*sys.argv[1:])
