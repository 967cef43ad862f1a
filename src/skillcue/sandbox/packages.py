"""The Python packages that a skill lists, and a cached environment for each list, made with uv.

Wheels are only unpacked, so uv fetches those with the user's own settings. A list that needs anything built, or
that names URLs, paths or options, is installed inside the sandbox.
"""

import functools
import os
import re
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from skillcue.catalog import SkillInfo
from skillcue.errors import UnavailableError, UsageError
from skillcue.sandbox.backends import Backend, Job
from skillcue.sandbox.backends.system import base_job, with_hosts
from skillcue.sandbox.files import remove_tree
from skillcue.sandbox.mounts import MAX_BYTES, SkillContent
from skillcue.sandbox.network import format_host, parse_host
from skillcue.sandbox.process import JobResult, run_job, unconfined_backend
from skillcue.settings import Settings
from skillcue.support.cache import digest_of
from skillcue.support.files import MEGABYTE, read_bytes, read_text
from skillcue.support.text import one_line

REQUIREMENTS_FILES = frozenset({"requirements.txt", "scripts/requirements.txt"})
PLAIN_REQUIREMENT = re.compile(
    r"(?!\S*\.(whl|zip|tar|t?[gxl]z|t?bz2?|zst|lzma)\b)(?!.* -(?!-hash))[A-Za-z0-9][^/\\@$\n\r]*"
)
"""A package's name with extras, versions, markers and hashes: no option, URL, path or archive."""
_SCRIPT_BLOCK = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)+?)# ///[ \t]*$", re.MULTILINE)
_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(\S+)")
_INSTALL_SECONDS = 1800
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
_BUILD_VARIABLES = ("UV_COMPILE_BYTECODE", "UV_NO_BINARY", "UV_NO_BUILD")
_NEEDS_BUILDING = re.compile("usable wheels|building (from source|source distributions?) .*disabled", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/\s]+@")

PackageLists = dict[str, tuple[str, ...]]
"""Requirement lines, by the file that lists them."""
_cached_lists: dict[tuple[str, str], tuple[PackageLists, list[str]]] = {}


def read_package_lists(skill: SkillInfo, content: SkillContent) -> tuple[PackageLists, list[str]]:
    """The lists in requirements.txt and in scripts' inline metadata, and an error for each that cannot be read."""
    folder = os.path.dirname(skill.path)
    if (folder, content.hash) not in _cached_lists:
        lists: PackageLists = {}
        errors = []
        for name in sorted(content.files):
            try:
                if name in REQUIREMENTS_FILES:
                    lists[name] = tuple(_read_requirements(folder, name, content, set()))
                elif name.endswith(".py"):
                    lists[name] = tuple(_read_script_block(f"{folder}/{name}"))
            except UsageError as error:
                errors.append(str(error))
        _cached_lists[folder, content.hash] = {name: lines for name, lines in lists.items() if lines}, errors
    return _cached_lists[folder, content.hash]


def packages_for(command: str, skill: SkillInfo, lists: PackageLists) -> tuple[str, ...]:
    """What a command needs: requirements.txt, and the lists of the scripts that it names.

    Scripts' lists are not merged beforehand, since two scripts may want different versions of one package.
    """
    words = set(re.split(r"""[\s/'";|&()]+""", command))
    if skill.kind == "function":
        words.add("skill.py")
    names = [name for name in lists if name in REQUIREMENTS_FILES or os.path.basename(name) in words]
    return tuple(dict.fromkeys(line for name in names for line in lists[name]))


def _read_requirements(folder: str, name: str, content: SkillContent, seen: set[str]) -> list[str]:
    seen.add(name)
    path = f"{folder}/{name}"
    lines: list[str] = []
    for line in read_text(path, MEGABYTE).replace("\\\n", " ").split("\n"):
        line = " ".join(re.sub(r"(^|\s)#.*", "", line).split())
        if include := _INCLUDE.fullmatch(line):
            other = os.path.normpath(os.path.join(os.path.dirname(name), include[1]))
            if other not in content.files:
                raise UsageError(f"{path}: `{include[1]}` is not a file of this skill. List its packages here.")
            if other not in seen:
                lines += _read_requirements(folder, other, content, seen)
        elif line:
            lines.append(line)
    return lines


def _read_script_block(path: str) -> list[str]:
    if b"# /// script" not in read_bytes(path, MAX_BYTES) or not (block := _SCRIPT_BLOCK.search(read_text(path))):
        return []
    import tomllib

    try:
        listed = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1])).get("dependencies", [])
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: its `# /// script` block is not valid TOML: {error}.") from error
    if not isinstance(listed, list) or not all(isinstance(line, str) for line in listed):
        raise UsageError(f'{path}: `dependencies` must be a list of texts, such as ["requests"].')
    return [" ".join(line.split()) for line in listed]


class InstallCancelled(Exception):
    """A run was cancelled while its packages were being installed."""


