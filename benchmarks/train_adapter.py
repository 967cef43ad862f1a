"""Try learning past the router's own weights: a low-rank adapter between a request's meaning and a skill's.

Usage: python benchmarks/train_adapter.py DATA

It is trained with the router's own best wrong answers as hard negatives, in two ways: on the labelled requests of the
other sets, and on sentences mined from the library's own bodies. The router does not use it; docs/routing.md says why.
"""

import random
import re
import sys
from pathlib import Path

import numpy as np
from routing_sets import ENGLISH, Trial, read_trial

from skillcue.catalog import Case
from skillcue.routing.encoders.encoder import encoders_for
from skillcue.routing.index.engine import Engine
from skillcue.routing.index.profile import prose
from skillcue.routing.query import read_all

RANK, FINALISTS, REQUESTS, MINED = 16, 12, 300, 150
EPOCHS, STEP, DECAY = (10, 30, 100), 0.01, 0.02


def quietly(*progress: object) -> None: ...


def pairs(trial: Trial, cases: list[Case], mined: bool = False) -> tuple[np.ndarray, ...]:
    """Each request's meaning, and its finalists' meanings, scores and labels."""
    settings = trial.catalog.settings
    encoder = encoders_for(settings, print)[0]
    engine = Engine(trial.catalog, trial.catalog.skills, encoder, ())
    rows = []
    for case, reading in zip(
        cases, read_all([c.request for c in cases], encoder, settings.cache, quietly), strict=True
    ):
        ranking = engine.rank(reading, {})
        # A mined sentence is in its skill's words already, so only its meaning is left to learn from.
        scores = (10 * ranking.signals["meaning"] if mined else ranking.scores)[:FINALISTS]
        best = ranking.rows[:FINALISTS]
        rows.append(
            (
                reading.meaning,
                engine.index.meanings[best],
                scores,
                np.isin(best, [engine.rows[id] for id in case.expect]),
            )
        )
    return tuple(np.array(column, np.float32) for column in zip(*rows, strict=True))


def mined_cases(trial: Trial) -> list[Case]:
    openings = {entry.id: prose(entry.read_body())[:1500] for entry in trial.catalog}
    found = [(id, text) for id, opening in openings.items() for text in re.findall(r"[A-Z][\w ,'-]{30,90}\.", opening)]
    return [Case(text, expect=(id,)) for id, text in random.Random(0).sample(found, min(MINED, len(found)))]


def scores_with(adapter: np.ndarray, requests: np.ndarray, skills: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return scores + np.vecdot(skills, (requests @ adapter[0] @ adapter[1].T)[:, None])


def train(sets: list[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    """The adapter after each number of epochs: Adam on the softmax loss, from a start that changes nothing."""
    requests, skills, scores, right = (np.concatenate(column) for column in zip(*sets, strict=True))
    adapter = np.zeros((2, requests.shape[1], RANK), np.float32)
    adapter[0] = np.random.default_rng(0).normal(0, 0.1, adapter[0].shape)
    first, second, stages = np.zeros_like(adapter), np.zeros_like(adapter), []
    for epoch in range(1, EPOCHS[-1] + 1):
        logits = scores_with(adapter, requests, skills, scores)
        shares = np.exp(logits - logits.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        errors = (shares - shares * right / ((shares * right).sum(axis=1, keepdims=True) + 1e-9)) * right.max(axis=1)[
            :, None
        ]
        pushes = (errors[:, None] @ skills)[:, 0] / len(requests)
        slope = np.array([requests.T @ (pushes @ adapter[1]), pushes.T @ (requests @ adapter[0])])
        first, second = 0.9 * first + 0.1 * slope, 0.99 * second + 0.01 * slope**2
        adapter = adapter * (1 - DECAY) - STEP * first / (np.sqrt(second) + 1e-8)
        if epoch in EPOCHS:
            stages.append(adapter)
    return stages


def top_one(adapters: list[np.ndarray], tested: tuple[np.ndarray, ...]) -> list[float]:
    *inputs, right = tested
    stages = [np.zeros_like(adapters[0]), *adapters]
    return [100 * right[np.arange(len(right)), scores_with(one, *inputs).argmax(axis=1)].mean() for one in stages]


def main(data: str) -> None:
    trials = [read_trial(Path(data), name) for name in ENGLISH]
    sets = {trial.name: pairs(trial, trial.requests[:REQUESTS]) for trial in trials}
    results: dict[str, list] = {"other sets' labels": [], "mined sentences": []}
    for trial in trials:
        others = [sets[other.name] for other in trials if other.family != trial.family]
        results["other sets' labels"].append(top_one(train(others), sets[trial.name]))
        if mined := mined_cases(trial):
            results["mined sentences"].append(top_one(train([pairs(trial, mined, mined=True)]), sets[trial.name]))
    for source, rows in results.items():
        print(f"{source}, {len(rows)} sets: mean top-1 after 0 and {EPOCHS} epochs:", np.mean(rows, axis=0).round(1))


if __name__ == "__main__":
    main(*sys.argv[1:])
