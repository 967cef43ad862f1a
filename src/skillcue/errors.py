"""The failures that skillcue reports in one line, each with the command's exit status for it."""


class SkillcueError(Exception):
    """A failure whose message names the cause and the next step."""

    exit_status = 1
    trace: object = None
    """For a failure in the middle of a turn, the Trace so far."""


class UsageError(SkillcueError, ValueError):
    """The caller's input is wrong: an argument, a file or a setting."""

    exit_status = 2


class FileError(UsageError):
    """A user's file is wrong. `cause` is the message without the file's path and line."""

    def __init__(self, path: object, cause: str, line: int | None = None) -> None:
        super().__init__(f"{path}:{line}: {cause}" if line else f"{path}: {cause}")
        self.cause = cause
        self.line = line


class SkillError(SkillcueError):
    """A skill or a check failed."""


class UnavailableError(SkillcueError):
    """The work could not be run or measured: no key, no server, no sandbox or a missing extra."""

    exit_status = 3


def missing_extra(feature: str, extra: str) -> UnavailableError:
    """The error for a feature whose optional dependencies are not installed."""
    return UnavailableError(f'{feature} needs the "{extra}" extra. In a clone of skillcue: pip install ".[{extra}]"')
