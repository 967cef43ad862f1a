"""Runs Cisco's skill scanner with its static analysers only, and with no network to reach."""

import json
import os
from pathlib import Path

from harness import run_process

OFFLINE = ("bwrap", "--dev-bind", "/", "/", "--unshare-net")


def run_cisco(peers: Path, library: Path, *options: str) -> tuple[float, dict[Path, str]]:
    """The seconds that it takes on a library, and its rating of each skill's folder."""
    report = library.with_suffix(".json")
    command = [peers / "skill-scanner", "scan-all", library, "--recursive", "--format", "json", "--output", report]
    seconds, _ = run_process([*OFFLINE, *command, *options], env=os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"})
    results = json.loads(report.read_text(encoding="utf-8"))["results"]
    return seconds, {Path(result["skill_path"]): result["max_severity"].lower() for result in results}
