"""Text as every package needs it: decoded, counted in tokens, shortened and made safe to print."""

import json
import math
import re
from collections.abc import Iterable, Sequence

from skillcue.errors import UsageError

CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff"
"""Character ranges of kana, Han and Hangul, for use inside a regular expression's brackets."""

# Characters per token. On public skills' descriptions and schemas, in English and Chinese, these give from 1.0 to 1.35
# times the counts of the cl100k and o200k tokenizers: the estimate leans high, so that a budget holds.
_ASCII_PER_TOKEN = 3.7
_OTHER_PER_TOKEN = 0.9
_ASCII_RUN = re.compile(rb"[\x01-\x7f]{14,}")
_BLANKED = bytes.maketrans(bytes(range(32)), b" " * 32)  # In so short a sample, one bell would count as binary.
# Unicode, and what Windows saves as "ANSI". Of its Latin code pages only the Western one is here: among several,
# chardet takes a lone "naïve" for Czech.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp874", "gb18030", "big5", "cp932", "cp949"),
)
_CONTROL = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def encoding_of(data: bytes) -> str:
    """The encoding of a file's bytes. Binary data is a UsageError."""
    import chardet

    # ASCII says nothing of the encoding, and pages of it outvote a Chinese description. Cuts are even, for UTF-16.
    telling = _ASCII_RUN.sub(lambda run: (run[0][: 6 + len(run[0]) % 2] + run[0][-6:]).translate(_BLANKED), data)
    encoding = chardet.detect(telling, max_bytes=len(telling) or 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise UsageError("it holds binary data, not text")
    return encoding


def decode(data: bytes) -> str:
    """Turn a file's bytes into text, with its line ends as they are."""
    return data.decode(encoding_of(data), errors="replace")


def unix_lines(text: str) -> str:
    """The text with every line ending in a line feed alone."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def estimate_tokens(text: str) -> int:
    """Estimate a text's tokens. Chinese and other non-ASCII characters count far more than ASCII ones."""
    plain = len(text) if text.isascii() else len(text.encode("ascii", "ignore"))
    return math.ceil(plain / _ASCII_PER_TOKEN + (len(text) - plain) / _OTHER_PER_TOKEN)


def fitting_length(text: str, tokens: int) -> int:
    """How many of the text's first characters fit in so many tokens."""
    low = 0
    high = min(len(text), math.ceil(max(tokens, 0) * _ASCII_PER_TOKEN))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if estimate_tokens(text[:middle]) <= tokens else (low, middle - 1)
    return low


def shorten(text: str, tokens: int) -> str:
    """The text if it fits in so many tokens, else its start and an ellipsis."""
    return text if estimate_tokens(text) <= tokens else text[: fitting_length(text, tokens - 1)].rstrip() + "…"


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that a word may be a misspelling of."""
    import difflib

    return next(iter(difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=cutoff)), None)


def printable(text: str) -> str:
    """The text without the colour codes and control characters that could drive a terminal."""
    return _CONTROL.sub("", text)


def one_line(text: str) -> str:
    """The printable text with each run of white space as one space."""
    return printable(" ".join(text.split()))


def well_formed(text: str) -> str:
    """The text as UTF-8 can hold it: the halves of a surrogate pair are joined, and a lone one becomes U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def compact_json(value: object) -> str:
    """JSON for a model: no spaces, and no escapes for Chinese, since both cost tokens."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def join_names(names: Sequence[str], limit: int) -> str:
    """The first so many names, and a count of the rest."""
    shown = ", ".join(names[:limit])
    return f"{shown} and {len(names) - limit:,} more" if len(names) > limit else shown
