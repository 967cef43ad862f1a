import contextlib
import shutil

from serving import eventually, serving

from skillcue import Catalog
from skillcue.serve.watcher import Watcher

TIDES, BREAD = "Load when someone asks when the sea is high or low.", "Load when someone wants to bake sourdough bread."


@contextlib.contextmanager
def watching(*sources):
    notes = []
    watcher = Watcher(Catalog(*sources), notify=notes.append).start()
    try:
        yield watcher, notes
    finally:
        watcher.stop()


def test_edits_take_effect_and_a_broken_one_keeps_the_last_good_version(write_skill, capsys):
    folder = write_skill("tides", TIDES, "Use the almanac.")
    with serving("skills") as client:

        def text():
            return client.post("/load", json={"id": "tides"}).json().get("text", "")

        def codes():
            return [finding["code"] for finding in client.get("/skills").json()["diagnostics"]]

        write_skill("bread", BREAD)
        eventually(lambda: client.post("/chat", json={"message": "Bake sourdough"}).json()["skill_invoked"] == "bread")
        write_skill("tides", TIDES, "Ask the harbour.")
        eventually(lambda: "Ask the harbour." in text())
        (folder / "SKILL.md").write_text("---\nname: tides\n")
        eventually(lambda: "last-good-version" in codes())
        assert "Ask the harbour." in text()
        write_skill("tides", TIDES, "Look outside.")
        eventually(lambda: "Look outside." in text() and not codes())
        shutil.rmtree(folder)
        eventually(lambda: not text())
    said = capsys.readouterr().err
    assert all(line in said for line in ("Added bread.", "Reloaded tides.", "last good version", "Removed tides."))


def test_a_standard_folder_that_appears_later_is_found(write_skill):
    with watching() as (watcher, _):
        assert watcher.catalog.only_builtin
        write_skill("tides", TIDES)
        eventually(lambda: [skill.id for skill in watcher.catalog] == ["tides"])


def test_a_library_that_is_moved_away_serves_until_it_is_back(write_skill, project):
    write_skill("tides", TIDES)
    with watching("skills") as (watcher, notes):
        (project / "skills").rename(project / "away")
        eventually(lambda: any("the last good ones serve" in note for note in notes))
        assert "tides" in watcher.catalog
        write_skill("bread", BREAD)
        eventually(lambda: [skill.id for skill in watcher.catalog] == ["bread"])


def test_edits_are_found_without_file_events(write_skill, monkeypatch):
    def refuse(*roots, **options):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr("watchfiles.watch", refuse)
    write_skill("tides", TIDES)
    with watching("skills") as (watcher, notes):
        write_skill("bread", BREAD)
        eventually(lambda: "bread" in watcher.catalog)
    assert "watch limit" in notes[0]
