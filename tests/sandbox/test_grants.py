"""Grants, first-use settings and secrets, through the commands as users type them."""

import json
import os
import shutil

import pytest

from skillcue.catalog import Catalog
from skillcue.cli.main import main
from skillcue.errors import UsageError
from skillcue.sandbox import Sandbox
from skillcue.sandbox.grants import access_of
from skillcue.sandbox.network import covers, parse_host
from skillcue.support.redaction import Masker, secret_variables

KEY = "key/4e8d 71+c0"
CONFIG = {
    "first_use": [
        {"name": "city", "question": "Which city?"},
        {"name": "units", "choices": ["metric", "imperial"], "default": "metric"},
        {"name": "token", "question": "Your token?", "secret": True},
    ]
}


@pytest.fixture
def run(capsys, settings):
    """Run a command with --json in this process, and return its status and what it printed."""

    def call(command, *words):
        status = main([command, "--json", *map(str, words)])
        return status, json.loads(capsys.readouterr().out)

    return call


@pytest.fixture
def configurable(skill):
    return skill(files={"config.json": json.dumps(CONFIG)})


def has_key(run, name="demo"):
    return run("exec", name, "--", f'test "$DEMO_KEY" = "{KEY}"')[0] == 0


def test_asking_grants_nothing_until_the_user_allows_it(run, skill, project, monkeypatch):
    (project / ".env").write_text(f"DEMO_KEY='{KEY}'\nOTHER_KEY=other")
    skill(env="DEMO_KEY")
    status, printed = run("exec", "demo", "--", 'test -n "$DEMO_KEY"')
    assert (status, printed["exit_code"]) == (1, 1)
    assert "the variable DEMO_KEY" in printed["hint"]
    assert run("allow", "demo", "--show")[1]["missing"]["env"] == ["DEMO_KEY"]
    assert not has_key(run)
    assert run("allow", "demo")[1]["granted"]["env"] == ["DEMO_KEY"]
    assert has_key(run)
    assert "OTHER_KEY" not in run("exec", "demo", "--", "env")[1]["stdout"]
    run("allow", "demo", "--revoke")
    assert not has_key(run)


def test_a_grant_belongs_to_the_content_and_the_project(run, skill, monkeypatch, tmp_path, project):
    monkeypatch.setenv("DEMO_KEY", KEY)
    script = skill(env="DEMO_KEY", files={"run.sh": "one"}, allowed=True).folder / "run.sh"
    script.write_text("two")
    assert "has changed since it was allowed" in run("exec", "demo", "--", "false")[1]["hint"]
    assert not has_key(run)
    script.write_text("one")
    assert has_key(run)
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "other"))
    assert not has_key(run)
    monkeypatch.chdir(project)
    script.write_text("two")
    run("allow", "demo", "--revoke")
    script.write_text("one")
    assert not has_key(run)


def test_parts_are_granted_listed_and_revoked(run, skill):
    skill(hosts="api.example.test", env="A")
    skill("quiet")
    granted = run("allow", "demo", "--host", "https://Other.Example.test:8443/v1", "--env", "B")[1]["granted"]
    assert (granted["hosts"], granted["env"]) == (["other.example.test:8443"], ["B"])
    assert run("allow", "demo", "--revoke", "--env", "B")[1]["granted"] == granted | {"env": []}
    assert [listed["id"] for listed in run("allow")[1]["skills"]] == ["demo"]


def test_a_host_that_a_wider_grant_covers_is_not_reported_as_revoked(run, skill):
    skill(hosts="*.example.test", allowed=True)
    status, printed = run("allow", "demo", "--revoke", "--host", "api.example.test")
    assert status == 2
    assert "*.example.test" in printed["error"]


def test_a_grant_is_described_as_wide_as_it_is(skill, settings, capsys):
    skill(hosts="*.example.test localhost:8080")
    main(["allow", "demo"])
    printed = capsys.readouterr().out
    assert "every host under example.test, any port" in printed
    assert "localhost, port 8080" in printed


