"""Shows a project's enabled skills to other hosts, as links in the folders that those hosts read."""

import os
from collections.abc import Sequence
from pathlib import Path

from skillcue.catalog import in_language, read_enabled
from skillcue.errors import UsageError
from skillcue.pool.adding import skills_in
from skillcue.pool.choices import builtin_skills
from skillcue.pool.records import folder_name, read_link_folders, write_link_folders
from skillcue.settings import BUILTIN_FOLDER, Settings
from skillcue.support.text import closest

HOST_FOLDERS = {"claude-code": ".claude/skills", "claude": ".claude/skills", "codex": ".agents/skills"}


def check_link_options(settings: Settings, link: Sequence[str], unlink: Sequence[str]) -> list[str]:
    """Refuse a misspelt host, and a folder that is to be both linked and unlinked. Returns what would do nothing."""
    unlinked = {_folder(settings, word): word for word in unlink}
    for word in link:
        folder = _folder(settings, word)
        if folder in unlinked:
            raise UsageError(f"{folder} is named by both --link and --unlink. Give one of them.")
        host = None if "/" in word or os.path.isdir(folder) else closest(word, HOST_FOLDERS, 0.8)
        if host and host != word:
            raise UsageError(f"`{word}` is not a host. Did you mean `{host}`? For a new folder, write ./{word}")
    linked = read_link_folders(settings)
    return [f"No links were kept for {word}." for folder, word in unlinked.items() if folder not in linked]


def relink(settings: Settings, link: Sequence[str] = (), unlink: Sequence[str] = ()) -> list[str]:
    """Make the links match what is enabled, and leave whatever else their folders hold alone.

    `link` and `unlink` start and stop that for a host or a folder. The result names the links that could not be made.
    """
    new, old = ([_folder(settings, word) for word in words] for words in (link, unlink))
    folders = tuple(folder for folder in dict.fromkeys((*read_link_folders(settings), *new)) if folder not in old)
    for folder in old:
        _link(settings, Path(folder), {})
    if new or old:
        write_link_folders(settings, folders)
    targets = _targets(settings) if folders else {}
    return [problem for folder in folders for problem in _link(settings, Path(folder), targets)]


def _folder(settings: Settings, word: str) -> str:
    return os.path.abspath(settings.project / os.path.expanduser(HOST_FOLDERS.get(word, word)))


def _targets(settings: Settings) -> dict[str, Path]:
    builtin, targets = builtin_skills(settings), {}
    for name, skill in read_enabled(settings).items():
        skills = skills_in(settings.home / skill.folder)[0] if skill.folder else [builtin.get(name)]
        for entry in filter(None, skills if skill.enabled else ()):
            if entry.kind == "folder":
                targets[folder_name(name)] = Path(in_language(entry, settings.language or "en").path).parent
    return targets


def _link(settings: Settings, folder: Path, targets: dict[str, Path]) -> list[str]:
    def is_ours(path: Path) -> bool:
        return path.is_symlink() and any(map(path.readlink().is_relative_to, (settings.home / "pool", BUILTIN_FOLDER)))

    for path in folder.glob("*"):
        if path.name not in targets and is_ours(path):
            path.unlink()
    problems = []
    for name, target in targets.items():
        link, draft = folder / name, folder / ".skillcue-link"
        if os.path.lexists(link) and not is_ours(link):
            problems.append(f"{link} is not skillcue's link, so it was left alone. Move it away, then: skillcue sync")
        elif not link.is_symlink() or link.readlink() != target:
            folder.mkdir(parents=True, exist_ok=True)
            draft.symlink_to(target, target_is_directory=True)
            draft.replace(link)
    return problems
