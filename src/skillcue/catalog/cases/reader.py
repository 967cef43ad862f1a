"""Reads every case file of a catalog, whatever its format, and resolves the skills that the cases name."""

import dataclasses
import os
import re
from collections.abc import Iterator
from typing import Any

from skillcue.catalog.cases.case import Case
from skillcue.catalog.cases.files import READABLE_SUFFIXES, is_certain, is_likely, is_negative
from skillcue.catalog.cases.formats import (
    EXPECTATION_KEYS,
    REQUEST_KEYS,
    BadCaseError,
    has_request,
    is_plain_request,
    is_prose,
    normalize_key,
    read_case,
)
from skillcue.catalog.cases.syntax import LocatedMapping, clean_pasted, is_table, parse_table, parse_values
from skillcue.catalog.catalog import Catalog, UnknownSkillError
from skillcue.catalog.finding import Finding, UnreadableFileError
from skillcue.catalog.skill import SkillInfo
from skillcue.errors import UsageError
from skillcue.support.cache import digest_of, read_cached, write_cached
from skillcue.support.files import TEXT_BYTES, read_bytes
from skillcue.support.markdown import Lines
from skillcue.support.text import decode, unix_lines

CASES_FILE = "evals/cases.yaml"
_FORMAT_VERSION = 1
_MIN_FILES_CACHED = 20  # Fewer are read about as fast as the cache is.
_MAX_FAILED_SEARCHES = 100  # Each one scans the rest of the file.
_LIST_KEYS = ("cases", "evals", "queries")
_LOOSE_LIST_KEYS = ("requests", "prompts", "tests", "test_cases")
_TRIGGER_KEYS = {"should_trigger_prompts": True, "should_not_trigger_prompts": False}
"""The two lists in the files of waza, another tool, and whether the skill should load for the cases in each."""
_REQUEST_KEY = re.compile(rf"""\b(?:{"|".join(REQUEST_KEYS[:-1])})["']?\s*:""")
_UNSURE = "If it holds cases, put `cases` in its name or give each an `expect`. If it is an input, name it in `files`."


def read_cases(catalog: Catalog) -> tuple[list[Case], list[Finding]]:
    """The cases of every skill and of the library, and a finding for each file or case that could not be used."""
    owners = {path: skill for skill in catalog for version in skill.versions for path in version.case_files}
    paths = list(dict.fromkeys([*owners, *catalog.case_files]))
    cache_file = catalog.settings.cache / "cases" / digest_of(ascii(catalog.roots))
    use_cache = len(paths) >= _MIN_FILES_CACHED
    version = _cache_version(catalog, paths)
    cached = read_cached(cache_file, tuple[str, list[Case], list[Finding]]) if use_cache else None
    if cached and cached[0] == version:
        return cached[1:]
    files = [CaseFile(path, catalog, owners.get(path)) for path in paths]
    inputs = {path for file in files for case in file.cases for path in _input_paths(case)}
    files = [file for file in files if file.path not in inputs or file.path in catalog.settings.cases]
    cases = [case for file in files for case in file.cases]
    findings = [finding for file in files for finding in file.findings]
    # The version does not cover sub-skills, so cases that name one are read afresh each time.
    if use_cache and not any(file.names_sub_skill for file in files):
        write_cached(cache_file, (version, cases, findings))
    return cases, findings


def read_case_file(path: str, catalog: Catalog, owner: SkillInfo | None = None) -> tuple[list[Case], list[Finding]]:
    file = CaseFile(path, catalog, owner)
    return file.cases, file.findings


def _input_paths(case: Case) -> set[str]:
    """Where a case's inputs may lie. Some tools count them from the skill's folder, and not from the case file's."""
    folder = os.path.dirname(case.path)
    above = (os.path.normpath(os.path.join(folder, "..", os.path.relpath(file, folder))) for file in case.files)
    return {*case.files, *above} - {case.path}


def _cache_version(catalog: Catalog, paths: list[str]) -> str:
    """Changes with the case files and the skills' names, but not with a skill's text."""
    skills = [(skill.id, skill.name, skill.path, skill.cases_key) for skill in catalog]
    left_out = [(left.skill.id, left.reason) for left in catalog.left_out]
    return digest_of(ascii((paths, skills, left_out, catalog.case_digests())))


class _DisabledSkillError(Exception):
    """The case is about a skill that the user has disabled."""


