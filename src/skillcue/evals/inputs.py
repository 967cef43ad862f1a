"""The files that a case hands over with its request."""

import dataclasses
import os
from pathlib import Path

from skillcue.catalog import CASE_FOLDERS, Case


def with_inputs_found(case: Case) -> Case:
    """Some tools count a case's files from the skill's folder, and not from the case file's."""
    folder = os.path.dirname(case.path)

    def found(file: str) -> str:
        above = os.path.normpath(os.path.join(folder, "..", os.path.relpath(file, folder or ".")))
        return above if not os.path.exists(file) and os.path.exists(above) else file

    return dataclasses.replace(case, files=tuple(map(found, case.files))) if case.files else case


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
