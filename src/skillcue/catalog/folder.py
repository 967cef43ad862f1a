"""Reads one folder that may be a skill: its main file, its case files and its sub-skills."""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from skillcue.catalog import limits
from skillcue.catalog.cases.files import case_files_of
from skillcue.catalog.contents import CASE_FOLDERS, POLICY_FILE, shown_files
from skillcue.catalog.finding import Finding, UnreadableFileError
from skillcue.catalog.skill import SkillInfo
from skillcue.errors import UsageError
from skillcue.support import watch
from skillcue.support.cache import digest_of
from skillcue.support.files import read_bytes
from skillcue.support.text import encoding_of, unix_lines

_NOT_IN_TEXT = "[\0-\x08\x0e-\x19\ufffd]"


@dataclass(frozen=True)
class ParsedFolder:
    """With no `skill`, the folder could not be read if there are findings, and otherwise is no skill."""

    skill: SkillInfo | None
    findings: tuple[Finding, ...]
    watched: dict[str, int]


def main_file(names: Collection[str]) -> str | None:
    """Which of a folder's names could declare a skill."""
    if "SKILL.md" in names:
        return "SKILL.md"
    lowered = {name.lower(): name for name in names}
    return lowered.get("skill.md") or lowered.get("manifest.json")


def read_folder(folder: str, main: str, names: Collection[str]) -> ParsedFolder:
    """Read the skill that `main` declares. Whatever is wrong with it comes back as findings."""
    path = os.path.join(folder, main)
    watched: dict[str, int] = {}
    watch.note(folder, watched)
    try:
        parsed = _parse_main_file(path, names, watched)
    except UnreadableFileError as error:
        return ParsedFolder(None, (error.finding(path),), watched)
    if parsed is None:
        return ParsedFolder(None, (), watched)
    skill, findings = parsed
    if any(name not in (main, *CASE_FOLDERS) and os.path.isdir(os.path.join(folder, name)) for name in names):
        skill = dataclasses.replace(skill, has_folders=True)
    if cases := tuple(case_files_of(folder, names, watched)):
        skill = dataclasses.replace(skill, case_files=cases, cases_digest=digest_files(cases, watched))
    return ParsedFolder(skill, tuple(findings), watched)


def read_sub_skills(parent: SkillInfo) -> tuple[list[SkillInfo], list[Finding]]:
    """The skills inside a skill, at every depth. An id is `parent/name`, or `parent/path` where a name repeats."""
    if not parent.has_folders or parent.folder is None:
        return [], []
    found: dict[str, SkillInfo] = {}
    findings: list[Finding] = []
    for relative in shown_files(parent.folder):
        inner, _, main = relative.rpartition("/")
        if inner and main.lower() == "skill.md":
            folder = os.path.join(parent.folder, inner)
            parsed = read_folder(folder, main, os.listdir(folder))
            findings += parsed.findings
            if parsed.skill:
                found[inner] = parsed.skill
    names = Counter(skill.name for skill in found.values())
    inherited = {key: getattr(parent, key) for key in ("builtin", "locked_folder", "locked_hash")}
    inherited |= {"parent": parent.id, "parent_folder": str(parent.folder)}
    skills = [
        skill.changed(id=f"{parent.id}/{skill.name if names[skill.name] == 1 else inner}", **inherited)
        for inner, skill in found.items()
    ]
    return skills, findings


def digest_files(paths: Collection[str], watched: dict[str, int]) -> str:
    """One hash for the contents of some case files."""
    digests = []
    for path in paths:
        watch.note(path, watched)
        try:
            digests.append(digest_of(read_bytes(path, 16 * limits.FILE_BYTES)))
        except UsageError as error:  # The case reader reports it.
            digests.append(str(error))
    return digest_of("".join(digests))


def _parse_main_file(
    path: str, names: Collection[str], watched: dict[str, int]
) -> tuple[SkillInfo, list[Finding]] | None:
    """None if the file is some other tool's manifest.json. One with a skill.py beside it is taken to be ours."""
    # Imported here, so that a catalog that is all in the cache does not load YAML.
    from skillcue.catalog.formats.manifest import read_manifest
    from skillcue.catalog.formats.skill_file import read_skill

    folder, main = os.path.split(path)
    is_manifest = main.lower() == "manifest.json"
    has_code = "skill.py" in names
    try:
        text, encoding = _read_text_and_encoding(path, watched)
    except UnreadableFileError:
        if is_manifest and not has_code:
            return None
        raise
    if not is_manifest:
        skill, findings = read_skill(path, text, _read_policy(folder, names, watched))
    elif parsed := read_manifest(path, text):
        skill, findings = parsed
    elif has_code:
        message = 'it has no `parameters`, so skill.py is not offered. Add "parameters": {"type": "object"}'
        raise UnreadableFileError("parameters-missing", message)
    else:
        return None
    usual_name = "manifest.json" if is_manifest else "SKILL.md"
    if main != usual_name:
        message = f"it was read, but coding agents look only for {usual_name}. Rename it."
        findings.append(Finding(path, 1, "warning", "file-name-case", message))
    if not is_manifest and "manifest.json" in names and has_code:
        message = f"it is not offered as a function, since {main} stands beside it. Give it a folder of its own."
        findings.append(Finding(os.path.join(folder, "manifest.json"), 1, "note", "file-name", message))
    if not encoding.lower().startswith(("utf", "ascii")):
        message = f"it is not Unicode, so its encoding had to be guessed, as {encoding}. Save it as UTF-8."
        findings.append(Finding(path, 1, "warning", "encoding-guessed", message))
    return skill, findings


def _read_text_and_encoding(path: str, watched: dict[str, int]) -> tuple[str, str]:
    watch.note(path, watched)
    try:
        data = read_bytes(path, limits.FILE_BYTES)
        encoding = encoding_of(data)
        text = data.decode(encoding, errors="replace")
        # UTF-16 text holds NUL bytes too, but almost any bytes decode as UTF-16. Real text also has spaces or quotes.
        if b"\0" in data and (re.search(_NOT_IN_TEXT, text) or not re.search('[ \n"]', text)):
            raise UsageError("it holds NUL bytes, so it is damaged or is not text")
        return unix_lines(text), encoding
    except UsageError as error:
        message = f"{error}. Put a text file of a usual size in its place."
        raise UnreadableFileError("unreadable-file", message) from error


def _read_policy(folder: str, names: Collection[str], watched: dict[str, int]) -> str:
    path = os.path.join(folder, POLICY_FILE)
    if "agents" not in names or not watch.note(path, watched):
        return ""
    try:
        return _read_text_and_encoding(path, watched)[0]
    except UnreadableFileError as error:
        raise UnreadableFileError(
            error.code, f"{POLICY_FILE} may say that this skill is manual, but {error}"
        ) from error
