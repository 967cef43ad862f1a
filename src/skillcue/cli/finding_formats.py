"""Findings as text, JSON, SARIF or GitHub annotations, for `lint` and `scan`."""

import argparse
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from skillcue import __version__
from skillcue.catalog import Finding
from skillcue.cli.output import print_findings, print_json, short_path
from skillcue.errors import UsageError
from skillcue.support.text import printable

_SARIF_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_SARIF_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}


def add_format_argument(parser: argparse.ArgumentParser) -> None:
    formats = ("text", "json", "sarif", "github")
    parser.add_argument("--format", choices=formats, help="print text (the default), JSON, SARIF or GitHub annotations")


def format_of(args: argparse.Namespace) -> str:
    """The format that `--format` and `--json` ask for."""
    if args.json and args.format in ("text", "github"):
        raise UsageError(f"--json and --format {args.format} ask for different things. Give one of them.")
    default = "json" if args.json else "text"
    return str(args.format or default)


def print_report(findings: Sequence[Finding], format: str, reasons: Mapping[str, str], **more: Any) -> None:
    """Print the findings. `reasons` explains each code in SARIF, and `more` adds keys to the JSON."""
    if format == "json":
        print_json({"findings": findings, **more})
    elif format == "sarif":
        print_json(sarif(findings, reasons))
    elif format == "github":
        for finding in findings:
            print(annotation(finding))
    else:
        print_findings(findings)


def sarif(findings: Sequence[Finding], reasons: Mapping[str, str]) -> dict[str, Any]:
    """A SARIF 2.1.0 log. Paths inside the working folder are relative to it, as code scanning needs them."""
    codes = sorted({finding.code for finding in findings})
    texts = ("shortDescription", "fullDescription", "help")
    rules = [{"id": code, **{key: {"text": reasons.get(code, code)} for key in texts}} for code in codes]
    results = []
    for finding in findings:
        location = {"artifactLocation": {"uri": _uri(finding.path)}, "region": {"startLine": max(finding.line, 1)}}
        result = {
            "ruleId": finding.code,
            "level": _level(finding),
            "message": {"text": finding.message},
            "locations": [{"physicalLocation": location}],
            "properties": {"severity": finding.severity},
        }
        results.append(result)
    driver = {"name": "skillcue", "version": __version__, "rules": rules}
    return {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]}


def annotation(finding: Finding) -> str:
    """A GitHub Actions workflow command. A skill's text cannot end it and start another."""
    level = _level(finding).replace("note", "notice")
    file = _escape(short_path(finding.path)).replace(":", "%3A").replace(",", "%2C")
    return f"::{level} file={file},line={finding.line},title={finding.code}::{_escape(finding.message)}"


def _level(finding: Finding) -> str:
    return _SARIF_LEVELS.get(finding.severity, finding.severity)


def _uri(path: str) -> str:
    path = short_path(path)
    return Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path.replace(os.sep, "/")))


def _escape(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")
