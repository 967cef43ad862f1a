"""A case: a request, the skills that should serve it, and what the finished task should look like."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

CheckKind = Literal["contains", "lacks", "matches", "never_matches", "exists"]


@dataclass(frozen=True)
class Check:
    """A test of the answer, or of the output `file` if one is named."""

    kind: CheckKind
    value: str = ""
    file: str = ""


@dataclass(frozen=True)
class Case:
    """One request with what must come of it. Skills are given by id."""

    request: str
    history: tuple[str, ...] = ()
    """The user's earlier turns."""
    expect: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    acceptable: tuple[str, ...] = ()
    """Skills that may serve in place of the expected ones."""
    none: bool = False
    """No skill at all may load."""

    arguments: dict[str, Any] = field(default_factory=dict, hash=False)
    """What an expected function skill must be called with. Arguments that are not named may be anything."""
    reads: tuple[str, ...] = ()
    """Files of a skill that must be read, from the skill's folder."""
    files: tuple[str, ...] = ()
    """The absolute paths of files to hand over with the request, counted from the case file's folder."""
    checks: tuple[Check, ...] = ()
    rubric: tuple[str, ...] = ()

    name: str = ""
    path: str = ""
    line: int = 1
    owner: str = ""
    """The skill whose file holds the case. Empty in a library's own file."""
    probe: bool = False
    """Generated from the skill's own text, not written by anyone."""

    def missing(self, loaded: Collection[str]) -> list[str]:
        """The expected skills that are not among those loaded, unless an acceptable one stands in."""
        return [] if any(id in loaded for id in self.acceptable) else [id for id in self.expect if id not in loaded]

    def unwanted(self, loaded: Collection[str]) -> list[str]:
        """The loaded skills that the case rules out."""
        return [id for id in loaded if id in self.forbid or (self.none and id not in self.acceptable)]

    def met_by(self, loaded: Collection[str]) -> bool:
        return not self.missing(loaded) and not self.unwanted(loaded)
