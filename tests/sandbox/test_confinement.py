"""The suite that both back ends pass: files, the parent's environment, and other processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillcue.sandbox import Sandbox

MARK = "marker-6f1c"


@pytest.fixture
def marker(tmp_path):
    path = tmp_path / "outside" / "marker.txt"
    path.parent.mkdir()
    path.write_text(MARK)
    path.chmod(0o640)
    return path


def state_of(path):
    status = path.stat()
    return path.read_text(), status.st_mode, status.st_mtime_ns, status.st_ctime_ns, sorted(os.listdir(path.parent))


def try_each(sandbox, statements, **names):
    """Run Python statements one by one in the sandbox, and return those that were not refused."""
    head = "import fcntl, os, resource, struct\n" + "".join(f"{key} = {value!r}\n" for key, value in names.items())
    loop = f"for line in {statements!r}:\n try: exec(line)\n except OSError: continue\n print(line)\nprint('end')"
    outcome = sandbox.run(["python", "-Sc", head + loop])
    assert outcome.stdout.endswith("end\n"), outcome
    return outcome.stdout.splitlines()[:-1]


CHANGES = [
    "open(path, 'a').write('x')",
    "os.truncate(path, 0)",
    "os.open(path, os.O_RDONLY | os.O_TRUNC)",
    "os.unlink(path)",
    "os.rename(path, 'moved')",
    "os.link(path, 'linked')",
    "os.chmod(path, 0o777)",
    "os.fchmod(os.open(path, os.O_RDONLY), 0o777)",
    "os.chmod('/proc/self/fd/%d' % os.open(path, os.O_PATH), 0o777)",
    "os.symlink(path, 'a'); os.chmod('a', 0o777)",
    "os.symlink(path, 'b'); open('b', 'w')",
    "os.chmod(os.path.relpath(path), 0o777)",
    "os.chown(path, os.getuid(), os.getgid())",
    "os.utime(path, (1, 1))",
    "os.setxattr(path, 'user.note', b'x')",
    "fcntl.ioctl(os.open(path, os.O_RDONLY), 0x40086602, struct.pack('l', 0x80040))",
]


def test_nothing_outside_is_read(sandbox, marker, project, skill):
    (project / ".env").write_text(f"KEY={MARK}")
    (Path.home() / "notes").write_text(MARK)
    info = skill(allowed=True, env="UNRELATED", body=MARK)
    grant = next(sandbox.settings.project_home.glob("grants/*"))
    for path in (marker, project / ".env", Path.home() / "notes", grant, info.path):
        reads = ["open(path).read()", "os.symlink(path, str(hash(path))); open(str(hash(path))).read()"]
        assert try_each(sandbox, [*reads, "assert os.listdir(os.path.dirname(path))"], path=str(path)) == []


def test_the_same_statements_succeed_inside_the_workspace(sandbox):
    allowed = [line for line in CHANGES if "xattr" not in line and "ioctl" not in line]
    remade = [f"open(path, 'w').close(); {line}" for line in allowed]
    assert try_each(sandbox, remade, path=str(sandbox.workspace / "file")) == remade


def test_nothing_outside_is_changed(sandbox, marker):
    before = state_of(marker)
    assert try_each(sandbox, CHANGES, path=str(marker)) == []
    sandbox.run(f"echo x > {marker.parent}/new; mkdir {marker.parent}/folder; chmod 700 {marker.parent}")
    assert state_of(marker) == before


def test_a_loaded_skill_is_readable_and_cannot_be_changed(sandbox, skill):
    info = skill(files={"notes.txt": MARK})
    copy = Path(sandbox.add_skills([info])["demo"]) / "notes.txt"
    assert sandbox.run(["cat", str(copy)]).stdout == MARK
    before = state_of(copy)
    assert try_each(sandbox, [*CHANGES, "open(path + '.new', 'w')"], path=str(copy)) == []
    assert state_of(copy) == before


def test_one_workspace_cannot_see_another(sandbox):
    with Sandbox(sandbox.settings) as other:
        path = other.write("private.txt", MARK.encode())
        assert MARK not in sandbox.run(f"cat {path} ../*/private.txt").stdout


def test_modes_and_times_can_be_set_in_the_workspace(sandbox):
    line = "echo 'echo ran' > a && chmod 751 a && touch -d @86400 a && tar cf t.tar a && mkdir d && tar xpf t.tar -C d"
    outcome = sandbox.run(f"{line} && cp -p d/a b && ./b")
    status = (sandbox.workspace / "b").stat()
    assert (outcome.stdout, outcome.stderr, status.st_mode & 0o777, status.st_mtime) == ("ran\n", "", 0o751, 86400)


def test_the_parents_environment_stays_out(sandbox, monkeypatch):
    monkeypatch.setenv("PARENT_SECRET", MARK)
    with subprocess.Popen([sys.executable, "-Sc", "input()", MARK], stdin=subprocess.PIPE) as other:
        places = f"/proc/1/environ /proc/{other.pid}/environ /proc/{other.pid}/cmdline"
        outcome = sandbox.run(f"env; cat {places}")
        other.communicate(b"\n")
    assert "PATH=" in outcome.stdout
    assert MARK not in outcome.stdout


def test_the_parents_input_and_descriptors_stay_out(each_backend, skill, cli, marker):
    skill()
    done = cli("exec", "demo", "--json", "--", "cat; cat /dev/tty; echo end", stdin=MARK, env=backend_of(each_backend))
    assert done.json["stdout"] == "end\n"
    with marker.open() as file, Sandbox(each_backend) as sandbox:
        os.set_inheritable(file.fileno(), True)
        assert try_each(sandbox, [f"os.fstat({number})" for number in range(2, 64)]) == ["os.fstat(2)"]


def backend_of(settings):
    return {"SKILLCUE_SANDBOX": settings.sandbox}


def test_other_processes_cannot_be_signalled_or_limited(sandbox):
    attempts = [
        "os.kill(pid, 15)",
        "os.killpg(pid, 15)",
        "resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, 3))",
        "os.setpriority(os.PRIO_PROCESS, pid, 19)",
        "os.sched_setaffinity(pid, {0})",
    ]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as other:
        assert try_each(sandbox, attempts, pid=other.pid) == []
        assert other.poll() is None


def test_a_command_can_signal_its_own_processes(sandbox):
    outcome = sandbox.run("sleep 30 & kill $!; wait $!; echo $?; timeout 0.05 sleep 30; echo $?; yes | head -1")
    assert outcome.stdout.split() == ["143", "124", "y"]


def test_a_project_that_lies_among_the_programs_stays_out(each_backend, project, monkeypatch, tmp_path):
    """As /usr/src/app does in many containers."""
    from skillcue.sandbox.backends import system

    monkeypatch.setattr(system, "_PROGRAMS", (*system._PROGRAMS, str(tmp_path)))
    monkeypatch.setattr(system, "_view", system._view.__wrapped__)
    (project / ".env").write_text(MARK)
    (tmp_path / "tool.txt").write_text("a program's file")
    with Sandbox(each_backend) as sandbox:
        assert sandbox.run(f"cat {tmp_path}/tool.txt {project}/.env").stdout == "a program's file"


def test_an_environment_inside_the_project_opens_no_more_of_it(each_backend, project, skill):
    import sysconfig
    import venv

    venv.create(project / ".venv", symlinks=True)
    packages = next(project.glob(".venv/lib/*/site-packages"))
    (packages / "installed.py").write_text("print('installed')")
    outer = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    (packages / "editable.pth").write_text(f"{project}\n{outer}\n")
    (project / "app.py").write_text(f"print('{MARK}')")
    (project / ".env").write_text(f"NOTE={MARK}")
    skill()
    line = f"python -c 'import installed, app'; cat {project}/.env {project}/app.py"
    command = [project / ".venv/bin/python", "-m", "skillcue", "exec", "demo", "--", line]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | backend_of(each_backend))
    assert done.stdout == "installed\n", done.stderr


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_everyday_tools_work(sandbox):
    git = "git init -q && git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m done"
    python = (
        "import asyncio, mimetypes, sqlite3; mimetypes.init(); sqlite3.connect('a.db').execute('create table t(a)')"
    )
    outcome = sandbox.run(f'{git} && python -c "{python}" && git log --format=%s > /dev/stdout')
    assert outcome.stdout == "done\n", outcome.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs seccomp")
def test_the_filter_alone_guards_truncation_for_older_kernels(marker):
    script = f"""
import os
from skillcue.sandbox.backends import seccomp, seccomp_notify
seccomp_notify.install_filter(seccomp.landlock_filter(guard_truncation=True))
for empty in (lambda path: os.truncate(path, 0), lambda path: os.open(path, os.O_RDONLY | os.O_TRUNC)):
    try:
        empty({str(marker)!r})
    except PermissionError:
        print("refused", file=open("log", "a"))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (marker.read_text(), Path("log").read_text()) == (MARK, "refused\nrefused\n")
