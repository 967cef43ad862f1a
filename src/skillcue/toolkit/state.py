"""What a conversation's model has in its context, in a form that can be stored and resumed."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from skillcue.catalog import SkillInfo
from skillcue.errors import UsageError
from skillcue.support.records import check_format
from skillcue.toolkit.system_prompt import Prefix

FORMAT = 1
_MAX_REQUESTS = 4
_EXCERPT_CHARACTERS = 80


@dataclass(frozen=True)
class Shown:
    """Which version of a skill was put before the model, and in which turn."""

    digest: str
    """Empty once the text has left the model's context."""
    turn: int
    language: str = ""
    excerpts: tuple[str, ...] = ()
    """The start and the end of the text, by which it is recognised in a history that someone else trims."""

    def is_in(self, history: str) -> bool:
        return bool(self.excerpts) and all(excerpt in history for excerpt in self.excerpts)


@dataclass(frozen=True)
class SavedTurn:
    """A turn in progress, as it is stored."""

    trace: dict[str, Any]
    required: str | None
    data: dict[str, Any]


@dataclass
class ToolkitState:
    prefix: Prefix | None = None
    turn: int = 0
    requests: list[str] = field(default_factory=list)
    """The latest requests, for routing a follow-up."""
    forbidden: dict[str, str] = field(default_factory=dict)
    """The skills that rules forbid for the latest request, each with its rule's name."""
    routed: bool = False
    """False if the latest request came from elsewhere, so that its rules have yet to be worked out."""
    offered: dict[str, Shown] = field(default_factory=dict)
    loaded: dict[str, Shown] = field(default_factory=dict)
    """The latest comes last."""
    notices: dict[str, Shown] = field(default_factory=dict)
    """The skills of which the model was told that they are gone (with no digest), or have changed."""
    invited: list[str] = field(default_factory=list)
    """Manual-only skills that the user has asked for."""
    attached: list[str] = field(default_factory=list)
    """The attached files that the model has been told of."""
    reserved: list[str] = field(default_factory=list)
    """The names of the program's own tools."""
    workspace: str | None = None
    open_turn: SavedTurn | None = None
    """Set only while the state is being stored or resumed."""
    format: int = FORMAT

    def count_turn(self, request: str) -> None:
        self.turn += 1
        self.routed = False
        self.requests = [*self.requests, request][-_MAX_REQUESTS:]

    def invite(self, skill: SkillInfo) -> None:
        if skill.manual_only and skill.id not in self.invited:
            self.invited.append(skill.id)

    def note_offered(self, skill: SkillInfo, text: str) -> None:
        self.notices.pop(skill.id, None)
        self.offered[skill.id] = self._shown(skill.digest, text)

    def note_loaded(self, skill: SkillInfo, text: str) -> None:
        self.notices.pop(skill.id, None)
        self.loaded.pop(skill.id, None)
        self.loaded[skill.id] = self._shown(skill.digest, text, skill.language)

    def note_told(self, id: str, digest: str, text: str) -> None:
        self.notices[id] = self._shown(digest, text)

    def unload(self, id: str) -> None:
        """The skill must be loaded again before it is followed. Its files stay readable."""
        self.loaded[id] = replace(self.loaded[id], digest="")

    def has_loaded(self, skill: SkillInfo) -> bool:
        """Whether the skill's present text is in context, in any of its languages."""
        shown = self.loaded.get(skill.id)
        return shown is not None and _is_current(shown.digest, skill) and skill.id not in self.notices

    def knows_of(self, skill: SkillInfo, prefix: Prefix) -> bool:
        """Whether the skill's present description or text is in context."""
        offered = self.offered.get(skill.id)
        described = _is_current(prefix.listed.get(skill.id), skill) or (offered and _is_current(offered.digest, skill))
        return self.has_loaded(skill) or bool(described and skill.id not in self.notices)

    def is_outdated(self, skill: SkillInfo) -> bool:
        """Whether the model holds an earlier text of the skill."""
        shown = self.loaded.get(skill.id)
        return bool(shown and shown.digest and not _is_current(shown.digest, skill))

    def forget_before(self, turn: int) -> list[str]:
        """Drop what the earlier turns showed, and return the skills that would have to be loaded again."""
        lost = [id for id, shown in self.loaded.items() if shown.turn < turn]
        self.offered = {id: shown for id, shown in self.offered.items() if shown.turn >= turn}
        self.loaded = {id: shown for id, shown in self.loaded.items() if shown.turn >= turn}
        self.notices = {id: shown for id, shown in self.notices.items() if shown.turn >= turn}
        return lost

    def forget_missing(self, history: str) -> None:
        """Drop what is no longer in the history's text."""
        self.offered = {id: shown for id, shown in self.offered.items() if shown.is_in(history)}
        self.notices = {id: shown for id, shown in self.notices.items() if shown.is_in(history)}
        for id, shown in self.loaded.items():
            if not shown.is_in(history):
                self.unload(id)

    def snapshot(self) -> "ToolkitState":
        return ToolkitState(**{key: copy.copy(value) for key, value in vars(self).items()})

    def as_json(self) -> dict[str, Any]:
        plain: dict[str, Any] = msgspec.to_builtins(self)
        if self.open_turn is None:
            del plain["open_turn"]
        return plain

    @staticmethod
    def from_json(value: dict[str, Any]) -> "ToolkitState":
        check_format(value, "That conversation", FORMAT)
        try:
            return msgspec.convert(value, ToolkitState)
        except msgspec.ValidationError as error:
            raise UsageError(f"That is not a conversation's state: {error}.") from error

    def _shown(self, digest: str, text: str, language: str = "") -> Shown:
        text = text.strip()
        return Shown(digest, self.turn, language, (text[:_EXCERPT_CHARACTERS], text[-_EXCERPT_CHARACTERS:]))


def _is_current(digest: str | None, skill: SkillInfo) -> bool:
    return any(digest == version.digest for version in (skill, *skill.variants))
