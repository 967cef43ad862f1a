"""Reads a SKILL.md's frontmatter as people write it, and records each thing that a strict reader would trip on."""

import itertools
import re
import textwrap
from dataclasses import dataclass
from typing import Any

import yaml

from skillcue.catalog import limits
from skillcue.catalog.finding import UnreadableFileError
from skillcue.catalog.formats.keys import expand_indents
from skillcue.support.text import printable

PROSE_KEYS = ("description", "when_to_use")
FIX = "Fix: skillcue lint --fix"
_SKIPPED = f"but coding agents will skip this skill. {FIX}"
_RULE = r"[^\S\n]*(?:-{3,}|[—–]-?|—{2,3})[^\S\n]*"
_TITLE = r"#[^\n]*\n(?=\s*---\s*(?:name|description):)"
_OPENING = re.compile(rf"(?P<lead>(?:[\s\ufeff\u200b]|<!--.*?-->|`{{3,}}\w*\n|{_TITLE})*+){_RULE}\n", re.DOTALL)
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.|[—–]-?|—{2,3})[^\S\n]*$", re.MULTILINE)
_INDENTED_CLOSING = re.compile(rf"^{_RULE}$", re.MULTILINE)
KEY = re.compile(r"""["']?([A-Za-z_][\w.-]*)["']?[^\S\n]*[:：](?!//)[^\S\n]*""")
_HASH = re.compile(r"(?:^|\s+)#")
_MARKER = re.compile(r"\s*(?:TODO|FIXME|NOTE|XXX|HACK)\b")
# A sentence that stops at one of these words goes on after the "#", as in "the # of rows".
_UNFINISHED = re.compile(r"\b(?:a|an|the|with|by|of|or|and)$")


@dataclass(frozen=True)
class Repair:
    """One mistake that the parser repaired. `key` is the top-level key that holds it, if any."""

    key: str | None
    line: int
    code: str
    message: str
    certain: bool = True
    """False where the author may have meant something else, so that the repair must not be written to the file."""


@dataclass(frozen=True)
class Document:
    """A SKILL.md in parts. Scalars stay text, and lines count from 1."""

    fields: dict[str, Any]
    lines: dict[str, int]
    """The line on which each top-level key stands."""
    body: str
    body_line: int
    repairs: tuple[Repair, ...]


@dataclass(frozen=True)
class Parts:
    """A file cut at its --- lines. `lead` is whatever stands before the first."""

    lead: str
    head: str | None
    head_line: int
    body: str
    body_line: int


def parse(text: str) -> Document:
    """Parse text with Unix line ends. An unclosed frontmatter, or one past a limit, is an UnreadableFileError."""
    parts = split(text)
    reader = _FrontmatterParser()
    if parts.lead:
        message = f"something stands before the opening ---. It was ignored, but coding agents may not. {FIX}"
        reader.repairs.append(Repair(None, 1, "text-before-frontmatter", message))
    fields = {} if parts.head is None else reader.read(printable(parts.head), parts.head_line)
    return Document(fields, reader.lines, parts.body, parts.body_line, tuple(reader.repairs))


def split(text: str) -> Parts:
    opening = _OPENING.match(text)
    if not opening:
        return Parts("", None, 1, text, 1)
    start = opening.end()
    head_line = text.count("\n", 0, start) + 1
    end = start + limits.FRONTMATTER_CHARACTERS
    indented = text[start : start + 1] in (" ", "\t")
    closing = None if indented else _CLOSING.search(text, start, end)
    if not closing:
        closing = _INDENTED_CLOSING.search(text, start, end)
    if not closing:
        within = f" within the limit of {limits.FRONTMATTER_CHARACTERS:,} characters" if len(text) > end else ""
        message = f"the frontmatter is never closed{within}. End it with a line that holds only ---"
        raise UnreadableFileError("frontmatter-unclosed", message, head_line - 1)
    body = text[closing.end() :].lstrip("\n")
    body_line = text.count("\n", 0, len(text) - len(body)) + 1
    if fence := re.search("`{3,}", opening["lead"]):
        body = body.rstrip().removesuffix(fence[0]).removeprefix(fence[0] + "\n")
    head = text[start : closing.start()]
    return Parts(opening["lead"], textwrap.dedent(head) if indented else head, head_line, body, body_line)


