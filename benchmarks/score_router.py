"""The accuracy figures of docs/routing.md.

Usage: python benchmarks/score_router.py DATA CORPUS [PART ...]

The parts are english, languages, teaching, words, sizes, intents and distractors; the default is all. Any other
PART names a further set under DATA/routing. CORPUS is the unpacked corpus.tar.xz.
"""

import dataclasses
import math
import random
import sys
from pathlib import Path
from statistics import mean

import routing_sets as sets
from routing_sets import Trial, read_requests, read_trial

from skillcue import Catalog, Router, Settings
from skillcue.catalog import Case
from skillcue.routing import Route


def routes_of(trial: Trial) -> list[tuple[Case, Route]]:
    routes = Router(trial.catalog, cases=trial.examples).route_many([case.request for case in trial.requests])
    return list(zip(trial.requests, routes, strict=True))


def figures(pairs: list[tuple[Case, Route]]) -> dict[str, float]:
    gains, rows = [1 / math.log2(place + 2) for place in range(5)], []
    for case, route in pairs:
        hits = [name in case.expect for name in dict.fromkeys(candidate.name for candidate in route.candidates)]
        rows.append(
            {
                "top-1": hits[0],
                "top-10": any(hits),
                "nDCG@5": sum(gain * hit for gain, hit in zip(gains, hits, strict=False))
                / sum(gains[: len(case.expect)]),
                "all offered": sum(hits) == len(case.expect) and bool(route.shortlist),
                "answered": bool(route.selected),
                "several": len(route.selected) > 1,
                "ahead": bool(route.load_ahead),
                "ahead and right": bool(route.load_ahead) and hits[0],
                "confidence": route.candidates[0].confidence,
            }
        )
    return {key: 100 * mean(float(row[key]) for row in rows) for key in rows[0]}


def show(name: str, result: dict[str, float]) -> dict[str, float]:
    shown = dict(result)
    if "ahead" in shown:
        shown["right when ahead"] = 100 * shown.pop("ahead and right") / (shown["ahead"] or math.nan)
    print(f"{name:18}", "  ".join(f"{key} {value:.1f}" for key, value in shown.items()), flush=True)
    return result


def show_with_mean(results: dict[str, dict[str, float]]) -> None:
    rows = [show(name, result) for name, result in results.items()]
    show("mean", {key: mean(row[key] for row in rows) for key in rows[0]})


def refusals(trial: Trial, requests: list[Case]) -> dict[str, float]:
    pairs = routes_of(dataclasses.replace(trial, requests=requests))
    shares = {"refused": "selected", "nothing offered": "shortlist", "nothing ahead": "load_ahead"}
    return {key: 100 * mean(not getattr(route, field) for _, route in pairs) for key, field in shares.items()}


def english(data: Path, corpus: Path, settings: Settings | None = None) -> None:
    trials = [read_trial(data, name) for name in sets.ENGLISH]
    trials = [dataclasses.replace(one, catalog=Catalog(one.catalog.skills, settings=settings)) for one in trials]
    show_with_mean({trial.name: figures(routes_of(trial)) for trial in trials})
    off_topic = read_requests(data / "routing" / "off-topic.jsonl")
    show_with_mean({f"off-topic, {trial.name}": refusals(trial, off_topic) for trial in trials[:4]})


def words(data: Path, corpus: Path) -> None:
    english(data, corpus, Settings(encoder="words"))


def languages(data: Path, corpus: Path) -> None:
    trials = [read_trial(data, "addy-zh"), read_trial(data, "acebench-zh"), sets.spoken_chinese(corpus)]
    trials += [read_trial(data, "addy-zh", "addy"), read_trial(data, "addy", "addy-zh"), sets.other_languages(data)]
    for trial in (*trials, *sets.mixed_trials(data, corpus)):
        show(trial.name, figures(routes_of(trial)))
    off_topic = read_requests(sets.OWN_REQUESTS / "off-topic-zh.jsonl")
    for trial in trials[:4:3]:
        show(f"off-topic, {trial.name}", refusals(trial, off_topic))


def teaching(data: Path, corpus: Path) -> None:
    for name in ("toole", "clinc"):
        show(f"{name}+5", figures(routes_of(sets.taught_trial(data, name))))
    halves = {}
    for name in ("toole", "clinc", "nvidia", "magnus", "bfcl-live"):
        trial = sets.taught_trial(data, name, half=True)
        taught, halves[name] = {case.expect[0] for case in trial.examples}, {}
        for when, examples in (("before", []), ("after", trial.examples)):
            pairs = routes_of(dataclasses.replace(trial, requests=trial.requests[:1000], examples=examples))
            for side, has_cases in (("untaught", False), ("taught", True)):
                own = [pair for pair in pairs if (pair[0].expect[0] in taught) == has_cases]
                halves[name][f"{side} half {when}"] = figures(own)["top-1"]
    show_with_mean(halves)


def sizes(data: Path, corpus: Path) -> None:
    """Whether confidence means the same in a random few of each set's skills."""
    for size in (5, 25, 100):
        pairs = []
        for trial in (read_trial(data, name) for name in ("nvidia", "magnus", "toole", "bfcl-live")):
            for seed in range(100 // size):
                skills = random.Random(f"score {seed}").sample(trial.catalog.skills, size)
                ids = {entry.id for entry in skills}
                requests = [case for case in trial.requests if case.expect[0] in ids][: 2 * size]
                pairs += routes_of(Trial(trial.name, trial.catalog.with_skills(skills), requests))
        show(f"{size} skills", figures(pairs))


def intents(data: Path, corpus: Path) -> None:
    """Two requests for different skills, joined by "Also:"."""
    for trial in (read_trial(data, name) for name in ("nvidia", "bfcl-live")):
        pairs = zip(trial.requests[:60], trial.requests[60:120], strict=True)
        joined = [
            Case(f"{a.request} Also: {b.request}", expect=a.expect + b.expect) for a, b in pairs if a.expect != b.expect
        ]
        routes = routes_of(dataclasses.replace(trial, requests=joined))
        picked = 100 * mean(set(case.expect) <= set(route.selected) for case, route in routes)
        show(f"two of {trial.name}", {"both offered": figures(routes)["all offered"], "both picked": picked})


def distractors(data: Path, corpus: Path) -> None:
    catalog = Catalog(corpus)
    show(f"nvidia among {len(catalog)}", figures(routes_of(Trial("", catalog, read_trial(data, "nvidia").requests))))
    spoken = dataclasses.replace(sets.spoken_chinese(corpus), catalog=catalog)
    show("spoken-zh among them", figures(routes_of(spoken)))


PARTS = {part.__name__: part for part in (english, languages, teaching, words, sizes, intents, distractors)}


def main(data: str, corpus: str, *parts: str) -> None:
    for part in parts or PARTS:
        print(f"\n{part}")
        if part in PARTS:
            PARTS[part](Path(data), Path(corpus))
        else:
            show(part, figures(routes_of(read_trial(Path(data), part))))


if __name__ == "__main__":
    main(*sys.argv[1:])
