"""Routing beside semantic-router's hybrid router, both on all-MiniLM-L6-v2."""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import SKILLCUE, Bench, Row, alternate, run_process

from skillcue import Catalog, Settings

PEER = "semantic-router"
WORKER = Path(__file__).with_name("routing_worker.py")
REQUESTS = 60
QUESTION = "Why does my training job run out of GPU memory?"


class Worker:
    """A router in its own process, which is timed from inside, one request at a time."""

    def __init__(self, python: object, *words: object) -> None:
        command = list(map(str, (python, WORKER, *words)))
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.build_seconds = float(self._process.stdout.readline())

    def ask(self, **message: str) -> float:
        print(json.dumps(message), file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())

    def close(self) -> None:
        self._process.communicate()


@contextmanager
def empty_index() -> Iterator[None]:
    """A home that holds the converted encoders and nothing else."""
    usual, models = os.environ["SKILLCUE_HOME"], Settings().cache / "models"
    with tempfile.TemporaryDirectory() as home:
        Path(home, "cache").mkdir()
        Path(home, "cache", "models").symlink_to(models)
        os.environ["SKILLCUE_HOME"] = home
        try:
            yield
        finally:
            os.environ["SKILLCUE_HOME"] = usual


def ours(library: Path | str) -> Worker:
    return Worker(sys.executable, "skillcue", library)


def peer(bench: Bench, library: Path, *options: str) -> Worker:
    return Worker(bench.peers / "python", PEER, descriptions(bench, library), *options)


def descriptions(bench: Bench, library: Path) -> Path:
    file = bench.scratch / f"{library.name}-descriptions.json"
    file.write_text(json.dumps([f"{entry.name}: {entry.description}" for entry in Catalog(library)]))
    return file


def warm_routes(requests: list[str], *workers: Worker) -> list[float]:
    """The median seconds of each, taking turns. No request is asked twice."""
    for worker in workers:
        worker.ask(request=QUESTION)
    times = [[worker.ask(request=request) for worker in workers] for request in requests]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def first_index_and_routes(bench: Bench, requests: list[str]) -> Iterator[Row]:
    library = bench.library(343)
    ours(library).close()  # Fetches the models.
    with empty_index():
        mine = ours(library)
    other = bench.peers and peer(bench, library)
    yield Row("First index of 343 skills, with bodies", mine.build_seconds, other and other.build_seconds, PEER, 1)
    times = warm_routes(requests, mine, *([other] if other else []))
    yield Row("Warm route, 343 skills", times[0], other and times[1], PEER, 5)
    for worker in (mine, other):
        worker and worker.close()
    yield Row("A full build of 10,000 skills, estimated from 343", mine.build_seconds / 343 * 10_000)
    return mine.build_seconds / 343


def commands(bench: Bench) -> Iterator[Row]:
    def command(size: int) -> list[object]:
        return [SKILLCUE, "route", "--skills", bench.repeating(size), "--json", QUESTION]

    small, large = command(300), command(3000)
    peaks = [run_process(one)[1] for one in (small, large, small, large)]
    contestants = [lambda: run_process(small), lambda: run_process(large)]
    if bench.peers:
        (one := bench.scratch / "one-description.json").write_text(json.dumps(["weather: Gives the forecast."]))
        first_answer = [bench.peers / "python", WORKER, PEER, one]
        contestants.append(lambda: run_process(first_answer, stdin=subprocess.DEVNULL))
    times = alternate(*contestants, rounds=5)
    peer_name = f"{PEER}, import and one route"
    yield Row("Warm `route` process, 300 skills", times[0], bench.peers and times[2], peer_name, 3, peak_mb=peaks[2])
    yield Row("Warm `route` process, 3,000 skills", times[1], times[0], "itself at 300", 0.5, peak_mb=peaks[3])


def ten_thousand(bench: Bench, requests: list[str], seconds_a_skill: float) -> Iterator[Row]:
    library = bench.repeating(10_000)
    mine, other = ours(library), bench.peers and peer(bench, library, "encode-once")
    times = warm_routes(requests, mine, *([other] if other else []))
    yield Row("Warm route, 10,000 skills", times[0], other and times[1], PEER, 5)
    other and other.close()
    file = next(library.glob("copy-0/skill-0/SKILL.md"))
    shutil.copy2(file, original := bench.scratch / "original-skill")
    try:
        file.write_text(file.read_text("utf-8").replace('description: "', f'description: "{time.time()} ', 1), "utf-8")
        seconds = mine.ask(reread="")
    finally:
        shutil.copy2(original, file)
    yield Row("One edit among 10,000: read and index again", seconds, seconds_a_skill * 10_000, "a full build", 100)
    mine.close()


def largest(bench: Bench, requests: list[str]) -> Iterator[Row]:
    for name, library in (
        ("16,000 skills with bodies", bench.repeating(16_000)),
        ("100,000 short skills", ""),
    ):
        library = library or f"generated:{descriptions(bench, bench.library(343))}"
        ours(library).close()
        big, small = ours(library), ours(bench.library(343))
        times = warm_routes(requests, big, small)
        yield Row(f"Warm route, {name}", times[0], times[1], "itself at 343", 0.2, peak_mb=big.ask(peak=""))
        big.close()
        small.close()


def measure(bench: Bench) -> Iterator[Row]:
    requests = [row["query"] for name in ("nvidia", "toole", "bfcl-live") for row in bench.rows_of(name)[:100]]
    requests = random.Random(0).sample([request for request in requests if request.isascii()], REQUESTS)
    seconds_a_skill = yield from first_index_and_routes(bench, requests)
    yield from commands(bench)
    if not bench.quick:
        yield from ten_thousand(bench, requests, seconds_a_skill)
        yield from largest(bench, requests)
