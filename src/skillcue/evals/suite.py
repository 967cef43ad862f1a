"""The cases of a run: all that teach the router, and those picked to be graded."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from skillcue.catalog import Case, Catalog, Finding, case_files_in, read_cases
from skillcue.evals.folds import assign_folds


@dataclass(frozen=True)
class Suite:
    cases: tuple[Case, ...]
    graded: tuple[Case, ...]
    folds: dict[str, int]
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()


def read_suite(catalog: Catalog, skills: Sequence[str] = (), match: str = "") -> Suite:
    """Grade the cases that concern any of `skills` and hold `match` in their request or name. By default, all."""
    wanted = {catalog.get(skill).id for skill in skills}
    cases, findings = read_cases(catalog)
    graded = [
        case
        for case in cases
        if (not wanted or not wanted.isdisjoint((case.owner, *case.expect, *case.forbid)))
        and match.casefold() in f"{case.request}\n{case.name}".casefold()
    ]
    if wanted:
        entries = [version for id in wanted for version in (catalog.get(id), *catalog.get(id).variants)]
        files = {*catalog.case_files, *(path for entry in entries for path in entry.case_files)}
        findings = [finding for finding in findings if finding.path in files]
    else:
        findings += find_unopened_files(catalog)
    notes = []
    if not graded:
        advice = "No case matches the selection." if cases else "There are no cases. Add one with: skillcue learn"
        notes.append(f"Nothing was measured. {advice}")
    folds = assign_folds(cases)
    return Suite(tuple(cases), tuple(graded), folds, tuple(findings), tuple(notes))


def find_unopened_files(catalog: Catalog) -> Iterator[Finding]:
    """The case files that the catalog does not lead to. Their absence must not look like a pass."""
    for finding in catalog.diagnostics:
        folder = os.path.dirname(finding.path)
        if finding.severity == "error" and folder and os.path.isdir(os.path.join(folder, "evals")):
            yield finding
    for skill in catalog:
        for path in (path for inner in catalog.sub_skills(skill) for path in inner.case_files):
            message = f"a sub-skill's cases are not read. Move them to the evals/ of `{skill.id}`."
            yield Finding(path, 1, "warning", "file-name", message)
    known = {*catalog.case_files, *(path for skill in catalog for path in skill.case_files)}
    for path in case_files_in(os.fspath(catalog.settings.project / "evals"), {}):
        if path not in known:
            message = "it is not read. If it holds cases for this library, list it under `cases` in the settings."
            yield Finding(path, 1, "warning", "file-name", message)
