"""Reads one case, in our format or in another tool's. Skills are still given by the names that were written."""

import dataclasses
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from skillcue.catalog.cases.case import Case, Check, CheckKind
from skillcue.catalog.formats.keys import flag_of, match_key
from skillcue.support.text import closest

REQUEST_KEYS = ("request", "prompt", "question", "task", "query", "text")
_SKILL_KEYS = ("expect", "forbid", "none")
_OTHER_SKILL_KEYS = ("should_trigger", "expected_skill")
EXPECTATION_KEYS = (*_SKILL_KEYS, *_OTHER_SKILL_KEYS)
_OWN_KEYS = (*REQUEST_KEYS, *_SKILL_KEYS, "acceptable", "history", "name", "id")
_TASK_KEYS = ("arguments", "reads", "files", "answer", "makes", "rubric")
CASE_KEYS = (*_OWN_KEYS, *_TASK_KEYS, *_OTHER_SKILL_KEYS, "acceptable_skills", "expected_output")
_OTHER_TOOLS_KEYS = ("expected", "expected_script", "expected_files", "expected_tool")
_OWN_CHECKS: tuple[CheckKind, ...] = ("contains", "lacks", "matches", "never_matches")
_OTHER_CHECKS: dict[str, CheckKind] = {
    "contains": "contains",
    "contains_phrase": "contains",
    "not_contains": "lacks",
    "contains_pattern": "matches",
    "not_contains_pattern": "never_matches",
}


class BadCaseError(Exception):
    """One case cannot be read. The others in its file still can."""


def read_case(raw: Any, owner: str, folder: str) -> Case:
    """`owner` is the skill that the file is about, if any, and `folder` is where the file lies."""
    if is_plain_request(raw):
        raw = {"request": _text(raw, "request")}
    if not isinstance(raw, dict):
        raise BadCaseError("a case must be a request, or a mapping with `request` in it.")
    raw = _normalize_keys(raw)
    request_keys = [key for key in REQUEST_KEYS if raw.get(key) is not None]
    key = request_keys[0] if request_keys else None
    request = _text(raw[key], key) if key else ""
    ours = _is_own_format(raw, key)
    if ours:
        _check_keys(raw, (*_OWN_KEYS, *_TASK_KEYS))
        if len(request_keys) > 1:
            raise BadCaseError(f"the case has both `{key}` and `{request_keys[1]}`. Keep one of them.")
    else:  # Other tools have keys of their own, but a misspelt expectation would turn a case into its opposite.
        misspelt = [name for name in raw if name not in _OTHER_TOOLS_KEYS and match_key(name, EXPECTATION_KEYS)[0]]
        _check_keys(misspelt, EXPECTATION_KEYS)
    if not request:
        raise BadCaseError("the case has no request. Add `request:` with the user's words.")
    case = Case(
        request,
        name=str(raw.get("name") or raw.get("id") or ""),
        files=tuple(os.path.normpath(os.path.join(folder, name)) for name in _texts(raw, "files")),
    )
    case = _read_own_format(case, raw, owner) if ours else _read_other_format(case, raw, owner)
    if not (case.expect or case.forbid or case.none):
        raise BadCaseError("the case does not say which skill should load. Add `expect:`, `forbid:` or `none: true`.")
    if case.none and case.expect:
        raise BadCaseError("the case expects a skill, and also says `none`. Keep one of them.")
    return case


def normalize_key(key: object) -> str:
    return re.sub(r"[- ]", "_", str(key).strip().lower())


def _normalize_keys(raw: Mapping[Any, Any]) -> dict[str, Any]:
    usual: dict[str, Any] = {}
    for key, value in raw.items():
        if usual.setdefault(normalize_key(key), value) != value:
            raise BadCaseError(f"`{normalize_key(key)}` is given twice, in two spellings. Keep one.")
    return usual


def _is_own_format(raw: Mapping[str, Any], request_key: str | None) -> bool:
    if request_key is None:
        return raw.keys().isdisjoint(("id", *_OTHER_SKILL_KEYS))
    if not raw.keys().isdisjoint(_SKILL_KEYS):
        return True
    if request_key == "request":
        return not raw.keys() <= {"request", "id", "name", "files", *_OTHER_SKILL_KEYS}
    return request_key == "prompt" and raw.keys() <= {*_OWN_KEYS, *_TASK_KEYS}


def _read_own_format(case: Case, raw: Mapping[str, Any], owner: str) -> Case:
    expect = _names(raw, "expect")
    forbid = _names(raw, "forbid")
    none = bool(_flag(raw, "none"))
    if [name.lower() for name in expect] == ["none"]:
        expect = ()
        none = True
    if "expect" in raw and not (expect or forbid or none):
        raise BadCaseError("`expect` is empty. Name a skill, or write `none: true` if no skill should load.")
    if owner and "expect" not in raw and not none and owner not in forbid:
        expect = (owner,)
    makes = raw["makes"] if isinstance(raw.get("makes"), dict) else dict.fromkeys(_texts(raw, "makes"))
    checks = _read_checks(raw.get("answer"), "")
    for file, wanted in makes.items():
        checks += _read_checks(wanted, file) or [Check("exists", file=file)]
    if not isinstance(raw.get("arguments") or {}, dict):
        raise BadCaseError("`arguments` must be a mapping, such as {city: Oslo}.")
    return dataclasses.replace(
        case,
        history=_texts(raw, "history"),
        expect=expect,
        forbid=forbid,
        acceptable=_names(raw, "acceptable"),
        none=none,
        arguments=_to_plain_dicts(raw.get("arguments") or {}),
        reads=_texts(raw, "reads"),
        checks=tuple(checks),
        rubric=_texts(raw, "rubric"),
    )


