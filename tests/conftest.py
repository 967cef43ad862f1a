"""Every test gets an empty project and home folder. Only the converted encoders are shared, since they take seconds."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from skillcue.cli.main import main

SHARED_MODELS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "skillcue-tests" / "models"
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
QUICK = (
    *("test_layout", "test_settings", "support/", "catalog/", "functions/test_calling", "functions/test_declaring"),
    *("routing/test_router", "sandbox/test_files", "sandbox/test_grants", "toolkit/", "store/test_store"),
    *("adapters/test_pydantic_ai", "agent/test_guided", "hosts/", "evals/test_diff", "evals/test_why", "checks/lint/"),
    *("checks/scan/test_samples", "pool/test_projects", "serve/test_chat", "cli/test_editing_commands"),
)
"""How the paths of the tests that `pytest -m quick` runs begin."""


def pytest_itemcollected(item):
    if item.nodeid.removeprefix("tests/").startswith(QUICK):
        item.add_marker("quick")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working folder of the test."""
    for name in list(os.environ):
        if re.match("SKILLCUE_(?!TEST)|ANTHROPIC_|OPENAI_|.*_API_KEY", name):  # No test may reach a real model.
            monkeypatch.delenv(name)
    folder, user, home = tmp_path / "project", tmp_path / "user", tmp_path / "skillcue-home"
    for path in (folder, user, home / "cache", SHARED_MODELS):
        path.mkdir(parents=True, exist_ok=True)
    (home / "cache" / "models").symlink_to(SHARED_MODELS)
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("SKILLCUE_HOME", str(home))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def write_skill(project):
    """Write `skills/<folder>/SKILL.md` and any other files, and return the skill's folder."""

    def write(folder, description="Load when asked.", body="Do it well.\n", *, name=None, extra="", files=None):
        path = project / "skills" / folder
        head = f"name: {name or path.name}\ndescription: {json.dumps(description, ensure_ascii=False)}\n{extra}"
        for relative, text in {"SKILL.md": f"---\n{head.rstrip()}\n---\n\n{body}", **(files or {})}.items():
            (path / relative).parent.mkdir(parents=True, exist_ok=True)
            (path / relative).write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def cli():
    """Run the command as its own process. With `--json`, the result's `json` holds what it printed."""

    def run(*words, stdin="", env=None):
        done = subprocess.run(
            [sys.executable, "-m", "skillcue", *map(str, words)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env=os.environ | (env or {}),
            timeout=300,
        )
        assert "Traceback (most recent call last):\n" not in done.stderr, done.stderr
        done.json = json.loads(done.stdout) if "--json" in words and done.stdout.count("\n") == 1 else None
        return done

    return run


@pytest.fixture
def run(capsys):
    """Run a command in this process, check its exit status, and return its JSON."""

    def run(*words, status=0):
        actual = main([*map(str, words), "--json"])
        printed = capsys.readouterr()
        assert actual == status, printed
        return json.loads(printed.out)

    return run


def pytest_sessionfinish(session):
    """CI installs everything optional, so there a skip is a failure, except for a sandbox back end."""
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped", [])
    if os.environ.get("SKILLCUE_TEST_NO_SKIPS") and any("tests/sandbox/" not in report.nodeid for report in skipped):
        print("\nTests were skipped that CI must run.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
