"""The manual's examples run and print what they show, its links lead somewhere, and its command reference is current.

A page's `python` blocks and the `$ skillcue` lines of its `console` blocks run in order, beside a copy of examples/,
with every model provider pointed at a scripted server. A command must print the lines under it, and exit with 0 unless
its line ends in `# exits with N`. Python must print what its `# Prints:` comments say.
In either, `…` stands for any text. On the line before a block, `<!-- not run -->` skips it, and `<!-- file: PATH -->`
saves it there.
"""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from scripted import ScriptedModel

REPOSITORY = Path(__file__).parent.parent
PAGES = sorted([*REPOSITORY.glob("README*.md"), *REPOSITORY.glob("docs/*.md")])
BLOCK = re.compile(r"(?:<!-- (not run|file: \S+)[^\n]*-->\n+)?^(`{3,})(\w*)\n(.*?)^\2$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (skillcue (?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
RUNNER = """
import contextlib, io, json, pathlib, subprocess

outcomes, names = [], {"__name__": "__main__"}
for kind, text, path in json.loads(pathlib.Path("steps.json").read_text("utf-8")):
    status, printed = 0, io.StringIO()
    if kind == "file":
        pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
        pathlib.Path(path).write_text(text, encoding="utf-8")
    elif kind == "python":
        with contextlib.redirect_stdout(printed):
            exec(text, names)
    else:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(["bash", "-c", text], encoding="utf-8", **streams)
        status = done.returncode
        printed.write(done.stdout)
    outcomes.append((status, printed.getvalue()))
pathlib.Path("outcomes.json").write_text(json.dumps(outcomes), "utf-8")
"""


@dataclass
class Example:
    kind: str
    text: str
    output: str = ""
    status: int = 0
    path: str = ""


def examples_of(page):
    examples = []
    for mark, _, language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if mark.startswith("file: "):
            examples.append(Example("file", text, path=mark.removeprefix("file: ")))
        elif language == "python" and not mark:
            examples.append(Example("python", text, "\n".join(re.findall(r"# Prints: (.*)", text))))
        elif language == "console" and not mark:
            for line, output in COMMAND.findall(text):
                status = re.search(r"# exits with (\d)$", line)
                examples.append(Example("command", line, output, int(status[1]) if status else 0))
    return examples


def shows(shown, printed):
    """Whether the printed text is the one shown, however its lines are wrapped and its columns padded."""
    pieces = [re.escape(" ".join(piece.split())) for piece in shown.split("…")]
    return bool(re.fullmatch(".*?".join(pieces), " ".join(printed.split())))


def test_an_example_that_shows_other_output_fails():
    assert shows("a …\n…\nd", "a b\nc\nd\n")
    assert not any(shows(shown, "a b\nc\n") for shown in ("", "a b", "a … d", "c … a"))


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.name)
def test_a_pages_examples_do_what_it_shows(page, project):
    examples = examples_of(page)
    for framework in re.findall(r"^from (langchain|agents)\b", page.read_text(encoding="utf-8"), re.MULTILINE):
        pytest.importorskip(framework)
    shutil.copytree(REPOSITORY / "examples", project / "examples")
    (project / "page.py").write_text(RUNNER, encoding="utf-8")
    (project / "steps.json").write_text(json.dumps([(one.kind, one.text, one.path) for one in examples]))
    with ScriptedModel(lambda _: "The model's answer.") as server:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = os.environ | server.environment | {"PATH": path, "PYTHONUNBUFFERED": "1"}
        done = subprocess.run([sys.executable, "page.py"], env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    outcomes = zip(examples, json.loads((project / "outcomes.json").read_text()), strict=True)
    wrong = [
        f"{example.text}\nexited with {status}, and printed:\n{printed}"
        for example, (status, printed) in outcomes
        if status != example.status or not shows(example.output, printed)
    ]
    assert not wrong, "\n\n".join(wrong)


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
