"""The pool's copies of skills. Each is named by its content, appears in one step, and is never written to again."""

import contextlib
import dataclasses
import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from skillcue.catalog import Finding, SkillInfo, all_files, assign_ids, content_hash, find_skills, is_env_file
from skillcue.errors import SkillError, UsageError
from skillcue.pool.archives import SizeLimit, write_file
from skillcue.pool.records import Pin, read_index, update_index
from skillcue.pool.source import Fetched, Source, fetch, folder_name
from skillcue.settings import Settings


@dataclasses.dataclass(frozen=True)
class Added:
    pins: list[Pin]
    findings: list[Finding]
    """An error for each skill that could not be read or copied, and then warnings. Paths are inside the source."""


@contextlib.contextmanager
def lock_pool(settings: Settings) -> Iterator[Path]:
    """Wait for any other command that changes the pool, and give an empty scratch folder beside the copies."""
    import filelock

    scratch = settings.home / "pool" / "scratch"
    scratch.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(scratch.with_name("busy")):
        try:
            yield Path(tempfile.mkdtemp(dir=scratch))
        finally:
            for leftover in scratch.iterdir():  # Also what a killed command left.
                shutil.rmtree(leftover, ignore_errors=True)


def add(settings: Settings, source: Source) -> Added:
    """All of a source's skills join the pool in one step, or none does. No project changes."""
    with lock_pool(settings) as scratch:
        read_index(settings)  # If it is damaged, say so before the download.
        added = store_source(settings, source, scratch)
        if not added.pins and not added.findings:
            raise UsageError(f"{source} holds no SKILL.md, and no manifest.json with `parameters`.")
        update_index(settings, add=added.pins)
    return added


def store_source(settings: Settings, source: Source, scratch: Path, names: Collection[str] | None = None) -> Added:
    """Fetch and store a source's skills as they are now, or only those with these names. The index is not changed."""
    fetched = fetch(source, scratch)
    skills, findings = skills_in(fetched.folder)
    pins: dict[str, Pin] = {}
    for skill in skills:
        if names is not None and skill.name not in names:
            continue
        folders = {}
        for version in (skill, *skill.variants):
            suffix = f"-{version.language}" if version.language else ""
            relative = Path(version.path).parent.relative_to(fetched.folder)
            folders[folder_name(skill.name)[:64] + suffix] = relative.as_posix()
        try:
            content = store_skill(settings, fetched, folders, scratch)
            pins.setdefault(content, Pin(skill.name, source.public, fetched.commit, content, folders))
        except (SkillError, UsageError) as error:
            findings.append(Finding(skill.path, 1, "error", "refused", f"`{skill.name}` was left out: {error}."))
    message = "the link leads out of the source, and was left out. Any skill behind it is missing."
    findings += [Finding(str(link), 1, "warning", "broken-link", message) for link in fetched.escaping_links]
    findings = [_relative_finding(finding, fetched.folder) for finding in findings]
    findings.sort(key=lambda finding: finding.severity != "error")
    return Added(sorted(pins.values(), key=lambda pin: pin.origin), findings)


def _relative_finding(finding: Finding, folder: Path) -> Finding:
    path = os.path.relpath(finding.path, folder)
    if os.path.islink(finding.path) and not os.path.exists(finding.path):  # Stale links are common, so no error.
        return Finding(path, 1, "warning", "broken-link", "the link leads nowhere, so there is no skill to add.")
    return dataclasses.replace(finding, path=path)


def skills_in(folder: Path) -> tuple[list[SkillInfo], list[Finding]]:
    """The skills under a folder, and the errors that kept others out. A source is read once, so nothing is cached."""
    found = find_skills(str(folder), {})
    skills = [parsed.skill for parsed in found.folders.values() if parsed.skill]
    originals = {os.path.realpath(skill.path) for skill in skills if not os.path.islink(skill.path)}
    skills = [one for one in skills if not os.path.islink(one.path) or os.path.realpath(one.path) not in originals]
    findings = [*found.findings, *(finding for parsed in found.folders.values() for finding in parsed.findings)]
    return assign_ids(str(folder), skills, {})[0], [finding for finding in findings if finding.severity == "error"]


