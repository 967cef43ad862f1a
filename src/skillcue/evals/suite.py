"""The cases of a run: all that teach the router, and those picked to be graded."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from skillcue.catalog import Catalog, Finding
from skillcue.catalog.cases import Case, read_cases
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
    # A skill that cannot be read takes its cases with it, and their absence must not look like a pass.
    refusals = (finding for finding in catalog.diagnostics if finding.severity == "error")
    findings += [refusal for refusal in refusals if not wanted and _has_cases(os.path.dirname(refusal.path))]
    notes = []
    if not graded:
        advice = "No case matches the selection." if cases else "There are no cases. Add one with: skillcue learn"
        notes.append(f"Nothing was measured. {advice}")
    folds = assign_folds(cases)
    return Suite(tuple(cases), tuple(graded), folds, tuple(findings), tuple(notes))


def _has_cases(folder: str) -> bool:
    return bool(folder) and os.path.isdir(os.path.join(folder, "evals"))
