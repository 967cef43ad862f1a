"""Collects one skill's findings and capabilities, and rates each finding by where it stands."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from skillcue.catalog import Finding
from skillcue.checks.scan.report import BLOCKING, SEVERITIES, Capabilities
from skillcue.checks.scan.rules import SCAN_RULES
from skillcue.support.text import one_line

_LONGEST_DETAIL = 200


@dataclass(frozen=True)
class Site:
    """Where some code or text stands."""

    path: str
    first_line: int = 1
    role: Literal["script", "command", "snippet", "warning"] = "script"
    """In a document: a command to be run, a snippet to learn from, or an example of what to beware of."""
    document: str = ""
    """The text around it, if it stands in a document."""
    grants: bool = True
    """Whether what it does counts among the skill's capabilities."""


@dataclass
class Record:
    declared: Capabilities
    site: Site = Site("")
    row: int = 0
    """The line being read, counted from the site's first."""
    hosts: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    programs: set[str] = field(default_factory=set)
    _findings: dict[tuple[str, int, str], Finding] = field(default_factory=dict)

    def enter(self, site: Site) -> None:
        self.site, self.row = site, 0

    def note(self, code: str, severity: str, cause: str) -> None:
        """Add a finding at the current line. A line keeps only its worst of each code."""
        cause = one_line(cause).replace("⦃", "{").replace("⦄", "}")
        cause = cause if len(cause) <= _LONGEST_DETAIL else cause[:_LONGEST_DETAIL] + "…"
        if self.site.role == "warning" and severity in BLOCKING:
            severity, cause = "medium", f"in what reads as an example, {cause}"
        place = (self.site.path, self.site.first_line + self.row)
        old = self._findings.get((*place, code))
        if old is None or SEVERITIES.index(severity) < SEVERITIES.index(old.severity):
            self._findings[*place, code] = Finding(*place, severity, code, f"{cause}. {SCAN_RULES[code].advice}")

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn code that is built to exhaust a reader into a finding. Ordinary code comes nowhere near."""
        try:
            yield
        except (RecursionError, MemoryError):
            self.note("uninspected", "high", "its code is nested too deeply to follow")

    def can(self, kind: set[str], name: str) -> None:
        """Add a host, a variable or a program to its set."""
        if self.site.grants:
            kind.add(name)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(sorted(self._findings.values(), key=lambda f: (SEVERITIES.index(f.severity), f.path, f.line)))

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(*(tuple(sorted(names)) for names in (self.hosts, self.variables, self.programs)))
