"""A request, a case or a boundary, in the three forms that the index compares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillcue.routing.encoders.encoder import Encoder
from skillcue.routing.encoders.model import Vectors
from skillcue.routing.encoders.vectors import kept_meanings, rounded
from skillcue.routing.index.terms import TermCounts, request_bag

_REMEMBERED = 10_000


@dataclass(frozen=True)
class Query:
    meaning: Vectors
    topic: Vectors
    bag: TermCounts
    translated: bool


_recent: dict[tuple[str, str], Query] = {}


def read(text: str, encoder: Encoder, meaning: Vectors | None = None) -> Query:
    """Read one text, and keep nothing of it. With its `meaning` given, no model runs."""
    gloss = encoder.gloss(text)
    meaning = rounded(encoder.meanings([text]))[0] if meaning is None else meaning
    return Query(meaning, encoder.topic(text, gloss), request_bag(text, gloss), bool(gloss))


def read_all(texts: Sequence[str], encoder: Encoder, cache: Path, advance: Callable[[int, int], None]) -> list[Query]:
    """Read texts that will come again, as cases do in each fold of an evaluation."""
    known = {text: reading for text in texts if (reading := _recent.get((encoder.name, text)))}
    new = [text for text in dict.fromkeys(texts) if text not in known]
    if len(_recent) + len(new) > _REMEMBERED:
        _recent.clear()
    for text, meaning in zip(new, kept_meanings(encoder, new, cache, advance), strict=True):
        known[text] = _recent[encoder.name, text] = read(text, encoder, meaning)
    return [known[text] for text in texts]
