"""What goes into the check of one skill and what comes out, apart from the rules so that a warm run imports none."""

from dataclasses import dataclass

from skillcue.catalog import Finding
from skillcue.settings import Settings
from skillcue.support.cache import digest_of
from skillcue.support.files import read_text

_PROMPT_FILES = ("AGENTS.md", "CLAUDE.md")


@dataclass(frozen=True)
class Standards:
    """What the project holds every skill to."""

    load_tokens: int
    prompts: tuple[tuple[str, str], ...]
    """The name and the text of each thing that a model is always given, here or in another host."""
    digest: str


@dataclass(frozen=True)
class Inspection:
    """The findings about one SKILL.md or manifest."""

    path: str
    findings: list[Finding]
    ignored: tuple[str, ...] = ()
    """The codes that the skill has switched off for itself."""
    description_line: int = 1


def standards_of(settings: Settings) -> Standards:
    prompts = [("the system prompt", settings.system_prompt)] if settings.system_prompt else []
    prompts += [(name, read_text(path)) for name in _PROMPT_FILES if (path := settings.project / name).is_file()]
    return Standards(settings.load_tokens, tuple(prompts), digest_of(f"{settings.load_tokens} {prompts}"))
