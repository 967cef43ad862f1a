"""The workspace, the skills' copies, and the file tools."""

import os
import shutil
import threading
import time
from pathlib import Path

import pytest
from scripted import Call, ScriptedModel

from skillcue.catalog import Catalog
from skillcue.catalog.contents import content_hash
from skillcue.errors import SkillError, UsageError
from skillcue.sandbox import Sandbox, expire_workspaces, mounts, real_path, remove_workspace
from skillcue.settings import load_settings


@pytest.fixture
def box():
    """The file tools need no back end."""
    with Sandbox(load_settings()) as made:
        yield made


@pytest.fixture
def marker(tmp_path):
    (tmp_path / "outside").mkdir()
    (path := tmp_path / "outside" / "marker").write_text("outside")
    return path


def test_nothing_is_created_until_it_is_needed(box, skill):
    before = set(box.settings.home.rglob("*"))
    assert not box.used
    info = skill(files={"references/a.md": "text"})
    folder = box.add_skills([info])["demo"]
    assert box.read(f"{folder}/references/a.md") == b"text"
    assert box.list(folder) == ["SKILL.md", "references/"]
    assert {path for path in set(box.settings.home.rglob("*")) - before if "catalog" not in str(path)} == set()


def test_files_are_written_listed_and_read(box):
    path = box.write("报告/a b.txt", b"one")
    assert path == str(box.workspace / "报告" / "a b.txt")
    assert (box.list("."), box.list("报告"), box.read(path)) == (["报告/"], ["a b.txt"], b"one")


@pytest.mark.parametrize("path", ["../x", "/", "a/../../x", "\0", "x" * 5000, ".", "pipe", "loop", "file/x"], ids=repr)
def test_a_bad_path_is_refused(box, path):
    os.mkfifo(box.workspace / "pipe")
    (box.workspace / "loop").symlink_to("loop")
    box.write("file", b"")
    for act in (lambda: box.read(path), lambda: box.write(path, b"x")):
        with pytest.raises(UsageError):
            act()


def test_links_that_a_script_made_lead_nowhere_outside(sandbox, marker):
    sandbox.run(f"echo in > real; ln -s real good; ln -s {marker} file; ln -s {marker.parent} folder")
    assert sandbox.read("good") == b"in\n"
    for path in ("file", "folder/marker", "folder/new"):
        for act in (sandbox.read, sandbox.list, lambda path: sandbox.write(path, b"x")):
            with pytest.raises(UsageError, match="outside"):
                act(path)
    assert (os.listdir(marker.parent), marker.read_text()) == (["marker"], "outside")
    assert sandbox.files_made() == [str(sandbox.workspace / "real")]


@pytest.mark.parametrize("swapped", ["folder", "folder/marker"])
def test_a_swap_between_the_check_and_the_opening_is_refused(box, marker, monkeypatch, swapped):
    resolve, place = os.path.realpath, box.workspace / swapped
    for act in (lambda: box.read("folder/marker"), lambda: box.write("folder/marker", b"x")):
        box.write("folder/marker", b"inside")
        opened = box._workspace.open

        def swap_then_open(opened=opened):
            place.rename(place.parent / os.urandom(4).hex())
            place.symlink_to(marker if swapped.endswith("marker") else marker.parent)
            return opened()

        with monkeypatch.context() as patch, pytest.raises(UsageError):
            patch.setattr(box._workspace, "open", swap_then_open)
            act()
        assert resolve(box.workspace / "folder/marker") == str(marker)
        place.unlink()
    assert marker.read_text() == "outside"


def test_a_running_script_cannot_win_the_race(sandbox, marker):
    script = f"""
import os
while True:
    open("a", "w").write("inside"); os.rename("a", "target")
    os.symlink({str(marker)!r}, "b"); os.rename("b", "target")
"""
    thread = threading.Thread(target=sandbox.run, args=(["python", "-Sc", script],))
    thread.start()
    seen, deadline = [], time.monotonic() + 30
    while (seen.count(b"inside") < 100 or seen.count(None) < 100) and time.monotonic() < deadline:
        try:
            seen.append(sandbox.read("target"))
            sandbox.write("target", b"inside")
        except UsageError:
            seen.append(None)
    sandbox.cancel()
    thread.join()
    assert b"inside" in seen
    assert b"outside" not in seen
    assert marker.read_text() == "outside"


