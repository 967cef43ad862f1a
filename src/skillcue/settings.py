"""The user's settings and standard folders."""

import contextlib
import dataclasses
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from skillcue.errors import UsageError
from skillcue.support.files import MEGABYTE, read_bytes, read_text
from skillcue.support.text import closest

SETTINGS_FILE = "skillcue.toml"
BUILTIN_FOLDER = Path(__file__).parent / "builtin"
TRUSTED_KEYS = (
    "tools",
    "base_url",
    "encoder_url",
    "skill_models",
    "database",
    "project_id",
    "mcp_servers",
    "sandbox_memory_mb",
    "workspace_mb",
)
"""Keys that import code, grant access or say where data goes. A file found in the working folder cannot set them."""

Positive = Annotated[int, msgspec.Meta(gt=0)]


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Forces, prefers or forbids a skill for requests that hold one of the keywords or match the pattern."""

    skill: str
    action: Literal["force", "prefer", "forbid"] = "force"
    keywords: tuple[str, ...] = ()
    pattern: str | None = None
    priority: int = 0
    name: str = ""

    def __post_init__(self) -> None:
        if not any(map(str.strip, self.keywords)) and not self.pattern:
            raise UsageError(f"the rule for {self.skill} needs keywords or a pattern")
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise UsageError(f"the pattern of the rule for {self.skill} is no regular expression: {error}") from None


class McpServer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An MCP server whose tools join the catalog: a command to start, or a URL."""

    command: tuple[str, ...] = ()
    url: str | None = None
    env: dict[str, str] = {}
    headers: dict[str, str] = {}
    timeout: float = 60
    needs_approval: bool | None = None
    """None asks only for the tools that the server marks as destructive."""


def _home_folder() -> Path:
    if moved := os.environ.get("SKILLCUE_HOME"):
        return Path(moved).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("skillcue", appauthor=False)


@dataclass(frozen=True)
class Settings:
    """Everything that `skillcue.toml` can say. `load_settings` reads it; `Settings()` gives the defaults."""

    skills: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    pinned: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()
    language: str | None = None

    index_tokens: Annotated[int, msgspec.Meta(ge=100)] = 2000
    load_tokens: Positive = 5000
    page_tokens: Annotated[int, msgspec.Meta(ge=100)] = 4000

    encoder: str | None = None
    encoder_url: str | None = None
    rules: tuple[Rule, ...] = ()
    priorities: dict[str, float] = field(default_factory=dict)
    load_ahead: bool = True

    model: str | None = None
    base_url: str | None = None
    skill_models: tuple[str, ...] = ()
    system_prompt: str = ""
    max_steps: Positive = 25
    max_tokens: Positive | None = None
    context_tokens: Positive = 100_000

    sandbox: Literal["bubblewrap", "nono"] | None = None
    sandbox_memory_mb: Positive = 4096
    lint_ignore: tuple[str, ...] = ()
    database: str | None = None
    project_id: Annotated[str, msgspec.Meta(pattern=r"\A[\w.-]{1,128}\Z")] | None = None
    """Folders with the same id share their conversations and traces. Without one, each folder has its own."""
    workspace_days: Positive = 30
    workspace_mb: Positive = 5120
    mcp_servers: dict[str, McpServer] = field(default_factory=dict)

    project: Path = field(default_factory=Path.cwd)
    home: Path = field(default_factory=_home_folder)
    ignored: tuple[str, ...] = ()
    """One line for each key, file or variable that was found but does not count."""
    origins: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The file that each setting came from."""

    @property
    def cache(self) -> Path:
        """The folder for whatever can be made again: parsed skills, indexes and encoders."""
        return self.home / "cache"

    @property
    def project_home(self) -> Path:
        """The folder for what the user decided about this project, out of the project's own reach."""
        return self.home / "projects" / hashlib.sha256(os.fsencode(self.project.resolve())).hexdigest()[:16]

    @property
    def standard_folders(self) -> tuple[Path, ...]:
        """Where skills are looked for when none are named. The earlier folder wins a name."""
        return (*self.project_folders, *self.personal_folders)

    @property
    def project_folders(self) -> tuple[Path, ...]:
        return tuple(self.project / name for name in ("skills", *_AGENT_FOLDERS))

    @property
    def personal_folders(self) -> tuple[Path, ...]:
        return tuple(Path.home() / name for name in _AGENT_FOLDERS)