class _FrontmatterParser:
    """Tries the frontmatter as YAML. Where that fails, it reads key by key, so a mistake costs only its own key."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.repairs: list[Repair] = []
        self._builder = limits.YamlBuilder(limits.VALUES)

    def read(self, head: str, first_line: int) -> dict[str, Any]:
        brackets = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", head))
        if max(itertools.accumulate(brackets), default=0) > limits.NESTING:
            raise limits.too_deep_error(first_line)
        node = compose(head, first_line)
        if isinstance(node, yaml.MappingNode) and not _hides_key(node):
            found = [self._read_pair(head, first_line, key, value) for key, value in node.value]
        else:
            found = [self._repair_key(chunk, first_line + offset, 0) for offset, chunk in _split_at_keys(head)]
        fields: dict[str, Any] = {}
        for written, line, value in found:
            key = self._normalize_key(written, line)
            if key in fields:
                self._report(key, line, "duplicate-key", f"`{key}` is given twice, and the last was read. Keep one.")
            fields[key] = value
            self.lines[key] = line
        return fields

    def _read_pair(self, source: str, first_line: int, key: yaml.Node, node: yaml.Node) -> tuple[str, int, Any]:
        """A key of valid YAML: its name, its line and its value. A description is read as its author saw it."""
        name = str(key.value)
        line = first_line + key.start_mark.line
        value = self._builder.build(node, line)
        if name.lower() not in PROSE_KEYS:
            return name, line, value
        after_colon = source[source.index(":", key.end_mark.index) + 1 :]
        raw = re.split(r"\n(?=[^\s#-])", after_colon, maxsplit=1)[0]  # Up to the next key.
        if isinstance(node, yaml.CollectionNode):
            self._report(
                name, line, "not-text", f"the {name} is a YAML list or mapping. It was read as text, {_SKIPPED}"
            )
            is_text_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
            value = " ".join(value) if is_text_list and not node.flow_style else _as_text(raw)
        elif isinstance(node, yaml.ScalarNode) and not node.style:
            self._check_comments(name, line, raw)
            as_typed = _as_text(raw)
            if as_typed.startswith(("!", "#")) or " #" in as_typed:
                cause = f'the {name} holds "#" or a leading "!" outside quotes.'
                effect = "It was read whole, but coding agents will lose part of it."
                self._report(name, line, "unquoted-hash", f"{cause} {effect} {FIX}")
                value = as_typed
        return name, line, value

    def _repair_key(self, chunk: str, line: int, depth: int) -> tuple[str, int, Any]:
        """Like `_read_pair`, for one key's lines of invalid YAML. It tries them respaced, then nested, then as text."""
        match = KEY.match(chunk)
        assert match, "a chunk starts with its key"
        name = match[1]
        rest = expand_indents(chunk[match.end() :])
        respaced = f"{name}:{rest}" if rest.startswith("\n") else f"{name}: {rest}"
        node = compose(respaced, line)
        if isinstance(node, yaml.MappingNode) and len(node.value) == 1:
            if respaced.split() != chunk.split() or compose(chunk, line) is None or not match[0].isascii():
                cause = f"`{name}` needs a plain colon and a space after it, and spaces for its indents."
                self._report(name, line, "key-spacing", f"{cause} It was read so, {_SKIPPED}")
            return self._read_pair(respaced, line, *node.value[0])
        nested = _split_at_keys(textwrap.dedent(rest[1:])) if rest.startswith("\n") and name not in PROSE_KEYS else []
        if nested and depth < limits.NESTING:
            inner = [self._repair_key(part, line + 1 + offset, depth + 1) for offset, part in nested]
            return name, line, {key: value for key, _, value in inner}
        self._check_comments(name, line, rest)
        text = _as_text(rest)
        cause = 'holds ": " outside quotes' if ": " in text and rest[:1] not in "\"'" else "is not valid YAML"
        self._report(name, line, "invalid-yaml", f"the {name} {cause}. It was read as text, {_SKIPPED}")
        return name, line, text

    def _check_comments(self, name: str, line: int, raw: str) -> None:
        """A comment that starts in mid-sentence may have been meant as the rest of that sentence."""
        for words, comment in split_comments(raw):
            if words[-1:].isalnum() and re.match(r" # \w", comment) and not _MARKER.match(comment, 2):
                message = f'the {name} ends before "{comment.strip()}", which is a YAML comment. If those words belong '
                advice = "to it, put it all in quotes; if not, put two spaces before the #."
                self.repairs.append(Repair(name, line, "unquoted-hash", message + advice, certain=False))

    def _normalize_key(self, key: str, line: int) -> str:
        if key.lower() not in ("name", "description") or key.islower():
            return key
        self._report(key.lower(), line, "key-case", f"`{key}` was read as `{key.lower()}`, {_SKIPPED}")
        return key.lower()

    def _report(self, key: str, line: int, code: str, message: str) -> None:
        self.repairs.append(Repair(key, line, code, message))


