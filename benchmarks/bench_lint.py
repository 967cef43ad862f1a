"""`lint` beside agnix, and `budget`, as whole processes. Cold is with an empty cache, as in CI."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import SKILLCUE, Bench, Ran, Row, alternate, run_process


def measure(bench: Bench) -> Iterator[Row]:
    libraries = {"20 skills": bench.library(20), "1,649 SKILL.md files": bench.library(1649)}
    libraries["the corpus, with references and cases"] = bench.corpus()
    for name, library in libraries.items():
        yield from _lint(bench, name, library, rounds=3)
    if not bench.quick:
        yield from _lint(bench, "16,000 skills", bench.library(16_000), rounds=1)
    command = [SKILLCUE, "budget", "--json", "--skills", bench.corpus()]
    run_process(command)
    seconds, peak = run_process(command)
    yield Row("budget, the corpus, warm", seconds, peak_mb=peak)


def _lint(bench: Bench, name: str, library: Path, rounds: int) -> Iterator[Row]:
    home = Path(tempfile.mkdtemp(dir=bench.scratch))
    edited = min(library.rglob("SKILL.md"))
    original, peaks = edited.read_bytes(), {}

    def ours(state: str) -> Ran:
        command = [SKILLCUE, "lint", "--json", "--skills", library]
        ran = run_process(command, ok=(0, 1), env=os.environ | {"SKILLCUE_HOME": str(home)})
        peaks[state] = ran.peak_mb
        return ran

    def cold() -> Ran:
        shutil.rmtree(home / "cache", ignore_errors=True)
        return ours("cold")

    def after_an_edit() -> Ran:
        edited.write_bytes(original + f"\n{time.time()}\n".encode())
        return ours("after one edit")

    def agnix() -> Ran:
        command = [bench.peers / "agnix", "--format", "json", "--max-files", "0", "."]
        return run_process(command, ok=(0, 1), cwd=library, env=os.environ | {"DO_NOT_TRACK": "1"})

    peers = [agnix] if bench.peers else []
    time.sleep(2.1)  # No cache trusts a file that is younger than this.
    try:
        cold_seconds, warm, *peer = alternate(cold, lambda: ours("warm"), *peers, rounds=rounds)
        [edit] = alternate(after_an_edit, rounds=rounds)
    finally:
        edited.write_bytes(original)
        shutil.rmtree(home)
    for state, seconds in (("warm", warm), ("after one edit", edit), ("cold", cold_seconds)):
        yield Row(f"lint, {name}, {state}", seconds, next(iter(peer), None), "agnix", goal=2, peak_mb=peaks[state])
