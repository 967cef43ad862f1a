"""Changes one value in a SKILL.md's frontmatter or in a manifest, and leaves every other character as it is.

Each function takes and returns a file's text with Unix line ends, for `support.editing.plan_edit`.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from skillcue.catalog.finding import UnreadableFileError
from skillcue.catalog.formats import frontmatter
from skillcue.catalog.formats.frontmatter import KEY
from skillcue.catalog.formats.manifest import read_manifest
from skillcue.catalog.formats.skill_file import read_skill
from skillcue.errors import UsageError

_CHANGED = "its description has changed since you began. Nothing was written; start again from the present one"
_BY_HAND = "its description cannot be changed as it is written. Edit it by hand"
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_YAML_COMMENT = re.compile(r"(?:^|\s+)#.*")
_JSON_DESCRIPTION = re.compile(r"""description["']?\s*:\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')""", re.DOTALL)


@dataclass(frozen=True)
class _ValueSpan:
    """Where a key's value lies in the text."""

    colon: int
    start: int
    end: int
    comments: str
    """Those between `start` and `end`, laid out to follow a value of one line."""


def with_description(text: str, path: str, old: str, new: str) -> str:
    """The text with another description, unless someone else has changed the `old` one in the meantime."""
    present = _read_description(text, path)
    if present == new:
        return text
    if present != old:
        raise UsageError(_CHANGED)
    attempts = _manifest_attempts(text, new) if _is_manifest(path) else _frontmatter_attempts(text, new)
    for attempt in attempts:
        if _reads_as(attempt, text, path, new):
            return attempt
    raise UsageError(_BY_HAND)


def with_longer_description(text: str, path: str, addition: str) -> str:
    """The text with words added to its description. Where they fit, the description keeps its quotes and its lines."""
    old = _read_description(text, path)
    if addition.strip() in old:
        return text
    if not _is_manifest(path) and (line := frontmatter.parse(text).lines.get("description")):
        end = _find_value(text, line).end
        for place in (end, end - 1):  # The second lies inside a closing quote.
            attempt = text[:place] + addition + text[place:]
            if _reads_as(attempt, text, path, old + addition):
                return attempt
    return with_description(text, path, old, old + addition)


def with_value(text: str, line: int, written: str) -> str:
    """The text with this YAML as the value of the frontmatter's key on a line. Its comments stay."""
    span = _find_value(text, line)
    separator = text[span.colon : span.start]
    if not re.fullmatch(r": +", separator):
        separator = ": "
    return text[: span.colon] + separator + written + span.comments + text[span.end :]


def key_lines(text: str, line: int) -> list[str]:
    """The line of a key in the frontmatter, and those that follow it up to the next key that is no deeper."""
    parts = frontmatter.split(text)
    closing = parts.head_line + (parts.head or "").count("\n")
    end = min((later for later in frontmatter.parse(text).lines.values() if later > line), default=closing)
    first, *others = text.split("\n")[line - 1 : end - 1]
    depth = len(indent_of(first).expandtabs(2))
    for number, other in enumerate(others):
        indent = indent_of(other)
        if len(indent.expandtabs(2)) <= depth and KEY.match(other, len(indent)):
            return [first, *others[:number]]
    return [first, *others]


def indent_of(line: str) -> str:
    return line.removesuffix(line.lstrip())


