"""What a sandboxed command costs, beside the same command under bubblewrap with the least that lets it start."""

import dataclasses
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Row, alternate

from skillcue.catalog import Catalog, SkillInfo
from skillcue.sandbox import Sandbox
from skillcue.sandbox.grants import access_of
from skillcue.settings import Settings

BARE = "bare bubblewrap"
GOAL = 1 / 3
SKILLS = {"small": (5, ""), "online": (5, "api.example.invalid"), "large": (1100, "")}


def measure(bench: Bench) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        settings = Settings(project=Path(folder, "project"), home=Path(folder, "home"), sandbox="bubblewrap")
        skills = write_skills(settings)
        cases = [
            ("a command", "bubblewrap", "small"),
            ("a command with a granted host", "bubblewrap", "online"),
            ("a command of a skill with 1,100 files", "bubblewrap", "large"),
            ("a command under nono", "nono", "small"),
            ("a command with a granted host, under nono", "nono", "online"),
        ]
        for name, backend, skill in cases:
            with Sandbox(dataclasses.replace(settings, sandbox=backend)) as sandbox:
                yield compare(f"sandbox: {name}", lambda s=sandbox, e=skills[skill]: echo(s, e))

        def new_conversation() -> None:
            with Sandbox(settings) as sandbox:
                echo(sandbox, skills["small"])

        yield compare("sandbox: a workspace made, a skill copied, a command run, all removed", new_conversation, None)


def compare(name: str, ours, goal: float | None = GOAL) -> Row:
    ours()
    seconds, bare = alternate(ours, bare_echo, rounds=101)
    return Row(name, seconds, bare, BARE, goal)


def echo(sandbox: Sandbox, skill: SkillInfo) -> None:
    assert sandbox.run("echo hello", skill=skill).stdout == "hello\n"


def bare_echo() -> None:
    command = ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/usr", "/usr"]
    for path in filter(os.path.exists, ("/bin", "/lib", "/lib64")):
        command += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind", path, path]
    command += ["--proc", "/proc", "--dev", "/dev", "/bin/bash", "-c", "echo hello"]
    assert subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={}).stdout == b"hello\n"


def write_skills(settings: Settings) -> dict[str, SkillInfo]:
    for name, (files, hosts) in SKILLS.items():
        folder = settings.project / "skills" / name
        for number in range(files):
            path = folder / "references" / str(number // 50) / f"{number}.md"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("A line of reference text.\n" * 200)
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: A.\nmetadata:\n  hosts: '{hosts}'\n---\n")
    time.sleep(2.1)  # A file that is younger than this is read again each time.
    skills = {entry.id: entry for entry in Catalog(settings.project / "skills", settings=settings)}
    access = access_of(settings, skills["online"])
    access.allow(access.asked)
    return skills
