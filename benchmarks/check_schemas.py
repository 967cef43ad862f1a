"""Reads three public sets of function schemas as manifests, and checks their recorded calls.

    python benchmarks/check_schemas.py DATA

Whether a call fits is judged by the `jsonschema` package, not by skillcue's validator. The exit status is 1 if a schema
is lost without a diagnostic, or a call that fits is refused or has a value changed.
"""

import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import jsonschema

from skillcue import Catalog
from skillcue.functions import ArgumentError, check_arguments


def kept(given, checked):
    """Whether every given value is still there. Defaults may have been added."""
    if isinstance(given, dict):
        return isinstance(checked, dict) and all(key in checked and kept(given[key], checked[key]) for key in given)
    if isinstance(given, list):
        return isinstance(checked, list) and len(given) == len(checked) and all(map(kept, given, checked))
    return given == checked and isinstance(given, bool) == isinstance(checked, bool)


def check(folder, scratch):
    tools, rows = (
        [json.loads(line) for line in (folder / name).read_text("utf-8").splitlines()]
        for name in ("catalog.jsonl", "queries.jsonl")
    )
    for number, tool in enumerate(tools):
        (scratch / str(number)).mkdir(parents=True)
        (scratch / str(number) / "manifest.json").write_text(json.dumps(tool, indent=2), "utf-8")
    catalog = Catalog(scratch)
    refused = sum(finding.severity == "error" for finding in catalog.diagnostics)
    counts = Counter({"schemas": len(tools), "load": len(catalog), "refused with a cause": refused})
    counts["LOST"] = len(tools) - len(catalog) - refused
    counts.update(f"{finding.severity} {finding.code}" for finding in catalog.diagnostics)
    for name, arguments in (call for row in rows for call in row.get("arguments", {}).items()):
        schema = catalog.get(name).parameters
        fits = jsonschema.Draft202012Validator(schema).is_valid(arguments)
        try:
            unchanged = kept(arguments, check_arguments(schema, arguments))
            counts[
                "calls that do not fit, mended" if not fits else "calls that fit, unchanged" if unchanged else "LOST"
            ] += 1
        except ArgumentError:
            counts["LOST" if fits else "calls that do not fit, refused"] += 1
    return +counts


def main():
    lost = 0
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SKILLCUE_HOME"] = scratch
        for name in ("bfcl", "bfcl-live", "acebench-zh"):
            counts = check(Path(sys.argv[1]) / "routing" / name, Path(scratch) / name)
            print(name, *(f"{count:6} {what}" for what, count in counts.items()), sep="\n")
            lost += counts["LOST"]
    return bool(lost)


if __name__ == "__main__":
    sys.exit(main())