def quoted(value: str) -> str:
    """JSON's strings are YAML's too, and leave emoji as they are."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def _find_value(text: str, line: int) -> _ValueSpan:
    own = "\n".join(key_lines(text, line))
    key = KEY.match(own, len(indent_of(own)))
    if not key:
        raise UsageError(_BY_HAND)
    offset = sum(len(earlier) + 1 for earlier in text.split("\n")[: line - 1])
    colon = offset + len(re.split("[:：]", own)[0])
    raw = own[key.end() :]
    lines = _split_value_comments(raw, indent_of(own), line)
    last = max((number for number, (words, _) in enumerate(lines) if words.strip()), default=None)
    if last is None:  # There is no value, so the space after the colon belongs to any comment.
        return _ValueSpan(colon, colon + 1, colon + 1, "")
    start = offset + key.end()
    end = start + sum(len(words + comment) + 1 for words, comment in lines[:last]) + len(lines[last][0].rstrip())
    comments = ""
    for number, (words, comment) in enumerate(lines[:last]):
        if comment and number:
            comments += f"\n{indent_of(words + comment)}{comment.lstrip()}"
        elif comment:
            comments += comment if words else f" {comment}"
    return _ValueSpan(colon, start, end, comments)


def _split_value_comments(raw: str, indent: str, line: int) -> list[tuple[str, str]]:
    """Split each line of a value where the parser does. Within quotes or a block, a "#" is only text."""
    key = f"{indent}key: "
    mapping = frontmatter.compose(key + raw, line)
    node = mapping.value[0][1] if isinstance(mapping, yaml.MappingNode) else None
    is_block = isinstance(node, yaml.CollectionNode) and not node.flow_style
    if node is None or not (is_block or getattr(node, "style", None)):
        return frontmatter.split_comments(raw)
    start, end = (mark.index - len(key) for mark in (node.start_mark, node.end_mark))
    if is_block:
        end = start
    elif node.style in "|>":
        start = (raw + "\n").index("\n", start)  # The marker's line may have a comment.
    masked = raw[:start] + raw[start:end].replace("#", "x") + raw[end:]
    pairs = []
    for real, searched in zip(raw.split("\n"), masked.split("\n"), strict=True):
        cut = comment.start() if (comment := _YAML_COMMENT.search(searched)) else len(real)
        pairs.append((real[:cut], real[cut:]))
    return pairs


def _frontmatter_attempts(text: str, description: str) -> Iterator[str]:
    parts = frontmatter.split(text)
    line = frontmatter.parse(text).lines.get("description")
    if parts.head is None:
        return
    if line is None:
        line = parts.head_line + parts.head.count("\n")
        lines = text.split("\n")
        lines.insert(line - 1, "description:")
        text = "\n".join(lines)
    # Plain text reads best, but a lone word such as `no` or `null` is not text to every reader.
    if description[:1].isalpha() and "\n" not in description and not re.fullmatch(r"[A-Za-z]+", description):
        yield with_value(text, line, description)
    yield with_value(text, line, quoted(description))


def _manifest_attempts(text: str, description: str) -> Iterator[str]:
    """Parameters have descriptions too, so each one is tried. A value written with escapes keeps that style."""
    for match in _JSON_DESCRIPTION.finditer(text):
        written = json.dumps(description, ensure_ascii="\\u" in match[1])
        yield text[: match.start(1)] + written + text[match.end(1) :]


def _reads_as(attempt: str, original: str, path: str, description: str) -> bool:
    """Whether the attempt has this description, in strict YAML, with nothing else changed."""
    try:
        if _read_description(attempt, path) != description:
            return False
    except UsageError:
        return False
    if _is_manifest(path):
        return True
    before = frontmatter.parse(original)
    after = frontmatter.parse(attempt)
    mistakes = {repair.code for repair in after.repairs if repair.key == "description" and repair.certain}
    is_strict = mistakes <= {"key-case", "key-spacing", "duplicate-key"}  # These lie outside the value.
    others = [document.fields | {"description": ""} for document in (before, after)]
    return is_strict and others[0] == others[1] and before.body == after.body


def _read_description(text: str, path: str) -> str:
    try:
        read = read_manifest(path, text) if _is_manifest(path) else read_skill(path, text)
    except UnreadableFileError as error:
        raise UsageError(str(error)) from error
    if read is None:
        raise UsageError(_CHANGED)
    return read[0].description


def _is_manifest(path: str) -> bool:
    return path.lower().endswith(".json")
