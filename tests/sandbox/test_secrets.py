"""A secret that a command was given stays hidden, whatever happens to its skill, its grant or its value."""

import json
import shutil

import pytest
from scripted import Call, Fail, ScriptedModel

from skillcue import Agent, Catalog, Toolkit
from skillcue.errors import SkillcueError, UsageError
from skillcue.sandbox import Sandbox
from skillcue.sandbox.grants import access_of

KEY, HIDDEN = "k3y/4e8d+71c0-aa17-b2", "[hidden DEMO_KEY]"
SAVE = 'echo "$DEMO_KEY" > saved'


@pytest.fixture
def granted(skill, monkeypatch):
    monkeypatch.setenv("DEMO_KEY", KEY)
    return skill(env="DEMO_KEY", allowed=True)


@pytest.fixture
def used(granted, settings, monkeypatch):
    """A closed workspace in which the key was saved. Nothing else on the machine has that key any more."""
    with Sandbox(settings) as sandbox:
        sandbox.run(SAVE, skill=granted)
    monkeypatch.delenv("DEMO_KEY")
    return sandbox.workspace_path


@pytest.fixture
def with_pin(skill, settings):
    info = skill(files={"config.json": json.dumps({"first_use": [{"name": "pin", "secret": True}]})})
    access_of(settings, info).configure({"pin": "2024"})
    return info


@pytest.mark.parametrize("change", ["edit", "revoke", "rotate", "another skill"])
def test_a_saved_key_stays_hidden_in_another_process(settings, cli, granted, skill, monkeypatch, change):
    assert cli("exec", "demo", "--workspace", "out", "--", SAVE).returncode == 0
    monkeypatch.setenv("DEMO_KEY", "the-new-key-0123456789" if change == "rotate" else KEY)
    if change == "edit":
        (granted.folder / "notes.md").write_text("new")
    if change == "revoke":
        cli("allow", "demo", "--revoke")
    reader = skill("other").id if change == "another skill" else "demo"
    assert cli("exec", reader, "--workspace", "out", "--", "cat saved").stdout == f"{HIDDEN}\n"


def test_a_resumed_sandbox_hides_the_key_everywhere_with_no_skill_loaded(used, settings):
    def resumed():
        return Sandbox(settings, workspace=used)

    assert resumed().read("saved") == f"{HIDDEN}\n".encode()
    assert resumed().mask(f"sent {KEY}") == f"sent {HIDDEN}"
    assert resumed().run("base64 saved").stdout.startswith(HIDDEN)
    resumed().run("head -c 1048570 /dev/zero | cat - saved > long")
    assert resumed().read("long").endswith(f"\0{HIDDEN}\n".encode())
    with pytest.raises(UsageError, match="overwrite the real value"):
        resumed().write("saved", HIDDEN.encode())


def test_no_piece_of_an_old_key_survives_the_output_limit(used, settings):
    line = f"printf %030d 0; head -c {len(KEY)} saved; printf %0500d 0; head -c {len(KEY)} saved; printf %030d 0"
    cut = Sandbox(settings, workspace=used).run(line, output_limit=80).stdout
    assert "were cut here" in cut
    assert not any(KEY[start : start + 4] in cut for start in range(len(KEY) - 3))


