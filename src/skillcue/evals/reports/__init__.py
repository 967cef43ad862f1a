"""An eval's or a diff's result as a file: JSON, JUnit XML, Markdown or one HTML page."""

import json
from pathlib import Path

from skillcue.catalog import Catalog
from skillcue.errors import UsageError
from skillcue.evals.diff import Diff
from skillcue.evals.reports.as_json import evaluation_json
from skillcue.evals.results import Evaluation

SUFFIXES = (".json", ".xml", ".md", ".html")


def check_report_name(path: str) -> None:
    """Refuse a report that could not be written, before the run has cost anything."""
    if Path(path).suffix.lower() not in SUFFIXES or Path(path).is_dir():
        raise UsageError(f"{path}: a report's name ends in .json, .xml (JUnit), .md or .html.")


def render_report(result: Evaluation | Diff, suffix: str, catalog: Catalog) -> str:
    """The report in the format that a file of this suffix holds."""
    if suffix == ".json":
        return json.dumps(result_json(result), ensure_ascii=False, indent=1, default=str) + "\n"
    if suffix == ".xml":
        from skillcue.evals.reports.junit import junit

        return junit(result)
    if suffix == ".md":
        from skillcue.evals.reports.markdown import markdown

        return markdown(result)
    from skillcue.evals.reports.html import page

    return page(result, catalog)


def result_json(result: Evaluation | Diff) -> dict[str, object]:
    return result.as_json() if isinstance(result, Diff) else evaluation_json(result)
