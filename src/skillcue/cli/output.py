"""Printing. Results go to standard output; notes and progress go to standard error.

Text from skills and users is never read as markup, and loses its control characters before it reaches a terminal.
"""

import argparse
import dataclasses
import functools
import json
import os
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from skillcue.support.text import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from tqdm import tqdm

    from skillcue.catalog import Finding

_SEVERITY_STYLES = {"critical": "bold red", "high": "red", "error": "red", "medium": "yellow", "warning": "yellow"}
_QUIET_SECONDS, _LOG_SECONDS = 1.0, 5.0
_bars: dict[str, "tqdm[Any] | float"] = {}


def print_json(value: Any) -> None:
    """Print one line of JSON. Dataclasses become objects and paths become text."""
    print(json.dumps(value, ensure_ascii=False, default=_plain))


def note(text: str) -> None:
    """Say something beside the result."""
    print(printable(text), file=sys.stderr)


def note_unused(args: argparse.Namespace, keys: Iterable[str], reason: str) -> None:
    """Name those of the options that were given. `reason` ends the sentence, as in "without a model"."""
    given = [f"--{key.replace('_', '-')}" for key in keys if getattr(args, key) != args.parser.get_default(key)]
    if given:
        note(f"{' and '.join(given)} {'has' if len(given) == 1 else 'have'} no effect {reason}.")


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


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[str] = ()) -> "Table":
    """A plain table, for `console().print`. The columns named in `right` hold numbers."""
    from rich.table import Table
    from rich.text import Text

    result = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        result.add_column(header, justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else Text(printable(str(cell))) for cell in row))
    return result


def print_findings(findings: Iterable["Finding"]) -> None:
    """Print findings as `path:line: severity: message [code]`."""
    for finding in findings:
        severity = (finding.severity, _SEVERITY_STYLES.get(finding.severity, "dim"))
        say(
            f"{short_path(finding.path)}:{finding.line}: ",
            severity,
            f": {finding.message} ",
            (f"[{finding.code}]", "dim"),
        )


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
    now, terminal = time.monotonic(), sys.stderr.isatty()
    bar = _bars.setdefault(label, now)
    if isinstance(bar, float) and done < total and now - bar > (_QUIET_SECONDS if terminal else _LOG_SECONDS):
        if terminal:
            from tqdm import tqdm

            bar = _bars[label] = tqdm(desc=label, total=total, initial=done, leave=False)
        else:
            _bars[label] = now
            note(f"{label}: {done:,} of {total:,}")
    if not isinstance(bar, float):
        bar.update(done - bar.n)
        if done >= total:
            bar.close()
    if done >= total:
        del _bars[label]


def confirm(question: str) -> bool:
    """Ask at the terminal. Where there is none, the answer is no."""
    if not sys.stdin.isatty():
        return False
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes", "是")


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {item.name: getattr(value, item.name) for item in dataclasses.fields(value)}
    return os.fspath(value)
