"""Carries foreign text into the English encoder's space, so that one index serves every language."""

import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from skillcue.routing.encoders.model import Model, Vectors, unit
from skillcue.routing.words import terms_of_word

BRIDGE_FILE = Path(__file__).with_name("bridge.npy")
"""A linear map from the multilingual encoder's vectors to the English one's. benchmarks/fit_bridge.py makes it."""

_GLOSSES, _LEAST_COSINE, _FULL_COSINE = 3, 0.2, 0.5  # Chosen among five settings, on the sets in other languages.
_WORD_START = "▁"


class Translator:
    def __init__(self, multilingual: Model, english: Model) -> None:
        self._model, self._bridge = multilingual, np.load(BRIDGE_FILE).T.astype(np.float32, order="C")
        words = sorted(word for word in english.tokenizer.get_vocab() if word.isascii() and word.isalpha())
        ids = {word: multilingual.tokenizer.token_to_id(_WORD_START + word) for word in words if len(word) > 2}
        self._words = [word for word, id in ids.items() if id is not None and terms_of_word(word)]
        vectors = multilingual.token_vectors([ids[word] for word in self._words])
        self._vectors = unit(vectors - vectors.mean(axis=0))
        self._nearest_words = functools.cache(self._find_nearest_words)

    def encode(self, texts: Sequence[str]) -> Vectors:
        return unit(np.vecdot(self._model.encode(texts)[:, None], self._bridge))

    def gloss(self, text: str) -> dict[str, float]:
        """The English words whose tokens lie closest to the text's: a rough dictionary that the model holds anyway."""
        tokens = Counter(self._model.token_ids(text))
        spelled = {id: (self._model.tokenizer.id_to_token(id) or "").lstrip(_WORD_START) for id in tokens}
        latin_script = not any(max(piece, default="") >= "\u0370" and piece.isalpha() for piece in spelled.values())
        gloss: dict[str, float] = {}
        for id, piece in spelled.items():
            if piece.isalpha() and (latin_script or not piece.isascii()):
                for word, weight in self._nearest_words(id):
                    gloss[word] = gloss.get(word, 0) + weight * tokens[id]
        return gloss

    def _find_nearest_words(self, id: int) -> list[tuple[str, float]]:
        cosines = np.vecdot(self._vectors, unit(self._model.token_vectors(id)))
        weights = ((cosines - _LEAST_COSINE) / (_FULL_COSINE - _LEAST_COSINE)).clip(max=1)
        best = np.argpartition(-cosines, _GLOSSES)[:_GLOSSES]
        return [(self._words[place], float(weights[place]) ** 2) for place in best if weights[place] > 0]
