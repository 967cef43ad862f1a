"""The files that a case hands over with its request."""

from pathlib import Path

from skillcue.catalog.case import Case
from skillcue.catalog.contents import CASE_FOLDERS


def input_problem(case: Case) -> str:
    """Why a case's files cannot be handed over. A case from elsewhere must not send this machine's files to a model."""
    home = Path(case.path).parent.resolve()
    home = home.parent if home.name in (*CASE_FOLDERS, "tests") else home
    for file in case.files:
        real = Path(file).resolve()
        hidden = real.is_relative_to(home) and any(part.startswith(".") for part in real.relative_to(home).parts)
        if case.path and (hidden or not real.is_relative_to(home) or real == Path(case.path).resolve()):
            return f"{file} is hidden, holds the cases or lies outside {home}. Put inputs in a folder beside the cases."
        if not real.is_file():
            return f"The case's input {file} is missing."
    return ""