@pytest.mark.parametrize("words", [["--host", "a b"], ["--host", "a:99999"], ["--host", "a*"], ["--env", "A=hunter2"]])
def test_a_malformed_grant_is_refused(run, skill, words):
    skill()
    status, printed = run("allow", "demo", *words)
    assert status == 2
    assert "hunter2" not in printed["error"]


@pytest.mark.parametrize(
    ("granted", "host", "expected"),
    [
        ("example.test", "EXAMPLE.test.:443", True),
        ("example.test", "api.example.test:443", False),
        ("*.example.test", "a.b.example.test:1", True),
        ("*.example.test", "badexample.test:443", False),
        ("example.test:443", "example.test:22", False),
        ("例え.test", "xn--r8jz45g.test:80", True),
        ("[::1]:80", "[::1]:80", True),
    ],
)
def test_which_hosts_a_grant_covers(granted, host, expected):
    assert covers(granted, *parse_host(host)) == expected


def test_faulty_declarations_are_named_and_the_rest_still_works(run, skill):
    files = {"config.json": '{"first_use": [{"nme": "a"}]}', "a.py": "# /// script\n# dependencies = [\n# ///\n"}
    skill(hosts="good.example.test bad!", files=files)
    printed = run("allow", "demo")[1]
    assert printed["granted"]["hosts"] == ["good.example.test"]
    assert [os.path.basename(fault.partition(": ")[0]) for fault in printed["faults"]] == [
        "SKILL.md",
        "a.py",
        "config.json",
    ]
    assert run("exec", "demo", "--", "echo works")[1]["stdout"] == "works\n"
    assert run("configure", "demo")[0] == 2


def test_a_built_in_skill_has_what_it_asks_for(skill, settings, monkeypatch):
    monkeypatch.setenv("DEMO_KEY", KEY)
    with Sandbox(settings) as sandbox:
        assert sandbox.run('test -n "$DEMO_KEY"', skill=skill(env="DEMO_KEY").changed(builtin=True)).exit_code == 0


def test_secrets_are_hidden_in_output_and_files_also_after_resuming(skill, settings, monkeypatch):
    monkeypatch.setenv("DEMO_KEY", KEY)
    monkeypatch.setenv("UNITS", "kilometres")
    info = skill(env="DEMO_KEY UNITS", allowed=True)
    quoted = "python -c 'import os, urllib.parse as p; print(p.quote_plus(os.environ[\"DEMO_KEY\"]))'"
    with Sandbox(settings) as sandbox:
        outcome = sandbox.run(f'echo "$DEMO_KEY" $UNITS | tee saved; {quoted} >&2', skill=info)
        assert (outcome.stdout, outcome.stderr) == ("[hidden DEMO_KEY] kilometres\n", "[hidden DEMO_KEY]\n")
        cut = sandbox.run('for n in $(seq 99); do printf %s "$DEMO_KEY"; done', skill=info, output_limit=208).stdout
        assert not any(KEY[start : start + 4] in cut for start in range(len(KEY) - 3))
    with Sandbox(settings, workspace=sandbox.workspace_path) as resumed:
        resumed.add_skills([info])
        assert (resumed.read("saved"), resumed.mask(KEY)) == (b"[hidden DEMO_KEY] kilometres\n", "[hidden DEMO_KEY]")


def test_keys_are_hidden_when_the_workspace_is_the_project(run, skill, project, settings):
    (project / ".env").write_text(f"DEMO_KEY='{KEY}'")
    skill()
    assert run("exec", "demo", "--workspace", ".", "--", "cat .env")[1]["stdout"] == "DEMO_KEY='[hidden DEMO_KEY]'"
    sandbox = Sandbox(settings, workspace=project)
    with pytest.raises(UsageError, match="overwrite the real value"):
        sandbox.write(".env", sandbox.read(".env") + b"\nMORE=1")