def test_cases_variables_and_links_that_leave_are_never_shown(sandbox, skill, marker):
    info = skill(files={"evals/evals.json": "[]", ".env": "A=1", "kept.txt": "kept"})
    for name, target in {"away": marker, "to-cases": "evals/evals.json", "inner": info.folder / "kept.txt"}.items():
        (info.folder / name).symlink_to(target)
    folder = sandbox.add_skills([info])["demo"]
    assert sandbox.run(f"ls -A {folder}; cat {folder}/inner").stdout.split() == [
        "SKILL.md",
        "inner",
        "kept.txt",
        "kept",
    ]
    assert (sandbox.list(folder), sandbox.read(f"{folder}/inner")) == (["SKILL.md", "inner", "kept.txt"], b"kept")
    for path in (f"{folder}/evals/evals.json", f"{folder}/.env", f"{folder}/away", f"{folder}/to-cases", info.path):
        with pytest.raises(UsageError):
            sandbox.read(path)
    with pytest.raises(UsageError, match="read-only"):
        sandbox.write(f"{folder}/kept.txt", b"x")


def test_relative_links_between_loaded_skills_work(sandbox, skill):
    first, sibling, far = skill("a/first"), skill("a/sibling", body="near"), skill("b/far", body="far away")
    skill("a/unloaded")
    folder = sandbox.add_skills([first, sibling, far])["first"]
    for link, text in {"../sibling": "near", "../../b/far": "far away", "../far": "far away"}.items():
        assert sandbox.read(f"{folder}/{link}/SKILL.md").decode().endswith(text)
        assert sandbox.run(f"cd {folder} && cat {link}/SKILL.md").stdout.endswith(text)
    assert sandbox.run(f"cat {folder}/../unloaded/SKILL.md").exit_code == 1


def test_python_shell_and_node_scripts_find_their_siblings(sandbox, skill):
    files = {
        "scripts/main.py": "#!/usr/bin/env python3\nimport helper, httpx\nprint(helper.WORD)",
        "scripts/helper.py": "WORD = 'python'",
        "scripts/main.sh": '. "$(dirname "$0")/helper.sh"; echo $WORD',
        "scripts/helper.sh": "WORD=shell",
        "scripts/main.js": "console.log(require('./helper.js'))",
        "scripts/helper.js": "module.exports = 'node'",
    }
    node = ["node"] if shutil.which("node") else []
    line = '"$SKILL_DIR/scripts/main.py"; bash "$SKILL_DIR/scripts/main.sh"; node "$SKILL_DIR/scripts/main.js"'
    assert sandbox.run(line, skill=skill(files=files)).stdout.split() == ["python", "shell", *node]


def test_an_edit_reaches_the_next_command(settings, skill):
    info = skill(files={"a/b/old.txt": "one"})
    with Sandbox(settings) as sandbox:
        assert sandbox.run("cat $SKILL_DIR/a/b/*", skill=info).stdout == "one"
        (info.folder / "a/b/old.txt").unlink()
        (info.folder / "a/b/new.txt").write_text("two")
        assert sandbox.run("cat $SKILL_DIR/a/b/*", skill=info).stdout == "two"


def test_a_sub_skill_has_its_outer_skills_files_and_grant_unless_it_asks_for_its_own(settings, skill, project):
    (project / ".env").write_text("WORD=yes")
    head = "---\nname: {}\ndescription: Inner.\n{}---\n"
    files = {"inner/SKILL.md": head.format("inner", ""), "own/SKILL.md": head.format("own", "metadata: {env: B}\n")}
    skill(env="WORD", allowed=True, files={**files, "shared.txt": "shared"})
    inner, own = map(Catalog(project / "skills").get, ("demo/inner", "demo/own"))
    with Sandbox(settings) as sandbox:
        printed = [sandbox.run("cat $SKILL_DIR/../shared.txt; echo $WORD", skill=each).stdout for each in (inner, own)]
        assert printed == ["sharedyes\n", "shared\n"]
        assert sandbox.missing_access(own).endswith("skillcue allow demo/own")


def test_a_resumed_conversation_finds_its_files_and_skills_where_they_were(settings, skill):
    info = skill()
    with Sandbox(settings) as first:
        paths = first.add_skills([info])
        first.run("echo kept > notes")
    with Sandbox(settings, workspace=first.workspace_path) as second:
        assert second.add_skills([info]) == paths
        assert second.run(f"cat notes; ls {paths['demo']}").stdout == "kept\nSKILL.md\n"
        assert second.files_made() == []


def test_a_changed_pool_skill_is_refused(settings, skill):
    info = skill(files={"run.sh": "echo one"})
    info = info.changed(locked_folder=str(info.folder), locked_hash=content_hash(info.folder))
    with Sandbox(settings) as sandbox:
        sandbox.add_skills([info])
        (info.folder / "run.sh").write_text("echo two")
        for act in (lambda: sandbox.run("true"), lambda: Sandbox(settings).add_skills([info])):
            with pytest.raises(SkillError, match="changed since it was enabled"):
                act()


