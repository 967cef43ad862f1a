"""Scans a whole library, with the skills that the catalog refused or left out."""

import gc
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from skillcue.catalog import Catalog, SkillInfo, main_file
from skillcue.checks.scan.folder import scan_folder
from skillcue.checks.scan.report import ScanReport

_SKILLS_PER_WORKER = 100  # With fewer, starting a worker costs more than it saves.


@dataclass(frozen=True)
class ScanTarget:
    """A folder to scan. It has no entry if the catalog does not hold it."""

    name: str
    folder: Path
    entry: SkillInfo | None = None


def targets_of(catalog: Catalog) -> list[ScanTarget]:
    """Every folder that some host might take for a skill, once."""
    skills = [
        *catalog,
        *(left.entry for left in catalog.left_out if left.reason == "shadowed" or not left.entry.builtin),
    ]
    targets = {skill.folder: ScanTarget(skill.id, skill.folder, skill) for skill in skills if skill.folder}
    covered = {os.path.realpath(v.folder) for skill in skills for v in (skill, *skill.variants) if v.folder}
    # The catalog has a remark on each skill that it refused or took for a copy, and on each folder it could not read.
    remarked = {Path(f.path).parent for f in catalog.diagnostics if main_file([os.path.basename(f.path)])}
    remarked |= {Path(f.path) for f in catalog.diagnostics if f.severity == "error"}
    for folder in sorted(remarked):
        real = Path(os.path.realpath(folder))
        if os.path.isdir(folder) and covered.isdisjoint(map(str, (real, *real.parents))):
            targets[folder] = ScanTarget(folder.name, folder)
            covered.add(str(real))
    return list(targets.values())


def scan_targets(targets: list[ScanTarget]) -> Iterator[ScanReport]:
    """A report for each target, in order. A large library is shared among processes."""
    workers = min(os.cpu_count() or 1, len(targets) // _SKILLS_PER_WORKER)
    if workers < 2:
        yield from map(_scan, targets)
        return
    # Syntax trees are many small objects that die together, and collecting among them takes a tenth of the time.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), gc.set_threshold, (100_000,)) as pool:
        yield from pool.map(_scan, targets, chunksize=8)


def _scan(target: ScanTarget) -> ScanReport:
    return scan_folder(target.folder, target.entry)
