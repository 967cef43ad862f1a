"""The pool's copies. Each is named by its content, appears in one step, and is never written to again."""

import contextlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from skillcue.catalog import all_files, content_hash, holds_variables
from skillcue.errors import SkillError
from skillcue.pool.fetching import Fetched
from skillcue.pool.unpacking import Allowance, write_file
from skillcue.settings import Settings


@contextlib.contextmanager
def exclusive(settings: Settings) -> Iterator[Path]:
    """Wait for any other command that changes the pool, and give an empty scratch folder beside the copies."""
    import filelock

    scratch = settings.home / "pool" / "scratch"
    scratch.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(scratch.with_name("busy")):
        try:
            yield Path(tempfile.mkdtemp(dir=scratch))
        finally:
            for leftover in scratch.iterdir():  # A killed command's too.
                shutil.rmtree(leftover, ignore_errors=True)


def intact_copy(settings: Settings, content: str) -> Path | None:
    """The copy that has this content hash now. One that someone has edited is left as it is, and passed over."""
    existing = itertools.takewhile(Path.exists, _places(settings, content))
    return next((copy for copy in existing if content_hash(copy) == content), None)


def keep(settings: Settings, fetched: Fetched, folders: dict[str, str], scratch: Path, expected: str = "") -> str:
    """Copy a skill's folders into the pool, and return their content hash. Unless it is as expected, nothing stays."""
    draft = _draft(fetched, folders, scratch, holds_variables)
    content = content_hash(draft)
    if expected and content != expected:
        # The first release left out only `.env`, so its pins may cover a `.env.local`. That stays hidden from models.
        draft = _draft(fetched, folders, scratch, lambda relative: os.path.basename(relative) == ".env")
        content = content_hash(draft)
    if content == (expected or content) and not intact_copy(settings, content):
        place = next(place for place in _places(settings, content) if not place.exists())
        place.parent.mkdir(exist_ok=True)
        draft.chmod(0o755)
        draft.rename(place)
    return content


def discard_unused(settings: Settings, used: set[str], scratch: Path) -> None:
    """Delete the copies whose content hash is not in use, except those that hold someone's edits."""
    kept = {_place_name(content) for content in used}
    for copy in (settings.home / "pool" / "content").glob("*"):
        name = copy.name.partition("-")[0]
        if name not in kept and _place_name(content_hash(copy)) == name:
            copy.rename(scratch / copy.name)


def _place_name(content: str) -> str:
    return content.removeprefix("sha256:")[:32]


def _places(settings: Settings, content: str) -> Iterator[Path]:
    for number in itertools.count():
        yield settings.home / "pool" / "content" / (_place_name(content) + f"-{number}" * bool(number))


def _draft(fetched: Fetched, folders: dict[str, str], scratch: Path, is_secret: Callable[[str], bool]) -> Path:
    draft = Path(tempfile.mkdtemp(dir=scratch))
    for name, path in folders.items():
        _copy(fetched, fetched.folder / path, draft / name, is_secret)
    return draft


def _copy(fetched: Fetched, folder: Path, target: Path, is_secret: Callable[[str], bool]) -> None:
    for link in fetched.escaping_links:
        if link.is_relative_to(folder):
            raise SkillError(f"its link {link.relative_to(folder)} leads out of the source")
    real, allowance = folder.resolve(), Allowance()
    for relative in list(all_files(real)):
        original, copy = real / relative, target / relative
        if original.name == ".DS_Store" or is_secret(relative):
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        end = Path(os.path.realpath(original)) if original.is_symlink() else original
        if end != original and end.is_relative_to(real):
            copy.symlink_to(os.path.relpath(end, original.parent))
        elif end != original and (is_secret(end.name) or not _is_shared_file(end, fetched.folder.resolve())):
            raise SkillError(f"its link {relative} leads out of the skill")
        elif end.is_file():
            status = end.stat()
            allowance.spend(status.st_size)
            write_file(end.open("rb"), copy, executable=bool(status.st_mode & 0o100))


def _is_shared_file(path: Path, source: Path) -> bool:
    """A library may link one document into several skills. Hidden files, such as .git/config, are never that."""
    return path.is_relative_to(source) and path.is_file() and "/." not in f"/{path.relative_to(source).as_posix()}"
