"""Time skillcue beside its peers, and print the results as Markdown tables. docs/benchmarks.md gives the method."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

from harness import Bench, Row

SUITES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def figure(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    if unit == "s" and value < 1:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def line(row: Row) -> str:
    ratio = row.peer / row.ours if row.peer else None
    goal = f"{row.goal:.3g}x, {'met' if ratio >= row.goal else 'missed'}" if row.goal and ratio else ""
    peer = f"{row.peer_name}: {figure(row.peer, row.unit)}" if row.peer else ""
    cells = (
        row.name,
        figure(row.ours, row.unit),
        peer,
        f"{ratio:.2f}x" if ratio else "",
        goal,
        figure(row.peak_mb, "MB"),
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with corpus.tar.xz and routing/")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--peers", type=Path, help="the bin folder of an environment with benchmarks/peers.txt")
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "skillcue-benchmarks")
    parser.add_argument("--quick", action="store_true", help="leave out the largest sizes")
    args = parser.parse_intermixed_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    os.environ["SKILLCUE_HOME"] = str(args.scratch / "home")
    os.environ |= {"LANGSMITH_TRACING": "false", "HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
    bench = Bench(args.data.absolute(), args.peers and args.peers.absolute(), args.scratch.absolute(), args.quick)
    for suite in args.suites or SUITES:
        print(f"\n### {suite}\n")
        print("| Job | skillcue | Compared with | Ratio | Goal | Peak memory |\n|---|--:|--:|--:|---|--:|")
        for row in importlib.import_module(f"bench_{suite}").measure(bench):
            print(line(row), flush=True)


if __name__ == "__main__":
    main()
