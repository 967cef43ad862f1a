"""Makes one attempt at a case, with the agent that ships or the user's own. A cluster's workers run this too."""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from skillcue.agent import Agent, is_provider
from skillcue.catalog import Case, Catalog
from skillcue.errors import SkillcueError, UnavailableError, UsageError
from skillcue.evals.model.observation import Observation, Observer
from skillcue.evals.model.scoring import NOT_MODELS_CHOICE, has_task, score
from skillcue.evals.model.spend_limits import Allowance, MeteredAgent, UsageMeter, current_meter
from skillcue.evals.model.subjects import EvalJob, EvalOptions, LibraryVariant, Subject
from skillcue.evals.results import Attempt, unmeasured
from skillcue.evals.router_eval import HeldOutRouter
from skillcue.functions import import_users_module
from skillcue.hosts import HOSTS, list_as
from skillcue.routing import Router
from skillcue.sandbox import remove_workspace
from skillcue.settings import Settings
from skillcue.support.redaction import mask_secrets
from skillcue.support.threads import in_thread
from skillcue.toolkit import SEARCH_SKILLS, WHOLE_INDEX_HEAD, Prefix, prefix_of


class EvalWorker:
    def __init__(self, variants: Sequence[LibraryVariant], subjects: Sequence[Subject], options: EvalOptions) -> None:
        self._variants = variants
        self._subjects = subjects
        self._timeout = options.timeout
        self._own_agents = [_load_own_agent(subject, compared=len(variants) > 1) for subject in subjects]
        self._agent = functools.cache(self._new_agent)
        self._held_out = functools.cache(self._new_held_out)
        self._listed_prefix = functools.cache(listed_prefix)
        self._judge = None
        if judge := judge_of(subjects, options):
            self._judge = MeteredAgent(variants[0].router.catalog.with_skills([]), judge.model, base_url=judge.base_url)

    async def attempt(self, job: EvalJob, allowance: Allowance) -> Attempt:
        """Never raises for an error of the subject, its server or the case: that is an unmeasured attempt."""
        meter = UsageMeter(allowance, asyncio.timeout(self._timeout))
        current_meter.set(meter)
        try:
            async with meter.deadline:
                with _temporary_workspace(self._variants[job.variant].router.catalog.settings) as workspace:
                    if self._subjects[job.subject].agent:
                        attempt = await self._try_own_agent(job, workspace, meter)
                    else:
                        attempt = await self._try_model(job, workspace)
        except TimeoutError:
            attempt = unmeasured(f"There was no result within {self._timeout:g} seconds.", retry=True)
        except SkillcueError as error:
            attempt = unmeasured(str(error), retry=isinstance(error, UnavailableError))
        await asyncio.sleep(meter.seconds_to_next_call())
        return dataclasses.replace(attempt, calls=meter.calls, tokens=meter.tokens, cost=meter.cost)

    async def _try_model(self, job: EvalJob, workspace: Path) -> Attempt:
        subject = self._subjects[job.subject]
        agent = self._agent(job.variant, job.subject).with_options(router=self._router_for(job))
        if agent.guided and not subject.load_ahead and not has_task(job.case):
            return unmeasured(NOT_MODELS_CHOICE)
        catalog = self._variants[job.variant].router.catalog
        prefix = self._listed_prefix(catalog, subject.listing) if subject.listing else None
        return await score(job.case, await _converse(agent, subject, job.case, workspace, prefix), self._judge)

    async def _try_own_agent(self, job: EvalJob, workspace: Path, meter: UsageMeter) -> Attempt:
        """Its calls do not pass through the meter, so the attempt counts as one, with the usage that it reports."""
        subject = self._subjects[job.subject]
        own = self._own_agents[job.subject]
        await meter.start_call()
        if isinstance(own, Agent):
            # With no variants to compare, it keeps its own catalog and rules.
            router = self._router_for(job, own.router if len(self._variants) == 1 else None)
            agent = own.with_options(router=router, load_ahead=subject.load_ahead)
            seen = await _converse(agent, subject, job.case, workspace)
        else:
            router = self._router_for(job)
            value = await _call_own_agent(own, job.case, router, workspace)
            seen = Observer(router.catalog, job.case, workspace, subject.load_ahead).read_return_value(value)
        for trace in seen.traces:
            meter.count(trace.usage.get("input", 0) + trace.usage.get("output", 0), trace.cost)
        if not seen.traces:
            meter.count(0, None)
        return await score(job.case, seen, self._judge)

    def _router_for(self, job: EvalJob, router: Router | None = None) -> Router:
        """The variant's router, or another, taught by all but the fold of the job's case."""
        variant = self._variants[job.variant]
        return self._held_out(job.variant, router or variant.router).without_fold(variant.folds[job.case.request])

    def _new_held_out(self, index: int, router: Router) -> HeldOutRouter:
        return HeldOutRouter(router, self._variants[index].training_cases, self._variants[index].folds, cache=False)

    def _new_agent(self, variant: int, index: int) -> Agent:
        subject = self._subjects[index]
        router = self._variants[variant].router
        return MeteredAgent(
            router.catalog,
            subject.model,
            base_url=subject.base_url,
            model_settings=subject.model_settings or None,  # type: ignore[arg-type]
            router=router,
            guided=subject.guided,
            load_ahead=subject.load_ahead,
        )


