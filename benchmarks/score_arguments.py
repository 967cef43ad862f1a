"""How well a model fills arguments in guided mode, on the BFCL team's recorded calls.

    python benchmarks/score_arguments.py DATA --model local:$(python tests/tiny_model.py)

The right function is named to the router, so this measures the arguments alone. Text is compared without regard to
letter case, and a default counts as given.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from skillcue import Agent, Catalog
from skillcue.functions import import_tools


def same(given, recorded):
    if isinstance(given, str) and isinstance(recorded, str):
        return given.strip().casefold() == recorded.strip().casefold()
    if isinstance(given, list) and isinstance(recorded, list):
        return len(given) == len(recorded) and all(map(same, given, recorded))
    return given == recorded


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds routing/")
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument(
        "--skip", type=int, default=0, help="start after so many rows; prompts were tried on --skip 100"
    )
    parser.add_argument("--show", action="store_true", help="print each row")
    args = parser.parse_args()

    tools, rows = (
        [json.loads(line) for line in (args.data / "routing" / "bfcl" / name).read_text("utf-8").splitlines()]
        for name in ("catalog.jsonl", "queries.jsonl")
    )
    rows = [row for row in rows if len(row.get("arguments", ())) == 1][args.skip : args.skip + args.rows]
    entries, counts = {entry.id: entry for entry in import_tools(tools)}, Counter()
    for row in rows:
        ((name, recorded),) = row["arguments"].items()
        agent = Agent(Catalog(entries[name]), args.model, base_url=args.base_url, guided=True)
        reply = agent.run(f"/{name} {row['query']}")
        given = reply.params or {}
        right = {field: same(given.get(field), value) for field, value in recorded.items()}
        required = [right[field] for field in entries[name].parameters.get("required", ()) if field in right]
        counts["calls with every recorded argument right"] += bool(reply.pending) and all(right.values())
        counts["calls with every required argument right"] += bool(reply.pending) and all(required)
        counts["calls with a wrong required argument"] += bool(reply.pending) and not all(required)
        counts["no call: the user was asked, or told of a fault"] += not reply.pending
        counts["required arguments right"] += sum(required)
        counts["required arguments"] += len(required)
        if args.show:
            print(row["query"], given, recorded, reply.response, reply.trace.warnings, "", sep="\n", flush=True)
    print(f"{len(rows)} rows", *(f"{count:5} {what}" for what, count in counts.items()), sep="\n")


if __name__ == "__main__":
    main()
