"""Encoders turn text into vectors: the standard pair of models, one that the user names, or none at all."""

import functools
import os
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from skillcue.errors import UsageError
from skillcue.routing.encoders import ENGLISH, MULTILINGUAL
from skillcue.routing.encoders.model import Model, Vectors, load_model, unit, version_of
from skillcue.routing.encoders.translate import BRIDGE_FILE, Translator
from skillcue.routing.index.terms import Gloss, keys_of_word
from skillcue.routing.words import split_words, terms_of_word
from skillcue.settings import Settings
from skillcue.support.language import is_foreign

WIDTH = 384

_UNRELATED = (
    "Book a table for two on Friday.", "Why does my build fail?", "How tall is the tallest mountain?",
    "Summarise this contract.", "Play something cheerful.", "Convert the file to another format.",
    "What did we earn last quarter?", "My knee hurts when I run.", "Draw a cat in a hat.", "Who won the match?",
    "Use when the user wants a report.", "Returns the status of an order.", "Deploys a service to a cluster.",
    "Explains a theorem step by step.", "Finds cheap flights and hotels.", "Writes a friendly letter.",
)  # fmt: skip


class Encoder:
    """The encoder of last resort, which needs no model: a text's vector is its hashed words."""

    name = "words"
    """Changes whenever the vectors would."""
    words_only = True

    def meanings(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each text as a whole. It may raise UnavailableError."""
        vectors = np.zeros((len(texts), WIDTH), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for key in {key for word in split_words(text) for key in keys_of_word(word)}:
                vector[key % WIDTH] += 1 if key >> 20 & 1 else -1
        return unit(vectors)

    def topic(self, text: str, gloss: Gloss) -> Vectors:
        """A unit vector for the text's words in any order, cheap enough for whole bodies. Empty if unsupported."""
        return np.zeros(0, np.float32)

    def gloss(self, text: str) -> Gloss:
        """English words for a foreign text."""
        return {}

    def translates(self, text: str) -> bool:
        """Whether the text needs the multilingual model."""
        return False

    def maker_of(self, text: str) -> str:
        """Changes whenever this text's vector would."""
        return self.name


class StandardEncoder(Encoder):
    """English text goes to the English model. Other text goes to the multilingual one, and on into the same space.

    Without `multilingual`, other text gets a zero vector and is matched by its words alone.
    """

    words_only = False

    def __init__(self, cache: Path, notify: Callable[[str], None], *, multilingual: bool = True) -> None:
        self._cache, self._notify, self.multilingual = cache, notify, multilingual
        self._english_name = version_of(ENGLISH)
        self.name = f"{self._english_name} {multilingual and (MULTILINGUAL, _bridge_version())}"

    def english(self) -> Model:
        return load_model(ENGLISH, self._cache, self._notify)

    def translator(self) -> Translator:
        return _translator(load_model(MULTILINGUAL, self._cache, self._notify), self.english())

    def meanings(self, texts: Sequence[str]) -> Vectors:
        foreign = np.array([is_foreign(text) for text in texts], bool)
        vectors = np.zeros((len(texts), WIDTH), np.float32)
        if self.multilingual and foreign.any():
            vectors[foreign] = self.translator().encode(list(compress(texts, foreign)))
        if not foreign.all():
            vectors[~foreign] = self.english().encode(list(compress(texts, ~foreign)))
        return vectors

    def topic(self, text: str, gloss: Gloss) -> Vectors:
        model = self.english()
        counts: dict[int, float] = {}
        for word, count in (*Counter(split_words(text)).items(), *gloss.items()):
            for id in _topical_tokens(model, word):
                counts[id] = counts.get(id, 0) + count
        vectors = model.token_vectors(list(counts)) - _mean_token(model)
        return unit(np.einsum("t,tw->w", np.sqrt(np.array(list(counts.values()), np.float32)), vectors))

    def gloss(self, text: str) -> Gloss:
        return self.translator().gloss(text) if self.multilingual and is_foreign(text) else {}

    def translates(self, text: str) -> bool:
        return is_foreign(text)

    def maker_of(self, text: str) -> str:
        return self.name if is_foreign(text) else self._english_name


class NamedEncoder(Encoder):
    """The user's own choice, for every language.

    Models differ in how alike they find unrelated texts. Taking off the mean of a few puts cosines on one scale.
    """

    words_only = False

    def __init__(self, name: str, encode: Callable[[Sequence[str]], Vectors]) -> None:
        self.name, self._encode = name, encode

    def meanings(self, texts: Sequence[str]) -> Vectors:
        if self.name not in _centres:
            _centres[self.name] = unit(self._encode(_UNRELATED)).mean(axis=0)
        return unit(unit(self._encode(texts)) - _centres[self.name])


_centres: dict[str, Vectors] = {}


def encoders_for(settings: Settings, notify: Callable[[str], None]) -> list[Encoder]:
    """The encoder that the settings ask for, and then those to fall back on."""
    name, url, cache = settings.encoder, settings.encoder_url, settings.cache
    if url and not name:
        raise UsageError("`encoder_url` needs `encoder`, the name of the model on that server.")
    if name == Encoder.name:
        return [Encoder()]
    if not name:
        return [StandardEncoder(cache, notify), StandardEncoder(cache, notify, multilingual=False), Encoder()]
    folder = str(settings.project / os.path.expanduser(name))
    if url or (":" in name and not os.path.isdir(folder)):
        from skillcue.routing.encoders.hosted import hosted_model

        return [NamedEncoder(f"{url} {name}", hosted_model(name, url)), Encoder()]
    local = folder if os.path.isdir(folder) else name
    model = functools.cache(lambda: load_model(local, cache, notify))
    return [NamedEncoder(version_of(local), lambda texts: model().encode(texts)), Encoder()]


_translator = functools.cache(Translator)


@functools.cache
def _bridge_version() -> int:
    return zlib.crc32(BRIDGE_FILE.read_bytes())


@functools.cache
def _mean_token(model: Model) -> Vectors:
    mean: Vectors = model.token_vectors(slice(None, None, 16)).mean(axis=0)
    return mean


@functools.lru_cache(maxsize=1 << 16)
def _topical_tokens(model: Model, word: str) -> tuple[int, ...]:
    latin = word[0] < "\u0370"
    return tuple(model.token_ids(word)) if latin and terms_of_word(word) and not word.isdigit() else ()