@pytest.mark.parametrize(
    ("name", "value", "hidden"),
    [
        ("DB_PASSWORD", "hunter", True),
        ("DATABASE_URL", "postgres://me:word@db.example.test/x", True),
        ("HOOK", "https://example.test/T0/B0/x9Fq2LmZ81hhTq0aa3", True),
        ("BASE_URL", "https://api.example.test/v1", False),
        ("REGION", "us-east-1", False),
        ("USE_AUTH", "true", False),
    ],
)
def test_only_granted_values_that_look_secret_are_hidden(name, value, hidden):
    masker = Masker()
    masker.add_variables(secret_variables({name: value}))
    assert masker.mask(value) == (f"[hidden {name}]" if hidden else value)


def test_settings_are_asked_once_saved_outside_and_handed_to_scripts(configurable, settings):
    asked = []

    def ask(question):
        asked.append((question.text, question.secret))
        return {"Which city?": "北京", "Your token?": KEY}.get(question.text)

    text = Sandbox(settings, ask=ask).first_use(configurable)
    assert "北京" in text
    assert "hidden" not in text
    assert KEY not in text
    with Sandbox(settings, ask=ask) as later:
        outcome = later.run('echo $SKILL_CITY $SKILL_UNITS "$SKILL_TOKEN"', skill=configurable)
    assert outcome.stdout == "北京 metric [hidden SKILL_TOKEN]\n"
    assert asked == [("Which city?", False), ("units", False), ("Your token?", True)]
    assert json.loads((configurable.folder / "config.json").read_text()) == CONFIG
    assert next(settings.project_home.glob("first-use/*/*.json")).stat().st_mode & 0o777 == 0o600


def test_the_model_can_relay_a_plain_answer_once_but_no_secret(configurable, settings):
    sandbox = Sandbox(settings)
    path = sandbox.add_skills([configurable])["demo"] + "/config.json"
    assert path in sandbox.first_use(configurable)
    assert "skillcue configure demo" in sandbox.first_use(configurable)
    sandbox.write(path, b'{"city": "Oslo"}')
    assert "Oslo" in Sandbox(settings).first_use(configurable)
    for data in (
        b'{"city": "Rome"}',
        b'{"token": "guessed"}',
        b'{"units": "furlongs"}',
        b'{"other": 1}',
        b"[",
        b"\xff",
    ):
        with pytest.raises(UsageError):
            sandbox.write(path, data)


def test_each_user_has_their_own_settings(run, configurable, settings):
    run("configure", "demo", "city=Oslo")
    run("configure", "demo", "--user", "one", "city=Lima")
    cities = [
        Sandbox(settings, user=user).run("echo $SKILL_CITY", skill=configurable).stdout for user in ("", "one", "two")
    ]
    assert cities == ["Oslo\n", "Lima\n", "\n"]


def test_configure_takes_a_secret_from_standard_input_and_never_prints_it(cli, run, configurable):
    done = cli("configure", "demo", "units=IMPERIAL", "token", stdin=f"{KEY}\n")
    assert "units = imperial" in done.stdout
    assert KEY not in done.stdout
    assert [row["set"] for row in run("configure", "demo", "--show")[1]["settings"]] == [False, True, True]
    assert [row["value"] for row in run("configure", "demo", "--reset")[1]["settings"]] == [None, "metric", None]


def test_a_secret_is_withheld_from_changed_content_until_it_is_allowed(run, configurable):
    run("configure", "demo", "city=Oslo", f"token={KEY}")
    (configurable.folder / "new.sh").write_text("")
    printed = run("exec", "demo", "--", 'echo $SKILL_CITY; test -n "$SKILL_TOKEN"')[1]
    assert (printed["stdout"], printed["exit_code"]) == ("Oslo\n", 1)
    assert "skillcue allow demo" in printed["hint"]
    run("allow", "demo")
    assert run("exec", "demo", "--", 'test -n "$SKILL_TOKEN"')[0] == 0


@pytest.mark.parametrize("text", ['{"city": "Oslo"}', "[1]", "not JSON", '{"first_use": true}', "\0\1"])
def test_a_config_file_in_another_shape_is_left_alone(skill, settings, text):
    info = skill(files={"config.json": text})
    sandbox = Sandbox(settings, ask=pytest.fail)
    assert sandbox.first_use(info) == ""
    assert sandbox.read(sandbox.add_skills([info])["demo"] + "/config.json") == text.encode()


