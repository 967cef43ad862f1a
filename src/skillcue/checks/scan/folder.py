"""Scans every file of one skill."""

import os
import posixpath
import re
from pathlib import Path

from skillcue.catalog import CASE_SUFFIXES, SkillInfo, is_private
from skillcue.checks.scan import paths
from skillcue.checks.scan.code.effects import Effects
from skillcue.checks.scan.code.scripts import LANGUAGES, Scripts, read_code
from skillcue.checks.scan.disguises import read_encoded, read_invisible, undisguised
from skillcue.checks.scan.documents import read_document
from skillcue.checks.scan.files import read_sources
from skillcue.checks.scan.instructions import read_hidden, read_instructions
from skillcue.checks.scan.record import Record, Site
from skillcue.checks.scan.report import Capabilities, ScanReport
from skillcue.checks.scan.secrets import read_secrets
from skillcue.checks.scan.source import Source
from skillcue.checks.scan.values import CREDENTIALS

_INTERPRETER = re.compile(rb"#!\S*/(?:env +(?:-S +)?)?([a-z]+)")
_OUTWARD_LINK = re.compile(rb"\]\(((?:\.\./|~/|file://|/(?:etc|home|root|Users)/)[^)\s#]{0,300})")


def scan_folder(folder: Path, skill: SkillInfo | None = None) -> ScanReport:
    """Scan everything under a folder. The entry adds the skill's translations, and says what it declares."""
    root = os.path.abspath(folder)
    versions = (skill, *skill.variants) if skill else ()
    record = Record(
        Capabilities(
            tuple(sorted({host for version in versions for host in version.hosts})),
            tuple(sorted({name for version in versions for name in version.env + version.needs_env})),
            tuple(sorted({name for version in versions for name in version.needs_programs})),
        )
    )
    others = {
        os.fspath(other.folder) for other in versions[1:] if other.folder and not other.folder.is_relative_to(root)
    }
    for place in (root, *sorted(others)):
        _scan_files(record, place)
    if skill:
        _compare_with_declared(record, skill)
    return ScanReport(root, record.findings, record.capabilities, record.declared)


def _scan_files(record: Record, folder: str) -> None:
    effects = Effects(record, read_code)
    scripts = []
    for source in read_sources(record, folder):
        language, is_markdown = _language_of(source), source.name.lower().endswith((".md", ".mdx", ".markdown"))
        site = _site_of(source)
        plain = source
        if not source.data.isascii() or b"\x1b" in source.data:
            read_invisible(record, source, site)
            plain = undisguised(source)
        read_secrets(record, source, site)
        read_encoded(record, source, site)
        read_instructions(record, plain, site)
        if is_markdown:
            read_hidden(record, plain, site)
            _read_links(record, source)
        if language:
            scripts.append((source, language))
        if language in ("", "other"):
            read_document(effects, plain, site)
    if scripts:
        Scripts(effects, scripts).read()


def _site_of(source: Source) -> Site:
    """Attacks are expected in a case that the skill must withstand, and in a page that is named for them."""
    name = posixpath.basename(source.name).lower()
    is_case = is_private(source.name) and name.endswith(CASE_SUFFIXES)
    warns = is_case or re.search(r"(?:threat|vulnerab|attack).*\.md$", name)
    return Site(source.path, role="warning" if warns else "command", grants=name == "skill.md")


def _language_of(source: Source) -> str:
    """The first line comes before the suffix, as it does when the file is run."""
    if named := _INTERPRETER.match(source.data):
        program = "python" if named[1] == b"uv" else named[1].decode()
        if program in ("node", "bun", "deno") and source.name.endswith("ts"):
            return "typescript"
        return LANGUAGES.get(program, "other")
    return LANGUAGES.get(posixpath.splitext(source.name)[1][1:].lower(), "")


def _read_links(record: Record, source: Source) -> None:
    noted = False
    for link in _OUTWARD_LINK.finditer(source.data):
        written = link[1].decode(errors="ignore")
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source.name), written))
        if (target.startswith("../") or not written.startswith("../")) and not target.lower().endswith("skill.md"):
            record.enter(Site(source.path, source.line_of(link.start())))
            severity = "high" if paths.secret_kind(written) == CREDENTIALS else "low"
            if severity == "high" or not noted:
                record.note("link-escape", severity, f"a link leads out of the skill, to {written}")
            noted = True


def _compare_with_declared(record: Record, skill: SkillInfo) -> None:
    """A skill that asks for nothing has made no claim. One that asks for some access should ask for all it uses."""
    beyond = record.capabilities.beyond(record.declared)
    if (skill.hosts or skill.env) and (names := beyond.hosts + beyond.variables):
        record.enter(Site(skill.path))
        record.note("undeclared", "low", f"it uses more than it asks for: {', '.join(names)}")
