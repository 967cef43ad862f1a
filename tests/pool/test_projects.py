import json
import os
import shutil

import pytest

from skillcue import Catalog
from skillcue.catalog import check_lock, enabled_file
from skillcue.cli.main import main
from skillcue.errors import SkillError

HARMFUL = {"scripts/a.py": "import sys\neval(sys.argv[1])\n"}


def pool_skills():
    return {entry.id: entry for entry in Catalog() if entry.locked_hash}


@pytest.fixture
def enabled(library, run):
    """The skill `one`, enabled from git."""
    library.write("one")
    library.commit()
    run("add", library.url)
    run("enable", "one", "--yes")
    return pool_skills()["one"]


def test_adding_enables_nothing_and_enabling_needs_consent(project, library, run):
    library.write("one")
    run("add", library.folder)
    assert not run("enable", "one", status=2)["applied"] and not run("enable", "one", "--dry-run", "--yes")["applied"]
    assert pool_skills() == {} and os.listdir(project) == []
    listed = {skill["name"]: skill["enabled"] for skill in run("enable")["skills"]}
    assert listed["one"] is listed["weather"] is False


def test_skills_are_enabled_disabled_and_removed_by_project(project, enabled, run, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        assert pool_skills() == {}
    run("disable", "one")
    assert pool_skills() == {} and Catalog().left_out[0].reason == "disabled"
    run("enable", "o*", "--yes")
    assert list(pool_skills()) == ["one"]
    run("remove", "one")
    assert pool_skills() == {} and "one" not in (project / "skillcue.lock").read_text() and enabled.folder.exists()
    run("remove", "one", "--purge")
    assert not enabled.folder.exists() and "not in the pool" in run("enable", "one", status=2)["error"]


def test_purging_spares_what_another_project_uses(enabled, run, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        run("remove", "one", "--purge")
    check_lock(pool_skills()["one"])


def test_purging_stops_at_a_project_whose_record_is_damaged(enabled, run, monkeypatch, tmp_path):
    settings = Catalog().settings
    copy = pool_skills()["one"].folder
    enabled_file(settings).write_text("{")
    monkeypatch.chdir(tmp_path)
    assert str(enabled_file(settings)) in run("remove", "one", "--purge", status=2)["error"]
    assert copy.exists()


def test_a_purge_that_stops_has_changed_nothing(project, enabled, run):
    other = enabled_file(Catalog().settings).parent.with_name("other") / "enabled.json"
    other.parent.mkdir()
    other.write_text('{"format": 99}')
    assert "later skillcue" in run("remove", "one", "--purge", status=2)["error"]
    assert list(pool_skills()) == ["one"] and "one" in (project / "skillcue.lock").read_text()


def test_another_user_can_read_a_home_that_was_prepared_for_them(enabled, tmp_path):
    settings = Catalog().settings
    (ordinary := tmp_path / "ordinary").touch()
    assert {path.stat().st_mode for path in (enabled_file(settings), next(settings.home.rglob("pool.json")))} == {
        ordinary.stat().st_mode
    }


def test_built_in_skills_are_in_the_pool_from_the_start(run):
    run("disable", "weather")
    assert "weather" not in Catalog() and "writing-skills" in Catalog()
    run("enable", "get_current_weather", "--yes")
    assert Catalog().get("get_current_weather").builtin


def test_translations_and_dependencies_come_along(library, run):
    library.write("top-en", name="top", extra="depends: base\n")
    library.write("top-zh", "当需要时使用", name="top", extra="depends: base\n")
    library.write("base")
    run("add", library.folder)
    assert [skill["name"] for skill in run("enable", "top", "--yes")["skills"]] == ["top", "base"]
    assert [variant.language for variant in pool_skills()["top"].variants] == ["zh"]
    assert "`top` will not load" in run("disable", "base")["warnings"][0]


def test_a_repeated_name_must_be_told_apart(library, run):
    library.write("first", body="First.", name="one")
    library.write("second", body="Second.", name="one")
    second = run("add", library.folder)["skills"][1]["content"][7:19]
    assert f"one@{second}" in run("enable", "one", "--yes", status=2)["error"]
    run("enable", f"one@{second}", "--yes")
    assert pool_skills()["one"].read_body().strip() == "Second."


def test_the_review_shows_grants_cost_and_the_requests_taken(library, write_skill, run):
    request = "Book a flight from Oslo to Lisbon"
    write_skill(
        "trips", "Load when someone wants to book a trip or a flight.", files={"evals/cases.yaml": f"- {request}"}
    )
    write_skill("invoices", "Load when an invoice needs checking.")
    asks = "metadata:\n  hosts: api.flights.invalid\n  env: FLIGHT_KEY\n"
    library.write("flights", "Load when someone wants to book a flight from Oslo to Lisbon.", extra=asks)
    run("add", library.folder)
    [skill] = run("enable", "flights", "--dry-run")["skills"]
    assert "api.flights.invalid" in skill["grants_asked"][0] and "FLIGHT_KEY" in skill["grants_asked"][1]
    assert skill["index_tokens"] > 10
    assert [(take["request"], take["victim"]) for take in skill["takes"]] == [(request, "trips")]


def test_findings_block_until_accepted_for_that_exact_content(library, run):
    library.write("one", files=HARMFUL)
    first = run("add", library.folder)["skills"][0]["content"]
    assert f"--accept {first[7:19]}" in run("enable", "one", "--yes", status=1)["error"]
    run("enable", "one", "--yes", "--accept", first[7:10], status=2)
    assert pool_skills() == {}
    run("enable", "one", "--yes", "--accept", first[7:19])
    run("disable", "one")
    run("enable", "one", "--yes")
    library.write("one", body="Another version.")
    assert run("update", "--yes", "--accept", first, status=1)["skills"][0]["blocked"]
    assert pool_skills()["one"].locked_hash == first


def test_an_update_shows_what_changed_and_drops_the_grants(library, run, capsys):
    library.write("one", extra="metadata:\n  env: ONE_KEY\n", files={"old.md": ""})
    library.commit()
    run("add", library.url)
    run("enable", "one", "--yes")
    run("allow", "one", "--env", "ONE_KEY")
    assert run("update")["skills"] == []
    script = {"scripts/a.sh": "curl https://new.invalid/a\n"}
    (library.write("one", body="Better.", extra="metadata:\n  env: ONE_KEY\n", files=script) / "old.md").unlink()
    commit = library.commit()
    assert main(["update", "--dry-run"]) == 0 and "-Do it.\n    +Better." in capsys.readouterr().out
    [skill] = run("update", "--yes")["skills"]
    assert [change["change"] for change in skill["changes"]] == ["changed", "removed", "added"]
    assert skill["new_capabilities"]["hosts"] == ["new.invalid"] and skill["grants_asked"] == ["the variable ONE_KEY"]
    assert skill["commit"] == commit and pool_skills()["one"].read_body().strip() == "Better."


def test_sync_reproduces_the_pinned_commit_after_a_review(project, library, enabled, run, other_machine):
    library.write("one", body="Later.")
    library.commit()
    lock = (project / "skillcue.lock").read_bytes()
    other_machine()
    assert pool_skills() == {} and not run("sync", status=2)["applied"] and pool_skills() == {}
    run("sync", "--yes")
    assert pool_skills()["one"].locked_hash == enabled.locked_hash and (project / "skillcue.lock").read_bytes() == lock
    (project / "skillcue.lock").write_text('{"format": 1}')
    assert run("sync")["removed"] == ["one"] and pool_skills() == {}


def test_an_acceptance_does_not_travel_with_the_lock_file(library, run, other_machine):
    library.write("one", files=HARMFUL)
    run("enable", "one", "--yes", "--accept", run("add", library.folder)["skills"][0]["content"])
    other_machine()
    assert run("sync", "--yes", status=1)["skills"][0]["blocked"] and pool_skills() == {}


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"content": "sha256:" + "0" * 64}, 1, "not the content that was pinned"),
        ({"name": "trusted"}, 1, "not one skill of that name"),
        ({"commit": "0" * 40}, 3, "has no commit"),
        ({"commit": "--upload-pack=x"}, 2, "commit"),
        ({"folders": {"../one": "skills/one"}}, 2, "leads out"),
        ({"folders": {"one": "../.."}}, 2, "leads out"),
        ({"source": {"kind": "git", "location": "ext::true"}}, 2, "not there"),
    ],
)
def test_a_wrong_lock_file_changes_nothing(project, enabled, run, other_machine, change, status, message):
    lock = json.loads((project / "skillcue.lock").read_text())
    lock["skills"][0] |= change
    (project / "skillcue.lock").write_text(json.dumps(lock))
    other_machine()
    assert message in run("sync", "--yes", status=status)["error"] and pool_skills() == {}


