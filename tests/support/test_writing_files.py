import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillcue.errors import UsageError
from skillcue.support.editing import apply_edits, edited, plan_edit
from skillcue.support.files import is_temporary, temporary_beside, writing_folder


def adding(line):
    return lambda text: text.removesuffix("\n") + "\n" * bool(text) + f"{line}\n"


def in_process(code):
    """Run code in a process of its own, where `add(path, line)` makes an edit."""
    start = """
        import filelock, os, resource, shutil, signal, tempfile
        from skillcue.errors import SkillcueError
        from skillcue.support.editing import *
        from skillcue.support.files import *
        def add(path, line):
            apply_edits([plan_edit(path, lambda text: text + line + "\\n")])
    """
    program = textwrap.dedent(start) + textwrap.dedent(code)
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_a_temporary_name_is_recognised_and_fits_beside_the_longest_name(project):
    path = temporary_beside(project / ("n" * 255))
    path.touch()
    assert path.parent == project and is_temporary(path.name)


@pytest.mark.parametrize("name", [".SKILL.md.0a1b2c3d4e5f.tmp", ".tide-tables.9f3c01ab", ".get_tide.00112233"])
def test_the_leftovers_of_the_first_release_are_temporary(name):
    assert is_temporary(name)


@pytest.mark.parametrize("name", [".claude", ".system", "notes.tmp", ".notes.tmp", "tides.9f3c01ab", ".env.local"])
def test_names_that_people_give_are_not_temporary(name):
    assert not is_temporary(name)


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        (b"a\r\nb\nc\rd\n", lambda text: text.replace("b", "x"), b"a\r\nx\nc\rd\n"),
        (b"a\r\n\nb\r\n\r\nc\n", lambda text: text.replace("b\n", "b\nx\n"), b"a\r\n\nb\r\nx\r\n\r\nc\n"),
        (b"a\nb\r\nc\n", lambda text: text.replace("a\n", ""), b"b\r\nc\n"),
        (b"a\r\nb\n", lambda text: f"x\n{text}", b"x\r\na\r\nb\n"),
        (b"a\nb\r\nc", adding("x"), b"a\nb\r\nc\r\nx"),
        (b"a", adding("x"), b"a\nx"),
        (b"", adding("é"), "é\n".encode()),
    ],
)
def test_each_line_keeps_its_end_and_the_file_its_final_newline(before, change, after):
    assert edited(before, change) == after


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_and_its_byte_order_stay(encoding):
    before = "\ufeffTides\r\n".encode(encoding)
    assert edited(before, adding("水位")) == before + "水位\r\n".encode(encoding)


@pytest.mark.parametrize(("text", "encoding"), [("潮汐", "gbk"), ("潮汐表", "big5"), ("A naïve café", "cp1252")])
def test_a_guessed_encoding_takes_ascii_and_nothing_else(text, encoding):
    before = f"Notes\n{text}\n".encode(encoding)
    assert edited(before, adding("plain")) == before + b"plain\n"
    for line in ("水位", "é", "—", "："):
        with pytest.raises(UsageError, match="Save it as UTF-8"):
            edited(before, adding(line))


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_threads_and_processes_that_write_at_once_all_land(project, link):
    names = [project / "a/notes", project / ("b/other" if link else "a/notes")]
    if link:
        for name in names:
            name.parent.mkdir()
        names[0].touch()
        link(*names)

    def write(writer):
        path = names[writer % 2]
        if writer < 2:
            assert in_process(f"for n in range(20): add({str(path)!r}, f'{writer}.{{n}}')").stderr == ""
        else:
            for n in range(20):
                apply_edits([plan_edit(path, adding(f"{writer}.{n}"))])

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(write, range(6)))
    for name in names:
        assert sorted(name.read_text().split()) == sorted(f"{writer}.{n}" for writer in range(6) for n in range(20))
    assert set(project.glob("*/*")) == set(names) and names[1].is_symlink() == (link is os.symlink)


def test_the_mode_stays_and_the_time_moves_on(project):
    (file := project / "notes").write_text("a\n")
    file.chmod(0o750)
    os.utime(file, (1, 1))
    apply_edits([plan_edit(file, adding("b"))])
    assert (file.read_text(), file.stat().st_mode & 0o777, file.stat().st_mtime > 1) == ("a\nb\n", 0o750, True)


