"""Spreads an eval's attempts over a Ray cluster. Plans, limits and the journal stay on this machine."""

import contextlib
import dataclasses
import io
import logging
import os
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillcue.catalog import Case, Catalog, SkillInfo, check_lock, shown_files
from skillcue.errors import UnavailableError, missing_extra
from skillcue.evals.model.attempt import EvalWorker
from skillcue.evals.model.spend_limits import Allowance
from skillcue.evals.model.subjects import EvalJob, EvalOptions, LibraryVariant, Subject
from skillcue.evals.results import Attempt, unmeasured
from skillcue.routing import Router
from skillcue.settings import Settings
from skillcue.support.cache import digest_of
from skillcue.support.files import writing_folder
from skillcue.support.text import one_line
from skillcue.support.threads import run_sync

_RETRIES = 5  # Of an attempt whose worker died.
_worker_by_run: dict[str, EvalWorker] = {}
"""In a Ray worker's process, for the latest run only."""


@dataclass(frozen=True)
class _PackedVariant:
    name: str
    settings: Settings
    skills: tuple[SkillInfo, ...]
    training_cases: tuple[Case, ...]
    folds: dict[str, int]


class _RayBundle:
    """An eval's library, packed so that a machine with none of its files can make the same attempts.

    Only the files that a model may see travel. Keys and grants do not: a worker uses its own.
    """

    def __init__(self, variants: Sequence[LibraryVariant], subjects: Sequence[Subject], options: EvalOptions) -> None:
        self._subjects = subjects
        self._options = options
        self._variants = [
            _PackedVariant(
                one.name, one.router.catalog.settings, one.router.catalog.skills, one.training_cases, one.folds
            )
            for one in variants
        ]
        skills = [skill for variant in self._variants for skill in variant.skills]
        versions = [version for skill in skills for version in (skill, *skill.variants)]
        for version in versions:
            check_lock(version)
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w", dereference=True) as archive:
            for folder in dict.fromkeys(version.folder for version in versions if version.folder):
                for name in shown_files(folder):
                    archive.add(folder / name, f"{_archive_path(folder)}/{name}")
        self._archive = data.getvalue()

    def unpack(self) -> EvalWorker:
        here = Settings()
        root = here.cache / "bundles" / digest_of(self._archive)
        if not root.exists():
            data = io.BytesIO(self._archive)
            # Another worker on this machine may finish the same copy first.
            with contextlib.suppress(FileExistsError), writing_folder(root) as draft, tarfile.open(fileobj=data) as tar:
                tar.extractall(draft, filter="data")
        variants = []
        for packed in self._variants:
            settings = dataclasses.replace(packed.settings, home=here.home, cases=(), disabled=())
            skills = [_relocate(skill, root) for skill in packed.skills]
            router = Router(Catalog(settings=settings, standard=False).with_skills(skills), cases=packed.training_cases)
            variants.append(LibraryVariant(packed.name, router.prepare(), packed.training_cases, packed.folds))
        return EvalWorker(variants, self._subjects, self._options)


class RayCluster:
    def __init__(self, bundle: _RayBundle) -> None:
        import ray

        self._run_id = os.urandom(8).hex()
        # In a list, the bundle is passed as a reference, which only a worker that lacks it fetches.
        self._bundle = [ray.put(bundle)]
        self._task = ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(_attempt_on_worker)

    async def attempt(self, job: EvalJob, allowance: Allowance) -> Attempt:
        import ray

        inputs = {os.path.basename(file): Path(file).read_bytes() for file in job.case.files}
        try:
            attempt: Attempt = await self._task.remote(self._run_id, self._bundle, job, inputs, allowance)
        except ray.exceptions.RayError as error:
            return unmeasured(f"The cluster failed: {one_line(str(getattr(error, 'cause', error)))}", retry=True)
        return attempt


@contextlib.contextmanager
def connect_cluster(
    variants: Sequence[LibraryVariant], subjects: Sequence[Subject], options: EvalOptions
) -> Iterator[RayCluster]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError as error:
        raise missing_extra("--cluster", "ray") from error
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            if options.cluster == "local":  # Ray would take it as an order to start a cluster.
                raise UnavailableError("--cluster needs the address of a running Ray cluster, such as 10.0.0.5:6379.")
            try:
                ray.init(options.cluster, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, ValueError, RuntimeError) as error:
                cause = one_line(str(error))
                raise UnavailableError(f"The Ray cluster at {options.cluster} cannot be used: {cause}") from error
            # Ray prints the news of a lost node to standard output, where JSON is to go.
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
            stack.callback(ray.shutdown)
        yield RayCluster(_RayBundle(variants, subjects, options))


def _attempt_on_worker(
    run_id: str, bundle: list[Any], job: EvalJob, inputs: dict[str, bytes], allowance: Allowance
) -> Attempt:
    import ray

    if run_id not in _worker_by_run:
        _worker_by_run.clear()
        _worker_by_run[run_id] = ray.get(bundle[0]).unpack()
    with tempfile.TemporaryDirectory() as folder:
        for name, data in inputs.items():
            Path(folder, name).write_bytes(data)
        case = dataclasses.replace(job.case, files=tuple(os.path.join(folder, name) for name in inputs))
        return run_sync(_worker_by_run[run_id].attempt(dataclasses.replace(job, case=case), allowance))


def _archive_path(folder: Path) -> str:
    return f"{digest_of(os.fsencode(folder))}/{folder.name}"


def _relocate(skill: SkillInfo, root: Path) -> SkillInfo:
    if not skill.folder:
        return skill
    path = os.fspath(root / _archive_path(skill.folder) / os.path.basename(skill.path))
    variants = tuple(_relocate(variant, root) for variant in skill.variants)
    return dataclasses.replace(skill, path=path, variants=variants, case_files=(), locked_folder="", locked_hash="")
