"""What a scan returns."""

from dataclasses import dataclass

from skillcue.catalog import Finding

SEVERITIES = ("critical", "high", "medium", "low")
BLOCKING = SEVERITIES[:2]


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
