"""Reads every case file of a catalog, whatever its format, and resolves the skills that the cases name."""

import dataclasses
import os
import re
from collections.abc import Iterator
from typing import Any

from skillcue.catalog.cases.case import Case
from skillcue.catalog.cases.files import READABLE_SUFFIXES, is_certain, is_likely, is_negative
from skillcue.catalog.cases.formats import (
    REQUEST_KEYS,
    VERDICT_KEYS,
    BadCase,
    is_plain_request,
    is_prose,
    read_case,
    usual_key,
)
from skillcue.catalog.cases.syntax import Located, is_table, parse_table, parse_values, tidied
from skillcue.catalog.catalog import Catalog, UnknownSkillError
from skillcue.catalog.finding import Finding, UnreadableFileError
from skillcue.catalog.skill import SkillInfo
from skillcue.errors import UsageError
from skillcue.support.cache import digest_of, read_cached, write_cached
from skillcue.support.files import MEGABYTE, read_bytes
from skillcue.support.text import decode, unix_lines

CASES_FILE = "evals/cases.yaml"
FORMAT_VERSION = 1
FILE_BYTES = 16 * MEGABYTE
_CACHED_FROM = 20  # files; fewer are read about as fast as the cache is
_LIST_KEYS = ("cases", "evals", "queries")
_LOOSE_LIST_KEYS = ("requests", "prompts", "tests", "test_cases")
_TRIGGER_KEYS = {"should_trigger_prompts": True, "should_not_trigger_prompts": False}
_REQUEST_KEY = re.compile(rf"""\b(?:{"|".join(REQUEST_KEYS[:-1])})["']?\s*:""")
_UNSURE = "If it holds cases, put `cases` in its name or give each an `expect`. If it is an input, name it in `files`."


def read_cases(catalog: Catalog) -> tuple[list[Case], list[Finding]]:
    """The cases of every skill and of the library, and a finding for each file or case that could not be used."""
    owners: dict[str, SkillInfo | None] = {
        path: skill for skill in catalog for version in (skill, *skill.variants) for path in version.case_files
    }
    paths = list(dict.fromkeys([*owners, *catalog.case_files]))
    file, version = catalog.settings.cache / "cases" / digest_of(ascii(catalog.roots)), _version(catalog)
    kept = read_cached(file, tuple[str, list[Case], list[Finding]]) if len(paths) >= _CACHED_FROM else None
    if kept and kept[0] == version:
        return kept[1:]
    by_path = {path: read_case_file(path, catalog, owners.get(path)) for path in paths}
    inputs = {file for found, _ in by_path.values() for case in found for file in _inputs(case)}
    wanted = [read for path, read in by_path.items() if path not in inputs or path in catalog.settings.cases]
    cases = [case for found, _ in wanted for case in found]
    findings = [finding for _, problems in wanted for finding in problems]
    # The version does not cover sub-skills, so cases that name one are read afresh each time.
    named = {id for case in cases for id in (*case.expect, *case.forbid, *case.acceptable)}
    lost = any(finding.code == "unknown-skill" and "/" in finding.message for finding in findings)
    if len(paths) >= _CACHED_FROM and not lost and all(id in catalog for id in named):
        write_cached(file, (version, cases, findings))
    return cases, findings


def _inputs(case: Case) -> set[str]:
    """Where a case's inputs may lie. Some tools count them from the skill's folder, and not from the case file's."""
    folder = os.path.dirname(case.path)
    above = (os.path.normpath(os.path.join(folder, "..", os.path.relpath(file, folder))) for file in case.files)
    return {*case.files, *above} - {case.path}


def _version(catalog: Catalog) -> str:
    """Changes with the case files and the skills' names, but not with a skill's text."""
    versions = [version for skill in catalog for version in (skill, *skill.variants)]
    skills = [(one.id, one.name, one.path, one.case_files, one.cases_digest, one.manual_only) for one in versions]
    left_out = [(left.entry.id, left.reason) for left in catalog.left_out]
    return digest_of(ascii((skills, left_out, catalog.case_files, catalog.with_skills(()).fingerprint)))