def test_a_file_with_hard_links_can_shrink(project):
    (file := project / "notes").write_text("a long line\n")
    os.link(file, project / "other")
    apply_edits([plan_edit(file, lambda text: "short\n")])
    assert (project / "other").read_text() == "short\n"


def test_the_owner_stays(project):
    (file := project / "notes").write_text("a\n")
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), [os.getegid(), *os.getgroups()][-1])
    os.chown(file, *owner)
    apply_edits([plan_edit(file, adding("b"))])
    assert (file.stat().st_uid, file.stat().st_gid) == owner


def test_a_user_edits_only_what_is_writable_and_does_not_become_its_owner():
    done = in_process("""
        with tempfile.TemporaryDirectory() as folder:
            os.chmod(folder, 0o777)
            os.chdir(folder)
            for name, mode in (("shared", 0o666), ("read-only", 0o444)):
                add(name, "a")
                add(name, "b")
                os.chmod(name, mode)
            owner = os.geteuid()
            os.seteuid(owner or 65534)
            add("shared", "c")
            try:
                add("read-only", "c")
            except SkillcueError as error:
                print(error)
            os.seteuid(owner)
            print(*open("shared").read().split(), os.stat("shared").st_uid == owner, len(os.listdir()))
    """)
    refusal = "read-only: it cannot be written (Permission denied). Check the permissions, and try again."
    assert done.stdout.splitlines() == [refusal, "a b c True 2"], done.stderr


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("killed", [False, True])
def test_running_out_of_room_or_being_killed_in_mid_write_leaves_every_file_as_it_was(project, linked, killed):
    for name in ("small", "large"):
        (project / name).write_text("mine\n")
    if linked:
        os.link("large", project.parent / "other")
    done = in_process(f"""
        edits = [plan_edit("small", lambda text: "new"), plan_edit("large", lambda text: "new" * 9000)]
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {killed} else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        apply_edits(edits)
    """)
    assert done.returncode == -signal.SIGXFSZ if killed else "large: it cannot be written" in done.stderr
    left = {path.name: path.read_text() for path in project.iterdir() if not (killed and is_temporary(path.name))}
    assert left == {"small": "mine\n", "large": "mine\n"}
    assert apply_edits([plan_edit("large", adding("next"))])


def test_a_write_in_place_that_fails_halfway_is_undone(project):
    (file := project / "notes").write_text("mine\n")
    os.link(file, project / "other")
    done = in_process("""
        def fill_the_disk(descriptor):  # The draft is whole by now.
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        os.fsync = fill_the_disk
        apply_edits([plan_edit("notes", lambda text: "new" * 9000)])
    """)
    assert "notes: it cannot be written" in done.stderr
    assert [path.read_text() for path in project.iterdir()] == ["mine\n", "mine\n"]


@pytest.mark.parametrize("name", ["SKILL.md", "evals/cases.yaml"])
def test_an_edit_does_not_bring_back_a_folder_that_has_moved(write_skill, name):
    folder = write_skill("a")
    edit = plan_edit(folder / name, adding("b"))
    folder.rename(folder.with_name("b"))
    with pytest.raises(UsageError, match="has been moved or deleted"):
        apply_edits([edit])
    assert not folder.exists()


def test_a_folder_appears_whole_and_replaces_another_only_if_told_to(project):
    def write(name, **options):
        with writing_folder(project / "a/b", **options) as folder:
            (folder / name).touch()

    write("first")
    with pytest.raises(FileExistsError):
        write("second")
    with pytest.raises(FileNotFoundError):
        write("no/such", replace=True)
    assert os.listdir("a/b") == ["first"]
    write("third", replace=True)
    assert (os.listdir("a"), os.listdir("a/b")) == (["b"], ["third"])


def test_a_kill_leaves_a_folder_only_under_a_temporary_name(project):
    in_process("""
        with writing_folder(Path("tides")) as folder:
            (folder / "SKILL.md").touch()
            os.kill(os.getpid(), signal.SIGKILL)
    """)
    assert [is_temporary(name) for name in os.listdir()] == [True]
