"""Turns a case file into plain values: YAML, JSON, JSON Lines, text or a table, as people type and save them."""

import json
import re
from typing import TYPE_CHECKING, Any

from skillcue.catalog import limits
from skillcue.catalog.finding import Finding, UnreadableFileError
from skillcue.catalog.formats.keys import expand_indents, parse_json

if TYPE_CHECKING:
    import yaml

import csv
import io
import itertools
from collections.abc import Iterator

from skillcue.catalog.cases.files import TABLE_SUFFIXES
from skillcue.catalog.cases.formats import CASE_KEYS, EXPECTATION_KEYS, REQUEST_KEYS, normalize_key
from skillcue.catalog.formats.keys import match_key

_MAX_TITLE_ROWS = 20
_DEEP = re.compile(rf"(?:[\[{{]\s*){{{limits.NESTING}}}")
_FENCE = re.compile(r"(?m)^```\w* *$")
_REST_AFTER_HASH = re.compile(r"[^\S\n]+#[^\s#].*")
_COLON_IN_VALUE = re.compile(r"""(?m)^( *(?:- +)?\w+: +)([^\s"'\[{|>&#][^\n]*?:(?: [^\n]*)?|[`@%*][^\n]*)$""")
_STRUCTURED = re.compile(r"\A\s*(?:\{|\[\s*[{\"])|^[ -]*(?:cases|request|prompt):", re.MULTILINE)
_LOOSE_KEY = re.compile(
    r"(?m)^( *(?:- +)?(?:cases|request|prompt|history|expect|forbid|none|acceptable|reads|files|answer|rubric))"
    r"(?:： *|:(?=\S))"
)


class LocatedMapping(dict[str, Any]):
    """A YAML mapping or a row of a table that knows its line."""

    line = 1


def clean_pasted(text: str) -> str:
    """The text without what pasting it from a chat or a web page adds. The lines stay, so that their numbers hold."""
    text = text.replace("\xa0", " ").rstrip("\x1a")
    return _FENCE.sub("", text) if text.lstrip().startswith("```") else text


def parse_values(path: str, text: str) -> tuple[Any, list[Finding]]:
    """The file's value, or None if it is empty."""
    if not text.strip():
        return None, []
    if path.lower().endswith(".txt") and not _STRUCTURED.search(text):
        requests = [re.sub(r"^(?:[-*•]|\d+[.)]) +", "", line.strip()) for line in text.split("\n")]
        return [request for request in requests if request and not request.startswith("#")], []
    if path.lower().endswith(".jsonl") and not text.lstrip().startswith("["):
        lines = enumerate(map(str.strip, text.split("\n")), 1)
        return [_parse_json_line(path, line, number) for number, line in lines if line and line[0] not in "#/"], []
    if path.lower().endswith((".json", ".jsonl")):
        return parse_json(path, text)
    return _parse_yaml(text), []


def _parse_json_line(path: str, line: str, number: int) -> Any:
    try:
        return parse_json(path, line)[0]
    except UnreadableFileError as error:
        raise UnreadableFileError(error.code, str(error), number) from error


def _parse_yaml(text: str) -> Any:
    import yaml

    text = _LOOSE_KEY.sub(r"\1: ", text)  # Without its space, a key would be valid YAML: a part of the request.
    if _DEEP.search(text):
        raise limits.too_deep_error()
    try:
        try:
            return _CaseYamlBuilder(text).build_documents()
        except yaml.YAMLError:
            return _CaseYamlBuilder(_repair_yaml(text)).build_documents()
    except RecursionError:
        raise limits.too_deep_error() from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", "it holds a control character")
        message = f"it is not valid YAML: {problem}. Check the indents, and put quotes around text with `: ` in it."
        raise UnreadableFileError("invalid-yaml", message, mark.line + 1 if mark else 1) from error


def _repair_yaml(text: str) -> str:
    """The text with spaces for indents, and quotes around values that hold a colon."""
    text = expand_indents(text)
    return _COLON_IN_VALUE.sub(lambda match: match[1] + json.dumps(match[2].rstrip(), ensure_ascii=False), text)