def test_records_of_format_1_are_read_and_later_ones_are_refused(configurable, settings, project):
    content = access_of(settings, configurable).content.hash
    grant = settings.project_home / "grants" / f"{content.removeprefix('sha256:')}.json"
    answers = settings.project_home / "first-use" / "e3b0c44298fc1c14" / "2a97516c354b68848cdbd8f5.json"
    records = {
        grant: {"format": 1, "hosts": ["a.test"], "env": ["A"], "packages": True, "secrets": False, "skill": "demo"},
        answers: {
            "format": 1,
            "values": {"city": "Oslo"},
            "secrets": {"token": "t"},
            "secrets_for": {"token": content},
        },
    }
    for path, record in records.items():
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(record))
    access = access_of(settings, Catalog(project / "skills").get("demo"))
    assert (access.granted.hosts, access.granted.env, access.granted.packages) == (("a.test",), ("A",), True)
    assert access.variables == {"SKILL_CITY": "Oslo", "SKILL_UNITS": "metric", "SKILL_TOKEN": "t"}
    grant.write_text('{"format": 2, "hosts": {}}')
    with pytest.raises(UsageError, match="later skillcue"):
        Sandbox(settings).run("true", skill=configurable)


def test_exec_attaches_inputs_finds_scripts_and_lists_what_was_made(run, skill, project):
    skill(files={"scripts/shout.py": "import sys; open('out.txt', 'w').write(open(sys.argv[1]).read().upper())"})
    (project / "in.txt").write_text("quiet")
    status, printed = run("exec", "demo", "--file", "in.txt", "--", "python", "scripts/shout.py", "in.txt")
    assert (status, printed["exit_code"], printed["timed_out"]) == (0, 0, False)
    (made,) = printed["files"]
    with open(made) as file:
        assert file.read() == "QUIET"
    assert run("exec", "demo", "--file", "absent.txt", "--", "true")[0] == 2
    assert run("exec", "demo", "--", "echo", "a", "--", "--json")[1]["stdout"] == "a -- --json\n"
    assert run("exec", "demo", "--timeout", "0.1", "--", "sleep", "5")[1]["timed_out"]


def test_with_no_back_end_nothing_runs_unless_unconfined(cli, skill, project, tmp_path):
    skill()
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    broken = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert cli("exec", "demo", "--", "echo by nono", env=broken).stdout == "by nono\n"
    (tmp_path / "nono_py.py").write_text("raise ImportError('not on this system')")
    neither = broken | {"PYTHONPATH": str(tmp_path)}
    refused = cli("exec", "demo", "--", f"touch {project}/ran", env=neither)
    assert (refused.returncode, (project / "ran").exists()) == (3, False)
    assert all(words in refused.stderr for words in ("No permissions", "not on this system", "--unconfined"))
    assert cli("exec", "demo", "--unconfined", "--", f"touch {project}/ran", env=neither).returncode == 0
    assert (project / "ran").exists()


def test_a_value_with_a_null_character_is_not_handed_on(sandbox, skill, project):
    padding = "# Valid UTF-8 is text, even with a null in it: café.\n"
    (project / ".env").write_text(f'{padding}WORD="a\0--setenv\0PLANTED\0yes"\n')
    assert sandbox.run('echo "$WORD$PLANTED"', skill=skill(env="WORD", allowed=True)).stdout == "\n"


def test_an_outcome_says_whether_its_hint_asks_for_a_grant(settings, skill):
    plain, asking = skill("plain"), skill("asking", env="CITY")
    with Sandbox(settings) as sandbox:
        assert sandbox.run("false", skill=asking).needs_grant
        assert sandbox.run("python -c 'import absent_module'", skill=plain).needs_grant
        assert not sandbox.run("true", skill=asking).needs_grant
        assert not sandbox.run("cat /absent/file", skill=plain).needs_grant
