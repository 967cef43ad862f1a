"""A small library whose skills are far apart, and a scripted model that serves it."""

import json
import re

import pytest
from scripted import Call

from skillcue.cli.main import main

SKILLS = {
    "tides": (
        "Load when someone asks when the tide is high or low at a harbour or beach.",
        ["When is high tide in Dover?", "Is the tide low at the beach this evening?", "Tide times for Brest harbour"],
    ),
    "sourdough": (
        "Load when someone wants to bake sourdough bread or feed a starter.",
        ["My sourdough starter smells odd", "How long should I bake this bread?", "Feed a rye starter for sourdough"],
    ),
    "chess": (
        "Load when someone asks about chess openings, tactics or checkmate in endgames.",
        ["Which chess opening beats the Sicilian?", "Checkmate with a rook in the endgame", "Show me chess tactics"],
    ),
}


@pytest.fixture
def library(write_skill, project):
    for name, (description, requests) in SKILLS.items():
        cases = "cases:\n" + "".join(f"  - {request}\n" for request in requests)
        write_skill(name, description, f"The body of {name}.\n", files={"evals/cases.yaml": cases})
    return project / "skills"


@pytest.fixture
def run(capsys):
    """Run a command in this process, and return its exit status and its JSON. `run.said` is what else it printed."""

    def run(*words, json_out=True):
        status = main([*map(str, words), *["--json"] * json_out])
        printed = capsys.readouterr()
        run.said = printed.err + ("" if json_out else printed.out)
        return status, json.loads(printed.out) if json_out else printed.out

    return run


@pytest.fixture
def right():
    """A script that loads the skill of the request, and then answers."""

    def script(request):
        asked = re.split(r"\n\n", request.user)[0]
        name = next((name for name, (_, requests) in SKILLS.items() if asked in requests), None)
        return Call("load_skill", name=name) if name and not request.results else "Done."

    return script