class _CaseYamlBuilder(limits.YamlBuilder):
    """Adds what case files need: nulls, merge keys, line numbers, and a "#" inside an unquoted request."""

    def __init__(self, text: str) -> None:
        super().__init__(limits.CASE_VALUES)
        self._text = text

    def build_documents(self) -> Any:
        import yaml

        documents = [self.build(node) for node in yaml.compose_all(self._text, yaml.CBaseLoader)]
        documents = [document for document in documents if document is not None]
        if len(documents) > 1:
            return [item for part in documents for item in (part if isinstance(part, list) else [part])]
        return documents[0] if documents else None

    def _scalar(self, node: "yaml.Node") -> str | None:
        if getattr(node, "style", None):
            return str(node.value)
        if node.value in ("", "~", "null", "Null", "NULL"):
            return None
        rest = _REST_AFTER_HASH.match(self._text, node.end_mark.index)  # "Fix issue #12" holds no comment.
        return str(node.value) + (rest[0].rstrip() if rest and " " in node.value else "")

    def _mapping(self, node: "yaml.Node", line: int, depth: int) -> LocatedMapping:
        mapping = LocatedMapping()
        mapping.line = node.start_mark.line + 1
        merged = {}
        for key_node, value_node in node.value:
            key = key_node.value
            if not isinstance(key, str):
                raise UnreadableFileError("invalid-yaml", "a key is not text. Put quotes around it.", mapping.line)
            value = self.build(value_node, line, depth)
            if key in mapping:
                message = f"`{key}` is given twice. Keep one, or start a new case with a dash."
                raise UnreadableFileError("duplicate-key", message, key_node.start_mark.line + 1)
            if key == "<<" and isinstance(value, dict):
                merged = value
            else:
                mapping[key] = value
        mapping.update(merged | mapping)
        return mapping


def is_table(path: str, text: str) -> bool:
    """Excel also saves tables as .txt, with tabs."""
    if path.lower().endswith(".txt"):
        return any(normalize_key(cell) in REQUEST_KEYS for cell in text.partition("\n")[0].split("\t"))
    return path.lower().endswith(TABLE_SUFFIXES) and bool(text.strip())


def parse_table(path: str, text: str) -> tuple[list[LocatedMapping], list[Finding]]:
    """The rows under the header, without their empty cells, and a warning for columns that are not read."""
    headers = {delimiter: _find_header(text, delimiter) for delimiter in "\t;,|"}
    # A single column keeps the tab, so that a comma in a request needs no quotes.
    delimiter = max(headers, key=lambda delimiter: len(headers[delimiter][1]))
    header_line, header = headers[delimiter]
    if not header:
        message = "it has no `request` column. Start it with a row such as: request,expect,forbid"
        raise UnreadableFileError("not-cases", message)
    columns = [normalize_key(cell) for cell in header]
    if repeated := [column for column in columns if column and columns.count(column) > 1]:
        raise UnreadableFileError("duplicate-key", f"the column `{repeated[0]}` is given twice. Keep one.", header_line)
    unread = [column for column in columns if column and column not in CASE_KEYS]
    for column in unread:
        if meant := match_key(column, EXPECTATION_KEYS)[0]:  # Without it, every case could turn into its opposite.
            message = f"it was not read, since `{column}` is not a column of cases. Did you mean `{meant}`?"
            raise UnreadableFileError("unknown-key", message, header_line)
    rows = []
    findings = []
    for line, cells in _read_rows(text, delimiter):
        if line <= header_line or not any(cells) or cells == header:
            continue
        pairs = [(column, cell) for column, cell in itertools.zip_longest(columns, cells) if cell]
        if not all(column for column, _ in pairs):
            message = "the row has a cell under no column. Put quotes around text that holds the separator."
            findings.append(Finding(path, line, "error", "bad-case", message))
            continue
        row = LocatedMapping({column: cell for column, cell in pairs if column not in unread})
        if "expected_skill" in columns:  # An empty cell there means "not this skill", as null does in JSON.
            row.setdefault("expected_skill", None)
        row.line = line
        rows.append(row)
    if unread:
        message = f"these columns are not read: {', '.join(unread)}. Rename any that should be."
        findings.append(Finding(path, header_line, "warning", "unknown-key", message))
    return rows, findings


def _find_header(text: str, delimiter: str) -> tuple[int, list[str]]:
    """The first row with a column of requests, and its line. A title may stand above it."""
    for line, cells in itertools.islice(_read_rows(text, delimiter, strict=False), _MAX_TITLE_ROWS):
        if any(normalize_key(cell) in REQUEST_KEYS for cell in cells):
            return line, cells
    return 0, []


def _read_rows(text: str, delimiter: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        message = f"it is not valid CSV: {error}. Check its quotes."
        raise UnreadableFileError("unreadable-file", message, line) from error
