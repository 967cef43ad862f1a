import contextlib
import json
import sqlite3
from pathlib import Path

import pytest
from release.placeholders import filled_in

from skillcue.cli.main import main

RECORDING = Path(__file__).parent / "0.1.0"


@pytest.fixture(autouse=True)
def root(project, tmp_path, monkeypatch):
    """A machine as the release left it: `home`, and the projects `office` and `harbour`, where the test starts."""
    root = tmp_path.resolve() / "machine"
    for name, file in json.loads(_recorded("files.json", root)).items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if "link" in file:
            path.symlink_to(file["link"])
        else:
            path.write_text(file["text"], encoding="utf-8")
            path.chmod(int(file["mode"], 8))
    with contextlib.closing(sqlite3.connect(root / "home/store.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.executescript(_recorded("store.sql", root))
    monkeypatch.setenv("SKILLCUE_HOME", str(root / "home"))
    monkeypatch.setenv("TIDES_API_KEY", "a-key-of-17-chars")
    monkeypatch.chdir(root / "harbour")
    return root


@pytest.fixture
def held(root):
    """What users' own programs held: states, a trace, ids, and an OpenAI client's last message."""
    return json.loads(_recorded("held.json", root))


@pytest.fixture
def run(capsys):
    """Run a command in this process, check its exit status, and return its JSON."""

    def run(command, *words, status=0):
        actual = main([command, "--json", *map(str, words)])
        printed = capsys.readouterr()
        assert actual == status, printed
        return json.loads(printed.out)

    return run


def _recorded(name, root):
    return filled_in((RECORDING / name).read_text(encoding="utf-8"), root)
