"""Turns a command into a job: its words, and what the skill's grant adds to it."""

import dataclasses
import os
import threading
from collections.abc import Sequence

from skillcue.errors import UsageError
from skillcue.sandbox.access import Access
from skillcue.sandbox.job import Backend, Job
from skillcue.sandbox.package_lists import packages_for
from skillcue.sandbox.system import network_view, system_view
from skillcue.settings import Settings
from skillcue.support.files import MEGABYTE

_LONGEST_COMMAND = 120_000  # Linux takes 128 KiB in one argument.


def words_of(command: str | Sequence[str]) -> tuple[str, ...]:
    """Both kinds go through a shell, which finds the program and words a failure alike on every back end."""
    given = [command] if isinstance(command, str) else [*command]
    if not given or not given[0].strip():
        raise UsageError("The command is empty.")
    if any("\0" in word or word.encode(errors="replace").decode() != word for word in given):
        raise UsageError("The command holds a null or an invalid character. Remove it.")
    if sum(len(word.encode()) for word in given) > _LONGEST_COMMAND:
        raise UsageError(f"The command is longer than {_LONGEST_COMMAND:,} bytes. Write it to a file, and run that.")
    if isinstance(command, str):
        return ("/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", command)
    return ("/bin/sh", "-c", 'exec "$@"', "sh", *given)


def plain_job(
    settings: Settings, words: tuple[str, ...], folder: str, programs: tuple[str, ...] = (), environment: str = ""
) -> Job:
    """A job that has the system and its folder, and nothing else."""
    system = system_view(settings, programs, environment)
    return Job(words, folder, system.readable, system.variables, settings.sandbox_memory_mb * MEGABYTE)


def with_hosts(job: Job, hosts: tuple[str, ...]) -> Job:
    if not hosts:
        return job
    network = network_view()
    return dataclasses.replace(job, hosts=hosts).plus(network.readable, network.variables)


def python_for(access: Access, line: str, copy: str, backend: Backend, cancelled: threading.Event) -> str:
    """The environment that the command needs. Empty if it needs none, or the user has not agreed to it."""
    listed = packages_for(line, access.entry, access.packages) if access.granted.packages else ()
    if not (packages := listed + access.granted.install):
        return ""
    from skillcue.sandbox.environments import Installation

    return Installation(access.settings, packages, copy, access.content.hash, backend, cancelled).ready()
