"""Turns what a subject did into an attempt's outcome. What could not be seen is unmeasured, never a miss or a pass."""

from collections.abc import Awaitable, Callable

from skillcue.catalog import Case
from skillcue.errors import UnavailableError
from skillcue.evals import grading
from skillcue.evals.conduct import Conduct
from skillcue.evals.results import Attempt
from skillcue.toolkit import CallStep, RefusedStep

Judge = Callable[[Case, Conduct], Awaitable[list[str]]]
NOT_ITS_CHOICE = "The router, a rule or the user chose the skill, not the model. --load-ahead counts such loads."


async def mark(case: Case, conduct: Conduct, judge: Judge | None) -> Attempt:
    found: dict[str, list[str]] = {}
    unseen: list[str] = []
    cut_short = _cut_short(conduct)
    loaded = conduct.loaded

    def take(aspect: str, problems: list[str], *, final: bool = False) -> None:
        """In a turn that was cut short, something that has not happened might yet have."""
        if problems and cut_short and not final:
            unseen.append(cut_short)
        else:
            found[aspect] = problems

    if not (case.expect or case.forbid or case.none):
        pass
    elif loaded is None:
        unseen.append("The agent does not say which skills it used. Return {skills, response}, or a Reply.")
    elif case.unwanted(loaded) or not _chosen_for_it(case, conduct):
        take("loading", grading.loading_problems(case, loaded), final=bool(case.unwanted(loaded)))
    elif not has_task(case) or not case.met_by((*loaded, *conduct.given)):
        return Attempt("unmeasured", problems=(NOT_ITS_CHOICE,), answer=conduct.answer, trace=conduct.trace)
    if case.arguments and conduct.calls is not None:
        take("arguments", grading.argument_problems(case, conduct.calls))
    if case.reads and conduct.traces:
        take("reads", grading.reading_problems(case, conduct.files_read, conduct.commands))
    if (case.arguments and conduct.calls is None) or (case.reads and not conduct.traces):
        unseen.append("The agent does not say what it called or read. Return a Reply.")

    retry = False
    if (case.checks or case.rubric) and (cut_short or conduct.answer is None):
        unseen.append(cut_short or "There is no answer to check.")
    else:
        if case.checks:
            take("checks", grading.check_problems(case.checks, conduct.answer or "", conduct.text_of))
        if case.rubric and not judge:
            unseen.append("The rubric needs a judge. Name one with --judge, or pass --loading-only.")
        elif case.rubric and judge:
            try:
                take("rubric", await judge(case, conduct))
            except UnavailableError as error:
                unseen.append(f"The judge failed. {error}")
                retry = True
    problems = [problem for problems in found.values() for problem in problems]
    return Attempt(
        "failed" if problems else "unmeasured" if unseen else "passed",
        loaded or (),
        shortlisted=not case.missing(conduct.offered) if case.expect and conduct.offered is not None else None,
        grades={aspect: not problems for aspect, problems in found.items()},
        problems=tuple(dict.fromkeys([*problems, *unseen])),
        answer=conduct.answer,
        retry=retry and not problems,
        trace=conduct.trace,
    )


def has_task(case: Case) -> bool:
    """Whether the case asks for more than the right skill."""
    return bool(case.arguments or case.reads or case.checks or case.rubric)


def _chosen_for_it(case: Case, conduct: Conduct) -> bool:
    """Whether the model was spared the choice that the case is about."""
    loaded, given = conduct.loaded or (), conduct.given
    return conduct.guided or case.missing(loaded) != case.missing((*loaded, *given)) or bool(case.unwanted(given))


def _cut_short(conduct: Conduct) -> str:
    """Why the turn does not show all that the subject would have done. Empty if it does."""
    for step in conduct.steps:
        if isinstance(step, CallStep | RefusedStep) and step.error == "unavailable":
            return step.message
    last = conduct.traces[-1] if conduct.traces else None
    if last is None or last.stop in ("done", "pending"):
        return ""
    return next(reversed(last.warnings), f"The turn stopped early: {last.stop}.")
