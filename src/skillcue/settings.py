"""The user's settings and standard folders."""

import dataclasses
import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from skillcue.errors import UsageError
from skillcue.support.files import MEGABYTE, read_text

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
        if not self.keywords and not self.pattern:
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


def _home() -> Path:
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
    home: Path = field(default_factory=_home)
    ignored: tuple[str, ...] = ()
    """One line for each key that the working folder's file was not trusted to set."""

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
        shared = (".agents/skills", ".claude/skills")
        return (*(self.project / name for name in ("skills", *shared)), *(Path.home() / name for name in shared))


_KEYS = [item.name for item in dataclasses.fields(Settings) if item.name not in ("project", "home", "ignored")]
_VARIABLES = {
    "model": "SKILLCUE_MODEL",
    "sandbox": "SKILLCUE_SANDBOX",
    "database": "SKILLCUE_DATABASE",
    "project_id": "SKILLCUE_PROJECT_ID",
}


def load_settings(config: str | Path | None = None, *, project: Path | None = None) -> Settings:
    """Read the home folder's file, then the project's, then the environment; the later wins.

    A file named by `config` or SKILLCUE_CONFIG takes the place of the project's, and is trusted.
    """
    project, home = project or Path.cwd(), _home()
    config = config or os.environ.get("SKILLCUE_CONFIG")
    values = _read(home / SETTINGS_FILE) if os.path.isfile(home / SETTINGS_FILE) else {}
    ignored: list[str] = []
    if config:
        values |= _read(Path(config).absolute())
    elif os.path.isfile(found := project / SETTINGS_FILE):
        for key, value in _read(found).items():
            if key in TRUSTED_KEYS or (key == "encoder" and ":" in value):
                ignored.append(f"{found}: `{key}` is ignored until you trust this file. Pass --config {SETTINGS_FILE}")
            else:
                values[key] = value
    for key, variable in _VARIABLES.items():
        if value := os.environ.get(variable):
            values |= _checked({key: value}, variable)
    return Settings(**values, project=project, home=home, ignored=tuple(ignored))


def _read(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        values = _checked(tomllib.loads(read_text(path, MEGABYTE)), str(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: it is not valid TOML: {error}.") from error
    for key in ("skills", "cases"):
        if key in values:
            values[key] = tuple(str(path.parent / os.path.expanduser(name)) for name in values[key])
    return values


def _checked(raw: dict[str, Any], source: str) -> dict[str, Any]:
    kinds = {item.name: item.type for item in dataclasses.fields(Settings)}
    values = {}
    for written, value in raw.items():
        key = written.replace("-", "_")
        if key not in _KEYS:
            import difflib

            close = difflib.get_close_matches(key, _KEYS, n=1)
            hint = f"Did you mean `{close[0]}`?" if close else f"The settings are: {', '.join(_KEYS)}."
            raise UsageError(f"{source}: `{written}` is not a setting. {hint}")
        if isinstance(value, str) and kinds[key] == tuple[str, ...]:
            value = [value]
        try:
            values[key] = msgspec.convert(value, kinds[key], strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(f"{source}: `{written}` is wrong: {error}.") from error
    return values
