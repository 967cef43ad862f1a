"""The words and the passage behind a skill's place in a ranking."""

import math

import numpy as np

from skillcue.catalog import SkillInfo
from skillcue.routing import weights as tuned
from skillcue.routing.index.engine import Engine
from skillcue.routing.index.postings import rarity
from skillcue.routing.index.profile import profile_of, prose
from skillcue.routing.index.terms import keys_of_word
from skillcue.routing.query import Query, read_all
from skillcue.routing.route import Evidence
from skillcue.routing.words import is_unspaced, split_words, terms, terms_of_word
from skillcue.support.language import sentences
from skillcue.support.text import one_line, shorten

_MOST_WORDS = 8
_PASSAGE_TOKENS = 60


def evidence_for(engine: Engine, request: str, reading: Query, skill: SkillInfo) -> Evidence:
    profile, row = profile_of(skill), engine.rows.get(skill.id)
    own = set(terms(" ".join([*profile.heads, profile.body])))
    glossed = engine.encoder.gloss(request) if reading.translated else {}
    shared = {word: _worth(engine, word) for word in _pieces(request) if own.intersection(terms_of_word(word)[-1:])}
    shared |= {word: weight * _worth(engine, word) for word, weight in glossed.items() if own.issuperset(terms(word))}
    by_stem = {terms_of_word(word): word for word in sorted(shared, key=shared.__getitem__)}
    telling = sorted(by_stem.values(), key=lambda word: -shared[word])[:_MOST_WORDS]

    def overlap(sentence: str) -> float:
        held = set(terms(sentence))
        return sum(shared[word] for word in telling if terms_of_word(word)[-1] in held) / math.sqrt(len(held) + 20)

    described = [head.partition(": ")[2] for head in profile.heads]
    pieces = [piece for text in (*described, prose(profile.body)) for piece in sentences(text)]
    passage = shorten(one_line(max(pieces, key=overlap, default="")), _PASSAGE_TOKENS)
    if row is None:
        return Evidence(tuple(telling), passage)
    ranking = engine.rank(reading, {row: 0})
    place, rank = ranking.rows.tolist().index(row), engine.weights_for(reading).rank | tuned.STEERING
    signals = {
        name: round(float(weight * ranking.signals[name][place]), 2)
        for name, weight in rank.items()
        if name in ranking.signals
    }
    boundary = _boundary(engine, reading, row, float(ranking.signals["meaning"][place])) if signals["away"] else ""
    return Evidence(tuple(telling), passage, {name: value for name, value in signals.items() if value}, boundary)


def _pieces(request: str) -> list[str]:
    """The words, with a run of an unspaced script as its pairs of characters."""
    pieces: list[str] = []
    for word in split_words(request):
        own = terms_of_word(word)
        pieces += own[len(word) :] if len(word) > 2 and is_unspaced(word) else [word]
    return pieces


def _worth(engine: Engine, word: str) -> float:
    _, holders = engine.index.postings.spans(np.array(keys_of_word(word), np.uint32))
    return float(rarity(holders, len(engine.skills)).max(initial=0))


def _boundary(engine: Engine, reading: Query, row: int, own_cosine: float) -> str:
    topics = [topic for topic, _ in engine.index.boundaries[row]]
    readings = read_all(topics, engine.encoder, engine.catalog.settings.cache, lambda done, total: None)
    cosines = {topic: float(one.meaning @ reading.meaning) for topic, one in zip(topics, readings, strict=True)}
    nearer = [topic for topic in topics if cosines[topic] > max(own_cosine, tuned.STEERING_COSINE)]
    return max(nearer, key=cosines.__getitem__, default="")
