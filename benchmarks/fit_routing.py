"""Fit the numbers in routing/weights.py, and print them with what they score on sets that were left out of the fit.

Usage: python benchmarks/fit_routing.py DATA CORPUS [rank] [teach] [gate] [MODE ...]

Each step uses the weights that the router has now, so paste one step's result in before running the next.
"""

import dataclasses
import random
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from routing_sets import (
    ENGLISH,
    OWN_REQUESTS,
    Trial,
    mixed_trials,
    other_languages,
    read_requests,
    read_trial,
    spoken_chinese,
    taught_trial,
)
from scipy.optimize import minimize
from scipy.special import expit

from skillcue.routing import weights as tuned
from skillcue.routing.encoders.encoder import Encoder, NamedEncoder, encoders_for
from skillcue.routing.encoders.vectors import kept_meanings
from skillcue.routing.index.engine import Engine
from skillcue.routing.query import read_all
from skillcue.routing.scoring import FINALISTS, Ranking, confidences, log_odds, weighted

LEXICAL = ["words", "pairs", "fragments", "length", "name"]
RANK = {
    "ENGLISH": ["meaning", "topic", *LEXICAL],
    "TRANSLATED": ["meaning", "topic", "both translated", "characters", *LEXICAL[:-2]],
}
RANK |= {"NAMED": ["meaning", *LEXICAL], "WORDS": LEXICAL}
COVERAGE = ["covered", "fragments", "known", "size", "constant"]
GATE = {"ENGLISH": ["nearness", "topic", *COVERAGE], "NAMED": ["nearness", *COVERAGE], "WORDS": COVERAGE}
GATE["TRANSLATED"] = ["nearness", "both translated", "covered", "size", "constant"]
MOST_REQUESTS = 1000
Ranked = list[tuple[Ranking, np.ndarray]]
"""For each request, its ranking and which of the finalists are right."""


def quietly(*progress: object) -> None: ...


def ranked(trial: Trial, mode: str) -> Ranked:
    settings = trial.catalog.settings
    encoder = standard = encoders_for(settings, print)[0]
    if mode == "NAMED":
        encoder = NamedEncoder("the standard one, named", lambda texts: kept_meanings(standard, texts, settings.cache))
    elif mode == "WORDS":
        encoder = Encoder()
    engine = Engine(trial.catalog, trial.catalog.skills, encoder, trial.examples)
    cases = trial.requests[:MOST_REQUESTS]
    readings = read_all([case.request for case in cases], encoder, settings.cache, quietly)
    rankings = [engine.rank(reading, {}) for reading in readings]
    for ranking in rankings:
        ranking.signals.setdefault("both translated", np.zeros(len(ranking.rows)))
    right = ([engine.rows.get(id, -1) for id in case.expect] for case in cases)
    return [(ranking, np.isin(ranking.rows, rows)) for ranking, rows in zip(rankings, right, strict=True)]


def tensors(results: Ranked, names: Sequence[str], fixed: dict[str, float]) -> tuple[np.ndarray, ...]:
    """The signals to fit, the part of the score that is fixed, and the labels."""
    signals = np.array([[ranking.signals[name][:FINALISTS] for name in names] for ranking, _ in results])
    rest = np.array([weighted(fixed, ranking.signals)[:FINALISTS] for ranking, _ in results])
    return signals.transpose(0, 2, 1).copy(), rest, np.array([right[:FINALISTS] for _, right in results])


