"""Printing and asking. Results go to standard output; notes and progress go to standard error.

Text from skills and users is never read as markup, and loses its control characters before it reaches a terminal.
"""

import argparse
import dataclasses
import functools
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from skillcue.support.text import printable

if TYPE_CHECKING:
    from rich.console import Console
    from tqdm import tqdm

    from skillcue.catalog import Finding

LEVELS = ("error", "warning", "note")
_SEVERITY_STYLES = {"critical": "bold red", "high": "red", "error": "red", "medium": "yellow", "warning": "yellow"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_QUIET_SECONDS = 1.0
_LOG_SECONDS = 5.0
_bars: dict[str, "tqdm[Any]"] = {}
_silent_since: dict[str, float] = {}


def print_json(value: Any) -> None:
    """Print one line of JSON. Dataclasses become objects and paths become text."""
    print(json.dumps(value, ensure_ascii=False, default=_to_json))


def format_value(value: Any) -> str:
    """A function skill's data for a person to read: text as it is, and anything else as indented JSON."""
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2))


def note(text: str) -> None:
    """Print a line on standard error."""
    print(printable(text), file=sys.stderr)


def note_unused(args: argparse.Namespace, keys: Iterable[str], reason: str) -> None:
    """Name those of the options that were given. `reason` ends the sentence, as in "without a model"."""
    used = [f"--{key.replace('_', '-')}" for key in keys if getattr(args, key) != args.parser.get_default(key)]
    if used:
        note(f"{' and '.join(used)} {'has' if len(used) == 1 else 'have'} no effect {reason}.")


@functools.cache
def console() -> "Console":
    """The rich console for standard output. Importing rich takes a while, so `--json` should not call this."""
    from rich.console import Console

    width = None if sys.stdout.isatty() or "COLUMNS" in os.environ else 120
    return Console(markup=False, highlight=False, emoji=False, width=width)


def say(*parts: str | tuple[str, str]) -> None:
    """Print a line, without breaking it. A part is text, or text and a rich style."""
    styled = [(printable(part), "") if isinstance(part, str) else (printable(part[0]), part[1]) for part in parts]
    if not sys.stdout.isatty():
        print("".join(text for text, _ in styled))
        return
    from rich.text import Text

    console().print(Text.assemble(*styled), soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[str] = ()) -> None:
    """The columns named in `right` hold numbers."""
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(header, justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(printable(str(cell))) for cell in row))
    console().print(table)


def print_diff(lines: Iterable[str], indent: str = "") -> None:
    for line in lines:
        say((indent + line, _DIFF_STYLES.get(line[:1], "")))


def print_findings(findings: Iterable["Finding"]) -> None:
    """Print findings as `path:line: severity: message [code]`."""
    for finding in findings:
        location = f"{short_path(finding.path)}:{finding.line}: "
        severity = (finding.severity, _SEVERITY_STYLES.get(finding.severity, "dim"))
        say(location, severity, f": {finding.message} ", (f"[{finding.code}]", "dim"))


def count_levels(findings: Iterable["Finding"]) -> list[str]:
    """`["1 error", "3 notes"]`."""
    totals = Counter(finding.severity for finding in findings)
    return [count(totals[level], level) for level in LEVELS if totals[level]]


def short_path(path: str | os.PathLike[str]) -> str:
    """The path from the working folder, if it lies inside."""
    return os.fspath(path).removeprefix(os.getcwd() + os.sep)


def count(number: int, noun: str) -> str:
    """`1 skill`, `1,649 skills`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def progress(label: str, done: int, total: int) -> None:
    """Show how far some work has come: as a bar at a terminal, and in a log as a line now and then.

    Work that ends within a second shows nothing.
    """
    now = time.monotonic()
    silent_for = now - _silent_since.setdefault(label, now)
    if label in _bars:
        _bars[label].update(done - _bars[label].n)
    if done >= total:
        del _silent_since[label]
        if label in _bars:
            _bars.pop(label).close()
    elif not sys.stderr.isatty() and silent_for > _LOG_SECONDS:
        _silent_since[label] = now
        note(f"{label}: {done:,} of {total:,}")
    elif sys.stderr.isatty() and silent_for > _QUIET_SECONDS and label not in _bars:
        from tqdm import tqdm

        _bars[label] = tqdm(desc=label, total=total, initial=done, leave=False)


def confirm(question: str) -> bool:
    """Ask at the terminal. Where there is none, the answer is no."""
    if not sys.stdin.isatty():
        return False
    return read_answer(f"{printable(question)} [y/N] ").lower() in ("y", "yes", "是")


def read_answer(prompt: str, *, secret: bool = False) -> str:
    """One line that the user types. It is empty at the end of the input."""
    if secret:
        import getpass

        try:
            return getpass.getpass(prompt).strip()
        except EOFError:
            return ""
    print(prompt, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()


def _to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {item.name: getattr(value, item.name) for item in dataclasses.fields(value)}
    return os.fspath(value)
