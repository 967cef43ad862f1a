"""What the benchmarks share: their inputs, a timer that alternates the contestants, and the row that they report."""

import json
import random
import re
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

SKILLCUE = str(Path(sys.executable).with_name("skillcue"))


@dataclass(frozen=True)
class Row:
    """One measurement, in seconds unless `unit` says otherwise. `goal` is the least wanted ratio of peer to ours."""

    name: str
    ours: float
    peer: float | None = None
    peer_name: str = ""
    goal: float | None = None
    unit: str = "s"
    peak_mb: float | None = None


@dataclass(frozen=True)
class Bench:
    """The inputs of a run."""

    data: Path
    """The folder that holds corpus.tar.xz and routing/."""
    peers: Path | None
    """The `bin` folder of a throwaway environment in which the peers are installed."""
    scratch: Path
    """Libraries and indexes are kept here between runs."""
    quick: bool = False
    """Leave out the largest sizes."""

    def corpus(self) -> Path:
        """The 1,649 public skills, as their authors laid them out."""
        if not (self.scratch / "corpus").exists():
            with tarfile.open(self.data / "corpus.tar.xz") as archive:
                archive.extractall(self.scratch, filter="data")
        return self.scratch / "corpus"

    def library(self, size: int) -> Path:
        """A flat library of real SKILL.md files, in a fixed random order. Past the corpus's size they repeat, with
        their name and the order of their lines changed, so that no cache can take one for another."""
        from skillcue import Catalog

        root = self.scratch / f"library-{size}"
        if not root.exists():
            entries = list(Catalog(self.corpus()))
            random.Random(0).shuffle(entries)
            draft = Path(tempfile.mkdtemp(dir=self.scratch))
            for number in range(size):
                turn, entry = number // len(entries), entries[number % len(entries)]
                name, lines = (
                    f"{re.sub('[^a-z0-9]+', '-', entry.name.lower())[:56].strip('-')}-{number}",
                    entry.read_body().split("\n"),
                )
                if turn:
                    random.Random(number).shuffle(lines)
                description = json.dumps(
                    entry.description + (f" (Edition {turn}.)" if turn else ""), ensure_ascii=False
                )
                (draft / name).mkdir()
                text = f"---\nname: {name}\ndescription: {description}\n---\n" + "\n".join(lines)
                (draft / name / "SKILL.md").write_text(text, encoding="utf-8")
            draft.rename(root)
            time.sleep(2.1)  # The catalog trusts no file that is younger than this.
        return root

    def repeating(self, size: int) -> Path:
        """Skills with real English bodies, each with its lines in its own order. A thousand descriptions repeat, so the
        encoder's work is shared: that shortens the run, and changes no time after the first index."""
        from skillcue import Catalog
        from skillcue.support.language import is_foreign

        root = self.scratch / f"repeating-{size}"
        if not root.exists():
            entries = [
                entry for entry in Catalog(self.corpus()) if not is_foreign(entry.trigger) and not entry.manual_only
            ]
            entries, draft = random.Random(0).sample(entries, 1000), Path(tempfile.mkdtemp(dir=self.scratch))
            for number in range(size):
                entry = entries[number % len(entries)]
                lines = entry.read_body().split("\n")
                random.Random(number).shuffle(lines)
                head = f"name: {json.dumps(entry.name)}\ndescription: {json.dumps(entry.description)}"
                (folder := draft / f"copy-{number // len(entries)}" / f"skill-{number}").mkdir(parents=True)
                (folder / "SKILL.md").write_text(
                    f"---\n{head}\n---\nEdition {number}\n" + "\n".join(lines), encoding="utf-8"
                )
            draft.rename(root)
            time.sleep(2.1)  # The catalog trusts no file that is younger than this.
        return root

    def to_index(self, size: int) -> Path:
        """A library for jobs that need the router's index."""
        return self.library(size) if size <= 1649 else self.repeating(size)

    def rows_of(self, routing_set: str, file: str = "queries") -> list[dict]:
        with (self.data / "routing" / routing_set / f"{file}.jsonl").open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]


class Ran(NamedTuple):
    seconds: float
    peak_mb: float


def alternate(*contestants: Callable[[], object], rounds: int = 7) -> list[float]:
    """The median seconds of each contestant, taking turns so that a busy moment slows them all."""
    times: list[list[float]] = [[] for _ in contestants]
    for _ in range(rounds):
        for seconds, contestant in zip(times, contestants, strict=True):
            start = time.perf_counter()
            result = contestant()
            seconds.append(result.seconds if isinstance(result, Ran) else time.perf_counter() - start)
    return [statistics.median(seconds) for seconds in times]


# A child's peak memory starts from its parent's, so a small process stands between this one and the one measured.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status))
"""


def run_process(command: Sequence[object], *, ok: Sequence[int] = (0,), **options) -> Ran:
    """Run a whole process."""
    done = subprocess.run([sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)], capture_output=True, **options)
    seconds, peak, status = map(float, done.stdout.split() or (0, 0, -1))
    if status not in ok:
        raise RuntimeError(f"{command} ended with {status:.0f}: {done.stderr[-2000:].decode(errors='replace')}")
    return Ran(seconds, peak)
