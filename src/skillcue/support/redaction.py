"""The one masker: which variables are secrets, the forms in which a secret gets written, and how they are hidden."""

import base64
import contextlib
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
SHORT = 8
"""A secret of at most this length, such as 2024 or postgres, can be ordinary text as well."""
_SHORTEST = 4
_SHORTEST_INSIDE_WORDS = 6
_MAX_FIELDS = 1000
_MAX_DEPTH = 6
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
# In a variable, unlike in prose, these too come before a credential: a URL's only login, and a line of INI or YAML.
_VARIABLE_SHAPES = [
    *_SHAPES,
    re.compile(r"(https?://)[\w-]{20,}(?=@)"),
    re.compile(rf"""(?i)({_FIELD}(?: = |: )["']?)[^\s"']+"""),
]
_URL_LOGIN = re.compile(r"://([^/\s:@]*):([^/\s]+)@")
_PLAIN_LOGIN = re.compile(r"[\w.@-]+:([^\s:/.-]+)")
_RANDOM = re.compile(r"(?<![a-z\d])(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16}", re.I | re.ASCII)
# Stricter than for variables, since a key file has a `token_uri` and a table has a `sort_key`.
_SECRET_FIELD = re.compile(
    r"(?:(?:api|access|account|private|secret)[-_]?key|token|secret|(?<![a-z])pass|passw(?:or)?d|passphrase|pwd"
    r"|auth|authorization|cookie)s?$",
    re.IGNORECASE,
)
_KEY_FIELD = re.compile(r"(?:key|api|webhook(?:_?url)?)s?$", re.IGNORECASE)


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


def secret_variables(variables: Mapping[str, str], *, guess: bool = True) -> dict[str, str]:
    """Those whose name or value looks like a credential. Hiding CITY=Copenhagen would spoil a skill's results.

    Without `guess`, a value does not count merely for looking random, as a commit's hash does.
    """
    found = {}
    for name, value in variables.items():
        suspect = _SECRET_NAME.search(name) or _credentials_in(value) or (guess and _SECRET_VALUE.search(value))
        if suspect and not _ORDINARY_NAME.search(name) and not (os.path.isabs(value) and os.path.exists(value)):
            found[name] = value
    return found


def ambient_secrets(variables: Mapping[str, str], *, guess: bool = True) -> dict[str, str]:
    """Of all a user's variables, the secrets that can be hidden in data: none that is a short word or number."""
    found = secret_variables(variables, guess=guess)
    numbers = {value for value in found.values() if value.isdigit() and len(value) <= SHORT}
    return {name: value for name, value in found.items() if value not in numbers and not _is_stand_in(value)}


def _is_stand_in(value: str) -> bool:
    """Whether a value is a short word, as in OPENAI_API_KEY=test. Hiding that would only spoil ordinary text."""
    return len(value) < _SHORTEST_INSIDE_WORDS and value.isascii() and value.isalpha()


def _is_ordinary(text: str) -> bool:
    """Whether a piece of a larger value is as likely to be data: a short word or number, or a file's path."""
    if len(text) <= SHORT:
        return len(text) < _SHORTEST_INSIDE_WORDS or text.isalpha() or text.isdigit()
    return os.path.isabs(text) and os.path.exists(text)


def text_fields(data: Any, name: str = "") -> list[tuple[str, str]]:
    """The strings in nested data, each with the nearest key above it. Of a large table, only the first."""

    def walk(item: Any, key: str, depth: int) -> Iterator[tuple[str, str]]:
        if isinstance(item, str):
            yield key, item
        elif isinstance(item, bytes):
            yield key, item.decode(errors="replace")
        elif depth < _MAX_DEPTH and isinstance(item, dict):
            for inner_key, inner in list(itertools.islice(item.items(), _MAX_FIELDS)):
                yield from walk(inner, str(inner_key), depth + 1)
        elif depth < _MAX_DEPTH and isinstance(item, list | tuple | set | frozenset):
            for inner in list(itertools.islice(item, _MAX_FIELDS)):
                yield from walk(inner, key, depth + 1)

    return list(itertools.islice(walk(data, name, 0), _MAX_FIELDS))


def secret_fields(data: Any, name: str = "") -> set[str]:
    """The strings in nested data that are named like a credential, and the credentials inside the others."""
    found = set()
    for key, text in text_fields(data, name):
        if _SECRET_FIELD.search(key) or (_KEY_FIELD.search(key) and _SECRET_VALUE.search(text)):
            found.add(text)
        found.update(match[0].removeprefix(match[1]) for shape in _VARIABLE_SHAPES for match in shape.finditer(text))
        for user, password in _URL_LOGIN.findall(text):
            found.add(unquote(password))
            if user not in ("", password):
                found.add(f"{user}:{password}")
            found.discard(user)  # As in shop_admin:shop_admin.
    return {text for text in found if not _is_ordinary(text)}


def _credentials_in(value: str) -> set[str]:
    """What is plainly a credential in a URL, a connection string or a JSON text."""
    urls = {url for url in value.split() if _URL_LOGIN.search(url)}  # Their passwords may be too short to hide alone.
    return secret_fields(_parse_json(value)) | urls


def _parts_of(secret: str) -> set[str]:
    """What a program may take out of a secret and print alone: a password, a field of JSON, one of several keys."""
    items = [item.strip() for _, text in text_fields(_parse_json(secret)) for item in text.split(",")]
    parts = {item for item in items if _RANDOM.search(item) and not re.search(r"[\s:]", item)}
    if login := _PLAIN_LOGIN.fullmatch(secret):
        parts.add(login[1])
    return _credentials_in(secret) | {part for part in parts if not _is_ordinary(part)}


def _parse_json(text: str) -> Any:
    """The object or list that a text holds, or else the text."""
    if text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text, strict=False)
    return text


def label_of(variable: str) -> str:
    return f"[hidden {variable}]"


def forms_of(value: str) -> set[bytes]:
    """Every way in which a secret, or a secret part of it, gets written."""
    return {form for text in {value, *_parts_of(value.strip())} for form in _written_forms(text)}


def _written_forms(value: str) -> set[bytes]:
    """A value as it is, and as JSON, Python, URLs, UTF-16 and Base64 write it. A plain one has no forms."""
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
    if len(value) > SHORT:  # Without its last byte, this is found in UTF-16 of either byte order.
        forms.add(value.encode("utf-16-le", "surrogatepass").removesuffix(b"\0"))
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
    items = [value]
    for item in items:  # It grows as it is read. Every result comes here, and recursion is slow.
        if isinstance(item, str):
            texts.append(item)
        elif type(item) is int:
            texts.append(str(item))
        elif isinstance(item, dict):
            items += item
            items += item.values()
        elif isinstance(item, (list, tuple)):
            items += item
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