def compose(source: str, line: int) -> yaml.Node | None:
    """The YAML's nodes, which know their positions, or None if it is not valid."""
    try:
        node: yaml.Node | None = yaml.compose(source, yaml.CBaseLoader)
    except (yaml.YAMLError, UnicodeError):
        return None
    except RecursionError:
        raise limits.too_deep_error(line) from None
    return node


def _hides_key(node: yaml.MappingNode) -> bool:
    """Whether YAML took prose for a key, as in `description：Load when: x` or a wrapped line with a colon in it."""
    return any(not isinstance(key.value, str) or " " in key.value or "：" in key.value for key, _ in node.value)


def _split_at_keys(head: str) -> list[tuple[int, str]]:
    """Each key at the left margin with the lines that follow it, and the offset of its line."""
    chunks: list[tuple[int, list[str]]] = []
    for offset, line in enumerate(head.split("\n")):
        if KEY.match(line):
            chunks.append((offset, [line]))
        elif chunks:
            chunks[-1][1].append(line)
    return [(offset, "\n".join(lines)) for offset, lines in chunks]


def split_comments(raw: str) -> list[tuple[str, str]]:
    """Each line of an unquoted or invalid value as its words and its comment, which has the space before the "#"."""
    quote = raw.lstrip()[:1]
    pairs = []
    for number, line in enumerate(raw.split("\n")):
        in_quotes = line.rfind(quote) if quote in ("'", '"') and raw.rstrip().endswith(quote) else -1
        hashes = (match for match in _HASH.finditer(line) if match.start() > in_quotes)
        cut = next((match.start() for match in hashes if _starts_comment(match, is_first=not number)), len(line))
        pairs.append((line[:cut], line[cut:]))
    return pairs


def _starts_comment(match: re.Match[str], *, is_first: bool) -> bool:
    """To YAML each " #" starts a comment, but people also write "issue #12", "#general" and "the # of rows"."""
    before = match.string[: match.start()]
    after = match.string[match.end() :]
    at_margin = match.end() == 1 and not is_first
    set_apart = bool(before) and match[0] != " #"
    if at_margin or set_apart or _MARKER.match(after):
        return True
    goes_on = _UNFINISHED.search(before) or (before[-1:].isalnum() and re.match(r" (?:of|\d+)(?:\s|[.,]|$)", after))
    return not after[:1].strip() and not goes_on


def _as_text(raw: str) -> str:
    """A value as its author saw it: lines joined, without comments, a block marker or enclosing quotes."""
    first, *others = (words.strip() for words, _ in split_comments(raw))
    text = " ".join(filter(None, [re.sub(r"^[>|][+-]?$", "", first), *others]))
    if len(text) > 1 and text[0] in "\"'" and (text[-1] == text[0] or text.count(text[0]) == 1):
        return text[1:].removesuffix(text[0])
    return text
