"""Makes one attempt at a case, through the agent and the toolkit that ship. A cluster's workers run this too."""

import asyncio
import contextlib
import dataclasses
import functools
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from skillcue.agent import Agent, is_provider
from skillcue.catalog import Case, Catalog
from skillcue.errors import SkillcueError, UnavailableError
from skillcue.evals.conduct import Conduct, conduct_of
from skillcue.evals.folds import without_fold
from skillcue.evals.judge import rubric_problems
from skillcue.evals.marking import NOT_ITS_CHOICE, Judge, has_task, mark
from skillcue.evals.meter import Allowance, Meter, MeteredAgent, current_meter
from skillcue.evals.own_agent import ask_own_agent, find_agent
from skillcue.evals.results import Attempt, unmeasured
from skillcue.evals.subject import EvalOptions, Job, Side, Subject
from skillcue.hosts import HOSTS, list_as
from skillcue.routing import Router
from skillcue.sandbox import remove_workspace
from skillcue.settings import Settings
from skillcue.toolkit import Prefix, prefix_of


class Trials:
    def __init__(self, sides: Sequence[Side], subjects: Sequence[Subject], options: EvalOptions) -> None:
        self._sides, self._subjects, self._options = sides, subjects, options
        self._own = [find_agent(one.agent, compared=len(sides) > 1) if one.agent else None for one in subjects]
        self._router, self._agent = functools.cache(self._held_out), functools.cache(self._new_agent)
        self._prefix = functools.cache(self._listed)
        self._judge: Judge | None = None
        if judge := judge_of(subjects, options):
            agent = MeteredAgent(sides[0].router.catalog.with_skills([]), judge.model, base_url=judge.base_url)
            self._judge = functools.partial(rubric_problems, agent)

    async def attempt(self, job: Job, allowance: Allowance) -> Attempt:
        """Never raises for a fault of the subject, its server or the case: that is an unmeasured attempt."""
        meter = Meter(allowance, asyncio.timeout(self._options.timeout))
        current_meter.set(meter)
        try:
            async with meter.deadline:
                attempt = await self._marked(job, meter)
        except TimeoutError:
            attempt = unmeasured(f"There was no result within {self._options.timeout:g} seconds.", retry=True)
        except SkillcueError as error:
            attempt = unmeasured(str(error), retry=isinstance(error, UnavailableError))
        await asyncio.sleep(meter.rest())
        return dataclasses.replace(attempt, calls=meter.calls, tokens=meter.tokens, cost=meter.cost)

    async def _marked(self, job: Job, meter: Meter) -> Attempt:
        case, subject, own = job.case, self._subjects[job.subject], self._own[job.subject]
        side = self._sides[job.side]
        router = self._router(job.side, side.folds[case.request])
        with _workspace(router.catalog.settings) as workspace:
            if own is None:
                agent = self._agent(job.side, job.subject).with_router(router)
                if agent.guided and not subject.load_ahead and not has_task(case):
                    return unmeasured(NOT_ITS_CHOICE)
                conduct = await _converse(agent, subject, case, workspace, self._prefix(job.side, subject.listing))
                return await mark(case, conduct, self._judge)
            await meter.admit()
            if isinstance(own, Agent):
                if len(self._sides) == 1:  # With no versions to compare, it keeps its own catalog and rules.
                    router = without_fold(own.router, side.teaching, side.folds, side.folds[case.request])
                agent = own.with_router(router)
                agent.load_ahead = subject.load_ahead
                conduct = await _converse(agent, subject, case, workspace, None)
            else:
                conduct = await ask_own_agent(own, router, case, workspace, anyone=subject.load_ahead)
            for usage, cost in [(trace.usage, trace.cost) for trace in conduct.traces] or [({}, None)]:
                meter.count(usage.get("input", 0) + usage.get("output", 0), cost)
            return await mark(case, conduct, self._judge)

    def _held_out(self, place: int, fold: int) -> Router:
        side = self._sides[place]
        return without_fold(side.router, side.teaching, side.folds, fold)

    def _new_agent(self, side: int, place: int) -> Agent:
        subject, router = self._subjects[place], self._sides[side].router
        return MeteredAgent(
            router.catalog,
            subject.model,
            base_url=subject.base_url,
            model_settings=subject.model_settings or None,  # type: ignore[arg-type]
            router=router,
            guided=subject.guided,
            load_ahead=subject.load_ahead,
        )

    def _listed(self, side: int, host: str | None) -> Prefix | None:
        return listed_as(self._sides[side].router.catalog, host) if host else None


def judge_of(subjects: Sequence[Subject], options: EvalOptions) -> Subject | None:
    """One judge serves every subject. One that names its provider goes there, and any other to the tested server."""
    if not options.judge:
        return next((subject for subject in subjects if subject.model), None)
    provider, colon, _ = options.judge.partition(":")
    hosted = provider == "local" or (colon and is_provider(provider))
    return Subject(options.judge, base_url=None if hosted else subjects[0].base_url)


def listed_as(catalog: Catalog, host: str) -> Prefix:
    """The prefix with another host's cut of the index, and neither a shortlist nor a search to make up for it."""
    whole = prefix_of(catalog, whole=True)
    listing = list_as(HOSTS[host], (skill for skill in catalog if skill.kind == "folder"))
    return dataclasses.replace(
        whole,
        prompt=whole.prompt[: whole.prompt.find("\n- ") + 1] + listing.text,
        tools=tuple(tool for tool in whole.tools if tool.name != "search_skills"),
        dropped=tuple(listing.ids("omitted")),
    )


async def _converse(agent: Agent, subject: Subject, case: Case, workspace: Path, prefix: Prefix | None) -> Conduct:
    with contextlib.closing(agent.conversation(workspace=workspace, files=case.files, prefix=prefix)) as conversation:
        replies = [await conversation.arun(request) for request in (*case.history, case.request)]
    traces, answer = [reply.trace for reply in replies], replies[-1].response
    conduct = conduct_of(agent.catalog, case, traces, answer, workspace, anyone=subject.load_ahead)
    return dataclasses.replace(conduct, guided=agent.guided and not subject.load_ahead)


@contextlib.contextmanager
def _workspace(settings: Settings) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="skillcue-eval-", ignore_cleanup_errors=True) as folder:
        try:
            yield Path(os.path.realpath(folder))
        finally:
            remove_workspace(settings, folder)
