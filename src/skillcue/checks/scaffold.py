"""Starts a skill with its cases: the author's requests, and near misses from its neighbours. It writes no body."""

import json
import keyword
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from skillcue.catalog import CASES_FILE, MAX_DESCRIPTION, VALID_NAME, Catalog, read_cases
from skillcue.checks.lint.rules import TO_DO
from skillcue.errors import UnavailableError, UsageError
from skillcue.evals import probes_of
from skillcue.routing import Router, terms
from skillcue.support.files import writing_folder
from skillcue.support.text import one_line

_NEIGHBOURS = 3
_MISSES_PER_NEIGHBOUR = 2
_FUNCTION_NAME = re.compile(r"[a-z][a-z0-9_-]{0,63}")


@dataclass(frozen=True)
class Draft:
    name: str
    description: str = ""
    requests: Sequence[str] = ()
    function: bool = False


@dataclass(frozen=True)
class NearMiss:
    """A request that is a neighbour's. A probe is drawn from that skill's text, since it has no cases."""

    request: str
    neighbour: str
    probe: bool


def check_draft(draft: Draft, catalog: Catalog, library: Path) -> None:
    """Refuse a name that would not work, or that is taken."""
    if draft.function and (not _FUNCTION_NAME.fullmatch(draft.name) or keyword.iskeyword(draft.name)):
        raise UsageError(f"`{draft.name}` cannot name a function. Use lower-case letters, digits and underscores.")
    if not draft.function and (not VALID_NAME.fullmatch(draft.name) or draft.name.isdigit()):
        raise UsageError(f"`{draft.name}` cannot name a skill. Use up to 64 lower-case letters, digits and hyphens.")
    if len(draft.description) > MAX_DESCRIPTION:
        raise UsageError(f"The description is past the limit of {MAX_DESCRIPTION:,} characters. Shorten it.")
    if os.path.lexists(library / draft.name):
        raise UsageError(f"{library / draft.name} is there already. Choose another name.")
    for other in catalog.named(draft.name):
        if not other.builtin:
            raise UsageError(f"{other.path or 'A function'} already has the name `{draft.name}`. Choose another.")


def near_misses(draft: Draft, router: Router) -> list[NearMiss]:
    """Requests of the skills that are closest to the draft, which it should leave to them."""
    catalog = router.catalog
    if catalog.only_builtin or not catalog.skills:  # The built-in skills stop serving once there is another.
        return []
    about = " ".join([re.sub("[-_]", " ", draft.name), draft.description, *draft.requests])
    own_terms = set(terms(about))
    own_requests = {tuple(terms(request)) for request in draft.requests}
    all_cases = read_cases(catalog)[0]
    misses = []
    for neighbour in router.route(about, top=_NEIGHBOURS).candidates[:_NEIGHBOURS]:
        cases = [case for case in all_cases if case.expect == (neighbour.id,) and not case.history]
        if not cases:
            cases = probes_of(catalog.get(neighbour.id))
        cases = [case for case in cases if tuple(terms(case.request)) not in own_requests]
        cases.sort(key=lambda case: -_jaccard(set(terms(case.request)), own_terms))
        misses += [NearMiss(case.request, neighbour.id, case.probe) for case in cases[:_MISSES_PER_NEIGHBOUR]]
    return misses


def write_skill(draft: Draft, misses: Sequence[NearMiss], library: Path) -> list[Path]:
    """Write the skill's folder in one step, and return its files, the cases first."""
    files = {CASES_FILE: _cases_file(draft, misses)} | (
        _function_files(draft) if draft.function else _folder_files(draft)
    )
    try:
        with writing_folder(library / draft.name) as folder:
            for name, text in files.items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_text(text, encoding="utf-8")
    except FileExistsError as error:
        raise UsageError(f"{error.filename} is there already. Choose another name.") from error
    except OSError as error:
        step = "Check the disk and the permissions, and try again."
        raise UnavailableError(f"{library / draft.name} cannot be written ({error.strerror}). {step}") from error
    return [library / draft.name / name for name in files]


def _jaccard(one: set[str], other: set[str]) -> float:
    return len(one & other) / (len(one | other) or 1)


def _description(draft: Draft) -> str:
    return one_line(draft.description) or f"Load when … {TO_DO} say when, in the user's words, within 50 words."


def _cases_file(draft: Draft, misses: Sequence[NearMiss]) -> str:
    lines = ["cases:", "  # Real requests that must load this skill, in the words that people use."]
    lines += [f"  - request: {_yaml_scalar(request)}" for request in draft.requests] or ["  # - request: …"]
    lines += ["", "  # Near misses, which must not. If one is really this skill's, the two skills overlap."]
    for miss in misses:
        origin = f"  # from the text of {one_line(miss.neighbour)}; reword it as a request" if miss.probe else ""
        lines += [f"  - request: {_yaml_scalar(miss.request)}{origin}", f"    forbid: {_yaml_scalar(draft.name)}"]
        if not miss.probe:
            lines.append(f"    expect: {_yaml_scalar(miss.neighbour)}")
    if not misses:
        lines += ["  # - request: …", f"  #   forbid: {draft.name}"]
    return "\n".join(lines) + "\n"


def _folder_files(draft: Draft) -> dict[str, str]:
    head = f"name: {_yaml_scalar(draft.name)}\ndescription: {_yaml_scalar(_description(draft))}"
    hint = f"<!-- {TO_DO} state the goal and the pitfalls. Keep only what the agent would go wrong without. -->"
    return {"SKILL.md": f"---\n{head}\n---\n\n{hint}\n\n## Gotchas\n"}


def _function_files(draft: Draft) -> dict[str, str]:
    parameters = {"type": "object", "properties": {}, "required": []}
    manifest = {"name": draft.name, "description": _description(draft), "parameters": parameters}
    hint = f"# {TO_DO} take the arguments that manifest.json describes, and return plain data."
    return {
        "manifest.json": json.dumps(manifest, indent=2, ensure_ascii=False) + "\n",
        "skill.py": f"def {draft.name.replace('-', '_')}() -> dict:\n    {hint}\n    raise NotImplementedError\n",
    }


def _yaml_scalar(text: str) -> str:
    style = '"' if re.search("[\n\r\x85\u2028\u2029]", text) else None
    return yaml.dump(text, default_style=style, allow_unicode=True, width=1 << 30).removesuffix("...\n").rstrip("\n")
