"""Scans every file of one skill, or a whole library with the skills that the catalog refused or left out."""

import gc
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from skillcue.catalog import Catalog, SkillInfo, main_file
from skillcue.checks.scan.code.addresses import secret_taint
from skillcue.checks.scan.code.effects import Effects
from skillcue.checks.scan.code.scripts import Scripts, language_of, read_code
from skillcue.checks.scan.code.values import Taint
from skillcue.checks.scan.documents import read_document
from skillcue.checks.scan.injection import check_hidden_text, check_injection
from skillcue.checks.scan.obfuscation import check_base64, check_invisible, deobfuscate
from skillcue.checks.scan.report import Capabilities, Collector, Location, ScanReport
from skillcue.checks.scan.secrets import check_secrets
from skillcue.checks.scan.source import SourceFile, read_sources

_SKILLS_PER_WORKER = 100  # With fewer, starting a worker costs more than it saves.
_OUTWARD_LINK = re.compile(rb"\]\(((?:\.\./|~/|file://|/(?:etc|home|root|Users)/)[^)\s#]{0,300})")


@dataclass(frozen=True)
class ScanTarget:
    """A folder to scan, with its skill if the catalog has one there."""

    name: str
    folder: Path
    skill: SkillInfo | None = None


def find_scan_targets(catalog: Catalog) -> list[ScanTarget]:
    """Every folder that some coding agent might take for a skill, once."""
    skills = list(catalog)
    skills += [left.skill for left in catalog.left_out if left.reason == "shadowed" or not left.skill.builtin]
    targets = {skill.folder: ScanTarget(skill.id, skill.folder, skill) for skill in skills if skill.folder}
    covered = {os.path.realpath(v.folder) for skill in skills for v in (skill, *skill.variants) if v.folder}
    # The catalog has a diagnostic for each skill that it refused or took for a copy, and each unreadable folder.
    others = {Path(f.path).parent for f in catalog.diagnostics if main_file([os.path.basename(f.path)])}
    others |= {Path(f.path) for f in catalog.diagnostics if f.severity == "error"}
    for folder in sorted(others):
        real = Path(os.path.realpath(folder))
        if os.path.isdir(folder) and covered.isdisjoint(map(str, (real, *real.parents))):
            targets[folder] = ScanTarget(folder.name, folder)
            covered.add(str(real))
    return list(targets.values())


def scan_targets(targets: list[ScanTarget]) -> Iterator[ScanReport]:
    """A report for each target, in order. A large library is shared among processes."""
    folders = [target.folder for target in targets]
    skills = [target.skill for target in targets]
    workers = min(os.cpu_count() or 1, len(targets) // _SKILLS_PER_WORKER)
    if workers < 2:
        yield from map(scan_folder, folders, skills)
        return
    # Imported here, since the pool and the console scan one skill at a time.
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # Syntax trees are many small objects that die together, and collecting among them takes a tenth of the time.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), gc.set_threshold, (100_000,)) as pool:
        yield from pool.map(scan_folder, folders, skills, chunksize=8)


def scan_folder(folder: Path, skill: SkillInfo | None = None) -> ScanReport:
    """Scan everything under a folder. `skill` adds its translations, and says what it declares."""
    root = os.path.abspath(folder)
    versions = (skill, *skill.variants) if skill else ()
    declared = Capabilities(
        tuple(sorted({host for version in versions for host in version.hosts})),
        tuple(sorted({name for version in versions for name in version.env + version.needs_env})),
        tuple(sorted({name for version in versions for name in version.needs_programs})),
    )
    collector = Collector(declared)
    others = {str(other.folder) for other in versions[1:] if other.folder and not other.folder.is_relative_to(root)}
    for place in (root, *sorted(others)):
        _scan_files(collector, place)
    # A skill that asks for nothing has made no claim. One that asks for some access should ask for all it uses.
    if skill and (skill.hosts or skill.env):
        undeclared = collector.capabilities.beyond(declared)
        if names := undeclared.hosts + undeclared.variables:
            collector.enter(Location(skill.path))
            collector.report("undeclared", "low", f"it uses more than it asks for: {', '.join(names)}")
    return ScanReport(root, collector.findings, collector.capabilities, declared)


def _scan_files(collector: Collector, folder: str) -> None:
    effects = Effects(collector, read_code)
    scripts = []
    for source in read_sources(collector, folder):
        plain = source
        if not source.data.isascii() or b"\x1b" in source.data:
            check_invisible(collector, source)
            plain = deobfuscate(source)
        check_secrets(collector, source)
        check_base64(collector, source)
        check_injection(collector, plain)
        if source.name.lower().endswith((".md", ".mdx", ".markdown")):
            check_hidden_text(collector, plain)
            _check_links(collector, source)
        language = language_of(source)
        if language:
            scripts.append((source, language))
        if language in ("", "other"):
            read_document(effects, plain)
    Scripts(effects, scripts).read()


def _check_links(collector: Collector, source: SourceFile) -> None:
    """Report each Markdown link to credentials, and the first other link that leaves the skill."""
    is_first = True
    for link in _OUTWARD_LINK.finditer(source.data):
        written = link[1].decode(errors="ignore")
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source.name), written))
        if (target.startswith("../") or not written.startswith("../")) and not target.lower().endswith("skill.md"):
            collector.enter(Location(source.path, source.line_of(link.start())))
            severity = "high" if secret_taint(written) == Taint.CREDENTIALS else "low"
            if severity == "high" or is_first:
                collector.report("link-escape", severity, f"a link leads out of the skill, to {written}")
            is_first = False