def test_local_edits_are_caught_at_load_and_never_overwritten(library, enabled, run):
    (edited := enabled.folder / "SKILL.md").write_text("---\nname: one\ndescription: Mine.\n---\n")
    with pytest.raises(SkillError, match="have changed"):
        check_lock(pool_skills()["one"])
    for command in ("sync", "update"):
        assert "was edited in the pool" in run(command, "--yes", status=1)["error"]
    run("add", library.url)
    run("sync", "--restore")
    check_lock(pool_skills()["one"])
    run("remove", "one", "--purge")
    assert "Mine." in edited.read_text()


def test_sync_fetches_a_copy_that_has_gone(enabled, run):
    shutil.rmtree(enabled.folder.parent)
    run("sync")
    check_lock(pool_skills()["one"])


def test_links_follow_the_project_and_skip_other_files(project, library, enabled, run):
    (own := project / ".agents/skills/one").mkdir(parents=True)
    assert "skipped" in run("sync", "--link", "claude-code", "--link", "codex")["link_problems"][0]
    link = project / ".claude/skills/one"
    assert link.resolve() == enabled.folder and not own.is_symlink() and pool_skills()["one"].locked_hash
    library.write("one", body="Better.")
    library.commit()
    run("update", "--yes")
    assert "Better." in (link / "SKILL.md").read_text()
    run("disable", "one")
    assert not link.is_symlink() and own.exists()
    run("enable", "one", "--yes")
    run("sync", "--unlink", "claude-code")
    assert not link.is_symlink()


