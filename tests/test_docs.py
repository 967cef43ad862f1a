"""The manual's examples run, its links lead somewhere, and its command reference is current.

A page's `python` blocks and the `$ skillcue` lines of its `console` blocks run in order, beside a copy of examples/,
with every model provider pointed at a scripted server. A comment on the line before a block changes that:
`<!-- not run -->` skips it, and `<!-- file: PATH -->` saves it there.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from scripted import ScriptedModel

REPOSITORY = Path(__file__).parent.parent
PAGES = sorted([*REPOSITORY.glob("README*.md"), *REPOSITORY.glob("docs/*.md")])
BLOCK = re.compile(r"(?:<!-- (not run|file: \S+)[^\n]*-->\n+)?^(`{3,})(\w*)\n(.*?)^\2$", re.MULTILINE | re.DOTALL)
PRELUDE = """
import pathlib as _pathlib, subprocess as _subprocess

def _save(path, text):
    _pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    _pathlib.Path(path).write_text(text, encoding="utf-8")

def _shell(line):
    done = _subprocess.run(["bash", "-c", line], stdin=_subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, f"{line}\\n{done.stderr}"
"""


def program_of(page):
    steps = []
    for mark, _, language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if mark.startswith("file: "):
            steps.append(f"_save({mark.removeprefix('file: ')!r}, {text!r})")
        elif language == "python" and not mark:
            steps.append(text)
        elif language == "console" and not mark:
            steps += [f"_shell({line!r})" for line in re.findall(r"^\$ (skillcue (?:.*\\\n)*.*)", text, re.MULTILINE)]
    return "\n".join(steps)


@pytest.mark.parametrize("page", [page for page in PAGES if program_of(page)], ids=lambda page: page.name)
def test_a_pages_examples_run(page, project):
    for framework in re.findall(r"^from (langchain|agents)\b", program_of(page), re.MULTILINE):
        pytest.importorskip(framework)
    shutil.copytree(REPOSITORY / "examples", project / "examples")
    (project / "page.py").write_text(PRELUDE + program_of(page), encoding="utf-8")
    with ScriptedModel(lambda _: "A scripted answer.") as server:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = os.environ | server.environment | {"PATH": path}
        done = subprocess.run([sys.executable, "page.py"], env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}")
    assert not broken


def test_the_command_reference_is_current():
    generated = runpy.run_path(str(REPOSITORY / "docs/generate_commands.py"))["reference"]()
    assert (REPOSITORY / "docs/commands.md").read_text(encoding="utf-8") == generated
