import os
import shutil
import subprocess
import sys
import time

import pytest

from skillcue import Catalog
from skillcue.catalog.formats import skill_file
from skillcue.catalog.live import LiveCatalog
from skillcue.settings import load_settings
from skillcue.support import watch


@pytest.fixture
def parsed(monkeypatch):
    """The folders whose SKILL.md was parsed. Files count as settled at once, as they do two seconds after an edit."""
    monkeypatch.setattr(watch, "_SETTLING_NS", 0)
    folders, real = [], skill_file.read_skill
    monkeypatch.setattr(
        skill_file, "read_skill", lambda path, *rest: folders.append(path.split("/")[-2]) or real(path, *rest)
    )
    return folders


def test_an_edit_redoes_only_that_skill_even_if_its_size_and_date_are_kept(write_skill, parsed):
    write_skill("a")
    file = write_skill("b", "Before.") / "SKILL.md"
    Catalog("skills")
    Catalog("skills")
    assert parsed == ["a", "b"]
    before = file.stat()
    time.sleep(0.02)
    file.write_text(file.read_text().replace("Before", "Behind"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Catalog("skills").get("b").description == "Behind."
    assert parsed == ["a", "b", "b"]


def test_a_file_edited_a_moment_ago_is_not_trusted(write_skill):
    watched = {}
    watch.note(str(write_skill("a") / "SKILL.md"), watched)
    assert not watch.unchanged(watched)


def test_new_and_removed_skills_and_cases_are_noticed(write_skill, project, parsed):
    write_skill("group/a", files={"evals/cases.yaml": "- One"})
    changes = [
        lambda: write_skill("group/b"),
        lambda: (project / "skills/group/a/evals/cases.yaml").write_text("- Two"),
        lambda: (project / "skills/group/a/evals/more.json").write_text("[]"),
        lambda: write_skill("group"),
        lambda: shutil.rmtree(project / "skills/group"),
    ]
    seen = {Catalog("skills").fingerprint}
    for change in changes:
        time.sleep(0.02)
        change()
        seen.add(Catalog("skills").fingerprint)
    assert len(seen) == len(changes) + 1


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data.replace(b"asked", b"wrong")])
def test_a_damaged_cache_is_made_again(write_skill, parsed, damage):
    write_skill("a")
    first = Catalog("skills")
    for file in (load_settings().cache / "catalogs").iterdir():
        file.write_bytes(damage(file.read_bytes()))
    assert Catalog("skills").skills == first.skills
    assert parsed == ["a", "a"]


def test_a_home_that_cannot_be_written_costs_only_time(write_skill, monkeypatch, project):
    write_skill("a")
    (project / "file").touch()
    monkeypatch.setenv("SKILLCUE_HOME", str(project / "file/home"))
    assert len(Catalog()) == 1


def test_processes_can_fill_the_cache_at_the_same_time(write_skill):
    for number in range(50):
        write_skill(f"s{number}")
    code = "from skillcue import Catalog; print({len(Catalog('skills')) for _ in range(5)})"
    processes = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(3)]
    assert [process.communicate()[0].strip() for process in processes] == [b"{50}"] * 3


def test_a_live_catalog_follows_edits_and_keeps_the_last_good_version_of_a_broken_one(write_skill):
    file = write_skill("a", body="First.") / "SKILL.md"
    live = LiveCatalog(Catalog("skills"))
    assert not live.refresh()
    write_skill("a", body="Second.")
    assert live.refresh()
    file.write_text("---\nname: a\n")
    assert live.refresh()
    assert not live.refresh()
    assert live.current.get("a").read_body() == "Second."
    assert "last-good-version" in [finding.code for finding in live.current.diagnostics]
    shutil.rmtree(file.parent)
    assert live.refresh()
    assert len(live.current) == 0
