"""The shape of a request: the separate things that it asks for, and whether it leans on earlier turns."""

import math
import re
from collections.abc import Sequence

from skillcue.routing.words import is_unspaced, split_words, terms_of_word

MOST_PARTS = 128
_TURNS = 3
_TURN_CHARACTERS = 1000
_SHORT_FOLLOW_UP, _LONG_FOLLOW_UP = 2, 7  # In content words.

_MORE = (
    r"\b(?:also|and then|then|as well as|plus|after that|additionally|también|y luego|et puis|und dann|außerdem)\b"
    r"|另外|此外|然后|顺便|并且|同时|还有|接着|以及|[，,]\s*(?:再|并|还|也)"
)
_BREAK = re.compile(rf"(?<=[.!?;])\s+|[\n。！？；]+|{_MORE}|\band\b", re.IGNORECASE)
_STATEMENT = re.compile(r"\b(?:am|is|are|was|were|has|have|had|been)\b|^(?:I|we|my|our|the|it|this)\b", re.IGNORECASE)
_WISH = re.compile(r"\?|\b(?:want|need|like|please|help|what|how|which|where|when|who|can|could)\b", re.IGNORECASE)
_LEANS_BACK = re.compile(
    r"^\W*(?:and|but|or|now|also|then|ok|okay|yes|no|actually|(?:what|how) about|what if|y|et|und|e)\b"
    r"|\b(?:it|that|those|them|there|same|again|instead|too|another|one|ones)\b"
    r"|^\W*(?:那|再|还|换|改|继续|然后)|呢\W*$|[它那]|这个|一样|同样",
    re.IGNORECASE,
)
_PLEASANTRY = re.compile(
    r"(?:\W|\b(?:thanks?|you|thx|ok|okay|great|cool|nice|perfect|a lot|very much|hi|hello|hey|bye|goodbye)\b"
    r"|谢谢|多谢|好的|你好|再见|你|啦|了)*+",
    re.IGNORECASE,
)


def parts_of(request: str) -> list[str]:
    """The request's sentences and joined clauses, or none if it is just one. A long request gets longer parts."""
    pieces = [piece.strip() for piece in _BREAK.split(request) if _content_words(piece) >= 1]
    if len(pieces) < 2:
        return []
    ends = MOST_PARTS // 8  # What is asked usually comes before or after whatever was pasted.
    if len(pieces) > MOST_PARTS:
        middle = pieces[ends:-ends]
        step = math.ceil(len(middle) / (MOST_PARTS - 2 * ends))
        pieces[ends:-ends] = [". ".join(middle[start : start + step]) for start in range(0, len(middle), step)]
    return list(dict.fromkeys(pieces))


def asks_for_more(request: str) -> bool:
    """Whether a word such as "also" announces a further task."""
    return bool(re.search(_MORE, request, re.IGNORECASE))


def is_background(part: str) -> bool:
    """Whether the part only says how things stand, as "Checkout was down." does."""
    return bool(_STATEMENT.search(part)) and not _WISH.search(part)


def is_follow_up(request: str) -> bool:
    """Whether the request seems to need the turn before it, as "and tomorrow?" does."""
    size = _content_words(request[:_TURN_CHARACTERS])
    if size > _LONG_FOLLOW_UP or len(request) > _TURN_CHARACTERS or is_pleasantry(request):
        return False
    return size < _SHORT_FOLLOW_UP or bool(_LEANS_BACK.search(request))


def is_pleasantry(request: str) -> bool:
    return bool(_PLEASANTRY.fullmatch(request))


def with_context(request: str, history: Sequence[str]) -> str:
    """A follow-up after the turns that it leans on. Any other request stays as it is."""
    if not history or not is_follow_up(request) or not (turns := last_thread(history)):
        return request
    first, *later = (turn[:_TURN_CHARACTERS] for turn in turns)
    return " ".join([first, *[*later, request][-_TURNS + 1 :]])


def last_thread(history: Sequence[str]) -> list[str]:
    """The last request that stood alone, and the follow-ups to it."""
    turns = []
    for turn in reversed(history):
        if not is_pleasantry(turn):
            turns.append(turn)
            if not is_follow_up(turn[:_TURN_CHARACTERS]):
                break
    return turns[::-1]


def _content_words(text: str) -> float:
    return sum(len(word) / 2 if is_unspaced(word) else bool(terms_of_word(word)) for word in split_words(text))