def test_lint_skips_the_pool(library, write_skill, run):
    library.write("one", "Load when: one")
    run("add", library.folder)
    run("enable", "one", "--yes")
    write_skill("mine")
    assert [finding["code"] for finding in run("lint", "--fix")["findings"]] == ["no-cases"]
    assert run("lint", "one", "--fix", status=1)["fixed"] == []


LOCK_FORMAT_1 = """{"format": 1, "skills": [
  {"name": "one", "source": {"kind": "folder", "location": "vendor"}, "folders": {"one": "one"},
   "content": "sha256:586135574429792bdb6123735ea60f14c6edde4a8c9d503b8ac25514ff309a20"},
  {"name": "weather", "source": {"kind": "builtin"}, "enabled": false}]}"""


def test_a_lock_file_of_format_1_still_opens_however_it_was_saved(project, run):
    (project / "vendor/one").mkdir(parents=True)
    (project / "vendor/one/SKILL.md").write_bytes(b"---\nname: one\ndescription: Load when one.\n---\n")
    (project / "skillcue.lock").write_bytes(LOCK_FORMAT_1.replace("\n", "\r\n").encode("utf-8-sig"))
    assert run("sync", "--yes")["disabled"] == ["weather"] and list(pool_skills()) == ["one"]
    (project / "skillcue.lock").write_text('{"format": 2, "skills": 0}')
    assert "later skillcue" in run("sync", status=2)["error"]


def test_the_pools_list_of_format_1_still_opens(run, tmp_path):
    (tmp_path / "skillcue-home/pool").mkdir()
    (tmp_path / "skillcue-home/pool/pool.json").write_text(LOCK_FORMAT_1.replace("1,", '1, "accepted": [],', 1))
    assert "one" in [skill["name"] for skill in run("enable")["skills"]]
