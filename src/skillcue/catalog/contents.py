"""What a skill consists of and needs: its files, their hash, and the programs and variables that it requires."""

import hashlib
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from skillcue.catalog.skill import SkillInfo
from skillcue.errors import SkillError
from skillcue.settings import Settings
from skillcue.support import watch
from skillcue.support.files import MEGABYTE, is_temporary, read_text

SKIPPED_FOLDERS = frozenset({".git", "node_modules", "__pycache__"})
ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})
CASE_FOLDERS = frozenset({"evals", ".reach"})
TRIGGER_TESTS = "trigger_tests.yaml"
POLICY_FILE = "agents/openai.yaml"
_VARIABLES = re.compile(
    r"\.(?:env(?:rc|s)?|flaskenv|direnv)(?:[^a-z].*)?|.*(?:secrets?|credentials|local|prod\w*)\.env"
)
_CREDENTIALS = re.compile(
    r"(?:[._]netrc|\.(?:npmrc|yarnrc|pypirc|pgpass|git-credentials|dev\.vars|my\.cnf|mylogin\.cnf|s3cfg|boto|htpasswd"
    r"|dockercfg|vault-token|terraformrc|authinfo|renviron|secrets?))(?:[^a-z].*)?"
    r"|\.(?:ssh|aws|azure|kube|gnupg)|id_(?:rsa|dsa|ecdsa|ed25519)|pgpass\.conf"
)
_CREDENTIAL_PATHS = (
    "/.docker/config.json",
    "/.streamlit/secrets.toml",
    "/.cargo/credentials.toml",
    "/.gem/credentials",
)
_TEMPLATE = re.compile(r"[._-](?:example|sample|template|tmpl|tpl|dist|defaults|schema)(?:\.(?:txt|md))?$")


def is_skipped(name: str) -> bool:
    """Whether a file or folder is no part of any skill: it is not listed, hashed or copied."""
    return name in SKIPPED_FOLDERS or is_temporary(name)


def all_files(folder: str | Path, watched: dict[str, int] | None = None) -> Iterator[str]:
    """Every file and link of a skill, as relative paths with slashes, in a fixed order. Links are not followed."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        if watched is not None:
            watch.note(os.path.join(folder, prefix), watched)
        try:
            items = sorted(os.scandir(os.path.join(folder, prefix)), key=lambda item: item.name)
        except OSError:
            continue
        if prefix and any(item.name in ENVIRONMENT_MARKERS for item in items):
            continue
        inner = [item for item in items if not is_skipped(item.name)]
        yield from (prefix + item.name for item in inner if not item.is_dir(follow_symlinks=False))
        pending += [f"{prefix}{item.name}/" for item in reversed(inner) if item.is_dir(follow_symlinks=False)]


def is_env_file(relative: str) -> bool:
    """Whether a path is a `.env` file or one like it, such as `.env.local` or `.envrc`. A template is not."""
    return any(_VARIABLES.fullmatch(part) and not _TEMPLATE.search(part) for part in relative.lower().split("/"))


def _is_credentials_file(relative: str) -> bool:
    """Whether a path is where some tool keeps a login, such as `.netrc` or `.aws/`. A template is not.

    Unlike the files of `is_env_file`, these are copied into the pool, since the hashes in lock files cover them.
    """
    path = f"/{relative.lower()}"
    if _TEMPLATE.search(path):
        return False
    return path.endswith(_CREDENTIAL_PATHS) or any(map(_CREDENTIALS.fullmatch, path.split("/")))


def is_private(relative: str) -> bool:
    """Whether a path inside a skill holds its cases or its owner's variables or logins, which a model never sees."""
    parts = relative.lower().split("/")
    is_case = not CASE_FOLDERS.isdisjoint(parts) or parts[-1] == TRIGGER_TESTS
    return is_case or is_env_file(relative) or _is_credentials_file(relative)


def shown_files(folder: str | Path) -> Iterator[str]:
    """The files that a model may see: none that is private, and no link that leads to one or leaves the skill.

    A link to a folder inside the skill is left out too, since its files are listed under their own paths.
    """
    real = os.path.realpath(folder)
    for relative in all_files(folder):
        if is_private(relative):
            continue
        path = os.path.join(real, relative)
        if os.path.islink(path):
            target = os.path.relpath(os.path.realpath(path), real).replace(os.sep, "/")
            if target.startswith("../") or is_private(target) or any(map(is_skipped, target.split("/"))):
                continue
        if os.path.isfile(path):
            yield relative


def content_hash(folder: str | Path, watched: dict[str, int] | None = None) -> str:
    """A hash of a skill's paths, bytes and link targets, which is the same on every machine."""
    total = hashlib.sha256()
    for relative in all_files(folder, watched):
        path = os.path.join(folder, relative)
        if watched is not None:
            watch.note(path, watched)
        total.update(os.fsencode(relative) + b"\0" + _file_hash(path))
    return f"sha256:{total.hexdigest()}"


def _file_hash(path: str) -> bytes:
    if os.path.islink(path):
        return b"link" + hashlib.sha256(os.fsencode(os.readlink(path))).digest()
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b"unreadable"
    with open(path, "rb") as file:
        return b"file" + hashlib.file_digest(file, "sha256").digest()


class _Variables(NamedTuple):
    environment: dict[Any, Any]
    watched: dict[str, int]
    values: dict[str, str]


_variables: dict[Path, _Variables] = {}


def user_variables(settings: Settings) -> dict[str, str]:
    """The variables that a grant can draw on: the environment, over the project's `.env`."""
    # Every call of a function skill comes here. Reading os.environ would decode each variable, and double its cost.
    environment = getattr(os.environ, "_data", os.environ)
    cached = _variables.get(settings.project)
    if cached is None or cached.environment != environment or not watch.unchanged(cached.watched):
        cached = _Variables(dict(environment), {}, {})
        saved = _read_dotenv(str(settings.project / ".env"), cached.watched)
        cached.values.update({name: value for name, value in (saved | os.environ).items() if value})
        _variables[settings.project] = cached
    return dict(cached.values)


def _read_dotenv(path: str, watched: dict[str, int]) -> dict[str, str | None]:
    watch.note(path, watched)
    if not os.path.isfile(path):
        return {}
    import dotenv

    return dotenv.dotenv_values(stream=io.StringIO(read_text(path, MEGABYTE)), interpolate=False)


def unmet_requirements(skill: SkillInfo, settings: Settings) -> list[str]:
    """Each missing thing, in words such as "the program `curl`"."""
    import shutil

    missing = [f"the program `{name}`" for name in skill.needs_programs if not shutil.which(name)]
    variables = user_variables(settings) if skill.needs_env else {}
    return missing + [f"the variable {name}" for name in skill.needs_env if name not in variables]


def check_lock(skill: SkillInfo) -> None:
    """Refuse a pool skill whose files are no longer those that the user enabled."""
    if skill.locked_hash and content_hash(skill.locked_folder) != skill.locked_hash:
        cause = f"{skill.locked_folder}: the files of `{skill.id}` have changed since it was enabled."
        raise SkillError(f"{cause} See what to do about it with: skillcue sync")
