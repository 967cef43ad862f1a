"""`skillcue scan` beside Cisco's static scanner, as whole processes, on a random sample of public skills.

The corpus has no scripts. To time skills with theirs, clone them into `repositories/` in the scratch folder.
"""

import random
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

from cisco import run_cisco
from harness import SKILLCUE, Bench, Row, run_process

from skillcue import Catalog

SAMPLE = 200
PEER = "Cisco's scanner"


def sample(source: Path, size: int, library: Path) -> Path:
    if not library.exists():
        entries = [entry for entry in Catalog(source) if entry.kind == "folder"]
        for number, entry in enumerate(random.Random(0).sample(entries, size)):
            shutil.copytree(entry.folder, library / str(number) / entry.folder.name, ignore_dangling_symlinks=True)
    return library


def measure(bench: Bench) -> Iterator[Row]:
    full = bench.scratch / "repositories"
    source, kind = (full, "with") if full.exists() else (bench.corpus(), "without")
    rows = []
    for size in (1, SAMPLE // 4 if bench.quick else SAMPLE):
        library = sample(source, size, bench.scratch / f"scan-{size}-{kind}-scripts")
        runs = [run_process([SKILLCUE, "scan", "--json", library], ok=(0, 1)) for _ in range(3)]
        peer = run_cisco(bench.peers, library)[0] if bench.peers else None
        name = f"scan, {size} {'skill' if size == 1 else 'skills'} {kind} scripts"
        rows.append(Row(name, statistics.median(seconds for seconds, _ in runs), peer, PEER, 20, peak_mb=runs[0][1]))
        yield rows[-1]
    one, many = rows
    peer = (many.peer - one.peer) / (size - 1) if bench.peers else None
    yield Row("scan, each further skill", (many.ours - one.ours) / (size - 1), peer, PEER, 20)
