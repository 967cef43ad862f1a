"""A remark about a file: a diagnostic from reading it, or a result of lint or scan."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """Severity is error, warning or note; for a scan it is critical, high, medium or low."""

    path: str
    line: int
    severity: str
    code: str
    message: str


class UnreadableFileError(Exception):
    """A file cannot be used. Parsers raise this, and the catalog turns it into an error finding."""

    def __init__(self, code: str, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.code = code
        self.line = line

    def finding(self, path: str) -> Finding:
        return Finding(path, self.line, "error", self.code, str(self))