class CaseFile:
    """The cases in one file, and what is wrong with it. A case that names no skill is about `owner`."""

    def __init__(self, path: str, catalog: Catalog, owner: SkillInfo | None) -> None:
        self.path = path
        self.cases: list[Case] = []
        self.findings: list[Finding] = []
        self.names_sub_skill = False
        self._catalog = catalog
        self._owner = owner
        # evals/ also holds inputs and other tools' settings, so only a file that is surely meant as cases is an error.
        self._certain = is_certain(path) or path in catalog.settings.cases
        self._likely = self._certain or is_likely(path)
        self._text = ""
        try:
            self._read()
        except UsageError as error:
            self.findings = [Finding(path, 1, "error" if self._likely else "note", "unreadable-file", f"{error}.")]
        except UnreadableFileError as error:
            self.findings = [self._finding_for(error)]

    def _read(self) -> None:
        path = self.path
        if is_certain(path) and not path.lower().endswith((*READABLE_SUFFIXES, "cases")):
            raise UnreadableFileError("not-cases", "cases cannot be read from this file type. Save it as CSV or YAML.")
        text = self._text = clean_pasted(unix_lines(decode(read_bytes(path, TEXT_BYTES))))
        table = is_table(path, text)
        value, self.findings = parse_table(path, text) if table else parse_values(path, text)
        subject, items = _find_case_list(value, self._likely)
        folder_name = os.path.basename(os.path.dirname(path))
        if self._owner:
            subject = self._owner.name
        elif not subject and folder_name in self._catalog and folder_name != "evals":
            subject = folder_name
        self._check_expectations(items, subject, table=table)
        for item, line in zip(items, _find_lines(items, text), strict=True):
            try:
                self._add(read_case(item, subject, os.path.dirname(path)), line)
            except BadCaseError as error:
                self.findings.append(Finding(path, line, "error", "bad-case", str(error)))
            except _DisabledSkillError as error:
                self.findings.append(Finding(path, line, "note", "case-skipped", f"the case is skipped, since {error}"))
            except UnknownSkillError as error:
                self.findings.append(Finding(path, line, "error", "unknown-skill", str(error)))

    def _finding_for(self, error: UnreadableFileError) -> Finding:
        """An error if cases are surely lost, a warning if they may be, and otherwise a note."""
        may_hold_cases = self._likely or _REQUEST_KEY.search(self._text)
        if self._certain or (may_hold_cases and error.code not in ("not-cases", "file-name")):
            return error.finding(self.path)
        if may_hold_cases or error.code in ("file-name", "unknown-key"):
            return Finding(self.path, error.line, "warning", "file-name", str(error))
        return Finding(self.path, error.line, "note", error.code, str(error))

    def _check_expectations(self, items: list[Any], subject: str, *, table: bool) -> None:
        """Where no case says what should load, the file's name and place must make that clear."""
        keys = {normalize_key(key) for item in items if isinstance(item, dict) for key in item}
        if not items or not keys.isdisjoint(EXPECTATION_KEYS):
            return
        if not subject and self._likely:
            message = "its cases do not say which skill should load. Add `expect`, or move it into a skill's evals/."
            raise UnreadableFileError("unreadable-file", message)
        if not subject or (table and not self._likely):
            message = f"it was not read as cases, since it does not say which skill should load. {_UNSURE}"
            raise UnreadableFileError("file-name", message)
        if is_negative(self.path) and (table or not any(map(has_request, items))):
            message = "it was not read, since its name suggests that the skill must not load. Add `forbid` to each."
            raise UnreadableFileError("file-name", message)

    def _add(self, case: Case, line: int) -> None:
        """Add the case, with ids in place of the names that were written."""
        expect = self._find_ids(case.expect, "expect", line)
        forbid = self._find_ids(case.forbid, "forbid", line)
        if both := set(expect) & set(forbid):
            raise BadCaseError(f"`{min(both)}` is both expected and forbidden. Keep one of them.")
        if not (expect or forbid or case.none):
            raise _DisabledSkillError("the skill that it forbids is disabled.")
        acceptable = self._find_ids(case.acceptable, "acceptable", line)
        case = dataclasses.replace(case, expect=expect, forbid=forbid, acceptable=acceptable, path=self.path, line=line)
        self.cases.append(dataclasses.replace(case, owner=self._owner.id) if self._owner else case)

    def _find_ids(self, names: tuple[str, ...], key: str, line: int) -> tuple[str, ...]:
        ids = []
        for name in names:
            try:
                ids.append(self._find_skill(name).id)
            except _DisabledSkillError:
                if key == "expect":
                    raise
            except UnknownSkillError as error:
                if key != "acceptable":
                    raise
                self.findings.append(Finding(self.path, line, "warning", "unknown-skill", str(error)))
        return tuple(dict.fromkeys(ids))

    def _find_skill(self, name: str) -> SkillInfo:
        catalog = self._catalog
        if self._owner and name == self._owner.name:
            return self._owner
        if "/" in name and name not in catalog:
            self.names_sub_skill = True
        if skill := catalog.find(name, self._owner):
            return skill
        if any(left.reason == "disabled" and name in (left.skill.id, left.skill.name) for left in catalog.left_out):
            raise _DisabledSkillError(f"`{name}` is disabled.")
        return catalog.get(name)


