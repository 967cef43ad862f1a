"""The suite that both back ends pass: time, memory, output and the end of every process."""

import dataclasses
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from skillcue.errors import UsageError
from skillcue.sandbox import Sandbox, limit_concurrent_runs, process


@pytest.fixture
def sleeper():
    """A command that sleeps, and a way to find the processes that run it."""
    seconds = f"300.{int.from_bytes(os.urandom(4))}"

    def running():
        return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", seconds]]

    yield f"sleep {seconds}", running
    for left in running():
        left.kill()


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def test_a_timeout_keeps_the_output_and_ends_every_descendant(sandbox, sleeper):
    sleep, running = sleeper
    line = f"echo out; echo err >&2; (setsid {sleep} >/dev/null 2>&1 &); trap '' TERM; {sleep}"
    outcome = sandbox.run(line, timeout=1)
    assert (outcome.stdout, outcome.stderr, outcome.timed_out, outcome.exit_code) == ("out\n", "err\n", True, 124)
    assert "1 seconds" in outcome.hint
    assert running() == []


def test_what_a_command_leaves_in_the_background_ends_with_it(sandbox, sleeper):
    sleep, running = sleeper
    outcome = sandbox.run(f"(setsid {sleep} &); {sleep} & sleep 0.1; exit 3")
    assert (outcome.exit_code, outcome.timed_out, running()) == (3, False, [])


def test_cancelling_ends_the_processes_and_leaves_the_sandbox_usable(sandbox, sleeper):
    sleep, running = sleeper
    with ThreadPoolExecutor() as pool:
        future = pool.submit(sandbox.run, f"(setsid {sleep} &); {sleep}")
        assert eventually(lambda: len(running()) == 2)
        sandbox.cancel()
        assert (future.result().exit_code, future.result().timed_out, running()) == (130, False, [])
    assert sandbox.run("echo again").stdout == "again\n"


def test_killing_skillcue_ends_its_commands(each_backend, skill, sleeper, tmp_path):
    sleep, running = sleeper
    skill()
    command = [sys.executable, "-m", "skillcue", "exec", "demo", "--", f"(setsid {sleep} &); {sleep}"]
    variables = {"SKILLCUE_SANDBOX": each_backend.sandbox, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=os.environ | variables) as skillcue:
        assert eventually(lambda: len(running()) == 2)
        skillcue.kill()
    assert eventually(lambda: not running())


@pytest.mark.parametrize(
    "script",
    [
        "b'x' * (400 << 20)",
        "import mmap, time; m = mmap.mmap(-1, 150 << 20); m[::4096] = b'x' * (150 << 8); time.sleep(30)",
        "import os, time; os.fork(); os.fork(); held = b'x' * (40 << 20); time.sleep(30)",
    ],
    ids=["one process", "a shared mapping", "several processes"],
)
def test_memory_is_capped(each_backend, script):
    with Sandbox(dataclasses.replace(each_backend, sandbox_memory_mb=100)) as sandbox:
        outcome = sandbox.run(["python", "-Sc", script])
    assert outcome.exit_code in (1, 137)
    assert "100 MB of memory" in outcome.hint


def test_the_number_of_processes_is_capped(sandbox, sleeper, monkeypatch):
    sleep, running = sleeper
    monkeypatch.setattr(process, "MAX_PROCESSES", 10)
    outcome = sandbox.run(f"for n in $(seq 20); do {sleep} & done; wait")
    assert (outcome.exit_code, running()) == (137, [])
    assert "processes" in outcome.hint


def test_long_output_keeps_its_start_and_end_and_marks_the_cut(sandbox):
    outcome = sandbox.run("echo first; yes | head -c 20000000; echo last")
    assert outcome.stdout.startswith("first\n")
    assert outcome.stdout.endswith("last\n")
    assert "bytes were cut here" in outcome.stdout
    assert len(outcome.stdout) < 1_100_000


def test_input_is_passed_whether_or_not_it_is_read(sandbox):
    data = "字".encode() * 300_000
    assert sandbox.run(["cat"], stdin=data).stdout == data.decode()
    assert sandbox.run("echo no", stdin=data).stdout == "no\n"


def test_exit_codes_are_alike(sandbox):
    codes = [sandbox.run(command).exit_code for command in ("exit 7", "kill -9 $$", ["no-such-program"])]
    assert codes == [7, 137, 127]


def test_temporary_files_last_for_one_command(sandbox):
    made = sandbox.run('mkdir -p ~/marker-9a41/b && chmod 0 "$TMPDIR/marker-9a41" && printf %s ~/marker-9a41').stdout
    assert made
    assert eventually(lambda: not os.path.exists(made))
    assert sandbox.run("ls ~/marker-9a41").exit_code != 0


@pytest.mark.parametrize("each_backend", ["bubblewrap"], indirect=True)
@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_temporary_files_that_are_in_memory_count_as_memory(each_backend, folder):
    with Sandbox(dataclasses.replace(each_backend, sandbox_memory_mb=50)) as sandbox:
        assert "50 MB of memory" in sandbox.run(f"head -c 60M /dev/zero > {folder}/large; sleep 30").hint


def test_runs_leave_no_descriptors_open(sandbox, skill, web_server):
    info = skill(hosts=web_server().host, allowed=True)
    sandbox.run("true", skill=info)
    before = psutil.Process().num_fds()
    for _ in range(5):
        sandbox.run("true", skill=info)
    assert eventually(lambda: psutil.Process().num_fds() <= before)


def test_concurrent_runs_are_bounded_and_a_waiting_one_can_be_cancelled(sandbox, sleeper):
    sleep, running = sleeper
    limit_concurrent_runs(2)
    try:
        with ThreadPoolExecutor(4) as pool:
            held = [pool.submit(sandbox.run, sleep) for _ in range(2)]
            assert eventually(lambda: len(running()) == 2)
            cancelled = threading.Event()
            waiting = pool.submit(sandbox.run, "touch ran", cancelled=cancelled)
            time.sleep(0.3)
            cancelled.set()
            assert (waiting.result().exit_code, sandbox.list(), len(running())) == (130, [], 2)
            sandbox.cancel()
            assert [future.result().exit_code for future in held] == [130, 130]
            echoed = pool.map(lambda number: sandbox.run(f"echo {number}").stdout, range(12))
            assert list(echoed) == [f"{number}\n" for number in range(12)]
    finally:
        limit_concurrent_runs(None)


@pytest.mark.parametrize(
    ("command", "timeout"),
    [("", 1), ([], 1), ("a\0", 1), ("x" * 200_000, 1), ("ls", 0), ("ls", float("nan"))],
    ids=range(6),
)
def test_a_bad_command_is_refused(settings, command, timeout):
    with pytest.raises(UsageError):
        Sandbox(settings).run(command, timeout=timeout)


def test_the_supervisor_imports_nothing_that_would_slow_each_fork():
    script = "import sys, skillcue.sandbox.backends.nono, skillcue.sandbox.backends.seccomp_notify; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"msgspec", "skillcue.catalog", "skillcue.settings", "skillcue.sandbox.process"} & set(loaded)
