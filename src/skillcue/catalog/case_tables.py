"""Turns a CSV or TSV file into one mapping for each case, as a spreadsheet saves it."""

import csv
import io
import itertools
from collections.abc import Iterator

from skillcue.catalog.case_files import TABLE_SUFFIXES
from skillcue.catalog.case_formats import CASE_KEYS, REQUEST_KEYS, VERDICT_KEYS, usual_key
from skillcue.catalog.case_syntax import Located
from skillcue.catalog.finding import Finding, UnreadableFileError
from skillcue.catalog.keys import match_key

_TITLE_ROWS = 20


def is_table(path: str, text: str) -> bool:
    """Excel also saves tables as .txt, with tabs."""
    if path.lower().endswith(".txt"):
        return any(usual_key(cell) in REQUEST_KEYS for cell in text.partition("\n")[0].split("\t"))
    return path.lower().endswith(TABLE_SUFFIXES) and bool(text.strip())


def parse_table(path: str, text: str) -> tuple[list[Located], list[Finding]]:
    """The rows under the header, without their empty cells, and a warning for columns that are not read."""
    headers = {delimiter: _header(text, delimiter) for delimiter in "\t;,|"}
    # A single column keeps the tab, so that a comma in a request needs no quotes.
    delimiter = max(headers, key=lambda delimiter: len(headers[delimiter][1]))
    header_line, header = headers[delimiter]
    if not header:
        raise UnreadableFileError(
            "not-cases", "it has no `request` column. Start it with a row such as: request,expect,forbid"
        )
    columns = [usual_key(cell) for cell in header]
    if repeated := [column for column in columns if column and columns.count(column) > 1]:
        raise UnreadableFileError("duplicate-key", f"the column `{repeated[0]}` is given twice. Keep one.", header_line)
    unread = [column for column in columns if column and column not in CASE_KEYS]
    for column in unread:
        if meant := match_key(column, VERDICT_KEYS)[0]:  # Without it, every case could turn into its opposite.
            message = f"it was not read, since `{column}` is not a column of cases. Did you mean `{meant}`?"
            raise UnreadableFileError("unknown-key", message, header_line)
    rows, findings = [], []
    for line, cells in _rows(text, delimiter):
        if line <= header_line or not any(cells) or cells == header:
            continue
        pairs = [(column, cell) for column, cell in itertools.zip_longest(columns, cells) if cell]
        if not all(column for column, _ in pairs):
            message = "the row has a cell under no column. Put quotes around text that holds the separator."
            findings.append(Finding(path, line, "error", "bad-case", message))
            continue
        row = Located({column: cell for column, cell in pairs if column not in unread})
        if "expected_skill" in columns:  # An empty cell there means "not this skill", as null does in JSON.
            row.setdefault("expected_skill", None)
        row.line = line
        rows.append(row)
    if unread:
        message = f"these columns are not read: {', '.join(unread)}. Rename any that should be."
        findings.append(Finding(path, header_line, "warning", "unknown-key", message))
    return rows, findings


def _header(text: str, delimiter: str) -> tuple[int, list[str]]:
    """The first row with a column of requests, and its line. A title may stand above it."""
    for line, cells in itertools.islice(_rows(text, delimiter, strict=False), _TITLE_ROWS):
        if any(usual_key(cell) in REQUEST_KEYS for cell in cells):
            return line, cells
    return 0, []


def _rows(text: str, delimiter: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise UnreadableFileError(
            "unreadable-file", f"it is not valid CSV: {error}. Check its quotes.", line
        ) from error
