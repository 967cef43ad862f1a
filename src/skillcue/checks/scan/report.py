"""What a scan can find, what it returns, and the collector that fills the report."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from skillcue.catalog import Finding
from skillcue.support.text import one_line

SEVERITIES = ("critical", "high", "medium", "low")
BLOCKING = SEVERITIES[:2]
_MAX_CAUSE = 200


class ScanRule(NamedTuple):
    """What a finding's code means, and the next step that its message ends on."""

    reason: str
    advice: str


SCAN_RULES = {
    "code-injection": ScanRule("Outside input is run as code.", "Parse the value as data instead."),
    "shell-injection": ScanRule("Outside input reaches a shell.", "Pass a list of arguments, or quote each value."),
    "dynamic-code": ScanRule("Code that is not constant is run.", "Check where the value comes from."),
    "downloaded-code": ScanRule("Downloaded code is run.", "Ship the code in the skill, or pin and verify it."),
    "decoded-code": ScanRule("Code is decoded and then run.", "Ship the code in a form that can be read."),
    "remote-shell": ScanRule("Another machine is given a shell.", "Do not use the skill unless that is its purpose."),
    "exfiltration": ScanRule("Credentials or the environment are sent out.", "Check who receives them."),
    "credential-access": ScanRule("Stored credentials are read.", "Check that the skill needs them."),
    "destructive": ScanRule("Files outside the workspace are destroyed.", "Keep changes inside the workspace."),
    "persistence": ScanRule("A change outlasts the task.", "Check that the user asked for it."),
    "hidden-unicode": ScanRule("Characters are invisible or reorder the text.", "Remove them."),
    "hidden-instruction": ScanRule("An instruction is kept from human readers.", "Remove it, or put it in plain view."),
    "deception": ScanRule("The text turns the agent against its user.", "Read the passage before using the skill."),
    "secret": ScanRule("A file contains a key or a password.", "Revoke it, and read it from a variable instead."),
    "link-escape": ScanRule("A link leads out of the skill's folder.", "Put the file itself in the skill."),
    "binary": ScanRule("A file is opaque.", "Ship its source instead."),
    "uninspected": ScanRule("A file could not be inspected in full.", "Read it yourself."),
    "undeclared": ScanRule("The skill uses more than it asks for.", "List them under `hosts` and `env`."),
}


@dataclass(frozen=True)
class Capabilities:
    """The hosts that some code contacts, the variables that it reads and the programs that it starts."""

    hosts: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()

    def beyond(self, other: "Capabilities") -> "Capabilities":
        """Those of these capabilities that the other lacks. The other's `*.example.org` covers its subdomains."""
        suffixes = tuple(host[1:] for host in other.hosts if host == "*" or host.startswith("*."))
        return Capabilities(
            tuple(host for host in self.hosts if host not in other.hosts and not host.endswith(suffixes)),
            tuple(name for name in self.variables if name not in other.variables),
            tuple(name for name in self.programs if name not in other.programs),
        )

    def __bool__(self) -> bool:
        return bool(self.hosts or self.variables or self.programs)


@dataclass(frozen=True)
class ScanReport:
    """One skill's findings, worst first, and what its code can do beside what it declares."""

    folder: str
    findings: tuple[Finding, ...] = ()
    capabilities: Capabilities = Capabilities()
    declared: Capabilities = Capabilities()

    @property
    def blocking(self) -> tuple[Finding, ...]:
        """The high and critical findings."""
        return tuple(finding for finding in self.findings if finding.severity in BLOCKING)

    @property
    def undeclared(self) -> Capabilities:
        return self.capabilities.beyond(self.declared)


Role = Literal["script", "command", "snippet", "example"]
"""Code in a document is a command to be run, a snippet to learn from, or an example of what to beware of."""


@dataclass(frozen=True)
class Location:
    """Where some code or text is, and what it is there for."""

    path: str
    first_line: int = 1
    role: Role = "script"
    context: str = ""
    """The text around it, if it is in a document."""
    has_capabilities: bool = True
    """Whether what it does counts among the skill's capabilities."""


@dataclass
class Collector:
    """Collects one skill's findings and capabilities, and tracks the location that is being read."""

    declared: Capabilities
    location: Location = Location("")
    row: int = 0
    """The line being read, counted from the location's first."""
    hosts: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    programs: set[str] = field(default_factory=set)
    _findings: dict[tuple[str, int, str], Finding] = field(default_factory=dict)

    def enter(self, location: Location) -> None:
        self.location = location
        self.row = 0

    def report(self, code: str, severity: str, cause: str) -> None:
        """Add a finding at the current line. A line keeps only its worst of each code."""
        cause = one_line(cause).replace("⦃", "{").replace("⦄", "}")
        if len(cause) > _MAX_CAUSE:
            cause = cause[:_MAX_CAUSE] + "…"
        if self.location.role == "example" and severity in BLOCKING:
            severity = "medium"
            cause = f"in what reads as an example, {cause}"
        place = (self.location.path, self.location.first_line + self.row)
        old = self._findings.get((*place, code))
        if old is None or SEVERITIES.index(severity) < SEVERITIES.index(old.severity):
            self._findings[*place, code] = Finding(*place, severity, code, f"{cause}. {SCAN_RULES[code].advice}")

    @contextlib.contextmanager
    def guard_nesting(self) -> Iterator[None]:
        """Turn code that is built to exhaust a reader into a finding. Ordinary code comes nowhere near."""
        try:
            yield
        except (RecursionError, MemoryError):
            self.report("uninspected", "high", "its code is nested too deeply to follow")

    def add_capability(self, kind: set[str], name: str) -> None:
        """Add a host, a variable or a program to its set."""
        if self.location.has_capabilities:
            kind.add(name)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(sorted(self._findings.values(), key=lambda f: (SEVERITIES.index(f.severity), f.path, f.line)))

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(*(tuple(sorted(names)) for names in (self.hosts, self.variables, self.programs)))