def store_skill(
    settings: Settings, fetched: Fetched, folders: dict[str, str], scratch: Path, expected: str = ""
) -> str:
    """Copy a skill's folders into the pool, and return their content hash. Unexpected content is not stored."""
    draft = _draft_copy(fetched, folders, scratch, is_env_file)
    content = content_hash(draft)
    if expected and content != expected:
        # The first release left out only `.env`, so its pins may cover a `.env.local`. That stays hidden from models.
        draft = _draft_copy(fetched, folders, scratch, lambda relative: os.path.basename(relative) == ".env")
        content = content_hash(draft)
    if expected in ("", content) and not intact_copy(settings, content):
        path = next(path for path in _copy_paths(settings, content) if not path.exists())
        path.parent.mkdir(exist_ok=True)
        draft.chmod(0o755)
        draft.rename(path)
    return content


def intact_copy(settings: Settings, content: str) -> Path | None:
    """The copy that has this content hash now. One that someone has edited is skipped."""
    for copy in itertools.takewhile(Path.exists, _copy_paths(settings, content)):
        if content_hash(copy) == content:
            return copy
    return None


def discard_unused(settings: Settings, used: set[str], scratch: Path) -> None:
    """Delete the copies whose content hash is not in use, except those that someone has edited."""
    used_names = {_copy_name(content) for content in used}
    for copy in (settings.home / "pool" / "content").glob("*"):
        name = copy.name.partition("-")[0]
        if name not in used_names and _copy_name(content_hash(copy)) == name:
            copy.rename(scratch / copy.name)


def _copy_name(content: str) -> str:
    return content.removeprefix("sha256:")[:32]


def _copy_paths(settings: Settings, content: str) -> Iterator[Path]:
    """Where copies of this content go. An edited copy is never replaced, so a fresh one takes the next path."""
    first = settings.home / "pool" / "content" / _copy_name(content)
    yield first
    for number in itertools.count(1):
        yield first.with_name(f"{first.name}-{number}")


def _draft_copy(fetched: Fetched, folders: dict[str, str], scratch: Path, is_secret: Callable[[str], bool]) -> Path:
    draft = Path(tempfile.mkdtemp(dir=scratch))
    for name, path in folders.items():
        _copy_folder(fetched, fetched.folder / path, draft / name, is_secret)
    return draft


def _copy_folder(fetched: Fetched, folder: Path, target: Path, is_secret: Callable[[str], bool]) -> None:
    for link in fetched.escaping_links:
        if link.is_relative_to(folder):
            raise SkillError(f"its link {link.relative_to(folder)} leads out of the source")
    folder = folder.resolve()
    limit = SizeLimit()
    for relative in list(all_files(folder)):
        original = folder / relative
        if original.name == ".DS_Store" or is_secret(relative):
            continue
        copy = target / relative
        copy.parent.mkdir(parents=True, exist_ok=True)
        real = Path(os.path.realpath(original)) if original.is_symlink() else original
        if real != original and real.is_relative_to(folder):
            copy.symlink_to(os.path.relpath(real, original.parent))
        elif real != original and (is_secret(real.name) or not _is_shared_file(real, fetched.folder.resolve())):
            raise SkillError(f"its link {relative} leads out of the skill")
        elif real.is_file():
            status = real.stat()
            limit.count(status.st_size)
            write_file(real.open("rb"), copy, executable=bool(status.st_mode & stat.S_IXUSR))


def _is_shared_file(path: Path, source: Path) -> bool:
    """A library may link one document into several skills. A hidden file, such as .git/config, is never that."""
    return path.is_relative_to(source) and path.is_file() and "/." not in f"/{path.relative_to(source).as_posix()}"