def judge_of(subjects: Sequence[Subject], options: EvalOptions) -> Subject | None:
    """One judge serves every subject. One that names its provider goes there, and any other to the tested server."""
    if not options.judge:
        return next((subject for subject in subjects if subject.model), None)
    provider, colon, _ = options.judge.partition(":")
    names_provider = provider == "local" or (colon and is_provider(provider))
    return Subject(options.judge, base_url=None if names_provider else subjects[0].base_url)


def listed_prefix(catalog: Catalog, host: str) -> Prefix:
    """The prefix with a coding agent's cut of the index, and neither a shortlist nor a search to make up for it."""
    whole = prefix_of(catalog, whole=True)
    listing = list_as(HOSTS[host], (skill for skill in catalog if skill.kind == "folder"))
    return dataclasses.replace(
        whole,
        prompt=WHOLE_INDEX_HEAD + listing.text if listing.text else "",
        tools=tuple(tool for tool in whole.tools if tool.name != SEARCH_SKILLS.name),
        dropped=tuple(listing.ids("omitted")),
    )


async def _converse(
    agent: Agent, subject: Subject, case: Case, workspace: Path, prefix: Prefix | None = None
) -> Observation:
    with contextlib.closing(agent.conversation(workspace=workspace, files=case.files, prefix=prefix)) as conversation:
        replies = [await conversation.arun(request) for request in (*case.history, case.request)]
    observer = Observer(agent.catalog, case, workspace, subject.load_ahead)
    seen = observer.read_traces([reply.trace for reply in replies], replies[-1].response)
    return dataclasses.replace(seen, guided=agent.guided and not subject.load_ahead)


def _load_own_agent(subject: Subject, *, compared: bool) -> Any:
    """The subject's Agent or callable, if it has one. To be `compared`, a callable must take each variant's router."""
    agent: Any = subject.agent
    if agent and isinstance(agent, str):
        module, _, name = agent.rpartition(":")
        if not module or not name:
            raise UsageError(f"`{agent}` does not name an agent. Write module:callable, or file.py:callable.")
        agent = import_users_module(module)
        for part in name.split("."):
            agent = getattr(agent, part, None)
        if not (callable(agent) or isinstance(agent, Agent)):
            raise UsageError(f"{module} has no callable named `{name}`. Name a function that takes the request.")
    if compared and callable(agent) and "router" not in inspect.signature(agent).parameters:
        raise UsageError("To compare two libraries, the agent must take a `router`, and use `router.catalog`.")
    return agent


async def _call_own_agent(agent: Callable[..., Any], case: Case, router: Router, workspace: Path) -> Any:
    """The callable also gets `history`, `files`, `workspace` and the held-out `router`, if it has such parameters."""
    parameters = inspect.signature(agent).parameters
    needs = {"history": case.history, "files": case.files, "workspace": any(check.file for check in case.checks)}
    for name, is_needed in needs.items():
        if is_needed and name not in parameters:
            raise UsageError(f"The case needs `{name}`. Give the agent a parameter of that name.")
    files = [shutil.copy(file, workspace) for file in case.files]
    offered = {"history": list(case.history), "files": files, "workspace": workspace, "router": router}
    arguments = {name: value for name, value in offered.items() if name in parameters}
    try:
        result = await in_thread(functools.partial(agent, case.request, **arguments))
        return await result if inspect.isawaitable(result) else result
    except (Exception, SystemExit) as error:
        raise UnavailableError(mask_secrets(f"The agent raised {type(error).__name__}: {error}")) from error


@contextlib.contextmanager
def _temporary_workspace(settings: Settings) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="skillcue-eval-", ignore_cleanup_errors=True) as folder:
        try:
            yield Path(os.path.realpath(folder))
        finally:
            remove_workspace(settings, folder)
