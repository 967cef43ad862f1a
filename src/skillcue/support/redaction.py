"""The one masker: which variables are secrets, the forms in which a secret gets written, and how they are hidden."""

import base64
import contextlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "***"
SHORT = 8
"""A secret of at most this length, such as 2024 or postgres, can be ordinary text as well."""
_SHORTEST = 4
_SHORTEST_INSIDE_WORDS = 6
_SWITCHES = frozenset({"true", "false", "none", "null", "basic", "bearer"})

_SECRET_NAME = re.compile(
    r"KEY(?!BOARD|MAP|WORD)|TOKEN(?!IZER)|SECRET|PASS(?!ENGER|PORT)|_PWD|(?:^|_)PIN$|AUTH(?!OR(?!IZ))|CRED(?!IT)"
    r"|COOKIE|DSN|WEBHOOK|SIGNATURE|APPID|(?<!XDG_)(?<!DESKTOP_)(?<!GDM)SESSION",
    re.IGNORECASE,
)
_ORDINARY_NAME = re.compile(r"MAX_\w*TOKENS|(?:^|_)(?:MODEL?|TYPE|METHOD|VERSION|SHA|TTL|TIMEOUT)$", re.IGNORECASE)
# A URL with a login, a connection string, or a long run of letters and digits.
_SECRET_VALUE = re.compile(r"://[^/\s]+@|password=|(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[a-z])[\w-]{16}", re.I | re.ASCII)

_FIELD = r"(?:key|token|secret|(?<=_)pass|passw(?:or)?d|pwd|credentials?|signature|appid)"
_NOT_MASKED = r"(?!\[hidden )"
# The first group of each is the text before the credential, which stays.
_SHAPES = [
    re.compile(rf"(://[^/\s:@]{{0,200}}:){_NOT_MASKED}[^/\s]{{1,200}}(?=@)"),
    re.compile(r"(?i)(\b(?:bearer|basic) )(?=[a-z]*[\d._~+/=-])[\w.~+/=-]{8,}"),
    re.compile(rf"""(?i)({_FIELD}=["']?){_NOT_MASKED}[^\s&"',;)]+"""),
    re.compile(rf"""(?i)({_FIELD}["']: ?["']){_NOT_MASKED}[^"'\n]+"""),
    re.compile(r"()\b(?:(?:sk|pplx|xox[a-z]|glpat)-|gh[a-z]_|github_pat_|[sr]k_live_|hf_|AKIA|AIza)[\w-]{12,}"),
    re.compile(r"()\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+"),
    re.compile(r"(hooks\.slack\.com/[a-z]+/|discord(?:app)?\.com/api/webhooks/)[\w/-]+"),
    re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\w\s+/=\\]+"),
]


class Masker:
    """Replaces known values with labels. It may be read from several threads while one adds to it."""

    def __init__(self) -> None:
        self.labels: dict[bytes, str] = {}
        """What stands for each form of each value."""

    def add(self, value: str, label: str = MASK) -> None:
        self.labels = self.labels | dict.fromkeys(forms_of(value), label)

    def add_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            self.add(value, label_of(name))

    def find(self, data: bytes) -> list[bytes]:
        """The forms that the data holds, the longest first."""
        found = [form for form in self.labels if form in data and re.search(_pattern_of(form), data)]
        return sorted(found, key=len, reverse=True)

    def mask_bytes(self, data: bytes, shortest: int = 0) -> bytes:
        patterns = [_pattern_of(form) for form in self.find(data) if len(form) >= shortest]
        if not patterns:
            return data
        return re.sub(b"|".join(patterns), lambda match: to_bytes(self.labels[match[0]]), data)

    def mask(self, text: str, shortest: int = 0) -> str:
        return self.mask_bytes(to_bytes(text), shortest).decode(errors="surrogatepass")

    def note_on(self, masked: str) -> str:
        """What a model must know of a masked text in which a label may have replaced ordinary data. Often empty."""
        labels = {label for form, label in self.labels.items() if len(form) <= SHORT and label in masked}
        if not labels:
            return ""
        cause = f"{' and '.join(sorted(labels))} replaced a short secret here, and any ordinary text that equals it"
        return f"{cause}. No file was changed. Commands see the real text, so compute and edit with them."


