import importlib.util
import itertools
import subprocess
import sys
from pathlib import Path

import pytest
from evals.model.ray_cluster import ENVIRONMENT
from scripted import Call, ScriptedModel

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")
DOVER = "When is high tide in Dover?"


def gist(out):
    keys = ("outcome", "loaded", "problems", "answer", "calls", "tokens")
    attempts = [attempt for case in out["cases"] for result in case["results"] for attempt in result["attempts"]]
    return out["subjects"], [[attempt[key] for key in keys] for attempt in attempts]


def test_two_workers_with_one_killed_give_the_results_of_a_local_run(library, cli, right):
    (library / "tides/table.md").write_text("High tide is at noon.")
    (library / "tides/evals/port.txt").write_text("Dover")
    (library / "tides/evals/cases.yaml").write_text(f"- request: {DOVER}\n  files: port.txt\n  answer: [noon, Dover]\n")
    calls, killed = itertools.count(), []

    def script(request):
        if next(calls) == kill_at:
            print(file=cluster.stdin, flush=True)
            killed.append(cluster.stdout.readline())
        if request.body["model"] == "lazy" and "chess" in request.user:
            return "No."
        if DOVER in request.user and len(request.results) == 1:
            return [Call("read_file", path="table.md"), Call("read_file", path="port.txt")]
        return " ".join(request.results) if DOVER in request.user and request.results else right(request)

    command = [sys.executable, Path(__file__).with_name("ray_cluster.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ScriptedModel(script) as server, subprocess.Popen(command, **pipes) as cluster:
        words = ("eval", "--model", "keen", "--model", "lazy", "--base-url", server.url, "--repeats", "2", "--json")
        kill_at, address = 20, cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        spread = cli(*words, "--cluster", address, env=ENVIRONMENT)
        local = cli(*words)
    assert killed == ["killed\n"]
    assert spread.json, spread.stdout[:2000] + spread.stderr
    assert (local.json["passed"], local.json["failed"], spread.returncode) == (5, 2, 1), spread.stderr
    assert gist(spread.json) == gist(local.json)
