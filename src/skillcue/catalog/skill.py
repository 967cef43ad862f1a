"""What the catalog knows about one skill."""

import dataclasses
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

from skillcue.catalog import limits
from skillcue.catalog.finding import UnreadableFileError
from skillcue.errors import SkillError
from skillcue.support.cache import digest_of
from skillcue.support.files import read_text


@dataclass(frozen=True)
class SkillInfo:
    """A folder skill or a function skill. Making one never runs or imports the skill's code."""

    id: str
    name: str
    description: str
    kind: Literal["folder", "function"]
    digest: str
    """A hash of the whole SKILL.md, manifest or declaration. Whoever gives a skill another body changes this too."""
    path: str = ""
    """The absolute path of the SKILL.md or manifest.json. Empty for a function in the user's program."""

    when_to_use: str = ""
    depends: tuple[str, ...] = ()
    depends_line: int = 1
    manual_only: bool = False
    """Only the user may invoke it: it is never in the index."""
    user_invocable: bool = True
    pinned: bool = False
    argument_hint: str = ""
    model: str | None = None
    fork: bool = False
    needs_programs: tuple[str, ...] = ()
    needs_env: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    """With `hosts`, the access that the skill asks for. Asking grants nothing."""

    parameters: dict[str, Any] | None = None
    returns: dict[str, Any] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    """A manifest's other keys, such as `timeout`."""
    function: Any = None
    """What runs a function skill that lives in the user's program. Only `skillcue.functions` looks inside."""

    language: str = ""
    """The tag in a translated folder's name, in lower case: `zh` for `weather-zh/`."""
    variants: tuple["SkillInfo", ...] = ()
    """The same skill in its other languages."""
    parent: str | None = None
    parent_folder: str = ""
    """For a sub-skill, the id and the folder of the skill that holds it."""
    has_folders: bool = False
    """Whether its folder holds others, besides its cases. Only then can it have sub-skills."""
    case_files: tuple[str, ...] = ()
    cases_digest: str = ""
    builtin: bool = False
    locked_folder: str = ""
    locked_hash: str = ""
    """For a skill from the pool, the content hash that `locked_folder` must still have when the skill is used."""
    body_in_memory: str | None = None
    """The body, if it is in memory and so is not read from `path`."""

    @property
    def folder(self) -> Path | None:
        return Path(os.path.dirname(self.path)) if self.path else None

    @property
    def versions(self) -> tuple["SkillInfo", ...]:
        """This skill and its translations."""
        return (self, *self.variants)

    @property
    def trigger(self) -> str:
        """All the text that says when to use the skill."""
        return f"{self.description} {self.when_to_use}" if self.when_to_use else self.description

    @property
    def text_fingerprint(self) -> str:
        """Changes with the skill's name, description or body, in any translation. The index has a row for each."""
        texts = sorted(version.digest + version.trigger for version in self.versions)
        return digest_of("\0".join([self.name, *texts]))

    @property
    def cases_key(self) -> str:
        """Changes with the skill's cases or who may invoke it, but not with its text."""
        parts = []
        for version in self.versions:
            parts.append(f"{version.language} {version.manual_only} {version.user_invocable} {version.cases_digest}")
            parts += version.path.split(os.sep)[-2:]  # A case may name a skill by its folder.
            parts += map(os.path.basename, version.case_files)  # A file's name decides how it is parsed.
        return "\0".join(parts)

    @property
    def fingerprint(self) -> str:
        """Changes with the skill's text, its cases or who may invoke it, but not when its library is moved."""
        return digest_of(f"{self.text_fingerprint}\0{self.cases_key}")

    def read_body(self) -> str:
        """The SKILL.md without its frontmatter, from disk. Empty for a function skill."""
        if self.body_in_memory is not None or self.kind == "function" or not self.path:
            return self.body_in_memory or ""
        from skillcue.catalog.formats import frontmatter

        try:
            return frontmatter.split(read_text(self.path, limits.FILE_BYTES)).body
        except UnreadableFileError as error:
            raise SkillError(f"{self.path}:{error.line}: {error}") from error

    def described_as(self, description: str) -> "SkillInfo":
        """This skill with another description, for trying one out without touching its file."""
        return dataclasses.replace(self, description=description, digest=digest_of(self.digest + description))

    def changed(self, **fields: Any) -> "SkillInfo":
        """This skill and each of its translations with the same fields replaced."""
        return dataclasses.replace(self, **fields, variants=tuple(other.changed(**fields) for other in self.variants))


@runtime_checkable
class DeclaredSkill(Protocol):
    """A skill declared in Python: a decorated function or a `Skill` subclass."""

    def skill_info(self) -> SkillInfo: ...


def group_skills(skills: Iterable[SkillInfo], key: Callable[[SkillInfo], str]) -> dict[str, list[SkillInfo]]:
    groups: dict[str, list[SkillInfo]] = {}
    for skill in skills:
        groups.setdefault(key(skill), []).append(skill)
    return groups
