"""Which skills have cases, and which pairs of skills a case tells apart."""

from dataclasses import dataclass

from skillcue.catalog import Catalog, Finding


@dataclass(frozen=True)
class Coverage:
    findings: list[Finding]
    """The case files and cases that could not be used."""
    positive: frozenset[str]
    negative: frozenset[str]
    """The skills that some case expects, and those that some case keeps out."""
    boundaries: frozenset[tuple[str, str]]
    """Pairs of a skill that a case expects and one that it keeps out."""


def coverage_of(catalog: Catalog) -> Coverage:
    from skillcue.catalog import read_cases

    cases, findings = read_cases(catalog)
    positive: set[str] = set()
    negative: set[str] = set()
    boundaries: set[tuple[str, str]] = set()
    for case in cases:
        kept_out = {*case.forbid, *({case.owner} - {"", *case.expect, *case.acceptable})}
        positive.update(case.expect)
        negative.update(kept_out)
        boundaries.update((expected, other) for expected in case.expect for other in kept_out)
    faults = [finding for finding in findings if finding.severity != "note"]  # A note is about an input, not a case.
    return Coverage(faults, frozenset(positive), frozenset(negative), frozenset(boundaries))
