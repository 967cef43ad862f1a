import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL")


def kill_everywhere(*words):
    script = Path(__file__).with_name("kill_everywhere.py")
    lines = subprocess.check_output([sys.executable, script, *map(str, words)], text=True).splitlines()
    after_kill, after_retry = zip(*map(json.loads, lines), strict=True)
    assert len(lines) > 20 and all(state == after_kill[-1] for state in filter(None, after_retry))
    return after_kill


def test_a_killed_add_leaves_no_skill_or_all(library):
    library.write("one")
    library.write("two")
    states = kill_everywhere("add", library.folder)
    assert {json.dumps(state["stored"]) for state in states} == {"{}", '{"one": true, "two": true}'}


def test_a_killed_sync_leaves_the_old_skills_or_the_new(project, library, run, tmp_path, monkeypatch):
    library.write("kept", body="old")
    library.write("dropped", body="old")
    library.commit()
    run("add", library.url)
    run("enable", "kept", "dropped", "--yes")
    run("sync", "--link", "links")
    library.write("kept", body="new")
    library.write("fresh", body="new")
    library.commit()
    with monkeypatch.context() as patch:  # Someone else moves the lock file on.
        patch.setenv("SKILLCUE_HOME", str(tmp_path / "theirs"))
        (project / "skillcue.lock").unlink()
        run("add", library.url)
        run("enable", "kept", "fresh", "--yes")
    old, new = {"dropped": "old", "kept": "old"}, {"fresh": "new", "kept": "new"}
    states = kill_everywhere("sync", "--yes")
    assert states[0]["enabled"] == old and states[-1]["enabled"] == states[-1]["links"] == new
    for state in states:
        assert state["enabled"] in (old, new) and not state["errors"]
        assert state["links"].items() <= {*old.items(), *new.items()}


def test_commands_at_once_lose_nothing(library, run):
    folders = [library.write(f"skill-{number}") for number in range(4)]
    processes = [subprocess.Popen([sys.executable, "-m", "skillcue", "add", folder]) for folder in folders]
    assert [process.wait() for process in processes] == [0] * 4
    assert sum(skill["name"].startswith("skill-") for skill in run("enable")["skills"]) == 4
