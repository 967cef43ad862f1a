"""A pool command does all that it was asked, or says why not, also while other commands run."""

import dataclasses
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillcue import Catalog, pool
from skillcue.catalog import check_lock, read_enabled
from skillcue.catalog.contents import shown_files
from skillcue.errors import SkillError
from skillcue.pool.records import read_index, read_lock
from skillcue.pool.source import parse_source
from skillcue.routing import Router
from skillcue.settings import load_settings


@pytest.fixture(autouse=True)
def by_words(project):
    (project / "skillcue.toml").write_text('encoder = "words"\n')


@pytest.fixture
def namesakes(library, run):
    """The hashes of two different skills named `configure`."""
    for folder in ("a", "b"):
        library.write(f"{folder}/configure", name="configure", body=folder)
    return [pin["content"][7:19] for pin in run("add", library.folder)["skills"]]


def reviewed(plan):
    return pool.review_plan(Catalog(), plan, Router)


def test_two_skills_of_one_name_are_refused_together(namesakes, run, project):
    first, second = (f"configure@{short}" for short in namesakes)
    error = run("enable", first, second, "--yes", status=2)["error"]
    assert first in error and second in error and not (project / "skillcue.lock").exists()
    assert run("enable", first, first, "conf*", "--yes")["applied"]
    assert "replaces" in run("enable", second, "--yes")["skills"][0]["warnings"][0]


def test_the_whole_of_a_typed_hash_must_match(namesakes, run):
    assert "Say which" in run("enable", f"configure@{namesakes[0]}zzzz", "--yes", status=2)["error"]


def test_a_lock_file_with_two_pins_of_one_name_or_a_misspelt_key_is_refused(namesakes, run, project):
    pins = [pin for pin in run("enable")["skills"] if pin["name"] == "configure"]
    for skills, said in ((pins, "`configure` twice"), ([pins[0] | {"enable": False}], "`enable`")):
        (project / "skillcue.lock").write_text(json.dumps({"skills": skills}))
        assert said in run("sync", "--yes", status=2)["error"]


def test_from_keeps_to_the_folder_that_it_names(library, run):
    library.write("pdf/one", name="one")
    library.write("web/two", name="two")
    library.commit()
    run("add", library.url)
    run("add", library.folder)  # The same content from a second source must not hide the first.
    for source in (f"{library.url}//skills/pdf", library.folder):
        names = [skill["name"] for skill in run("enable", "--from", source, "--dry-run")["skills"]]
        assert names == (["one", "two"] if source == library.folder else ["one"])


def test_a_ref_that_cannot_apply_is_refused(library, run, tmp_path):
    library.write("one")
    library.commit()
    archive = shutil.make_archive(tmp_path / "kit", "zip", library.folder / "skills")
    assert "--ref" in run("add", archive, "--ref", "v2", status=2)["error"]
    assert "--ref" in run("add", f"{library.url}#main", "--ref", "v2", status=2)["error"]
    run("add", archive)
    run("enable", "one", "--yes")
    assert "--ref" in run("update", "--ref", "v2", status=2)["error"]


def test_what_has_no_effect_is_named(library, run, project):
    library.write("one")
    run("add", library.folder)
    (project / "skillcue.toml").write_text('disabled = ["one"]\n')
    result = run("enable", "one", "--yes", "--accept", "0123456789ab")
    assert "`disabled`" in result["skills"][0]["warnings"][0] and "0123456789ab" in result["warnings"][0]
    assert "both" in run("sync", "--link", "claude", "--unlink", "claude-code", status=2)["error"]
    assert "`claude-code`" in run("sync", "--link", "claud-code", status=2)["error"]
    assert "codex" in run("sync", "--unlink", "codex")["warnings"][0]


def test_update_takes_a_version_that_a_colleague_has_pinned_already(library, run, project, monkeypatch, tmp_path):
    library.write("one")
    run("add", library.folder)
    run("enable", "one", "--yes")
    library.write("one", body="Do it better.")
    with monkeypatch.context() as patch:
        patch.setenv("SKILLCUE_HOME", str(tmp_path / "colleague"))
        run("add", library.folder)
        run("remove", "one")
        run("enable", "one", "--yes")
    run("update", "--yes")
    assert Catalog().get("one").read_body() == "Do it better.\n"


def test_a_plan_does_not_undo_what_another_command_did_during_its_review(library, run):
    library.write("one")
    run("add", library.folder)
    run("enable", "one", "--yes")
    library.write("one", body="Do it better.")
    settings = load_settings()
    waiting = reviewed(pool.plan_update(settings))
    run("remove", "one")
    with pytest.raises(SkillError, match="another command"):
        pool.apply(settings, waiting)
    assert read_lock(settings) == {}


def test_enabling_does_not_undo_an_add_made_during_its_review(library, run):
    library.write("one")
    run("add", library.folder)
    settings = load_settings()
    waiting = reviewed(pool.plan_enable(settings, ["one"]))
    library.write("one", body="Do it better.")
    (newer,) = run("add", library.folder)["skills"]
    pool.apply(settings, waiting)
    assert [pin.content for pin in read_index(settings).skills] == [newer["content"]]


def test_commands_that_run_at_once_all_land(library, run):
    names = ["a", "b", "c", "d"]
    for name in (*names, "old"):
        library.write(name)
    run("add", library.folder)
    run("enable", "old", "--yes")
    commands = [*(["enable", name, "--yes"] for name in names), ["remove", "old"]]
    started = [subprocess.Popen([sys.executable, "-m", "skillcue", *words]) for words in commands]
    assert [process.wait() for process in started] == [0] * len(commands)
    assert list(read_lock(load_settings())) == list(read_enabled(load_settings())) == names


def test_users_who_share_a_project_keep_each_others_lock_entries(library, tmp_path):
    users, reviews = [], []
    for name in "abcdef":
        settings = dataclasses.replace(load_settings(), home=tmp_path / name)
        pool.add(settings, parse_source(str(library.write(name))))
        users.append(settings)
        reviews.append(pool.review_plan(Catalog(settings=settings), pool.plan_enable(settings, [name]), Router))
    with ThreadPoolExecutor(len(users)) as threads:
        list(threads.map(pool.apply, users, reviews))
    assert "".join(read_lock(users[0])) == "abcdef"


def test_private_files_are_not_copied_to_the_pool(library, run):
    folder = library.write("one", files=dict.fromkeys([".env.local", "scripts/.envrc", ".env.example"], "KEY=1"))
    (library.folder / "secrets.env").write_text("KEY=hunter2")
    (library.write("two") / "notes.md").symlink_to("../../secrets.env")
    assert [pin["name"] for pin in run("add", library.folder, status=1)["skills"]] == [folder.name]
    copied = (load_settings().home / "pool/content").rglob("*")
    assert sorted(path.name for path in copied if path.is_file()) == [".env.example", "SKILL.md"]


def test_a_first_release_pin_whose_hash_covers_a_private_file_still_syncs(library, run, project):
    library.write("one", files={".env.local": "KEY=1", ".env": "KEY=2"})
    source = {"kind": "folder", "location": str(library.folder)}
    content = "sha256:3d552734146f694ebc1dc2daddeaf8c7faefb2af27e15a9d0e4d95fc4904d267"
    pin = {"name": "one", "source": source, "content": content, "folders": {"one": "skills/one"}}
    (project / "skillcue.lock").write_text(json.dumps({"skills": [pin]}))
    run("sync", "--yes")
    entry = Catalog().get("one")
    check_lock(entry)
    assert list(shown_files(entry.folder)) == ["SKILL.md"]
