"""Scans every file of one skill."""

import os
from pathlib import Path

from skillcue.catalog.contents import all_files
from skillcue.catalog.entry import Entry
from skillcue.catalog.finding import Finding
from skillcue.checks.scan.report import Capabilities, Report


def scan_folder(folder: Path, entry: Entry | None = None) -> Report:
    """Scan everything under a folder. The entry says what the skill declares."""
    real = Path(os.path.realpath(folder))
    message = "the link leads out of the skill. Put the file itself in its place."
    findings = tuple(
        Finding(str(folder / name), 1, "high", "link-escape", message)
        for name in all_files(folder)
        if not Path(os.path.realpath(folder / name)).is_relative_to(real)
    )
    declared = Capabilities(entry.hosts, entry.env + entry.needs_env, entry.needs_programs) if entry else Capabilities()
    return Report(str(folder), findings, declared=declared)