def _find_case_list(value: Any, likely: bool) -> tuple[str, list[Any]]:
    """The skill that a file says it is about, and its cases as they were written."""
    if value is None:
        return "", []
    top = {normalize_key(key): item for key, item in value.items()} if isinstance(value, dict) else {}
    keys = [key for key in (*_TRIGGER_KEYS, *_LIST_KEYS) if key in top]
    if likely and not keys:
        keys = [key for key in _LOOSE_LIST_KEYS if isinstance(top.get(key), list)]
    if keys:
        items = [item for key in keys for item in _cases_under(key, top[key] or [])]
    else:
        items = value if isinstance(value, list) else [value]
    if items and not any(map(has_request, items)):
        if not (keys or isinstance(value, list)) or not any(map(is_plain_request, items)):
            message = "it holds no cases in a known format. Cases are a list of mappings, each with a `request`."
            raise UnreadableFileError("not-cases", message)
        if not likely and "cases" not in keys:
            message = f"it was not read as cases, since its name does not say that it holds any. {_UNSURE}"
            raise UnreadableFileError("file-name", message)
    ours = any(isinstance(item, str) or (isinstance(item, dict) and "request" in item) for item in items)
    if ours and str(top.get("version", "")).isdecimal() and float(top["version"]) > _FORMAT_VERSION:
        message = f"it is in format {top['version']}, from a later release. Upgrade skillcue."
        raise UnreadableFileError("newer-format", message)
    for key in [key for key in top if keys and key not in keys]:
        rest = top[key] if isinstance(top[key], list) else []
        if any(map(has_request, rest)) or (ours and (key in EXPECTATION_KEYS or any(map(is_prose, rest)))):
            message = f"`{key}` beside `{keys[0]}` would not be read. Move what it holds into the cases."
            raise UnreadableFileError("unknown-key", message)
    return str(top.get("skill_name") or top.get("skill") or ""), items


def _cases_under(key: str, items: Any) -> list[Any]:
    if not isinstance(items, list):
        raise UnreadableFileError("not-cases", f"`{key}` must be a list. Start each case with a dash.")
    if key in _TRIGGER_KEYS:
        items = [item if isinstance(item, dict) else {"prompt": item} for item in items]
        for item in items:
            item["should_trigger"] = _TRIGGER_KEYS[key]
    return list(items)


def _find_lines(items: list[Any], text: str) -> Iterator[int]:
    """The line of each case. JSON parsers give none, so there the request's first words are searched for."""
    lines = Lines(text)
    position = failures = 0
    for item in items:
        if isinstance(item, LocatedMapping):
            yield item.line
            continue
        needle = _start_of_request(item)
        found = text.find(needle, position) if needle and failures < _MAX_FAILED_SEARCHES else -1
        if found < 0:
            failures += 1
            yield lines.number(position)
        else:
            position = found + len(needle)
            yield lines.number(found)


def _start_of_request(item: Any) -> str:
    """The first characters of a case's request, if possible only those that JSON never escapes."""
    requests = [item[key] for key in REQUEST_KEYS if key in item] if isinstance(item, dict) else [item]
    request = str(requests[0]) if requests else ""
    unescaped = re.match(r"[ !#-&(-.0-\[\]-~]{1,40}", request)
    return unescaped[0] if unescaped else request[:10]
