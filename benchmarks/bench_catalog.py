"""Reading a library, beside deepagents, which has no cache. Imports are left out on both sides."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Row, alternate

from skillcue import Catalog
from skillcue.settings import load_settings
from skillcue.support.text import encoding_of


def measure(bench: Bench) -> Iterator[Row]:
    for size in (20, 1649) if bench.quick else (20, 1649, 16_000):
        yield from _measure(bench, bench.library(size), size)


def _measure(bench: Bench, library: Path, size: int) -> Iterator[Row]:
    files = [path.read_bytes() for path in library.glob("*/SKILL.md")]

    def cold() -> None:
        shutil.rmtree(load_settings().cache / "catalogs", ignore_errors=True)
        warm()

    def warm() -> None:
        assert len(Catalog(library)) == size

    def deepagents() -> None:
        print(file=peer.stdin, flush=True)
        assert int(peer.stdout.readline()) > 0.95 * size

    contestants = [cold, warm, lambda: list(map(encoding_of, files))]
    if bench.peers:
        command = [bench.peers / "python", Path(__file__).with_name("peer_catalog.py"), library]
        peer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        contestants.append(deepagents)
    alternate(*contestants, rounds=1)  # For the imports.
    cold_time, warm_time, detecting, *theirs = alternate(*contestants, rounds=5 if size < 10_000 else 1)
    if bench.peers:
        peer.communicate()
    peer_time = theirs[0] if theirs else None
    yield Row(f"Read {size:,} skills, cold", cold_time, peer_time, "deepagents", goal=2)
    yield Row("… of which detecting each file's encoding", detecting)
    yield Row(f"Read {size:,} skills, warm", warm_time, peer_time, "deepagents", goal=10)
