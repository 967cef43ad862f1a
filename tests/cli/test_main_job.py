"""The commands of the main job, as whole processes."""

import json
import subprocess
import sys

import pytest
from scripted import Call, Fail, ScriptedModel

from skillcue.cli.main import COMMANDS, build_parser

REQUEST = "My sourdough bread does not rise"


@pytest.fixture(autouse=True)
def library(write_skill):
    write_skill("flour", "Load when flour must be chosen.", "Use rye.")
    write_skill("baking", "Load when bread or sourdough goes wrong.", "Feed the starter.", extra="depends: flour")


def test_list_names_skills_sub_skills_and_the_files_that_were_refused(cli, write_skill):
    write_skill("baking/buns")
    (write_skill("torn") / "SKILL.md").write_text("---\nname: torn\n")
    listing = cli("list", "--json").json
    assert [(skill["id"], skill["kind"]) for skill in listing["skills"]] == [("baking", "folder"), ("flour", "folder")]
    assert [found["code"] for found in listing["diagnostics"]] == ["frontmatter-unclosed", "sub-skill"]
    assert "skills/torn/SKILL.md:1: error: the frontmatter is never closed" in cli("list").stdout


def test_a_skills_text_cannot_drive_the_terminal(cli, write_skill):
    write_skill("odd", "Load \x1b[2J when [bold]odd[/bold]", "Body " * 99 + "\x1b]0;title\x07")
    assert "[bold]odd[/bold]" in cli("list").stdout
    assert "\x1b" not in cli("list").stdout + cli("load", "odd").stdout


def test_load_gives_dependencies_first(cli):
    loaded = cli("load", "baking", "--json").json
    assert loaded["loaded"] == ["flour", "baking"]
    assert loaded["text"].index("Use rye.") < loaded["text"].index("Feed the starter.")
    assert loaded["tokens"] > 0


def test_run_without_a_model_routes_and_loads(cli):
    reply = cli("run", REQUEST, "--json").json
    assert (reply["skill_invoked"], reply["response"]) == ("baking", None)
    assert "Feed the starter." in reply["result"]


def test_the_built_in_skills_serve_an_empty_project_in_either_language(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "user")
    english, chinese = cli("run", "Will it rain in Oslo tomorrow?"), cli("run", "北京明天会下雨吗")
    assert "built-in" in english.stderr
    assert "# Weather" in english.stdout
    assert "# 天气" in chinese.stdout


def test_run_prints_the_answer_alone_on_standard_output(cli):
    with ScriptedModel([Call("load_skill", name="baking"), "Feed it."]) as server:
        done = cli("run", REQUEST, "--model", "any", "--base-url", server.url)
    assert (done.returncode, done.stdout) == (0, "Feed it.\n")
    assert "baking loaded by the" in done.stderr


def test_a_model_that_cannot_be_used_is_one_line_and_status_3(cli):
    with ScriptedModel(lambda _: Fail(429)) as server:
        limited = cli("run", "Hello", "--model", "any", "--base-url", server.url)
    keyless = cli("run", "Hello", "--model", "openai:gpt-4.1", "--json")
    assert [(done.returncode, done.stderr.count("\n")) for done in (limited, keyless)] == [(3, 1), (3, 1)]
    assert "OPENAI_API_KEY" in keyless.json["error"]


def test_chat_keeps_its_history_and_resumes(cli):
    with ScriptedModel(["First.", "Second.", "Third."]) as server:
        model = ("--model", "any", "--base-url", server.url)
        first = cli("chat", *model, "--json", stdin="One\n\n第二句\n")
        resumed = cli("chat", *model, "--resume", stdin="Three\n")
    assert [json.loads(line)["response"] for line in first.stdout.splitlines()] == ["First.", "Second."]
    assert resumed.stdout == "Third.\n"
    assert all(text in server.requests[-1].text for text in ("One", "First.", "第二句", "Second.", "Three"))


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["lod"], 2, "Did you mean `load`?"),
        (["route", "two", "words"], 2, "unrecognized arguments: words"),
        (["load", "cycle", "--language", "zh", "text"], 1, "cycle → cycle"),
        (["load"], 2, "skillcue load --help"),
        (["load", "bakin"], 2, "Did you mean `baking`?"),
        (["list", "--skills", "nowhere"], 2, "not a folder"),
        (["run", " "], 2, "empty"),
        (["load", "cycle"], 1, "cycle → cycle"),
    ],
)
def test_a_mistake_is_explained_in_json_too(cli, write_skill, words, status, message):
    write_skill("cycle", extra="depends: cycle")
    done = cli(*words, "--json")
    assert done.returncode == status
    assert message in done.json["error"]


def test_help_imports_none_of_the_packages():
    code = "import sys; from skillcue.cli.main import main; main([]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert {name for name in modules if name.startswith("skillcue.")} == {
        "skillcue.cli",
        "skillcue.cli.main",
        "skillcue.errors",
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_takes_json(name, capsys):
    with pytest.raises(SystemExit):
        build_parser([name]).parse_args([name, "--help"])
    assert "--json" in capsys.readouterr().out


def test_bash_completes_commands_and_options(cli):
    script = cli("completion", "bash").stdout
    function = script.rpartition(" -F ")[2].split()[0]
    for typed, expected in {"ro": "route", "route --bat": "--batch"}.items():
        words = f"COMP_WORDS=(skillcue {typed}); COMP_CWORD={len(typed.split())}"
        done = subprocess.run(
            ["bash"], input=f"{script}\n{words}; {function}; echo $COMPREPLY", capture_output=True, text=True
        )
        assert done.stdout.strip() == expected
