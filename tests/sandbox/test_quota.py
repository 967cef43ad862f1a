"""A workspace cannot take more disk than its quota, and can always be emptied."""

import dataclasses
import os
import shutil
import subprocess
import sys

import pytest

from skillcue.errors import UsageError
from skillcue.sandbox import Sandbox

MEGABYTE = 1 << 20
# Each writer ends by itself, so that a broken quota fails a test and does not fill the disk.
WRITERS = {
    "one file": "head -c 50M /dev/zero > a",
    "several files": "for n in $(seq 50); do head -c 1M /dev/zero > $n; sleep 0.05; done",
    "empty files": "mkdir a; cd a; seq 2000 | xargs touch; sleep 30",
    "a skipped folder": "mkdir .git; for n in 1 2 3; do head -c 2M /dev/zero > .git/$n; done; sleep 30",
    "the background": "(setsid sh -c 'for n in 1 2 3; do head -c 2M /dev/zero > $n; done' &); sleep 30",
    "temporary files": "for n in 1 2 3; do head -c 2M /dev/zero > $TMPDIR/$n; done; sleep 30",
    "deleted files": "exec 3>a 4>b; rm a b; head -c 3M /dev/zero >&3; head -c 3M /dev/zero >&4; sleep 30",
}


@pytest.fixture
def small(each_backend):
    return dataclasses.replace(each_backend, workspace_mb=4)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_command_is_stopped_at_the_quota_and_deleting_is_the_way_back(small, writer):
    with Sandbox(small) as sandbox:
        outcome = sandbox.run(WRITERS[writer])
        assert outcome.exit_code in (137, 153)
        assert all(words in outcome.hint for words in ("4 MB", "workspace_mb", "`rm`"))
        assert sum(path.stat().st_size for path in sandbox.workspace.rglob("*")) < 25 * MEGABYTE
        assert (cleared := sandbox.run("rm -rf * .git; sleep 0.3")).exit_code == 0
        assert cleared.hint == ""
        assert sandbox.run("head -c 3M /dev/zero > again").exit_code == 0


def test_a_full_workspace_takes_nothing_more_also_after_resuming(small, project):
    (project / "input").write_text("a")
    with Sandbox(small) as first:
        assert "workspace_mb" in first.run("for n in 1 2 3; do head -c 2M /dev/zero > $n; done").hint
    with Sandbox(small, workspace=first.workspace_path) as sandbox:
        for add in (lambda: sandbox.write("a", b""), lambda: sandbox.attach(project / "input")):
            with pytest.raises(UsageError, match=r"does not fit.*`rm`"):
                add()
        assert "workspace_mb" in sandbox.run("echo more > more").hint
        assert sandbox.read("more") == b""
        for name in "12":
            sandbox.write(name, b"")
        assert sandbox.read(sandbox.attach(project / "input")) == b"a"


def test_space_cannot_be_reserved_faster_than_it_is_checked(small):
    with Sandbox(small) as sandbox:
        sandbox.run('touch a; fallocate --keep-size -l 50M a; python -c "import os; os.posix_fallocate(1, 0, 9)" 1<>b')
        assert sum(path.stat().st_blocks * 512 for path in sandbox.workspace.iterdir()) < MEGABYTE
        assert sandbox.read("b") == bytes(9)


def test_a_large_file_can_be_written_again(small):
    with Sandbox(small) as sandbox:
        sandbox.write("a", bytes(3 * MEGABYTE))
        sandbox.write("a", bytes(3 * MEGABYTE))
        assert sandbox.run("head -c 3M /dev/zero > a; ln a b; sleep 0.2").exit_code == 0


def test_in_a_named_folder_only_what_was_added_counts(small, project):
    (folder := project / "out").mkdir()
    (folder / "mine").write_bytes(bytes(10 * MEGABYTE))

    def run(command):
        with Sandbox(small, workspace=folder) as sandbox:
            return sandbox.run(command)

    assert run("head -c 3M /dev/zero > a").hint == ""
    assert "workspace_mb" in run("head -c 3M /dev/zero > b").hint
    assert run("rm a b").hint == ""
    assert run("head -c 3M /dev/zero > c").hint == ""


def test_a_project_cannot_lift_its_own_quota(cli, settings, skill, project):
    skill()
    (settings.home / "skillcue.toml").write_text("workspace_mb = 1")
    (project / "skillcue.toml").write_text("workspace_mb = 100")
    assert "1 MB" in cli("exec", "demo", "--json", "--", "head -c 5M /dev/zero > a").json["hint"]


def test_commands_leave_room_on_a_disk_that_is_smaller_than_the_quota(settings, skill, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace can be made here")
    skill()
    (disk := tmp_path / "disk").mkdir()
    run = f"{sys.executable} -m skillcue exec demo --workspace {disk}/out --"
    script = f"""
        mount -t tmpfs -o size=40m none {disk}
        {run} 'head -c 100M /dev/zero > a'
        head -c 2M /dev/zero > {disk}/store && {run} 'rm a' && ls {disk}/out | wc -l
    """
    variables = os.environ | {"SKILLCUE_HOME": f"{disk}/home"}
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script], capture_output=True, text=True, env=variables)
    assert "The disk that holds the workspace is nearly full" in done.stderr
    assert done.stdout.strip() == "0"
