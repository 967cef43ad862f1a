"""Runs a model eval's attempts: concurrently, within the spend limit, and never twice."""

import asyncio
import contextlib
import dataclasses
import functools
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from skillcue.catalog import Case, Catalog, content_hash, digest_files
from skillcue.errors import UsageError
from skillcue.evals.model.attempt import EvalWorker, judge_of, listed_prefix
from skillcue.evals.model.cluster import connect_cluster
from skillcue.evals.model.spend_limits import LIMIT_REACHED, Allowance, Estimate, SpendLimit, estimate_attempt
from skillcue.evals.model.subjects import EvalJob, EvalOptions, LibraryVariant, Subject
from skillcue.evals.results import Attempt, unmeasured
from skillcue.evals.suite import input_problem
from skillcue.support.cache import cache_key, digest_of, evict
from skillcue.support.threads import run_sync
from skillcue.toolkit import prefix_of

T = TypeVar("T")
Progress = Callable[[str, int, int], None]
_JOURNAL_DAYS = 7
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT
_MAX_EARLY_ERRORS = 12  # So many before any answer point to the key or the server, and not to the cases.


class EvalRunner:
    _make_attempt: Callable[[EvalJob, Allowance], Awaitable[Attempt]]
    """On this machine or on a cluster. It is set while `run` lasts."""

    def __init__(self, variants: Sequence[LibraryVariant], subjects: Sequence[Subject], options: EvalOptions) -> None:
        self.labels = tuple(subject.label for subject in subjects)
        if len(set(self.labels)) < len(subjects):
            raise UsageError(f"A model is named twice among {', '.join(self.labels)}. Use --repeats for more tries.")
        self._variants = variants
        self._subjects = subjects
        self._options = options
        self._journals: dict[tuple[int, int], _Journal] = {}
        for row, variant in enumerate(variants):
            version = _library_version(variant.router.catalog)
            for column, subject in enumerate(subjects):
                self._journals[row, column] = _Journal(variant, version, subject, options)
        self._estimate_case = functools.cache(self._new_estimate)
        self._listed_prefix = functools.cache(listed_prefix)
        self._limit = SpendLimit(options)
        self._errors: dict[int, list[str]] = defaultdict(list)
        self._answered: set[int] = set()
        self._reused = 0
        self._unfinished = False

    def estimate(self, jobs: Iterable[EvalJob]) -> Estimate:
        """What the jobs would cost, without those that an earlier run has done."""
        due = (job for job in jobs if _job_key(job) not in self._journals[job.variant, job.subject].cached)
        return sum((self._estimate_case(job.variant, job.subject, job.case) for job in due), Estimate())

    def run(self, tasks: Iterable[Coroutine[Any, Any, T]], progress: Progress | None) -> list[T]:
        """Run tasks that call `attempts`. Unless something is left to retry, the next run starts afresh."""
        for variant in self._variants:
            variant.router.prepare()
        with contextlib.ExitStack() as stack:
            setup = (self._variants, self._subjects, self._options)
            worker = stack.enter_context(connect_cluster(*setup)) if self._options.cluster else EvalWorker(*setup)
            self._make_attempt = worker.attempt
            results = run_sync(_gather(tasks, progress))
        for journal in self._journals.values():
            if not self._unfinished and not journal.outlasts_run:
                journal.discard()
        return results

    async def attempts(self, jobs: Iterable[EvalJob]) -> list[Attempt]:
        return await asyncio.gather(*map(self._attempt, jobs))

    def notes(self) -> list[str]:
        notes = []
        if self._reused:
            notes.append(f"Attempts cached from an earlier run: {self._reused:,}. --fresh makes them again.")
        if self._unfinished:
            notes.append("Some attempts could not be made. Run the same command again to make only those.")
        if any(subject.agent for subject in self._subjects):
            notes.append("A router that your agent builds itself is not cross-validated. Take the `router` parameter.")
        return notes

    async def _attempt(self, job: EvalJob) -> Attempt:
        if problem := input_problem(job.case):
            return unmeasured(problem)
        journal = self._journals[job.variant, job.subject]
        key = _job_key(job)
        if key in journal.cached:
            self._reused += 1
            return journal.cached[key]
        attempt = await self._attempt_within_limit(job)
        if attempt.retry:
            self._unfinished = True
        else:
            journal.append(key, attempt)
        return attempt

    async def _attempt_within_limit(self, job: EvalJob) -> Attempt:
        likely = self._estimate_case(job.variant, job.subject, job.case)
        if self._options.max_cost is not None and likely.cost is None:
            label = self.labels[job.subject]
            raise UsageError(f"The price of {label} or of its judge is not known. Limit the run with --max-calls.")
        errors = self._errors[job.subject]
        async with self._limit.reserve(likely) as allowance:
            if job.subject not in self._answered and len(errors) >= _MAX_EARLY_ERRORS:
                return unmeasured(errors[-1], retry=True)
            if allowance is None:
                return unmeasured(LIMIT_REACHED, retry=True)
            attempt = await self._make_attempt(job, allowance)
            self._limit.spend(attempt)
        if attempt.retry and not attempt.tokens:
            errors.append(attempt.problems[-1])
        elif attempt.calls:
            self._answered.add(job.subject)
        return attempt

    def _new_estimate(self, variant: int, index: int, case: Case) -> Estimate:
        catalog = self._variants[variant].router.catalog
        subject = self._subjects[index]
        prefix = self._listed_prefix(catalog, subject.listing) if subject.listing else prefix_of(catalog)
        return estimate_attempt(catalog, prefix, case, subject, judge_of(self._subjects, self._options))