def fit_softmax(sets: Sequence[tuple[np.ndarray, ...]]) -> np.ndarray:
    """Every set counts alike, whatever its size. A small penalty keeps weights that the data leave open near zero."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        total, slope = 1e-4 * weights @ weights, 2e-4 * weights
        for signals, rest, right in sets:
            scores = signals @ weights + rest
            shares = np.exp(scores - scores.max(axis=1, keepdims=True))
            shares /= shares.sum(axis=1, keepdims=True)
            found = right.any(axis=1, keepdims=True)
            won = (shares * right).sum(axis=1, keepdims=True) + 1e-12
            total -= (found * np.log(won)).mean() / len(sets)
            errors = found * (shares - shares * right / won)
            slope = slope + errors.ravel() @ signals.reshape(-1, len(weights)) / len(right) / len(sets)
        return total, slope

    return minimize(loss, np.ones(sets[0][0].shape[2]), jac=True, method="L-BFGS-B").x


def top_one(signals: np.ndarray, rest: np.ndarray, right: np.ndarray, weights: np.ndarray) -> float:
    return 100 * right[np.arange(len(right)), (signals @ weights + rest).argmax(axis=1)].mean()


def fit_ranking(label: str, trials: Sequence[Trial], mode: str, names: Sequence[str], fixed: dict[str, float]) -> None:
    sets = [tensors(ranked(trial, mode), names, fixed) for trial in trials]
    weights = fit_softmax(sets)
    print(label, rounded(names, weights))
    scores = []
    for trial, own in zip(trials, sets, strict=True):
        unseen = fit_softmax([one for other, one in zip(trials, sets, strict=True) if other.family != trial.family])
        scores.append((top_one(*own, weights), top_one(*own, unseen)))
        print(f"  {trial.name:20} top-1 {scores[-1][0]:.1f}, left out of the fit {scores[-1][1]:.1f}")
    print("  {:20} top-1 {:.1f}, left out of the fit {:.1f}".format("mean", *np.mean(scores, axis=0)))


def shrunk(trial: Trial, size: int, seed: int) -> Trial:
    """A random few of the skills, with the requests that are meant for them or for no skill at all."""
    skills = random.Random(seed).sample(trial.catalog.skills, min(size, len(trial.catalog)))
    ids = {entry.id for entry in skills}
    requests = [case for case in trial.requests if not case.expect or ids.intersection(case.expect)]
    examples = [case for case in trial.examples if ids.intersection(case.expect)]
    return Trial(trial.name, trial.catalog.with_skills(skills), requests, examples)


def at_many_sizes(trial: Trial, mode: str, most: int) -> Ranked:
    results = ranked(dataclasses.replace(trial, requests=trial.requests[: 2 * most]), mode)
    for size in (3, 12, 40):
        smaller = [shrunk(trial, size, seed) for seed in range(min(100 // size, 12))]
        share = most // len(smaller)
        results += [
            one for few in smaller for one in ranked(dataclasses.replace(few, requests=few.requests[:share]), mode)
        ]
    return results


def fit_chance(
    predict: Callable[[np.ndarray], np.ndarray], truth: np.ndarray, worth: np.ndarray, start: list
) -> np.ndarray:
    def loss(weights: np.ndarray) -> float:
        chances = np.where(truth, predict(weights), 1 - predict(weights))
        return -np.average(np.log(chances + 1e-9), weights=worth) + 2e-5 * weights @ weights

    return minimize(loss, start, method="L-BFGS-B").x


def fit_gate(mode: str, trials: Sequence[Trial], strays: Sequence[Trial]) -> None:
    """`strays` hold requests that are meant for none of their skills. They weigh as much as the rest."""
    names = GATE[mode]
    groups = [(trial, at_many_sizes(trial, mode, 120)) for trial in (*trials, *strays)]
    rows = [(trial, ranking, right[0], 1 / len(results)) for trial, results in groups for ranking, right in results]
    meant = np.array([bool(trial.requests[0].expect) for trial, *_ in rows])
    right, family = np.array([row[2] for row in rows]), np.array([row[0].family for row in rows])
    worth = np.array([row[3] for row in rows]) / np.where(meant, len(trials), len(strays))
    signals = np.array([[ranking.signals[name][0] for name in names] for _, ranking, *_ in rows])
    shares = np.array([log_odds(ranking.scores)[0] for _, ranking, *_ in rows])

    def fit(used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gate = fit_chance(lambda w: expit(signals[used] @ w), meant[used], worth[used], [0] * len(names))
        fits, mostly_meant = signals[used] @ gate, np.where(meant, worth, worth / 3)[used]
        return gate, fit_chance(lambda w: confidences(shares[used], fits, w), right[used], mostly_meant, [1, 0, 1, 0])

    gate, sure = fit(np.ones(len(rows), bool))
    print(mode, f"fit={rounded(names, gate)}, sure={tuple(sure.round(2).tolist())}")
    fits, chances = np.zeros(len(rows)), np.zeros(len(rows))
    for name in set(family):
        gate, sure = fit(family != name)
        fits[family == name] = signals[family == name] @ gate
        chances[family == name] = confidences(shares, fits, sure)[family == name]
    answered, refused = (np.average(((fits >= 0) == meant)[side], weights=worth[side]) for side in (meant, ~meant))
    print(f"  left out of the fit: answered {answered:.1%}, refused {refused:.1%}")
    for least in (0.8, 0.85, 0.9, 0.93) if mode != "WORDS" else ():
        taken = chances >= least
        precision, share = (
            np.average(right[taken], weights=worth[taken]),
            np.average(taken[meant], weights=worth[meant]),
        )
        print(f"  confidence of {least} or more: {share:.1%} of requests, right {precision:.1%} of the time")


def strays_for(trial: Trial, requests: Sequence) -> Trial:
    return dataclasses.replace(trial, requests=[dataclasses.replace(case, expect=()) for case in requests])


def rounded(names: Sequence[str], weights: np.ndarray) -> dict[str, float]:
    return dict(zip(names, weights.round(1).tolist(), strict=True))


def main(data_folder: str, corpus: str, *steps: str) -> None:
    data = Path(data_folder)
    english = {name: read_trial(data, name) for name in ENGLISH}
    chinese = [read_trial(data, "addy-zh"), read_trial(data, "acebench-zh"), spoken_chinese(Path(corpus))]
    foreign = [*chinese, read_trial(data, "addy-zh", "addy"), other_languages(data)]
    foreign += mixed_trials(data, Path(corpus))
    modes = [mode for mode in RANK if mode in steps] or list(RANK)
    trials = {mode: foreign if mode == "TRANSLATED" else list(english.values()) for mode in modes}
    if "rank" in steps:
        for mode in modes:
            # Only the right skills have bodies in the mixed sets, so they would teach a false weight for length.
            fixed = {"length": tuned.ENGLISH.rank["length"]} if mode == "TRANSLATED" else {}
            fit_ranking(mode, trials[mode], mode, RANK[mode], fixed)
    if "teach" in steps:
        names = ("toole", "clinc", "nvidia", "magnus", "bfcl-live")
        fixed, slopes = (
            tuned.ENGLISH.rank | tuned.STEERING,
            [n for n in tuned.TEACHING if n not in ("examples", "taught")],
        )
        whole, halves = ([taught_trial(data, name, half=half) for name in names] for half in (False, True))
        fit_ranking("TEACHING", whole, "ENGLISH", slopes, fixed | dict.fromkeys(slopes, 0))
        fit_ranking("and in it", halves, "ENGLISH", ["examples"], fixed | {"examples": 0, "taught": 0})
    if "gate" in steps:
        off_topic = read_requests(data / "routing" / "off-topic.jsonl")
        strays = [strays_for(english[name], off_topic) for name in ("nvidia", "magnus", "addy", "skillsbench")]
        pairs = (("nvidia", "toole"), ("addy", "bfcl"), ("bfcl", "magnus"), ("toole", "nvidia"))
        strays += [strays_for(english[name], english[other].requests) for name, other in pairs]
        off_topic = read_requests(OWN_REQUESTS / "off-topic-zh.jsonl")
        stray_chinese = [
            strays_for(one, off_topic) for one in (chinese[0], chinese[2], english["addy"], english["nvidia"])
        ]
        for mode in modes:
            fit_gate(mode, trials[mode], stray_chinese if mode == "TRANSLATED" else strays)


if __name__ == "__main__":
    main(*sys.argv[1:])
