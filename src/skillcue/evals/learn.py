"""Turns feedback on a miss into edits: a case, a gotcha, or words for a description, each in the file's own layout."""

import contextlib
import dataclasses
import functools
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillcue.catalog import (
    CASES_FILE,
    Case,
    Catalog,
    SkillInfo,
    UnreadableFileError,
    for_request,
    frontmatter,
    parse_values,
    read_cases,
    user_variables,
    with_longer_description,
)
from skillcue.errors import UsageError
from skillcue.evals.rewording import Proposal
from skillcue.sandbox import with_folder_placeholder
from skillcue.support.editing import Change, Edit, plan_edit
from skillcue.support.redaction import mask_secrets
from skillcue.support.text import one_line, printable, shorten
from skillcue.toolkit import ShellStep, Trace

_GOTCHA_TOKENS = 40
_GOTCHAS_HEADING = re.compile(r"(?i)^#{1,6} +\W*(?:gotchas?|(?:common )?pitfalls|注意事项|常见陷阱)\W*$")
_BULLET = re.compile(r"^(?:([-*+])|(\d+)([.)])) +")
_CASES_KEY = re.compile(r"(?m)^cases:")
_DASH = re.compile(r"(?m)^( *)-(?=[ \n])")
_NEXT_KEY = re.compile(r"(?m)^(?:#.*\n|\n)*(?:[\w-]+:|\.\.\.)")  # The comments above a key belong to it.


@dataclass(frozen=True)
class Feedback:
    """What should have come of a request. Skills are named by id or by name."""

    request: str = ""
    history: tuple[str, ...] = ()
    expect: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    none: bool = False
    gotcha: str = ""
    skill: str = ""
    """The skill that the gotcha is for."""

    @property
    def case(self) -> Case | None:
        if self.request and (self.expect or self.forbid or self.none):
            return Case(self.request, self.history, self.expect, self.forbid, none=self.none)
        return None


def feedback_from_trace(catalog: Catalog, trace: Trace, told: Feedback | None = None) -> Feedback:
    """Complete what the user has `told` from a trace.

    Told nothing, it takes an unused skill as a missed load, and a failed command as a gotcha.
    """
    feedback = dataclasses.replace(told or Feedback(), request=trace.request)
    used = trace.used()
    if feedback.gotcha and not feedback.skill and (candidates := [*feedback.expect, *reversed(used)]):
        feedback = dataclasses.replace(feedback, skill=candidates[0])
    if feedback.expect and not feedback.forbid and set(feedback.expect).isdisjoint(used):
        return dataclasses.replace(feedback, forbid=tuple(used))
    if feedback.case or feedback.gotcha:
        return feedback
    if trace.unused:
        return dataclasses.replace(feedback, expect=tuple(trace.unused))
    commands = trace.steps_of(ShellStep)
    for index, step in enumerate(commands):
        if not step.ok and step.skill:
            gotcha = _write_gotcha(for_request(catalog.get(step.skill), trace.request), step, commands[index:])
            return dataclasses.replace(feedback, gotcha=gotcha, skill=step.skill)
    advice = "Say what should have happened with --expect, --forbid, --none or --gotcha."
    raise UsageError(f"Trace {trace.id} shows no miss by itself. {advice}")


def validate_feedback(catalog: Catalog, feedback: Feedback) -> Feedback:
    """The feedback with its skills' ids, and without secrets."""
    expect = tuple(catalog.get(name).id for name in feedback.expect)
    forbid = tuple(catalog.get(name).id for name in feedback.forbid)
    if set(expect) & set(forbid) or (expect and feedback.none):
        raise UsageError("A skill cannot be both expected and ruled out. Give one of them.")
    if not feedback.case and not feedback.gotcha:
        raise UsageError("Give a request with --expect, --forbid or --none; or --gotcha TEXT with --skill ID.")
    skill = expect[0] if expect and not feedback.skill else feedback.skill
    if feedback.gotcha and not skill:
        raise UsageError("Say which skill the gotcha is for, with --skill ID.")
    variables = user_variables(catalog.settings)

    def clean(text: str) -> str:
        return printable(mask_secrets(text, variables)).strip()

    history = tuple(map(clean, feedback.history))
    gotcha = one_line(clean(feedback.gotcha))
    return Feedback(clean(feedback.request), history, expect, forbid, feedback.none, gotcha, skill)


def plan_edits(catalog: Catalog, feedback: Feedback, proposals: Sequence[Proposal] = ()) -> list[Edit]:
    """The edits that the feedback comes to, without those that have been made already. Nothing is written."""
    feedback = validate_feedback(catalog, feedback)
    changes: dict[str, list[Change]] = defaultdict(list)
    if (case := feedback.case) and not _is_covered(catalog, case):
        path, owner = _choose_case_file(catalog, case)
        changes[path].append(functools.partial(with_case, fields=_case_fields(case, owner)))
    if feedback.gotcha:
        skill = for_request(catalog.get(feedback.skill), feedback.gotcha)
        if skill.kind == "function":
            raise UsageError(f"`{skill.id}` is a function skill, with no body. Put the advice in its `instruction`.")
        changes[require_editable(skill).path].append(functools.partial(with_gotcha, gotcha=feedback.gotcha))
    for proposal in proposals:
        require_editable(catalog.get(proposal.skill))
        extend = functools.partial(with_longer_description, path=proposal.path, addition=proposal.addition)
        changes[proposal.path].append(extend)
    edits = [plan_edit(path, *steps) for path, steps in changes.items()]
    return [edit for edit in edits if edit.after != edit.before]


def is_editable(skill: SkillInfo) -> bool:
    return bool(skill.path) and not skill.builtin and not skill.locked_hash