def test_the_key_itself_is_written_nowhere(used, settings):
    holders = [path for path in settings.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert holders == [used / "saved"]
    assert Sandbox(settings, workspace=used).run(f"ls {settings.home}/projects/workspace-records").exit_code != 0


@pytest.mark.parametrize(("theirs", "ours", "path"), [("a", "a", "saved"), ("a/b", "a", "b/saved"), ("a", "a/b", "c")])
def test_conversations_that_share_a_folder_hide_each_others_keys(granted, settings, project, theirs, ours, path):
    with Sandbox(settings, workspace=project / ours) as reader, Sandbox(settings, workspace=project / theirs) as writer:
        assert reader.mask("nothing yet") == "nothing yet"
        writer.run(f"{SAVE}; mkdir -p b; cp saved b/c", skill=granted)
        assert reader.read(path) == f"{HIDDEN}\n".encode()


def test_a_key_in_a_workspace_of_the_first_release_is_hidden(granted, settings):
    (folder := settings.home / "workspaces" / "20260101-0123456789ab").mkdir(parents=True)
    (folder / "saved").write_text(KEY)
    assert Sandbox(settings, workspace=folder).read("saved") == HIDDEN.encode()


def test_a_key_in_a_files_name_is_hidden(skill, settings, monkeypatch):
    monkeypatch.setenv("DEMO_KEY", "k3y-4e8d-71c0")
    with Sandbox(settings) as sandbox:
        sandbox.run('touch "data?key=$DEMO_KEY"', skill=skill(env="DEMO_KEY", allowed=True))
        assert sandbox.list() == [f"data?key={HIDDEN}"]
        assert sandbox.files_made() == [f"{sandbox.workspace}/data?key={HIDDEN}"]


@pytest.mark.parametrize("name", [".env", ".env.local", ".envrc"])
def test_a_key_that_was_copied_from_the_projects_own_file_stays_hidden(settings, project, monkeypatch, name):
    monkeypatch.setenv("DEMO_KEY", "one-that-comes-first")
    (project / name).write_text(f"layout python\nexport DEMO_KEY={KEY}")
    Sandbox(settings, workspace=project).run(f"tail -1 {name} > backup")
    (project / name).write_text("DEMO_KEY=the-new-key")
    assert Sandbox(settings, workspace=project).read("backup") == f"export DEMO_KEY={HIDDEN}".encode()


def test_a_key_stays_hidden_after_a_failed_turn(granted, settings):
    script = [Call("write_file", path="a", content=""), "Ready."]
    script += [Call("load_skill", name="demo"), Call("execute_shell_command", command=SAVE), Fail(400)]
    script += [Call("read_file", path="saved"), "Read."]
    with ScriptedModel(script) as model:
        agent = Agent(Catalog("skills/"), "any", base_url=model.url)
        first = agent.conversation()
        first.run("Start")
        with pytest.raises(SkillcueError):
            first.run("Save it")
        resumed = agent.conversation(state=first.state())
        reply = resumed.run("Read it")
    assert HIDDEN in model.requests[-1].results[-1]
    assert KEY not in json.dumps([resumed.state(), reply.as_json(), [request.body for request in model.requests]])


def test_hiding_a_short_secret_spares_longer_numbers_and_is_explained(with_pin, settings):
    with Sandbox(settings) as sandbox:
        outcome = sandbox.run("echo 120245,2024 | tee 2024.csv", skill=with_pin)
        read = sandbox.read("2024.csv").decode()
        assert outcome.stdout == read == "120245,[hidden SKILL_PIN]\n"
        assert "any ordinary text that equals it" in outcome.hint
        assert (sandbox.note_on(read), sandbox.note_on("120245")) == (outcome.hint, "")
        assert sandbox.list() == ["2024.csv"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_model_that_reads_a_masked_file_is_told_so_in_any_encoding(with_pin, settings, encoding):
    with Sandbox(settings) as sandbox:
        sandbox.run("true", skill=with_pin)
        (sandbox.workspace / "years.csv").write_text("year\n2024\n", encoding=encoding)
        read = Toolkit(Catalog(with_pin, settings=settings), sandbox=sandbox).call("read_file", {"path": "years.csv"})
    assert read.startswith("year\n[hidden SKILL_PIN]\n")
    assert "any ordinary text that equals it" in read


def test_a_replica_that_shares_only_workspaces_and_projects_hides_a_saved_key(settings, used):
    for item in settings.home.iterdir():
        if item.is_dir() and item.name not in ("workspaces", "projects", "cache"):
            shutil.rmtree(item)
    with Sandbox(settings, workspace=used) as sandbox:
        assert sandbox.read("saved").decode() == f"{HIDDEN}\n"


def test_a_field_of_a_granted_value_stays_hidden(skill, settings, monkeypatch):
    monkeypatch.setenv("SHOP", '{"port":5432,"password":"open-sesame"}')
    with Sandbox(settings) as sandbox:
        shown = sandbox.run('echo "$SHOP" | python -m json.tool | tee saved', skill=skill(env="SHOP", allowed=True))
    assert json.loads(shown.stdout) == {"port": 5432, "password": "[hidden SHOP]"}
    monkeypatch.delenv("SHOP")
    assert Sandbox(settings, workspace=sandbox.workspace_path).read("saved").decode() == shown.stdout
