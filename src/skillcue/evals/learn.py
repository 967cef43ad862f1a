"""Turns a miss into upkeep: a case, a gotcha, or words for a description."""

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
    for_request,
    read_cases,
    user_variables,
    with_longer_description,
)
from skillcue.errors import UsageError
from skillcue.evals.editing import with_case, with_gotcha
from skillcue.evals.wording import Proposal
from skillcue.support.editing import Change, Edit, plan_edit
from skillcue.support.redaction import mask_secrets
from skillcue.support.text import one_line, printable, shorten
from skillcue.toolkit import ShellStep, Trace

_GOTCHA_TOKENS = 40


@dataclass(frozen=True)
class Feedback:
    """What should have come of a request. Skills are given by id or name."""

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
        said = self.request and (self.expect or self.forbid or self.none)
        return Case(self.request, self.history, self.expect, self.forbid, none=self.none) if said else None


def feedback_from_trace(trace: Trace, told: Feedback | None = None) -> Feedback:
    """Fill in what the user has `told` from a trace. Told nothing, it takes an unused skill as a missed load, and a
    failed command as a gotcha."""
    lesson, used = dataclasses.replace(told or Feedback(), request=trace.request), trace.used()
    if lesson.gotcha and not lesson.skill:
        lesson = dataclasses.replace(lesson, skill=next(iter((*lesson.expect, *reversed(used))), ""))
    if lesson.expect and not lesson.forbid and not set(lesson.expect) & set(used):
        return dataclasses.replace(lesson, forbid=tuple(used))
    if lesson.case or lesson.gotcha:
        return lesson
    if trace.unused:
        return dataclasses.replace(lesson, expect=tuple(trace.unused))
    for step in trace.steps_of(ShellStep):
        if not step.ok and step.skill:
            return dataclasses.replace(lesson, gotcha=_gotcha_from(step, trace), skill=step.skill)
    advice = "Say what should have happened with --expect, --forbid, --none or --gotcha."
    raise UsageError(f"Trace {trace.id} shows no miss by itself. {advice}")


def checked_feedback(catalog: Catalog, lesson: Feedback) -> Feedback:
    """The lesson with its skills' ids, and without secrets."""
    expect, forbid = (tuple(catalog.get(name).id for name in names) for names in (lesson.expect, lesson.forbid))
    if set(expect) & set(forbid) or (expect and lesson.none):
        raise UsageError("A skill cannot be both expected and ruled out. Give one of them.")
    if not lesson.case and not lesson.gotcha:
        raise UsageError("Give a request with --expect, --forbid or --none; or --gotcha TEXT with --skill ID.")
    skill = lesson.skill or next(iter(expect), "")
    if lesson.gotcha and not skill:
        raise UsageError("Say which skill the gotcha is for, with --skill ID.")
    variables = user_variables(catalog.settings)

    def clean(text: str) -> str:
        return printable(mask_secrets(text, variables)).strip()

    request, history = clean(lesson.request), tuple(map(clean, lesson.history))
    return Feedback(request, history, expect, forbid, lesson.none, one_line(clean(lesson.gotcha)), skill)


def plan_edits(catalog: Catalog, lesson: Feedback, proposals: Sequence[Proposal] = ()) -> list[Edit]:
    """The edits that a lesson comes to, without those that have been made already. Nothing is written."""
    lesson = checked_feedback(catalog, lesson)
    changes: dict[str, list[Change]] = defaultdict(list)
    if (case := lesson.case) and not _is_known(catalog, case):
        path, owner = _case_file(catalog, case)
        changes[path].append(functools.partial(with_case, fields=_fields(case, owner)))
    if lesson.gotcha:
        skill = for_request(catalog.get(lesson.skill), lesson.gotcha)
        if skill.kind == "function":
            raise UsageError(f"`{skill.id}` is a function skill, with no body. Put the advice in its `instruction`.")
        changes[editable(skill).path].append(functools.partial(with_gotcha, gotcha=lesson.gotcha))
    for proposal in proposals:
        editable(catalog.get(proposal.skill))
        extend = functools.partial(with_longer_description, path=proposal.path, addition=proposal.addition)
        changes[proposal.path].append(extend)
    edits = [plan_edit(path, *steps) for path, steps in changes.items()]
    return [edit for edit in edits if edit.after != edit.before]


def is_editable(skill: SkillInfo) -> bool:
    return bool(skill.path) and not skill.builtin and not skill.locked_hash


def editable(skill: SkillInfo) -> SkillInfo:
    """The skill, if its file is the user's to edit."""
    if not is_editable(skill):
        raise UsageError(f"`{skill.id}` is built in, locked in the pool or written in Python. Edit it at its source.")
    return skill


def _is_known(catalog: Catalog, case: Case) -> bool:
    same = [other for other in read_cases(catalog)[0] if (other.request, other.history) == (case.request, case.history)]
    for other in same:
        if other.unwanted(case.expect) or case.unwanted(other.expect):
            raise UsageError(f"{other.path}:{other.line}: a case says otherwise of this request. Change that one.")
    return any({*case.expect} <= {*o.expect} and {*case.forbid} <= {*o.forbid} and case.none <= o.none for o in same)


def _case_file(catalog: Catalog, case: Case) -> tuple[str, str]:
    """The file for a new case, and the skill that owns it. The library's file takes what no skill's can."""
    skills = (for_request(catalog.get(id), case.request) for id in (*case.expect, *case.forbid))
    if owner := next((skill for skill in skills if is_editable(skill) and not skill.parent), None):
        return os.path.join(os.path.dirname(owner.path), CASES_FILE), owner.id
    settings = catalog.settings
    roots = [root for root in catalog.roots if settings.skills or Path(root) in settings.standard_folders]
    return os.path.join(roots[0] if roots else settings.standard_folders[0], CASES_FILE), ""


def _fields(case: Case, owner: str) -> dict[str, Any]:
    def written(ids: tuple[str, ...]) -> str | list[str]:
        return ids[0] if len(ids) == 1 else list(ids)

    expect = () if case.expect == (owner,) else case.expect
    fields = {
        "history": list(case.history),
        "expect": written(expect),
        "forbid": written(case.forbid),
        "none": case.none,
    }
    return {"request": case.request, **{key: value for key, value in fields.items() if value}}


def _gotcha_from(failed: ShellStep, trace: Trace) -> str:
    def command(step: ShellStep) -> str:
        text = re.sub(r"\S*/copies/[0-9a-f]+/[^/\s]+", "{this_skill_dir}", step.command)
        return shorten(one_line(text), _GOTCHA_TOKENS).replace("`", "'")

    said = "it timed out" if failed.timed_out else failed.stderr.strip().rpartition("\n")[2]
    gotcha = f"`{command(failed)}` fails: {shorten(said, _GOTCHA_TOKENS).rstrip('.') or 'it says nothing'}."
    commands = trace.steps_of(ShellStep)
    later = commands[commands.index(failed) :]
    remedy = next((step for step in later if step.ok and step.skill == failed.skill), None)
    return f"{gotcha} Next, `{command(remedy)}` worked." if remedy else gotcha
