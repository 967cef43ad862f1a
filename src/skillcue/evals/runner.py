"""Runs a model eval's attempts: side by side, within the cap, and never twice."""

import asyncio
import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from skillcue.catalog import Case
from skillcue.errors import UsageError
from skillcue.evals.cap import Cap
from skillcue.evals.estimate import Estimate, estimate_attempt
from skillcue.evals.inputs import input_problem
from skillcue.evals.journal import Journal, key_of, version_of
from skillcue.evals.meter import CAP_REACHED, Allowance
from skillcue.evals.results import Attempt, unmeasured
from skillcue.evals.subject import EvalOptions, Job, Side, Subject
from skillcue.evals.trials import Trials, judge_of, listed_as
from skillcue.support.threads import run_sync
from skillcue.toolkit import Prefix, prefix_of

T = TypeVar("T")
Progress = Callable[[str, int, int], None]
_GIVE_UP_AFTER = 12  # errors before any answer, which point to the key or the server and not to the cases


class Worker(Protocol):
    async def attempt(self, job: Job, allowance: Allowance) -> Attempt: ...


class Runner:
    def __init__(self, sides: Sequence[Side], subjects: Sequence[Subject], options: EvalOptions) -> None:
        labels = [subject.label for subject in subjects]
        if len(set(labels)) < len(labels):
            raise UsageError(f"A model is named twice among {', '.join(labels)}. Use --repeats for more tries.")
        self.sides, self.subjects, self.options = sides, subjects, options
        versions = [version_of(side.router.catalog) for side in sides]
        self._journals = [
            [Journal(*pair, one, options) for one in subjects] for pair in zip(sides, versions, strict=True)
        ]
        self._likely, self._prefix = functools.cache(self._estimate), functools.cache(self._prefix_of)
        self._cap = Cap(options)
        self._errors: dict[int, list[str]] = defaultdict(list)
        self._answered: set[int] = set()
        self._unfinished = False

    def estimate(self, jobs: Iterable[Job]) -> Estimate:
        """What the jobs would cost, without those that an earlier run has done."""
        due = (job for job in jobs if key_of(job.case, job.number) not in self._journals[job.side][job.subject])
        return sum((self._likely(job.side, job.subject, job.case) for job in due), Estimate())

    def run(self, tasks: Sequence[Callable[[], Coroutine[Any, Any, T]]], progress: Progress | None = None) -> list[T]:
        """Run tasks that call `attempts`. Unless something is left to retry, the next run starts afresh."""
        for side in self.sides:
            side.router.prepare()
        with self._workers() as self._worker:
            results = run_sync(_gather(tasks, progress))
        for side, journals in zip(self.sides, self._journals, strict=True):
            for subject, journal in zip(self.subjects, journals, strict=True):
                # Nothing tells when the code of the user's own agent has changed, so its attempts never last.
                if not self._unfinished and (subject.agent or not side.lasting):
                    journal.discard()
        return results

    async def attempts(self, side: int, subject: int, case: Case, numbers: Iterable[int]) -> list[Attempt]:
        return list(await asyncio.gather(*(self._attempt(Job(side, subject, case, number)) for number in numbers)))

    @property
    def notes(self) -> list[str]:
        reused = sum(journal.reused for journals in self._journals for journal in journals)
        notes = [f"Attempts kept from an earlier run: {reused:,}. --fresh makes them again."] if reused else []
        if self._unfinished:
            notes.append("Some attempts could not be made. Run the same command again to make only those.")
        if any(subject.agent for subject in self.subjects):
            notes.append("A router that your agent builds itself is not cross-validated. Take the `router` parameter.")
        return notes

    def _workers(self) -> contextlib.AbstractContextManager[Worker]:
        if not self.options.cluster:
            return contextlib.nullcontext(Trials(self.sides, self.subjects, self.options))
        from skillcue.evals.cluster import connect

        return connect(self.sides, self.subjects, self.options)

    async def _attempt(self, job: Job) -> Attempt:
        if problem := input_problem(job.case):
            return unmeasured(problem)
        journal, key = self._journals[job.side][job.subject], key_of(job.case, job.number)
        if kept := journal.take(key):
            return kept
        likely = self._likely(job.side, job.subject, job.case)
        if self.options.max_cost is not None and likely.cost is None:
            label = self.subjects[job.subject].label
            raise UsageError(
                f"The price of {label} or of its judge is not known. Cap the run with --max-calls instead."
            )
        async with self._cap.share(likely) as allowance:
            if job.subject not in self._answered and len(errors := self._errors[job.subject]) >= _GIVE_UP_AFTER:
                attempt = unmeasured(errors[-1], retry=True)
            elif allowance is None:
                attempt = unmeasured(CAP_REACHED, retry=True)
            else:
                attempt = await self._worker.attempt(job, allowance)
                self._cap.spend(attempt)
                self._watch(job.subject, attempt)
        self._unfinished |= attempt.retry
        if not attempt.retry:
            journal.keep(key, attempt)
        return attempt

    def _watch(self, subject: int, attempt: Attempt) -> None:
        if attempt.retry and not attempt.tokens:
            self._errors[subject].append(attempt.problems[-1])
        elif attempt.calls:
            self._answered.add(subject)

    def _estimate(self, side: int, place: int, case: Case) -> Estimate:
        subject, judge = self.subjects[place], judge_of(self.subjects, self.options)
        return estimate_attempt(
            self.sides[side].router.catalog, self._prefix(side, subject.listing), case, subject, judge
        )

    def _prefix_of(self, side: int, host: str | None) -> Prefix:
        catalog = self.sides[side].router.catalog
        return listed_as(catalog, host) if host else prefix_of(catalog)


async def _gather(tasks: Sequence[Callable[[], Coroutine[Any, Any, T]]], progress: Progress | None) -> list[T]:
    running = [asyncio.create_task(task()) for task in tasks]
    try:
        for done, ending in enumerate(asyncio.as_completed(running), 1):
            await ending
            if progress:
                progress("Running cases", done, len(running))
        return [task.result() for task in running]
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
