"""What the router answers."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Candidate:
    id: str
    name: str
    score: float
    """Comparable within one route only."""
    confidence: float
    """The estimated chance that this is the right skill."""
    rule: str | None = None
    """The rule that forced or preferred it."""


@dataclass(frozen=True)
class Route:
    request: str
    candidates: tuple[Candidate, ...] = ()
    """The ranking, best first."""
    selected: tuple[str, ...] = ()
    """The router's own pick: a skill for each intent, and none when nothing fits."""
    shortlist: tuple[str, ...] = ()
    """What a model should be offered, best first. Empty when nothing could fit."""
    load_ahead: tuple[str, ...] = ()
    """The picks that are sure enough to load before the model's first call."""
    by: Literal["router", "rule", "user"] = "router"
    """Who chose `selected`."""
    rule: str | None = None
    forbidden: dict[str, str] = field(default_factory=dict)
    """The skills that a rule kept out, each with that rule's name."""
    arguments: str = ""
    """The text after `/name`."""
    words_only: bool = False
    """Ranked without an encoder, because it could not be had or the index is still being built."""

    def as_json(self) -> dict[str, Any]:
        lists = {key: list(value) for key, value in vars(self).items() if isinstance(value, tuple)}
        return vars(self) | lists | {"candidates": [dict(vars(candidate)) for candidate in self.candidates]}


@dataclass(frozen=True)
class Evidence:
    """Why a skill ranks where it does for a request."""

    words: tuple[str, ...]
    """The request's words that the skill shares, the most telling first."""
    passage: str
    """The part of the skill that is closest to the request."""
    signals: dict[str, float] = field(default_factory=dict)
    """What each signal adds to the score."""
    boundary: str = ""
    """The sentence of the description that steers this request away, if one does."""
