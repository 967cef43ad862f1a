"""What stays on disk, for how long, and whose decision that is."""

import dataclasses
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillcue.sandbox import Sandbox, expire_workspaces, remove_workspace

MEGABYTE = 1 << 20


def age(folder, days):
    for path in (folder, *folder.rglob("*")):
        os.utime(path, (0, time.time() - days * 24 * 3600), follow_symlinks=False)
    return folder


def workspace_of(settings, days_old, user=""):
    with Sandbox(settings, user=user) as sandbox:
        sandbox.write("result", b"kept")
    return age(sandbox.workspace_path, days_old)


def copied_bytes(settings):
    files = [path.stat() for path in settings.cache.glob("*copies/**/*") if path.is_file()]
    return sum({status.st_ino: status.st_size for status in files}.values())


@pytest.fixture
def large(skill):
    return skill(files={"data.txt": "x" * MEGABYTE})


@pytest.mark.parametrize("user", ["", "one"])
def test_a_project_expires_only_its_own_workspaces(settings, tmp_path, user):
    patient = dataclasses.replace(settings, workspace_days=365)
    hasty = dataclasses.replace(settings, project=tmp_path / "clone", workspace_days=1)
    kept, past, other = workspace_of(patient, 100, user), workspace_of(patient, 400, user), workspace_of(hasty, 2, user)
    assert expire_workspaces(hasty) == [other]
    assert expire_workspaces(patient) == [past]
    assert [folder.exists() for folder in (kept, past, other)] == [True, False, False]


def test_folders_with_one_project_id_are_one_project(settings, tmp_path):
    named = dataclasses.replace(settings, project_id="shop")
    before_the_id, with_it = workspace_of(settings, 40), workspace_of(named, 40)
    assert expire_workspaces(dataclasses.replace(named, project=tmp_path / "next-release")) == [with_it]
    assert expire_workspaces(named) == [before_the_id]


@pytest.mark.parametrize("place", ["20260101-0123456789ab", "users/0123456789abcdef/20260101-0123456789ab"])
def test_a_workspace_of_the_first_release_goes_only_with_its_conversation(settings, place):
    (folder := settings.home / "workspaces" / place).mkdir(parents=True)
    (folder / "result").write_text("kept")
    age(folder, 400)
    assert expire_workspaces(settings) == []
    assert Sandbox(settings, workspace=folder).read("result") == b"kept"
    remove_workspace(settings, folder)
    assert not folder.exists()


def test_a_folder_that_holds_several_workspaces_is_never_removed_as_one(settings):
    folder = workspace_of(settings, 0, "one")
    for holder in folder.parents[:3]:
        remove_workspace(settings, holder)
    assert (folder / "result").exists()


def test_the_records_of_a_workspace_go_after_it(settings, skill, monkeypatch):
    monkeypatch.setenv("DEMO_KEY", "k3y-4e8d-71c0")
    info, sandboxes = skill(env="DEMO_KEY", allowed=True), [Sandbox(settings) for _ in range(3)]
    for sandbox in sandboxes:
        sandbox.run("touch a", skill=info)
    records = age(settings.home / "projects/workspace-records", 40)
    remove_workspace(settings, sandboxes[0].workspace_path)
    age(sandboxes[1].workspace_path, 40)
    expire_workspaces(settings)
    assert [path.parent.name for path in records.rglob("*.json")] == [sandboxes[2].workspace_path.name]


def test_conversations_share_one_copy_of_a_skill(each_backend, large):
    sandboxes = [Sandbox(each_backend, workspace=workspace_of(each_backend, 0)) for _ in range(5)]
    for sandbox in sandboxes:
        line = (
            'echo spoilt > "$SKILL_DIR/data.txt"; ln "$SKILL_DIR/data.txt" a && echo >> a; wc -c < $SKILL_DIR/data.txt'
        )
        assert int(sandbox.run(line, skill=large).stdout) == MEGABYTE
    assert MEGABYTE < copied_bytes(each_backend) < 1.1 * MEGABYTE
    for sandbox in sandboxes:
        sandbox.close()
    assert list(each_backend.cache.glob("copies/*")) == []


def test_edits_do_not_pile_up_and_an_unused_copy_goes(settings, large):
    for number in range(3):
        (large.folder / "version").write_text(str(number))
        with Sandbox(settings) as sandbox:
            assert sandbox.run("cat $SKILL_DIR/version", skill=large).stdout == str(number)
    expire_workspaces(settings)
    assert MEGABYTE < copied_bytes(settings) < 1.1 * MEGABYTE
    age(settings.cache / "shared-copies", 2)
    expire_workspaces(settings)
    assert copied_bytes(settings) == 0


def test_a_script_that_is_made_runnable_is_runnable_in_the_next_command(settings, skill):
    info = skill(files={"go": "echo ran"})
    assert Sandbox(settings).run("$SKILL_DIR/go", skill=info).exit_code == 126
    (info.folder / "go").chmod(0o755)
    assert Sandbox(settings).run("$SKILL_DIR/go", skill=info).stdout == "ran\n"


def test_an_unconfined_command_cannot_spoil_the_shared_copy_by_accident(settings, large):
    Sandbox(settings, unconfined=True).run("echo spoilt > $SKILL_DIR/data.txt", skill=large)
    assert int(Sandbox(settings).run("wc -c < $SKILL_DIR/data.txt", skill=large).stdout) == MEGABYTE


def test_cleaning_up_spares_the_copies_of_a_running_command(settings, large, project):
    running, other = (Sandbox(settings, workspace=project / "out") for _ in range(2))
    line = "touch started; until [ -e go ]; do sleep 0.02; done; wc -c < $SKILL_DIR/data.txt"
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(running.run, line, skill=large)
        while "started" not in other.list() and not outcome.done():
            time.sleep(0.02)
        other.close()
        for name in ("copies", "shared-copies"):
            age(settings.cache / name, 2)
        expire_workspaces(settings)
        other.write("go", b"")
    assert int(outcome.result().stdout) == MEGABYTE


def test_sandboxes_in_one_folder_can_run_and_close_at_once(settings, large, project):
    def run(_):
        with Sandbox(settings, workspace=project / "out") as sandbox:
            return sandbox.run("wc -c < $SKILL_DIR/data.txt", skill=large).stdout.strip()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(run, range(40))) == {str(MEGABYTE)}