async def _gather(tasks: Iterable[Coroutine[Any, Any, T]], progress: Progress | None) -> list[T]:
    running = [asyncio.create_task(task) for task in tasks]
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


class _Journal:
    """Writes each attempt to disk as it ends, so that a killed run resumes without paying for it again.

    It is for one subject on one variant of the library. Any change to either starts another journal.
    """

    def __init__(self, variant: LibraryVariant, version: str, subject: Subject, options: EvalOptions) -> None:
        folder = variant.router.catalog.settings.home / "evals"
        named = dataclasses.replace(subject, agent=subject.label if subject.agent else None)
        key = cache_key(variant.name, variant.router.fingerprint, version, named, options.judge)
        self._path = folder / f"{key}.jsonl"
        # Nothing tells when the code of the user's own agent has changed.
        self.outlasts_run = variant.cache_attempts and not subject.agent
        self.cached: dict[str, Attempt] = {}
        evict(folder, _JOURNAL_DAYS)
        if options.fresh:
            self.discard()
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as lines:
            for line in lines:
                with contextlib.suppress(msgspec.DecodeError):  # A kill may have torn the line.
                    job_key, attempt = msgspec.json.decode(line, type=tuple[str, Attempt])
                    self.cached[job_key] = attempt

    def append(self, job_key: str, attempt: Attempt) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(UnicodeError), open(os.open(self._path, _APPEND, 0o600), "wb") as file:
            file.write(b"\n" + msgspec.json.encode((job_key, attempt), enc_hook=str))

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)


def _job_key(job: EvalJob) -> str:
    """Names an attempt by what the case says and where in its file, so that the library may move."""
    case = dataclasses.replace(
        job.case, path=os.path.basename(job.case.path), files=(digest_files(job.case.files, {}),)
    )
    return f"{digest_of(repr(case))}/{job.number}"


def _library_version(catalog: Catalog) -> str:
    """Changes with anything that a model could be shown: a skill, one of its files, or a setting."""
    folders = [version.folder for skill in catalog for version in (skill, *skill.variants)]
    contents = [content_hash(folder) for folder in folders if folder]
    settings = dataclasses.replace(catalog.settings, skills=(), cases=(), project=Path())
    return digest_of(repr((catalog.fingerprint, contents, settings)))