def _read_checks(wanted: Any, file: str) -> list[Check]:
    if not isinstance(wanted, dict):
        return [Check("contains", _text(item, "contains"), file) for item in _as_list(wanted)]
    kinds = _normalize_keys(wanted)
    _check_keys(kinds, _OWN_CHECKS)
    for kind, values in kinds.items():
        if not _as_list(values):
            raise BadCaseError(f"`{kind}` is empty, so it would check nothing. Give it some text, or remove it.")
    return [_make_check(kind, value, file) for kind in _OWN_CHECKS for value in _texts(kinds, kind)]


def _read_other_format(case: Case, raw: Mapping[str, Any], owner: str) -> Case:
    named = _names(raw, "expected_skill")
    triggers = _flag(raw, "should_trigger")
    if triggers is None:
        triggers = bool(named) or "expected_skill" not in raw
    own = (owner,) if owner else ()
    if triggers:
        expect = named or own
        forbid: tuple[str, ...] = ()
    else:  # "Not this skill" leaves room for a sibling.
        forbid = own or named
        expect = tuple(name for name in named if name not in forbid)
    checks, rubric = _read_assertions(raw)
    return dataclasses.replace(
        case,
        expect=expect,
        forbid=forbid,
        none=not owner and not named and "expected_skill" in raw,
        acceptable=_names(raw, "acceptable_skills"),
        reads=_texts(raw, "expected_references"),
        checks=checks,
        rubric=rubric,
    )


def _read_assertions(raw: Mapping[str, Any]) -> tuple[tuple[Check, ...], tuple[str, ...]]:
    """Assertions that give a phrase or a pattern are checked by code. The rest go to the judge."""
    checks = []
    rubric = []
    for key in ("assertions", "expectations", "expected_behavior"):
        for item in _as_list(raw.get(key)):
            kind = _OTHER_CHECKS.get(str(item.get("type"))) if isinstance(item, dict) else None
            if kind and (value := item.get("phrase") or item.get("pattern") or item.get("value")):
                checks.append(_make_check(kind, str(value), ""))
            else:
                rubric.append(_describe(item))
    rubric += [f"The agent does not do this: {_describe(item)}" for item in _as_list(raw.get("must_not"))]
    for key in ("expected_output", "ground_truth"):
        rubric += [f"The outcome agrees with this: {_describe(item)}" for item in _as_list(raw.get(key))]
    return tuple(checks), tuple(rubric)


def _make_check(kind: CheckKind, value: str, file: str) -> Check:
    if kind in ("matches", "never_matches"):
        try:
            re.compile(value)
        except (re.error, OverflowError) as error:
            raise BadCaseError(f"`{value}` is no regular expression: {error}. Fix it, or use `contains`.") from error
    return Check(kind, value, file)


def _check_keys(keys: Collection[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            offered = [name for name in known if name not in (*REQUEST_KEYS[1:], "id")]
            close = closest(key, offered)
            hint = f"Did you mean `{close}`?" if close else f"The keys are: {', '.join(offered)}."
            raise BadCaseError(f"`{key}` is not a key here. {hint}")


def has_request(raw: Any) -> bool:
    """Whether a mapping has a key for a request. `text` is too common a key to count by itself."""
    keys = set(map(normalize_key, raw)) if isinstance(raw, dict) else set()
    return not keys.isdisjoint(REQUEST_KEYS[:-1]) or {"text", "expected_skill"} <= keys


def is_plain_request(raw: Any) -> bool:
    """Whether a case is only text, even if YAML took its start for a key, as in `- Translate this: hello`."""
    return isinstance(raw, str) or (isinstance(raw, dict) and len(raw) == 1 and is_prose(next(iter(raw))))


def is_prose(value: object) -> bool:
    return isinstance(value, str) and (" " in value or not value.isascii())


def _as_list(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item not in (None, "")]


def _describe(item: Any) -> str:
    return str(item.get("text") or item.get("description") or item) if isinstance(item, dict) else str(item)


def _text(value: Any, key: str) -> str:
    if isinstance(value, dict) and len(value) == 1:  # YAML took the start of the text for a key.
        [(start, rest)] = value.items()
        if isinstance(rest, str | None):
            return f"{start}: {rest or ''}".strip()
    if not isinstance(value, str | int | float):
        raise BadCaseError(f"`{key}` must be text. Put quotes around it.")
    return str(value).strip().encode(errors="replace").decode()


def _texts(raw: Mapping[str, Any], key: str) -> tuple[str, ...]:
    return tuple(_text(item, key) for item in _as_list(raw.get(key)))


def _names(raw: Mapping[str, Any], key: str) -> tuple[str, ...]:
    return tuple(name.strip() for text in _texts(raw, key) for name in re.split("[,，;、\n]", text) if name.strip())


def _flag(raw: Mapping[str, Any], key: str) -> bool | None:
    if raw.get(key) is None:
        return None
    if (flag := flag_of(raw[key])) is None:
        raise BadCaseError(f"`{key}` is `{raw[key]}`. Write true or false.")
    return flag


def _to_plain_dicts(value: Any) -> Any:
    """The value without the line numbers that its YAML mappings carry."""
    if isinstance(value, dict):
        return {key: _to_plain_dicts(item) for key, item in value.items()}
    return [_to_plain_dicts(item) for item in value] if isinstance(value, list) else value