_AGENT_FOLDERS = (".agents/skills", ".claude/skills")
_NOT_KEYS = ("project", "home", "ignored", "origins")
_KEY_TYPES = {item.name: item.type for item in dataclasses.fields(Settings) if item.name not in _NOT_KEYS}
_VARIABLES = {key: f"SKILLCUE_{key.upper()}" for key in ("model", "sandbox", "database", "project_id")}
_OTHER_VARIABLES = ("home", "config", "api_key", "encoder_key", "token", "python")
_NEAR_NAME = re.compile(
    r"\.?skil+s?[-_]?(?:cue|que)(?:rc)?\.(?:toml|tml|ya?ml|json|ini|cfg|conf)(?:\.txt|\.toml)?", re.I
)


def load_settings(config: str | Path | None = None, *, project: Path | None = None) -> Settings:
    """Read the home folder's file, then the project's, then the environment; the later wins.

    A file named by `config` or SKILLCUE_CONFIG takes the place of the project's, and is trusted.
    """
    project = project or Path.cwd()
    home = _home_folder()
    config = config or os.environ.get("SKILLCUE_CONFIG")
    own = Path(config).absolute() if config else project / SETTINGS_FILE
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    ignored = [*_find_misnamed_files(home), *_find_unread_variables()]
    if not config:
        ignored += [*_find_misnamed_files(project), *_find_misplaced_files(project)]
    for file, trusted in ((home / SETTINGS_FILE, True), (own, bool(config))):
        if not os.path.lexists(file) and not (config and file == own):
            continue
        for key, value in _read_file(file, ignored).items():
            if not trusted and (key in TRUSTED_KEYS or (key == "encoder" and ":" in value)):
                ignored.append(f"{file}: `{key}` is ignored until you trust this file. Pass --config {SETTINGS_FILE}")
            else:
                values[key] = value
                origins[key] = str(file)
    for key, variable in _VARIABLES.items():
        if value := os.environ.get(variable):
            values |= _check_values({key: value}, variable, ignored)
    return Settings(**values, project=project, home=home, ignored=tuple(dict.fromkeys(ignored)), origins=origins)


def _find_misnamed_files(folder: Path) -> Iterator[str]:
    try:
        names = sorted(filter(_NEAR_NAME.fullmatch, os.listdir(folder)))
    except OSError:
        return
    for name in names:
        # Where the file system ignores letter case, Skillcue.toml is the settings file.
        if name.lower() != SETTINGS_FILE or not os.path.exists(folder / SETTINGS_FILE):
            yield f"{folder / name} is not read. If it holds settings, save them as {SETTINGS_FILE}."


def _find_misplaced_files(project: Path) -> Iterator[str]:
    with contextlib.suppress(UsageError):
        if b"[tool.skillcue" in read_bytes(project / "pyproject.toml", MEGABYTE):
            yield f"{project / 'pyproject.toml'}: [tool.skillcue] is not read. Move its keys to {SETTINGS_FILE}."
    folders = [folder for folder in (project, *project.parents) if os.path.isfile(folder / SETTINGS_FILE)]
    if folders and folders[0] not in (project, _home_folder()):
        nearest = folders[0] / SETTINGS_FILE
        yield f"{nearest} is not read from this folder. Run the command there, or pass it with --config."


def _find_unread_variables() -> Iterator[str]:
    known = (*_VARIABLES, *_OTHER_VARIABLES)
    for variable in [name for name in os.environ if name.startswith("SKILLCUE_")]:
        key = variable.removeprefix("SKILLCUE_").lower()
        if key in known:
            continue
        if key in _KEY_TYPES:
            yield f"{variable} is not read. Set `{key}` in {SETTINGS_FILE}."
        elif close := closest(key, known, 0.75):
            yield f"{variable} is not read. Did you mean SKILLCUE_{close.upper()}?"


def _read_file(path: Path, ignored: list[str]) -> dict[str, Any]:
    import tomllib

    try:
        values = _check_values(tomllib.loads(read_text(path, MEGABYTE)), str(path), ignored)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: it is not valid TOML: {error}.") from error
    for key in ("skills", "cases"):
        if key in values:
            values[key] = tuple(os.path.normpath(path.parent / os.path.expanduser(name)) for name in values[key])
    return values


def _check_values(raw: dict[str, Any], source: str, ignored: list[str]) -> dict[str, Any]:
    values = {}
    for written, value in raw.items():
        key = written.replace("-", "_")
        if key not in _KEY_TYPES:
            close = closest(key, _KEY_TYPES)
            hint = f"Did you mean `{close}`?" if close else f"The settings are: {', '.join(_KEY_TYPES)}."
            raise UsageError(f"{source}: `{written}` is not a setting. {hint}")
        if key in values:
            ignored.append(f"{source}: `{key}` is given twice, and the later one counts. Keep one.")
        if isinstance(value, str) and _KEY_TYPES[key] == tuple[str, ...]:
            value = [value]
        try:
            values[key] = msgspec.convert(value, _KEY_TYPES[key], strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(f"{source}: `{written}` is wrong: {error}.") from error
    return values
