"""What a conversation's model has in its context, in a form that can be stored and resumed."""

import copy
from dataclasses import dataclass, field
from typing import Any

import msgspec

from skillcue.catalog import Entry
from skillcue.errors import UsageError
from skillcue.toolkit.prefix import Prefix

FORMAT = 1
_REQUESTS_KEPT = 4


@dataclass(frozen=True)
class Seen:
    """Which version of a skill was put before the model, and in which turn."""

    digest: str
    turn: int
    language: str = ""


@dataclass
class Memory:
    prefix: Prefix
    turn: int = 0
    requests: list[str] = field(default_factory=list)
    """The latest earlier requests, for routing a follow-up."""
    offered: dict[str, Seen] = field(default_factory=dict)
    loaded: dict[str, Seen] = field(default_factory=dict)
    """The latest comes last."""
    invited: list[str] = field(default_factory=list)
    """Manual-only skills that the user has asked for."""
    attached: list[str] = field(default_factory=list)
    """The attached files that the model has been told of."""
    workspace: str | None = None
    format: int = FORMAT

    def remember(self, request: str) -> None:
        """Count a new turn."""
        self.turn, self.requests = self.turn + 1, [*self.requests, request][-_REQUESTS_KEPT:]

    def snapshot(self) -> "Memory":
        return Memory(**{key: copy.copy(value) for key, value in vars(self).items()})

    def has_loaded(self, entry: Entry) -> bool:
        """Whether the skill's present text is in context, in any of its languages."""
        seen = self.loaded.get(entry.id)
        return seen is not None and any(seen.digest == version.digest for version in (entry, *entry.variants))

    def knows_of(self, entry: Entry) -> bool:
        """Whether the skill's present description or text is in context."""
        shown = (self.prefix.listed.get(entry.id), seen.digest if (seen := self.offered.get(entry.id)) else None)
        return self.has_loaded(entry) or any(version.digest in shown for version in (entry, *entry.variants))

    def forget(self, before_turn: int) -> list[str]:
        """Drop what the earlier turns showed, and return the skills that would have to be loaded again."""
        lost = [id for id, seen in self.loaded.items() if seen.turn < before_turn]
        self.offered = {id: seen for id, seen in self.offered.items() if seen.turn >= before_turn}
        self.loaded = {id: seen for id, seen in self.loaded.items() if seen.turn >= before_turn}
        return lost

    def as_json(self) -> dict[str, Any]:
        plain: dict[str, Any] = msgspec.to_builtins(self)
        return plain

    @staticmethod
    def from_json(value: dict[str, Any]) -> "Memory":
        if value.get("format", FORMAT) > FORMAT:
            raise UsageError("That conversation was stored by a later skillcue. Upgrade this one.")
        try:
            return msgspec.convert(value, Memory)
        except msgspec.ValidationError as error:
            raise UsageError(f"That is not a conversation's state: {error}.") from error