def test_an_oversized_skill_is_refused(settings, skill, monkeypatch):
    monkeypatch.setattr(mounts, "_MAX_FILES", 2)
    with Sandbox(settings) as sandbox, pytest.raises(SkillError, match="too much to copy"):
        sandbox.run("true", skill=skill(files={"a": "", "b": ""}))


def test_files_made_leaves_out_unchanged_inputs_and_attaching_overwrites_nothing(settings, project, marker):
    (folder := project / "out").mkdir()
    (folder / "marker").write_text("mine")
    (folder / "edited").write_text("")
    with Sandbox(settings, workspace=folder) as sandbox:
        assert sandbox.attach(marker) == str(folder / "marker-2")
        sandbox.run("cat marker marker-2 > made; echo more >> edited")
        assert sandbox.files_made() == [str(folder / "edited"), str(folder / "made")]
    assert (folder / "made").read_text() == "mineoutside"


def test_closing_removes_only_an_empty_fresh_workspace(box):
    empty = Sandbox(box.settings)
    made, folder = box.write("a", b""), empty.workspace
    for each in (box, empty):
        each.close()
    assert os.path.exists(made)
    assert not folder.exists()


def test_a_workspace_that_would_expose_the_grants_is_refused(box, tmp_path):
    for folder in (tmp_path, box.settings.home, box.settings.project_home, box.settings.cache / "environments"):
        with pytest.raises(UsageError, match="cannot be the workspace"):
            Sandbox(box.settings, workspace=folder).write("a", b"")


def test_a_user_gets_only_their_own_workspaces(box):
    theirs = Sandbox(box.settings, user="one").workspace
    assert Sandbox(box.settings, user="one", workspace=theirs).workspace == theirs
    for folder in (theirs, theirs.parent.parent):
        with pytest.raises(UsageError, match="not one of this user's"):
            Sandbox(box.settings, user="two", workspace=folder).list()


def test_old_workspaces_expire_and_named_folders_never_do(box, project):
    old, recent, named = Sandbox(box.settings, user="one"), box, Sandbox(box.settings, workspace=project / "out")
    files = [Path(each.write("a", b"")) for each in (old, recent, named)]
    for path in (files[0], files[2], *(file.parent for file in files)):
        os.utime(path, (0, time.time() - 31 * 24 * 3600))
    assert expire_workspaces(box.settings) == [files[0].parent]
    remove_workspace(box.settings, project / "out")
    assert [file.exists() for file in files] == [False, True, True]


def test_names_that_are_not_utf_8_are_shown_as_text_that_leads_back_to_them(sandbox, skill, project):
    info = skill()
    for folder in (info.folder, project):
        (folder / os.fsdecode(b"no\xebl.txt")).write_text("given")
    assert sandbox.attach(project / os.fsdecode(b"no\xebl.txt")) == rf"{sandbox.workspace}/no\xebl.txt"
    sandbox.run(r"mkdir $'\xe9t\xe9'; cat $SKILL_DIR/no* > $'\xe9t\xe9/caf\xe9'; echo literal > 'a\xe9'", skill=info)
    assert sandbox.files_made() == [rf"{sandbox.workspace}/{name}" for name in (r"a\xe9", r"\xe9t\xe9/caf\xe9")]
    assert [sandbox.read(path) for path in sandbox.files_made()] == [b"literal\n", b"given"]
    sandbox.write(r"\xe9t\xe9/new", b"")
    assert sandbox.list(r"\xe9t\xe9") == [r"caf\xe9", "new"]
    assert Path(real_path(sandbox.files_made()[1])).read_text() == "given"
    folder = sandbox.add_skills([info])["demo"]
    assert sandbox.read(f"{folder}/{sandbox.list(folder)[1]}") == b"given"


def test_a_file_whose_name_is_not_utf_8_reaches_the_model_and_the_reply(settings, cli, project):
    script = [Call("execute_shell_command", command=r"echo inside > $'caf\xe9'"), Call("read_file", path=".")]
    with ScriptedModel([*script, Call("read_file", path=r"caf\xe9"), "Done."]) as model:
        reply = cli("run", "Make it", "--model", "any", "--base-url", model.url, "--json").json
    assert [request.results for request in model.requests[-2:]] == [[r"caf\xe9"], ["inside\n"]]
    assert [os.path.basename(path) for path in reply["files"]] == [r"caf\xe9"]


def test_a_granted_value_that_is_not_utf_8_is_passed_on_and_hidden(sandbox, skill, monkeypatch):
    monkeypatch.setenv("DB_PASS", os.fsdecode(b"mot-de-pass\xe9"))
    outcome = sandbox.run('echo "$DB_PASS"', skill=skill(env="DB_PASS", allowed=True))
    assert outcome.stdout == "[hidden DB_PASS]\n"
