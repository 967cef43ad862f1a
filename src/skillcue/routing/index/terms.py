"""A text as a bag of hashed terms: its words, pairs of neighbouring words, fragments of words, and a skill's name."""

import functools
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from skillcue.routing.index.profile import Profile, spaced
from skillcue.routing.words import is_unspaced, split_words, terms_of_word

KINDS = WORD, CHARACTERS, PAIR, FRAGMENT, NAME = range(5)
"""`CHARACTERS` are the words of scripts without spaces. They match so much more often that they are weighed apart."""
KIND_SHIFT = 29
"""A key holds its term's kind above this bit, and the term's hash below it."""

_HASH = (1 << KIND_SHIFT) - 1
_FRAGMENT_LENGTH = 4
_HEAD_REPEATS = 2
_PAIRED_WORDS = 600  # Pairs from further down a body would double the index, and add almost nothing.

Gloss = Mapping[str, float]
"""English words that stand for a foreign text, each with a weight."""


@dataclass(frozen=True)
class TermCounts:
    keys: NDArray[np.uint32]
    """Distinct and ascending."""
    counts: NDArray[np.float32]

    def words_alone(self) -> "TermCounts":
        end = self.keys.searchsorted(np.uint32(PAIR << KIND_SHIFT))
        return TermCounts(self.keys[:end], self.counts[:end])


def request_bag(text: str, gloss: Gloss) -> TermCounts:
    written = split_words(text)
    stems = _word_keys(written)
    names = [key & _HASH | NAME << KIND_SHIFT for key in set(stems)]
    return _bag(chain(stems, _pair_keys(written), _fragment_keys(text), names), gloss)


def skill_bag(profile: Profile, gloss: Gloss) -> TermCounts:
    head, body = " ".join(profile.heads), split_words(profile.body)
    in_head = [*_word_keys(split_words(head)), *_pair_keys(split_words(head))] * _HEAD_REPEATS
    names = [key & _HASH | NAME << KIND_SHIFT for key in set(_word_keys(split_words(profile.name)))]
    return _bag(chain(in_head, _word_keys(body), _pair_keys(body[:_PAIRED_WORDS]), _fragment_keys(head), names), gloss)


@functools.lru_cache(maxsize=1 << 16)
def keys_of_word(word: str) -> tuple[int, ...]:
    kind = CHARACTERS if is_unspaced(word) else WORD
    return tuple(_hash(term) | kind << KIND_SHIFT for term in terms_of_word(word))


def _bag(keys: Iterable[int], gloss: Gloss) -> TermCounts:
    counts: dict[int, float] = dict(Counter(keys))
    for word, weight in gloss.items():
        for key in keys_of_word(word):
            counts[key] = counts.get(key, 0) + weight
    distinct = np.fromiter(counts, np.uint32, len(counts))
    order = distinct.argsort()
    return TermCounts(distinct[order], np.fromiter(counts.values(), np.float32, len(counts))[order])


def _word_keys(written: list[str]) -> list[int]:
    return list(chain.from_iterable(map(keys_of_word, written)))


def _pair_keys(written: list[str]) -> list[int]:
    firsts = [keys[0] for keys in map(keys_of_word, written) if keys]
    return [(first * 1_000_003 + second) & _HASH | PAIR << KIND_SHIFT for first, second in pairwise(firsts)]


def _fragment_keys(text: str) -> Iterable[int]:
    return chain.from_iterable(map(_fragments_of_word, split_words(spaced(text).lower())))


@functools.lru_cache(maxsize=1 << 15)
def _fragments_of_word(word: str) -> tuple[int, ...]:
    padded = f" {word} "
    starts = range(max(len(padded) - _FRAGMENT_LENGTH + 1, 1))
    return tuple(_hash(padded[start : start + _FRAGMENT_LENGTH]) | FRAGMENT << KIND_SHIFT for start in starts)


def _hash(term: str) -> int:
    return zlib.crc32(term.encode()) & _HASH