def mask_secrets(text: str, variables: Mapping[str, str] = os.environ, *, values: Iterable[str | None] = ()) -> str:
    """Hide the variables that look secret, the given `values`, and whatever is shaped like a credential.

    This is for errors and notes, which quote URLs, headers and settings. Mask a text before shortening it.
    """
    return secret_masking(variables, values)(text)


def secret_masking(variables: Mapping[str, str], values: Iterable[str | None] = ()) -> Callable[[str], str]:
    """`mask_secrets`, prepared once for many texts."""
    masker = Masker()
    for value in [*secret_variables(variables).values(), *values]:
        if value and not _is_stand_in(value):
            masker.add(value)

    def mask(text: str) -> str:
        text = masker.mask(text)
        for shape in _SHAPES:
            text = shape.sub(rf"\1{MASK}", text)
        return text

    return mask


def secret_variables(variables: Mapping[str, str], *, by_name_only: bool = False) -> dict[str, str]:
    """Those whose name or value looks like a credential. Hiding CITY=Copenhagen would spoil a skill's results."""
    found = {}
    for name, value in variables.items():
        suspect = _SECRET_NAME.search(name) or (not by_name_only and _SECRET_VALUE.search(value))
        if suspect and not _ORDINARY_NAME.search(name) and not (os.path.isabs(value) and os.path.exists(value)):
            found[name] = value
    return found


def ambient_secrets(variables: Mapping[str, str], *, by_name_only: bool = False) -> dict[str, str]:
    """Of all a user's variables, the secrets that can be hidden in data: none that is a short word or number."""
    found = secret_variables(variables, by_name_only=by_name_only)
    numbers = {value for value in found.values() if value.isdigit() and len(value) <= SHORT}
    return {name: value for name, value in found.items() if value not in numbers and not _is_stand_in(value)}


def _is_stand_in(value: str) -> bool:
    """Whether a value is a short word, as in OPENAI_API_KEY=test. Hiding that would only spoil ordinary text."""
    return len(value) < _SHORTEST_INSIDE_WORDS and value.isascii() and value.isalpha()


def label_of(variable: str) -> str:
    return f"[hidden {variable}]"


def forms_of(value: str) -> set[bytes]:
    """A value as it is, and as JSON, Python, URLs and Base64 write it. One that is too plain to hide has none."""
    value = value.strip()
    if len(value) < _SHORTEST or value.lower() in _SWITCHES:
        return set()
    raw = to_bytes(value)
    quoted = [json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value)]
    texts = [text[1:-1] for text in quoted] + [quote(raw), quote(raw, safe=""), quote_plus(raw)]
    texts += [line.strip() for line in value.splitlines() if _SECRET_VALUE.search(line)]  # As `head` cuts a key file.
    forms = {raw, *map(to_bytes, texts)}
    with contextlib.suppress(UnicodeError):
        forms.add(os.fsencode(value))
    if len(raw) >= _SHORTEST_INSIDE_WORDS:
        # Base64 works in threes. The characters at either end also depend on the neighbouring bytes, so they are left.
        for offset, first in enumerate((0, 2, 3)):
            forms.add(base64.b64encode(bytes(offset) + raw)[first : (offset + len(raw)) * 4 // 3])
    return forms


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """JSON data with its strings and keys changed. A number becomes a string if its digits are changed."""
    if isinstance(value, dict):
        return {map_texts(key, change): map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(item, change) for item in value]
    if isinstance(value, str):
        return change(value)
    if type(value) is int and (changed := change(str(value))) != str(value):
        return changed
    return value


def texts_of(value: Any) -> str:
    """All that `map_texts` would change in JSON data, as one text."""
    texts: list[str] = []
    map_texts(value, texts.append)
    return "\n".join(texts)


def to_bytes(text: str) -> bytes:
    """UTF-8, also for half of a surrogate pair."""
    return text.encode(errors="surrogatepass")


def _pattern_of(form: bytes) -> bytes:
    """A very short value counts only where it stands alone: 2024 is not in 120245, nor `test` in `latest`."""
    if len(form) >= _SHORTEST_INSIDE_WORDS:
        return re.escape(form)
    alike = b"[0-9]" if form.isdigit() else b"[A-Za-z]"
    # The literal comes first, which lets the search skip ahead to it.
    return b"%s(?<!%s%s)(?!%s)" % (re.escape(form), alike, re.escape(form), alike)
