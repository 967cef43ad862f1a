"""The one tokenizer for matching by words."""

import functools
import re
import unicodedata

import Stemmer

from skillcue.support.text import CJK

_UNSPACED = f"{CJK}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # With Thai, Lao, Burmese and Khmer.
_MARKS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0981-\u0df3"  # `\w` leaves out vowel signs.
_RUN = "{1,64}"  # Words are cached, so none may be as long as a pasted blob.
_WORD = re.compile(f"[{_UNSPACED}]{_RUN}|(?:[^\\W_{_UNSPACED}]|[{_MARKS}]){_RUN}[+#]{{0,2}}")
_PLAIN_WORD = re.compile(f"[A-Za-z0-9]{_RUN}[+#]{{0,2}}")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_PART = re.compile("[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_LONGEST_WORD = 40
_STOP_WORDS = frozenset(
    "a about also am an and any are as at be been being but by can could did do does for from had has have he her "  # noqa: SIM905
    "him his how i if in into is it its just ll m me my of on or our please re s she should so some such t than that "
    "the their them then there these they this those to us ve was we were what when where which who why will with "
    "would you your".split()
)
_stemmer = Stemmer.Stemmer("english", 0)


def terms(text: str) -> list[str]:
    """The text's terms, in order: stems without stop words, and single and paired characters of unspaced scripts."""
    return [term for word in split_words(text) for term in terms_of_word(word)]


def split_words(text: str) -> list[str]:
    """The text's words as they are written. A run of an unspaced script counts as one."""
    return _PLAIN_WORD.findall(text) if text.isascii() else _WORD.findall(unicodedata.normalize("NFKC", text))


def is_unspaced(word: str) -> bool:
    """Whether the word is a run of a script that puts no spaces between its words."""
    return bool(_IS_UNSPACED.match(word))


@functools.lru_cache(maxsize=1 << 15)
def terms_of_word(word: str) -> tuple[str, ...]:
    """A word's terms. `getWeather` gives itself and each of its parts."""
    if is_unspaced(word):
        return (*word, *(word[start : start + 2] for start in range(len(word) - 1)))
    if len(word) > _LONGEST_WORD:
        return ()
    if not word.isascii():
        word = _ACCENT.sub("", unicodedata.normalize("NFD", word))
    if word[-1:] == "s" and word[:-1].isupper() and len(word) > 2:
        word = word[:-1]  # The stemmer leaves the plural of `PDF` as it is.
    parts = _PART.findall(word) if word.isascii() else []
    forms = [word.casefold(), *(part.lower() for part in parts if len(parts) > 1 and len(part) > 1)]
    return tuple(_stemmer.stemWord(form) for form in forms if form and form not in _STOP_WORDS)
