"""Turns a case file's JSON, JSON Lines or YAML into plain values, as people type it."""

import json
import re
from typing import TYPE_CHECKING, Any

from skillcue.catalog import limits
from skillcue.catalog.finding import Finding, UnreadableFileError
from skillcue.catalog.json_file import parse_json

if TYPE_CHECKING:
    import yaml

MOST_VALUES = 2_000_000  # in one file, once aliases are expanded
_DEEP = re.compile(rf"(?:[\[{{]\s*){{{limits.NESTING}}}")
_FENCE = re.compile(r"(?m)^```\w* *$")
_REST_AFTER_HASH = re.compile(r"[^\S\n]+#[^\s#].*")
_COLON_IN_VALUE = re.compile(r"""(?m)^( *(?:- +)?\w+: +)([^\s"'\[{|>&#][^\n]*?:(?: [^\n]*)?|[`@%*][^\n]*)$""")
_STRUCTURED = re.compile(r"\A\s*(?:\{|\[\s*[{\"])|^[ -]*(?:cases|request|prompt):", re.MULTILINE)
_LOOSE_KEY = re.compile(
    r"(?m)^( *(?:- +)?(?:cases|request|prompt|history|expect|forbid|none|acceptable|reads|files|answer|rubric))"
    r"(?:： *|:(?=\S))"
)


class Located(dict[str, Any]):
    """A YAML mapping that knows its line."""

    line = 1


def tidied(text: str) -> str:
    """The text without what pasting it from a chat or a web page adds. The lines stay, so that their numbers hold."""
    text = text.replace("\xa0", " ").rstrip("\x1a")
    return _FENCE.sub("", text) if text.lstrip().startswith("```") else text


def parse_values(path: str, text: str) -> tuple[Any, list[Finding]]:
    """The file's value, or None if it is empty. YAML scalars stay text, so `1.10` and `no` are kept as typed."""
    if not text.strip():
        return None, []
    if path.lower().endswith(".txt") and not _STRUCTURED.search(text):
        requests = [re.sub(r"^(?:[-*•]|\d+[.)]) +", "", line.strip()) for line in text.split("\n")]
        return [request for request in requests if request and not request.startswith("#")], []
    if path.lower().endswith(".jsonl") and not text.lstrip().startswith("["):
        lines = enumerate(map(str.strip, text.split("\n")), 1)
        return [_json_line(path, line, number) for number, line in lines if line and line[0] not in "#/"], []
    if path.lower().endswith((".json", ".jsonl")):
        return parse_json(path, text)
    return _parse_yaml(text), []


def _json_line(path: str, line: str, number: int) -> Any:
    try:
        return parse_json(path, line)[0]
    except UnreadableFileError as error:
        raise UnreadableFileError(error.code, str(error), number) from error


def _parse_yaml(text: str) -> Any:
    import yaml

    text = _LOOSE_KEY.sub(r"\1: ", text)  # Without its space, a key would be valid YAML: a part of the request.
    try:
        if _DEEP.search(text):
            raise RecursionError
        try:
            return _Builder(text).build()
        except yaml.YAMLError:
            return _Builder(_mended(text)).build()
    except RecursionError:
        raise UnreadableFileError(
            "too-deep", f"it nests past the limit of {limits.NESTING} levels. Flatten it."
        ) from None
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it holds a control character")
        message = f"it is not valid YAML: {problem}. Check the indents, and put quotes around text with `: ` in it."
        raise UnreadableFileError("invalid-yaml", message, mark.line + 1 if mark else 1) from error


def _mended(text: str) -> str:
    """The text with spaces for indents, and quotes around values that hold a colon."""
    text = re.sub(r"(?m)^[^\S\n]+", lambda indent: " " * len(indent[0].expandtabs(2)), text)
    return _COLON_IN_VALUE.sub(lambda match: match[1] + json.dumps(match[2].rstrip(), ensure_ascii=False), text)


class _Builder:
    def __init__(self, text: str) -> None:
        self._text, self._values = text, 0

    def build(self) -> Any:
        import yaml

        documents = [self._value(node, 0) for node in yaml.compose_all(self._text, yaml.CBaseLoader)]
        documents = [document for document in documents if document is not None]
        if len(documents) > 1:
            return [item for part in documents for item in (part if isinstance(part, list) else [part])]
        return documents[0] if documents else None

    def _value(self, node: "yaml.Node", depth: int) -> Any:
        self._values += 1
        if self._values > MOST_VALUES:
            raise UnreadableFileError("too-many-values", f"it expands past {MOST_VALUES:,} values. Remove its aliases.")
        if depth > limits.NESTING:
            raise RecursionError
        if isinstance(node.value, str):
            return self._scalar(node)
        if node.tag.endswith(":seq"):
            return [self._value(item, depth + 1) for item in node.value]
        return self._mapping(node, depth)

    def _scalar(self, node: "yaml.Node") -> str | None:
        if getattr(node, "style", None):
            return str(node.value)
        if node.value in ("", "~", "null", "Null", "NULL"):
            return None
        rest = _REST_AFTER_HASH.match(self._text, node.end_mark.index)  # "Fix issue #12" holds no comment.
        return str(node.value) + (rest[0].rstrip() if rest and " " in node.value else "")

    def _mapping(self, node: "yaml.Node", depth: int) -> Located:
        mapping, merged = Located(), {}
        mapping.line = node.start_mark.line + 1
        for pair in node.value:
            if not isinstance(pair, tuple) or not isinstance(pair[0].value, str):
                raise UnreadableFileError(
                    "invalid-yaml", "a key is not plain text. Put quotes around it.", mapping.line
                )
            key, value = pair[0].value, self._value(pair[1], depth + 1)
            if key in mapping:
                message = f"`{key}` is given twice. Keep one, or start a new case with a dash."
                raise UnreadableFileError("duplicate-key", message, pair[0].start_mark.line + 1)
            if key == "<<" and isinstance(value, dict):
                merged = value
            else:
                mapping[key] = value
        mapping.update(merged | mapping)
        return mapping
