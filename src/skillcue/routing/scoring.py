"""Scores the skills for one reading: a weighted sum of a few signals, and a confidence."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skillcue.routing import weights as tuned
from skillcue.routing.examples import BOUNDARY, COUNTEREXAMPLE, EXAMPLE, MARKS, NO_SKILL, REFERRAL, Examples
from skillcue.routing.index.postings import Matcher
from skillcue.routing.index.rows import Index
from skillcue.routing.index.terms import PAIR
from skillcue.routing.query import Query
from skillcue.routing.weights import Weights

Column = NDArray[np.floating]
Rows = NDArray[np.intp]

FINALISTS = 200
"""Meaning and words pick so many skills from the whole catalog. Only those get the other signals."""
_LEXICAL = ("words", "characters", "pairs", "fragments", "name")
_SHORT_BODY = 100
_MOST_LOG_ODDS = 8


@dataclass(frozen=True)
class Ranking:
    """The finalists, best first."""

    rows: Rows
    scores: Column
    fits: Column
    confidences: Column
    signals: dict[str, Column]


class Ranker:
    def __init__(self, index: Index, lessons: Examples) -> None:
        self.index, self.lessons = index, lessons
        self._size = len(index.keys)
        self.matcher = Matcher(index.postings, index.lengths, lessons.words)
        self._length = np.log1p(index.lengths[:, :PAIR].sum(axis=1) / _SHORT_BODY)
        self._examples, self._lesson_of = np.zeros(self._size), np.zeros(self._size, np.intp)
        self._examples[lessons.rows], self._lesson_of[lessons.rows] = lessons.examples, np.arange(len(lessons.rows))

    def rank(self, reading: Query, weights: Weights, bonuses: Mapping[int, float], least: int = 0) -> Ranking:
        """Rank at least `least` skills, and those with a bonus. A bonus of minus infinity leaves its skill out."""
        rank = weights.rank | tuned.STEERING
        signals, known = self._broad_signals(reading)
        cosines = _cosines(self.lessons.marks, reading.meaning)
        rough = weighted(rank, signals)
        rough[self.lessons.mark_rows[cosines > tuned.ECHO_COSINE]] = np.inf
        rough[list(bonuses)] = [np.inf if bonus > -np.inf else bonus for bonus in bonuses.values()]
        left_out = max(self._size - max(least, FINALISTS) - len(bonuses), 0)
        rows = rough.argpartition(left_out)[left_out:]
        rows = rows[rough[rows] > -np.inf]

        signals = {name: column[rows] for name, column in signals.items()}
        signals |= self._fine_signals(reading, rows, signals, known) | self._steering(rows, cosines, signals)
        scores = weighted(rank, signals) + ([bonuses.get(row, 0) for row in rows.tolist()] if bonuses else 0)
        order = np.lexsort((rows, -scores.round(4)))
        signals = {name: column[order] for name, column in signals.items()}
        fits = weighted(weights.fit | tuned.STEERING, signals)
        return Ranking(
            rows[order], scores[order], fits, confidences(log_odds(scores[order]), fits, weights.sure), signals
        )

    def _broad_signals(self, reading: Query) -> tuple[dict[str, Column], float]:
        """The signals that are cheap enough for every skill, and the share of the request's words that any holds."""
        pull = np.zeros(self._size, np.float32)
        pull[self.lessons.rows] = _cosines(self.lessons.pulls, reading.meaning)
        lexical, known = self.matcher.match(reading.bag)
        signals = {"meaning": _cosines(self.index.meanings, reading.meaning), "pull": pull, "length": self._length}
        if reading.translated:  # Translated texts resemble each other a little, whatever they say.
            signals["both translated"] = self.index.translated.astype(np.float32)
        return signals | dict(zip(_LEXICAL, lexical, strict=True)), known

    def _fine_signals(self, reading: Query, rows: Rows, broad: dict[str, Column], known: float) -> dict[str, Column]:
        examples, topic_pull, ones = self._examples[rows], np.zeros(len(rows)), np.ones(len(rows))
        topic_pull[examples > 0] = _cosines(
            self.lessons.topic_pulls[self._lesson_of[rows[examples > 0]]], reading.topic
        )
        share = examples / (examples + tuned.HEAD_WORTH)
        topic = _cosines(self.index.topics[rows].astype(np.float32), reading.topic)
        return {
            "topic": topic,
            "topic pull": topic_pull,
            "examples": share,
            "meaning if taught": share * broad["meaning"],
            "topic if taught": share * topic,
            "name if taught": share * broad["name"],
            "fragments if taught": share * broad["fragments"],
            "taught": examples.clip(max=1),
            "nearness": broad["meaning"] + np.maximum(broad["pull"], 0),
            "covered": (broad["words"] + broad["characters"]) * np.sqrt(known),
            "known": known * ones,
            "size": np.log(self._size) * ones,
            "constant": ones,
        }

    def _steering(self, rows: Rows, cosines: Column, broad: dict[str, Column]) -> dict[str, Column]:
        near = np.flatnonzero(cosines > tuned.STEERING_COSINE)
        nearest = np.zeros((len(MARKS), self._size), np.float32)
        np.maximum.at(nearest, (self.lessons.mark_kinds[near], self.lessons.mark_rows[near]), cosines[near])
        unwanted, nearest = nearest[NO_SKILL, 0], nearest[:, rows]
        against = np.maximum(nearest[COUNTEREXAMPLE], unwanted)
        own = np.maximum(broad["meaning"] + np.maximum(broad["pull"], 0), tuned.STEERING_COSINE)
        echoes = np.maximum([nearest[EXAMPLE], against], tuned.ECHO_COSINE) / (1 - tuned.ECHO_COSINE)
        return {
            "away": np.maximum(np.maximum(nearest[BOUNDARY], against) - np.maximum(own, nearest[EXAMPLE]), 0),
            "toward": np.maximum(nearest[REFERRAL] - own, 0),
            "echo": echoes[0] - echoes[1],
        }


def _cosines(vectors: NDArray[np.floating], vector: Column) -> Column:
    """Not `@`, which wakes BLAS threads that then spin for longer than a route takes."""
    cosines: Column = np.vecdot(vectors, vector) if vector.any() else np.zeros(len(vectors), np.float32)
    return cosines


def weighted(weights: Mapping[str, float], signals: Mapping[str, Column]) -> Column:
    total = np.zeros(len(signals["meaning"]))
    for name in signals:
        if name in weights:
            total += weights[name] * signals[name]
    return total


def log_odds(scores: Column) -> Column:
    """Of each score's softmax share."""
    odds = np.exp(scores - scores.max(initial=-np.inf)) + 1e-12
    result: Column = np.log(odds / (odds.sum() - odds + 1e-12)).clip(max=_MOST_LOG_ODDS)
    return result


def confidences(shares: Column, fits: Column, sure: tuple[float, ...]) -> Column:
    """The chance that a skill is the best of them, times the chance that it suits the request at all."""
    result: Column = chance(sure[0] * shares + sure[1]) * chance(sure[2] * fits + sure[3])
    return result


def chance(odds: Column) -> Column:
    result: Column = 0.5 + 0.5 * np.tanh(odds / 2)
    return result