def require_editable(skill: SkillInfo) -> SkillInfo:
    """The skill, if its file is the user's to edit."""
    if not is_editable(skill):
        raise UsageError(f"`{skill.id}` is built in, locked in the pool or written in Python. Edit it at its source.")
    return skill


def with_case(text: str, fields: dict[str, Any]) -> str:
    """A YAML case file's text with this case at the end of its list, unless it has it already."""
    import yaml

    case = yaml.safe_dump([fields], allow_unicode=True, sort_keys=False, width=1 << 30)
    if text and not text.endswith("\n"):
        text += "\n"
    before = _parse_cases(text)
    [added] = _parse_cases(case)
    if added in before:
        return text
    text = re.sub(r"(?m)^(cases:) *\[ *\]", r"\1", text)
    if not before and not _CASES_KEY.search(text):
        text += "cases:\n"
    start = key.end() if (key := _CASES_KEY.search(text)) else 0
    dash = _DASH.search(text, start) if before else None
    following = _NEXT_KEY.search(text, dash.end() if dash else start)
    end = following.start() if following else len(text)
    indent = dash[1] if dash else "  "
    text = text[:end] + re.sub(r"(?m)^(?=.)", indent, case) + text[end:]
    with contextlib.suppress(UsageError):
        if _parse_cases(text) == [*before, added]:
            return text
    raise UsageError("a case cannot be added to it as it is laid out. Write its cases as a list with dashes")


def with_gotcha(text: str, gotcha: str) -> str:
    """A SKILL.md's text with one more line under its Gotchas, in the style of those there, unless it has it."""
    from markdown_it import MarkdownIt

    try:
        parts = frontmatter.split(text)
    except UnreadableFileError as error:
        raise UsageError(str(error)) from error
    tokens = MarkdownIt().parse(parts.body)
    if any(token.content.split() == gotcha.split() for token in tokens):
        return text
    lines = text.removesuffix("\n").split("\n")
    headings = [token.map[0] + parts.body_line - 1 for token in tokens if token.type == "heading_open" and token.map]
    sections = [line for line in headings if _GOTCHAS_HEADING.match(lines[line])]
    if not sections:
        gap = [""] if lines[-1].strip() else []
        return "\n".join([*lines, *gap, "## Gotchas", "", f"- {gotcha}", ""])
    start = sections[0]
    end = min((line for line in headings if line > start), default=len(lines))
    while not lines[end - 1].strip():
        end -= 1
    if bullets := list(filter(None, map(_BULLET.match, lines[start:end]))):
        symbol, number, punctuation = bullets[-1].groups()
        added = [f"{symbol} {gotcha}" if symbol else f"{int(number) + 1}{punctuation} {gotcha}"]
    else:
        added = ["", f"- {gotcha}"]
    return "\n".join([*lines[:end], *added, *lines[end:], ""])


def _parse_cases(text: str) -> list[Any]:
    try:
        value = parse_values("cases.yaml", text)[0]
    except UnreadableFileError as error:
        raise UsageError(str(error)) from error
    if isinstance(value, dict) and "request" not in value:
        value = value.get("cases")
    if not value:
        return []
    return value if isinstance(value, list) else [value]


def _is_covered(catalog: Catalog, case: Case) -> bool:
    """Whether one of the library's cases says as much already. One that contradicts it is a UsageError."""
    same = [other for other in read_cases(catalog)[0] if (other.request, other.history) == (case.request, case.history)]
    for other in same:
        if other.unwanted(case.expect) or case.unwanted(other.expect):
            raise UsageError(f"{other.path}:{other.line}: a case says otherwise of this request. Change that one.")
    return any(
        set(case.expect) <= set(other.expect)
        and set(case.forbid) <= set(other.forbid)
        and (other.none or not case.none)
        for other in same
    )


def _choose_case_file(catalog: Catalog, case: Case) -> tuple[str, str]:
    """The file for a new case, and the skill that owns it. The library's file takes what no skill's can."""
    for id in (*case.expect, *case.forbid):
        skill = for_request(catalog.get(id), case.request)
        if is_editable(skill) and not skill.parent:
            return os.path.join(os.path.dirname(skill.path), CASES_FILE), skill.id
    settings = catalog.settings
    roots = [root for root in catalog.roots if settings.skills or Path(root) in settings.standard_folders]
    return os.path.join(roots[0] if roots else settings.standard_folders[0], CASES_FILE), ""


def _case_fields(case: Case, owner: str) -> dict[str, Any]:
    """The case as a person would write it in the file of `owner`, with nothing that goes without saying."""
    fields = {"request": case.request, "history": list(case.history)}
    for key, ids in (("expect", () if case.expect == (owner,) else case.expect), ("forbid", case.forbid)):
        fields[key] = ids[0] if len(ids) == 1 else list(ids)
    return {key: value for key, value in (fields | {"none": case.none}).items() if value}


def _write_gotcha(skill: SkillInfo, failed: ShellStep, later: Sequence[ShellStep]) -> str:
    def quote(step: ShellStep) -> str:
        command = with_folder_placeholder(step.command, skill)
        return shorten(one_line(command), _GOTCHA_TOKENS).replace("`", "'")

    error = "it timed out" if failed.timed_out else failed.stderr.strip().rpartition("\n")[2]
    gotcha = f"`{quote(failed)}` fails: {shorten(error, _GOTCHA_TOKENS).rstrip('.') or 'it says nothing'}."
    for step in later:
        if step.ok and step.skill == failed.skill:
            return f"{gotcha} Next, `{quote(step)}` worked."
    return gotcha
