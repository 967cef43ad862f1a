"""Which files may hold cases, judged by their names and places."""

import os
import re
from collections.abc import Iterable

from skillcue.catalog.contents import CASE_FOLDERS, TRIGGER_TESTS, is_skipped
from skillcue.support import watch

CASE_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
TABLE_SUFFIXES = (".csv", ".tsv")
READABLE_SUFFIXES = (*CASE_SUFFIXES, *TABLE_SUFFIXES, ".txt")
_CERTAIN = re.compile(
    rf"(?:test[-_ ]?)?cases(?:\.ya?ml|\.jsonl?)?(?:\.(?!(?:py|m?js|ts|sh|bak|orig|swp|tmp)$)\w+)?"
    rf"|(?:evals|queries)\.json|{TRIGGER_TESTS}"
)
_LIKELY = re.compile(
    r"(?:^|[-_. ])(?:(?:test)?cases|requests|prompts|queries|triggers?|evals)(?:$|[-_. \d(])"
    r"|^(?:more|extra|case|tests|positives?)[-_ \d]*\.|用例"
)
_NEGATIVE = re.compile(r"(?<![a-z])(?:not?|non|none|never|neg|negatives?|forbid|forbidden|miss|misses)(?![a-z])")
_INPUTS = re.compile(r"(?<![a-z])(?:files|inputs?|outputs?|expected|fixtures?|data|readme|requirements)(?![a-z])")
STRAY_NAMES = ("cases.yaml", "cases.yml", "evals.json", TRIGGER_TESTS)
"""Names that are read outside an `evals` folder too."""
_STRAY_FOLDERS = ("eval", "test", "tests")


def is_certain(path: str) -> bool:
    """Whether the file can only be meant as cases, so that it is an error if none can be read from it."""
    folder, name = os.path.split(path.lower())
    return name == TRIGGER_TESTS or (os.path.basename(folder) in CASE_FOLDERS and bool(_CERTAIN.fullmatch(name)))


def is_likely(path: str) -> bool:
    """Whether the file is named for cases, as `more.yaml` and `test-prompts.txt` are."""
    folder, name = os.path.split(path.lower())
    return os.path.basename(folder) == "cases" or bool(_LIKELY.search(name) and not _INPUTS.search(name))


def is_negative(path: str) -> bool:
    """Whether the name suggests requests that must not load the skill."""
    return bool(_NEGATIVE.search(os.path.basename(path).lower()))


def case_files_of(folder: str, names: Iterable[str], watched: dict[str, int]) -> list[str]:
    """The files that may hold the cases of the skill in this folder, which holds these names."""
    found = []
    for name in sorted(names):
        path = os.path.join(folder, name)
        if name.lower() in CASE_FOLDERS:
            found += case_files_in(path, watched)
        elif name.lower() in _STRAY_FOLDERS:
            found += [item.path for item in _list_folder(path, watched) if item.name in STRAY_NAMES]
        elif name in STRAY_NAMES:
            found.append(path)
    return found


def case_files_in(folder: str, watched: dict[str, int]) -> list[str]:
    """The files in an `evals` folder that may hold cases. In a subfolder, the name must say so."""
    found = []
    for item in _list_folder(folder, watched):
        name = item.name.lower()
        if not item.is_dir():
            is_input = name.endswith(".txt") and _INPUTS.search(name)
            if (name.endswith(READABLE_SUFFIXES) and not is_input) or _CERTAIN.fullmatch(name):
                found.append(item.path)
        elif not _INPUTS.fullmatch(name):
            inner = [file for file in _list_folder(item.path, watched) if file.name.lower().endswith(READABLE_SUFFIXES)]
            found += [file.path for file in inner if name == "cases" or _CERTAIN.fullmatch(file.name.lower())]
    return found


def case_files_beside(root: str, watched: dict[str, int]) -> list[str]:
    """A project's cases lie next to its `skills` folder, or next to the hidden folder that holds that."""
    project, name = os.path.split(root)
    if name != "skills":
        return []
    if os.path.basename(project) in (".agents", ".claude") and os.path.dirname(project) != os.path.expanduser("~"):
        project = os.path.dirname(project)
    queries = os.path.join(project, ".reach", "queries.json")
    found = [queries] if watch.note(queries, watched) else []
    # A project's evals/ may also hold large data sets and results, which are not worth opening on every change.
    in_evals = case_files_in(os.path.join(project, "evals"), watched)
    return found + [path for path in in_evals if is_likely(path) or path.lower().endswith((".yaml", ".yml"))]


def _list_folder(folder: str, watched: dict[str, int]) -> list[os.DirEntry[str]]:
    watch.note(folder, watched)
    try:
        # Editors keep locks and backups under names that start with `~$`, `.~` or `._`.
        items = [item for item in os.scandir(folder) if not item.name.startswith(("~$", ".~", "._"))]
    except OSError:
        return []
    return sorted((item for item in items if not is_skipped(item.name)), key=lambda item: item.name)
