"""Lists the folders to scan in a library, with the skills that the catalog refused or left out."""

import os
from dataclasses import dataclass
from pathlib import Path

from skillcue.catalog import Catalog, Entry


@dataclass(frozen=True)
class Target:
    """A folder to scan. It has no entry if the catalog does not hold it."""

    name: str
    folder: Path
    entry: Entry | None = None


def targets_of(catalog: Catalog) -> list[Target]:
    """Every folder that some host might take for a skill, once."""
    entries = [
        *catalog,
        *(left.entry for left in catalog.left_out if left.reason == "shadowed" or not left.entry.builtin),
    ]
    targets = {entry.folder: Target(entry.id, entry.folder, entry) for entry in entries if entry.folder}
    covered = {os.path.realpath(v.folder) for entry in entries for v in (entry, *entry.variants) if v.folder}
    # The catalog has a remark on each folder that it refused, could not list, or took for a copy of another.
    for path in sorted({Path(finding.path) for finding in catalog.diagnostics}, key=lambda path: len(path.parts)):
        folder = path.parent if path.name.lower() in ("skill.md", "manifest.json") else path
        real = Path(os.path.realpath(folder))
        if os.path.isdir(folder) and covered.isdisjoint(map(str, (real, *real.parents))):
            targets[folder] = Target(folder.name, folder)
            covered.add(str(real))
    return list(targets.values())