def read_case_file(path: str, catalog: Catalog, owner: SkillInfo | None = None) -> tuple[list[Case], list[Finding]]:
    """The cases in one file. A case that names no skill is about `owner`."""
    # evals/ also holds inputs and other tools' settings, so only a file that is surely meant as cases is an error.
    certain = is_certain(path) or path in catalog.settings.cases
    likely, text = certain or is_likely(path), ""
    try:
        if is_certain(path) and not path.lower().endswith((*READABLE_SUFFIXES, "cases")):
            raise UnreadableFileError(
                "not-cases", "cases cannot be read from this kind of file. Save it as CSV or YAML."
            )
        text = tidied(unix_lines(decode(read_bytes(path, FILE_BYTES))))
        table = is_table(path, text)
        value, findings = parse_table(path, text) if table else parse_values(path, text)
        subject, items = _case_list(value, likely)
        folder = os.path.basename(os.path.dirname(path))
        subject = owner.name if owner else subject or (folder if folder in catalog and folder != "evals" else "")
        _check_verdicts(path, items, subject, likely=likely, table=table)
    except UsageError as error:
        return [], [Finding(path, 1, "error" if likely else "note", "unreadable-file", f"{error}.")]
    except UnreadableFileError as error:
        suspect = likely or bool(_REQUEST_KEY.search(text))
        return [], [_file_finding(path, error, certain=certain, suspect=suspect)]
    cases = []
    for raw, line in zip(items, _lines(items, text), strict=True):
        try:
            case = read_case(raw, subject, os.path.dirname(path))
            case = dataclasses.replace(case, path=path, line=line, owner=owner.id if owner else "")
            cases.append(_resolved(case, catalog, owner, findings))
        except BadCase as error:
            findings.append(Finding(path, line, "error", "bad-case", str(error)))
        except _SwitchedOff as error:
            findings.append(Finding(path, line, "note", "case-skipped", f"the case is left out, since {error}"))
        except UnknownSkillError as error:
            findings.append(Finding(path, line, "error", "unknown-skill", str(error)))
    return cases, findings


def _file_finding(path: str, error: UnreadableFileError, *, certain: bool, suspect: bool) -> Finding:
    """An error if cases are surely lost, a warning if they may be, and otherwise a note."""
    if certain or (suspect and error.code not in ("not-cases", "file-name")):
        return error.finding(path)
    if suspect or error.code in ("file-name", "unknown-key"):
        return Finding(path, error.line, "warning", "file-name", str(error))
    return Finding(path, error.line, "note", error.code, str(error))


class _SwitchedOff(Exception):
    """The case expects a skill that the user has disabled."""


def _case_list(value: Any, likely: bool) -> tuple[str, list[Any]]:
    """The skill that a file says it is about, and its cases as they were written."""
    if value is None:
        return "", []
    top = {usual_key(key): item for key, item in value.items()} if isinstance(value, dict) else {}
    subject = str(top.get("skill_name") or top.get("skill") or "")
    keys = [key for key in (*_TRIGGER_KEYS, *_LIST_KEYS) if key in top]
    keys = keys or [key for key in _LOOSE_LIST_KEYS if likely and isinstance(top.get(key), list)]
    if keys:
        items = [_marked(item, key) for key in keys for item in _list_at(top, key)]
    else:
        items = value if isinstance(value, list) else [value]
    if items and not any(map(_has_request, items)):
        if not (keys or isinstance(value, list)) or not any(map(is_plain_request, items)):
            message = "it holds no cases in a known format. Cases are a list of mappings, each with a `request`."
            raise UnreadableFileError("not-cases", message)
        if not likely and "cases" not in keys:
            raise _doubt(f"it was not read as cases, since its name does not say that it holds any. {_UNSURE}")
    ours = any(isinstance(item, str) or (isinstance(item, dict) and "request" in item) for item in items)
    if ours and str(top.get("version", "")).isdecimal() and float(top["version"]) > FORMAT_VERSION:
        raise UnreadableFileError(
            "newer-format", f"it is in format {top['version']}, from a later release. Upgrade skillcue."
        )
    for key in [key for key in top if keys and key not in keys]:
        rest = top[key] if isinstance(top[key], list) else []
        if any(map(_has_request, rest)) or (ours and (key in VERDICT_KEYS or any(map(is_prose, rest)))):
            message = f"`{key}` beside `{keys[0]}` would not be read. Move what it holds into the cases."
            raise UnreadableFileError("unknown-key", message)
    return subject, items


