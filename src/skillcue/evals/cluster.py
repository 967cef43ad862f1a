"""Spreads an eval's attempts over a Ray cluster. Plans, limits and the journal stay on this machine."""

import contextlib
import dataclasses
import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from skillcue.errors import UnavailableError, missing_extra
from skillcue.evals.meter import Allowance
from skillcue.evals.parcel import Parcel, pack, unpack
from skillcue.evals.results import Attempt, unmeasured
from skillcue.evals.subject import EvalOptions, Job, Side, Subject
from skillcue.evals.trials import Trials
from skillcue.support.text import one_line
from skillcue.support.threads import run_sync

_RETRIES = 5  # of an attempt whose worker died
_unpacked: dict[str, Trials] = {}
"""In a worker: the trials of the latest run."""


@contextlib.contextmanager
def connect(sides: Sequence[Side], subjects: Sequence[Subject], options: EvalOptions) -> Iterator["Cluster"]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError as error:
        raise missing_extra("--cluster", "ray") from error
    if ray.is_initialized():
        yield Cluster(pack(sides, subjects, options))
        return
    if options.cluster == "local":  # Ray would take it as an order to start a cluster.
        raise UnavailableError("--cluster needs the address of a running Ray cluster, such as 10.0.0.5:6379.")
    try:
        ray.init(options.cluster, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UnavailableError(
            f"The Ray cluster at {options.cluster} cannot be used: {one_line(str(error))}"
        ) from error
    with contextlib.redirect_stdout(sys.stderr):  # Ray prints the news of a lost node, where JSON is to go.
        try:
            yield Cluster(pack(sides, subjects, options))
        finally:
            ray.shutdown()


class Cluster:
    def __init__(self, parcel: Parcel) -> None:
        import ray

        self._name, self._parcel = os.urandom(8).hex(), ray.put(parcel)
        self._task = ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(_attempt_on_worker)

    async def attempt(self, job: Job, allowance: Allowance) -> Attempt:
        import ray

        inputs = {os.path.basename(file): Path(file).read_bytes() for file in job.case.files}
        try:
            # In a list, the parcel is passed as a reference, which only a worker that lacks it fetches.
            attempt: Attempt = await self._task.remote(self._name, [self._parcel], job, inputs, allowance)
        except ray.exceptions.RayError as error:
            return unmeasured(f"The cluster failed: {one_line(str(getattr(error, 'cause', error)))}", retry=True)
        return attempt


def _attempt_on_worker(
    name: str, parcel: list[Any], job: Job, inputs: dict[str, bytes], allowance: Allowance
) -> Attempt:
    import ray

    if name not in _unpacked:
        _unpacked.clear()
        _unpacked[name] = unpack(ray.get(parcel[0]))
    with tempfile.TemporaryDirectory() as folder:
        for file, data in inputs.items():
            Path(folder, file).write_bytes(data)
        case = dataclasses.replace(job.case, files=tuple(os.path.join(folder, file) for file in inputs))
        return run_sync(_unpacked[name].attempt(dataclasses.replace(job, case=case), allowance))
