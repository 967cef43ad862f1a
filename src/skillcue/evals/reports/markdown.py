"""A report for a pull request. Requests and skills' text stay text: no markup, link or mention comes of them."""

import re

from skillcue.evals.diff import Diff
from skillcue.evals.reports.outline import Table, outline_of
from skillcue.evals.results import Evaluation
from skillcue.support.text import one_line

_MOST_ROWS = 30  # With it, a report stays under the 65,536 characters of a comment.
_MARKUP = re.compile(r"[\\`*_\[\]|~$<>&]")
_AUTOLINK = re.compile(r"[@#](?=\w)|:(?=//|\w+:)|(?<=www)\.")


def markdown(result: Evaluation | Diff) -> str:
    report = outline_of(result)
    parts = [f"## skillcue {'diff' if isinstance(result, Diff) else 'eval'}: {_text(report.headline)}"]
    parts.append("\n".join(f"- {_text(remark)}" for remark in report.remarks))
    return "\n\n".join(filter(None, [*parts, *map(_table, report.tables)])) + "\n"


def _table(table: Table) -> str:
    rows = [[_text(cell) for cell in row] for row in (table.headers, *table.rows[:_MOST_ROWS])]
    rows.insert(1, ["---"] * len(table.headers))
    more = f"\n\nAnd {len(table.rows) - _MOST_ROWS:,} more." if len(table.rows) > _MOST_ROWS else ""
    return f"### {table.title}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows) + more


def _text(text: str) -> str:
    return _AUTOLINK.sub("\\g<0>\u200b", _MARKUP.sub(r"\\\g<0>", one_line(text)))