@dataclass(frozen=True)
class PythonEnvironment:
    """The virtual environment for one list of requirement lines."""

    settings: Settings
    lines: tuple[str, ...]
    skill_folder: str
    skill_hash: str
    backend: Backend
    cancelled: threading.Event

    def ensure_installed(self) -> str:
        """Return its folder. It is marked as ready only once it is whole, so a kill leaves nothing half made in use."""
        mark = self._folder.with_suffix(".ready")
        if not (mark.exists() and self._folder.exists()):
            import filelock

            try:
                with filelock.FileLock(mark.with_suffix(".lock")).acquire(cancel_check=self.cancelled.is_set):
                    if not (mark.exists() and self._folder.exists()):
                        mark.unlink(missing_ok=True)
                        self._install()
                        mark.touch()
            except filelock.Timeout:
                raise InstallCancelled from None
        return str(self._folder)

    @property
    def _plain(self) -> bool:
        return all(map(PLAIN_REQUIREMENT.fullmatch, self.lines))

    @functools.cached_property
    def _folder(self) -> Path:
        """Skills share an environment only where the list means the same for each."""
        parts = [sys.base_prefix, sys.version, "" if self._plain else self.skill_hash, *sorted(self.lines)]
        return Path(os.path.realpath(self.settings.cache)) / "environments" / digest_of("\n".join(parts))[:16]

    def _install(self) -> None:
        import venv

        remove_tree(self._folder)
        venv.create(self._folder, symlinks=True)
        (self._folder / "requirements.txt").write_text("\n".join(self.lines), encoding="utf-8")
        if not (self._plain and self._install_wheels()):
            self._install_confined()
        # Commands cannot write here, so without this each of them would compile every module again.
        self._run(self.backend, self._job(("/bin/sh", "-c", "python -m compileall -qq lib")))

    def _install_wheels(self) -> bool:
        """False if something must be built. Compiling would start the new Python, which runs packages' .pth files."""
        command = (*self._uv_command(), "--only-binary", ":all:", "--no-compile-bytecode")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_BUILD_VARIABLES)}
        variables = {"HOME": os.path.expanduser("~"), **inherited}
        if index := _find_index():
            variables["UV_DEFAULT_INDEX"] = index
        # Started at the top, uv finds no project's uv.toml that could send it to another index.
        job = Job(command, "/", (), variables, self.settings.sandbox_memory_mb * MEGABYTE)
        result = self._run(unconfined_backend(), job)
        if result.exit_code and not _NEEDS_BUILDING.search(_errors_of(result)):
            raise _install_error(result)
        return result.exit_code == 0

    def _install_confined(self) -> None:
        """Build code gets the network and the new environment, but none of the user's files, variables or logins."""
        command = self._uv_command()
        readable = [command[0]]
        if not self._plain:  # Its paths are relative to the skill, and a build writes beside its sources.
            command = ("/bin/sh", "-c", 'cp -R "$0" source && cd source && exec "$@"', self.skill_folder, *command)
            readable.append(self.skill_folder)
        cache = self._folder / "cache"  # Not the temporary folder, which may count as memory.
        variables = {"UV_CACHE_DIR": str(cache)}
        hosts = ["*"]
        if index := _LOGIN.sub("", _find_index()):
            variables["UV_DEFAULT_INDEX"] = index
        if index.startswith("http"):  # `*` does not cover an index on this machine.
            hosts.append(format_host(*parse_host(index)))
        job = self._job(command).plus(tuple(readable), variables)
        result = self._run(self.backend, with_hosts(job, tuple(hosts)))
        remove_tree(cache)
        if result.exit_code:
            raise _install_error(result)

    def _uv_command(self) -> tuple[str, ...]:
        from uv import find_uv_bin

        target = ("--python", f"{self._folder}/bin/python", "--requirements", f"{self._folder}/requirements.txt")
        # Linked files would let whatever may write in this environment change uv's cache, and so every other one.
        options = ("--link-mode", "copy", "--no-python-downloads", "--no-progress", "--color", "never")
        return (os.path.realpath(find_uv_bin()), "pip", "install", *target, *options)

    def _job(self, command: tuple[str, ...]) -> Job:
        return base_job(self.settings, command, str(self._folder), environment=str(self._folder))

    def _run(self, backend: Backend, job: Job) -> JobResult:
        result = run_job(backend, job, timeout=_INSTALL_SECONDS, cancelled=self.cancelled)
        if result.ending == "cancel":
            raise InstallCancelled
        return result


def _find_index() -> str:
    """The package index that the user's environment names, if any."""
    for name in _INDEX_VARIABLES:
        if url := os.environ.get(name):
            return url
    return ""


def _errors_of(result: JobResult) -> str:
    return _LOGIN.sub("", one_line(result.stderr.unmasked_text()))


def _install_error(result: JobResult) -> UnavailableError:
    cause = f"uv said: {_errors_of(result)[-1200:]}" if result.ending == "exit" else f"It met a limit: {result.ending}."
    return UnavailableError(f"The skill's Python packages could not be installed. Check its list. {cause}")
