"""Runs a command again and again from one starting state, killing it one step later each time, until it finishes.

A step is anything that changes a file or starts a program. For each run this prints the state after the kill, and
for every fifth also the state after the command has been run once more.
"""

import importlib
import itertools
import json
import os
import shutil
import signal
import sys
from pathlib import Path

from skillcue import Catalog
from skillcue.catalog import check_lock
from skillcue.cli.main import build_parser, main
from skillcue.pool.records import read_index
from skillcue.pool.store import intact_copy

STEPS = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.symlink", "os.chmod", "subprocess.Popen"}


def state():
    catalog = Catalog()
    for skill in catalog:
        check_lock(skill)
    stored = {pin.name: bool(intact_copy(catalog.settings, pin.content)) for pin in read_index(catalog.settings).skills}
    bodies = {skill.id: skill.read_body().strip() for skill in catalog if skill.locked_hash}
    links = {link.name: (link / "SKILL.md").read_text().split()[-1] for link in Path("links").glob("[!.]*")}
    errors = [finding.code for finding in catalog.diagnostics if finding.severity == "error"]
    return {"stored": stored, "enabled": bodies, "errors": errors, "links": links}


def run(words, last_step=None):
    """Whether the command was killed."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL), status
        return bool(status)
    steps, process = itertools.count(), os.getpid()

    def watch(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (event in STEPS or writes) and next(steps) == last_step:
            os.kill(process, signal.SIGKILL)

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.addaudithook(watch)
    return os._exit(main(words))


def kill_everywhere(words):
    for module in ("filelock", "skillcue.sandbox.grants", "skillcue.toolkit.index"):
        importlib.import_module(module)  # Once, so that no run pays for it.
    build_parser(words[:1])
    home = Path(os.environ["SKILLCUE_HOME"])
    folders = [home / "pool", home / "projects", Path("links").absolute()]
    for folder in folders:
        folder.mkdir(exist_ok=True)
        shutil.copytree(folder, f"{folder}.start", symlinks=True)
    for step in itertools.count():
        for folder in folders:
            shutil.rmtree(folder)
            shutil.copytree(f"{folder}.start", folder, symlinks=True)
        killed, after_kill = run(words, step), state()
        retried = step % 5 == 0 and not run(words)
        print(json.dumps([after_kill, state() if retried else None]), flush=True)
        if not killed:
            return


if __name__ == "__main__":
    kill_everywhere(sys.argv[1:])