def _check_verdicts(path: str, items: list[Any], subject: str, *, likely: bool, table: bool) -> None:
    """Where no case says what should load, the file's name and place must make that clear."""
    keys = {usual_key(key) for item in items if isinstance(item, dict) for key in item}
    if not items or not keys.isdisjoint(VERDICT_KEYS):
        return
    if not subject and likely:
        message = "its cases do not say which skill should load. Add `expect`, or move it into a skill's evals/."
        raise UnreadableFileError("unreadable-file", message)
    if not subject or (table and not likely):
        raise _doubt(f"it was not read as cases, since it does not say which skill should load. {_UNSURE}")
    if is_negative(path) and (table or not any(map(_has_request, items))):
        raise _doubt("it was not read, since its name suggests that the skill must not load. Add `forbid` to each.")


def _doubt(message: str) -> UnreadableFileError:
    """The file may hold cases or an input, and only its author can tell."""
    return UnreadableFileError("file-name", message)


def _list_at(top: dict[str, Any], key: str) -> list[Any]:
    items = top.get(key) or []
    if not isinstance(items, list):
        raise UnreadableFileError("not-cases", f"`{key}` must be a list. Start each case with a dash.")
    return items


def _marked(item: Any, key: str) -> Any:
    """A case from one of waza's two lists, with the verdict that its list stands for."""
    if key not in _TRIGGER_KEYS:
        return item
    marked = item if isinstance(item, dict) else {"prompt": item}
    marked["should_trigger"] = _TRIGGER_KEYS[key]
    return marked


def _has_request(item: Any) -> bool:
    keys = set(map(usual_key, item)) if isinstance(item, dict) else set()
    return not keys.isdisjoint(REQUEST_KEYS[:-1]) or {"text", "expected_skill"} <= keys


def _lines(items: list[Any], text: str) -> Iterator[int]:
    """The line of each case. JSON parsers keep none, so there the request's first words are looked for."""
    position, line, misses = 0, 1, 0
    for item in items:
        if isinstance(item, Located):
            yield item.line
            continue
        request = next((item[key] for key in REQUEST_KEYS if key in item), "") if isinstance(item, dict) else item
        start = re.match(r"[ !#-&(-.0-\[\]-~]{0,40}", str(request))
        needle = (start and start[0]) or str(request)[:10]
        found = text.find(needle, position) if needle and misses < 100 else -1
        misses += found < 0
        if found >= 0:
            line, position = line + text.count("\n", position, found), found + len(needle)
            yield line
            line += needle.count("\n")
        else:
            yield line


def _resolved(case: Case, catalog: Catalog, owner: SkillInfo | None, findings: list[Finding]) -> Case:
    def ids(names: tuple[str, ...], key: str) -> tuple[str, ...]:
        found = []
        for name in names:
            try:
                found.append((owner if owner and name == owner.name else _find(name, catalog, owner)).id)
            except _SwitchedOff:
                if key == "expect":
                    raise
            except UnknownSkillError as error:
                if key != "acceptable":
                    raise
                findings.append(Finding(case.path, case.line, "warning", "unknown-skill", str(error)))
        return tuple(dict.fromkeys(found))

    expect, forbid = ids(case.expect, "expect"), ids(case.forbid, "forbid")
    if both := set(expect) & set(forbid):
        raise BadCase(f"`{min(both)}` is both expected and forbidden. Keep one of them.")
    if not (expect or forbid or case.none):
        raise _SwitchedOff("the skill that it forbids is disabled.")
    return dataclasses.replace(case, expect=expect, forbid=forbid, acceptable=ids(case.acceptable, "acceptable"))


def _find(name: str, catalog: Catalog, near: SkillInfo | None) -> SkillInfo:
    if skill := catalog.find(name, near):
        return skill
    if any(left.reason == "disabled" and name in (left.entry.id, left.entry.name) for left in catalog.left_out):
        raise _SwitchedOff(f"`{name}` is disabled.")
    return catalog.get(name)
