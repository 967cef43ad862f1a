import subprocess
import sys

import pytest
from scripted import ScriptedModel
from serving import serving

from skillcue import skill

SECRET = "a-secret-of-some-length"
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"
# Most generated ids name nothing, so some are replaced by ones that lead further in.
HOOKS = """
import schemathesis

@schemathesis.hook
def map_case(context, case):
    if isinstance(case.body, dict):
        for key in ("id", "within"):
            if isinstance(case.body.get(key), str) and len(case.body[key]) % 3:
                case.body[key] = ("tides", "add")[len(case.body[key]) % 3 - 1]
    if len(str((case.path_parameters or {}).get("id", ""))) % 2 and case.method == "GET":
        case.path_parameters["id"] = "stored"
    return case
"""


@skill
def add(a: int = 0, b: int = 0) -> int:
    """Load when asked for a sum."""
    return a + b


def test_schemathesis_finds_no_server_error(write_skill, project, monkeypatch):
    pytest.importorskip("schemathesis")
    write_skill("tides", "Load when someone asks when the sea is high or low.", "Use $ARGUMENTS[1] and the almanac.")
    (project / "hooks.py").write_text(HOOKS)
    monkeypatch.setenv("SCHEMATHESIS_HOOKS", "hooks")
    with (
        ScriptedModel(lambda _: "Fine.") as model,
        serving("skills", add, model=model, tokens={"ana": SECRET}) as client,
    ):
        body = {"message": "hello", "conversation_id": "stored", "files": {"a": "YQ=="}}
        client.post("/chat", json=body, headers={"authorization": f"Bearer {SECRET}"}).raise_for_status()
        options = ["--checks", CHECKS, "--max-examples", "20", "--seed", "1", "--phases", "examples,coverage,fuzzing"]
        command = ["run", str(client.base_url.join("/openapi.json")), "--header", f"Authorization: Bearer {SECRET}"]
        done = subprocess.run([sys.executable, "-m", "schemathesis.cli", *command, *options], capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    assert len(model.requests) > 10
