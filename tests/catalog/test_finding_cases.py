"""Cases are read wherever and however people save them, or else the file is named."""

import json
import subprocess

import pytest

from skillcue import Catalog
from skillcue.catalog import read_cases
from skillcue.cli.main import main

RAIN, SNOW = ("Will it rain, or not?", ("weather",), ()), ("Any snow?", ("weather",), ())
TIDE = ("When is high tide?", ("tides",), ("weather",))
PLAIN = [RAIN[0], SNOW[0]]
OF_TIDES = "- request: When is high tide?\n  expect: tides\n  forbid: weather\n"


@pytest.fixture
def write(write_skill, project):
    write_skill("tides", "Load when asked about the tide.")
    write_skill("weather", "Load when asked about rain or snow.")
    (project / "skillcue.toml").write_text('encoder = "words"\n')

    def write(name, text):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text, encoding="utf-8", newline="")

    return write


def read():
    cases, findings = read_cases(Catalog())
    return [(case.request, case.expect, case.forbid) for case in cases], [(f.severity, f.code) for f in findings]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("evals/more.yaml", "- Will it rain, or not?\n- Any snow?\n"),
        ("evals/cases.json", json.dumps(PLAIN)),
        ("evals/billing.yaml", "cases:\n- Will it rain, or not?\n- Any snow?\n"),
        ("evals/test-prompts.json", json.dumps({"prompts": PLAIN})),
        ("evals/cases.jsonl", "\n".join(map(json.dumps, PLAIN))),
        ("evals/requests.txt", "# From users\r\nWill it rain, or not?\r\n\r\n- Any snow?\r\n"),
        ("evals/cases.yaml.txt", "cases:\n- request: Will it rain, or not?\n- Any snow?\n"),
        ("evals/cases.csv", 'request\n"Will it rain, or not?"\nAny snow?\n'),
        ("evals/cases.csv", "Request\nWill it rain, or not?\nAny snow?\n"),
        ("evals/cases.csv", "```csv\nrequest\nWill it rain, or not?\nAny snow?\n```\n"),
        ("evals/cases/rain.yaml", "- Will it rain, or not?\n- Any snow?\n"),
        ("evals/2026/cases.yaml", "- Will it rain, or not?\n- Any snow?\n"),
        ("tests/cases.yaml", "- Will it rain, or not?\n- Any snow?\n"),
        ("Eval/cases.yaml", "- Will it rain, or not?\n- Any snow?\n"),
        ("cases.yaml", "- Will it rain, or not?\n- Any snow?\n"),
    ],
)
def test_plain_requests_are_read(write, name, text):
    write(f"skills/weather/{name}", text)
    assert read() == ([RAIN, SNOW], [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cases.csv", 'request,expect,forbid\n"Will it rain, or not?",,\nWhen is high tide?,tides,weather\n'),
        (
            "cases.csv",
            "\ufeffRequest;Expect;Forbid;\r\nWill it rain, or not?\r\n;;\r\nWhen is high tide?;tides;weather",
        ),
        (
            "q3.csv",
            "sep=;\nOur cases;;\n\nforbid;prompt;expect\n;Will it rain, or not?;\nweather;When is high tide?;tides",
        ),
        ("cases.txt", "request\texpect\tforbid\nWill it rain, or not?\nWhen is high tide?\ttides\tweather"),
        (
            "test-data.tsv",
            "request\texpect\tforbid\nWill it rain, or not?\tweather\t\nWhen is high tide?\ttides\tweather",
        ),
    ],
)
def test_a_spreadsheet_is_read(write, name, text):
    write(f"skills/weather/evals/{name}", text)
    assert read() == ([RAIN, TIDE], [])


def test_a_spreadsheets_other_columns_and_bad_rows_are_named(write):
    rows = "Request,Should trigger,Notes\nAny snow?,TRUE,x\nAny tide?,FALSE\n,TRUE\nRain, or not?,TRUE,x\n"
    write("skills/weather/evals/cases.csv", rows)
    cases, findings = read_cases(Catalog())
    assert [(case.line, case.expect, case.forbid) for case in cases] == [(2, ("weather",), ()), (3, (), ("weather",))]
    assert sorted((f.line, f.severity) for f in findings) == [(1, "warning"), (4, "error"), (5, "error")]


def test_inputs_are_not_taken_for_cases(write):
    inputs = {"queries.txt": "SELECT 1", "tickets.csv": "request\nReset it", "covid-cases.json": '["a b"]'}
    write("skills/weather/evals/cases.yaml", f"- request: Any snow?\n  files: {[*inputs, 'evals/q.json']}\n")
    inputs |= {"q.json": '[{"question": "Why?"}]', "files/cases.txt": "One", "expected_output.txt": "Yes"}
    for name, text in inputs.items():
        write(f"skills/weather/evals/{name}", text)
    write("skills/weather/evals/rows.csv", "day,rain\n1,2\n")
    write("evals/trivia.jsonl", '{"question": "Why?", "answer": "So"}')
    assert read() == ([SNOW], [("note", "not-cases")])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("skills/weather/evals/cities.json", '["New York", "San Jose"]'),
        ("skills/weather/evals/should-not-trigger.txt", "When is high tide?"),
        ("skills/weather/evals/negative-cases.yaml", "- When is high tide?"),
        ("skills/weather/evals/faq.csv", "question,answer\nWhy?,So\n"),
        ("skills/weather/evals/set.yaml", "examples:\n- request: Any snow?"),
        ("evals/billing.json", '[{"request": "Any snow?", "expect": "weather"}]'),
        ("skills/weather/inner/evals/cases.yaml", "- Any snow?"),
    ],
)
def test_a_file_that_may_hold_cases_is_named_by_eval(write, name, text, capsys):
    write("skills/weather/inner/SKILL.md", "---\nname: inner\ndescription: Load when asked.\n---\n")
    write(name, text)
    assert read()[0] == []
    main(["eval"])
    assert name in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("skills/weather/evals/cases.xlsx", "PK\3\4\0\0"),
        ("skills/weather/evals/cases.csv", "prompt,expected\nAny tide?,tides\n"),
        ("skills/weather/evals/cases.md", "# Cases"),
        ("skills/weather/evals/cases.csv", "Any snow?,weather\n"),
        ("skills/weather/evals/cases.csv", 'request\n"Any snow?\nAny rain?\n'),
        ("skills/weather/evals/more.yaml", "- Any snow?\n - [rain\n]x: ["),
        ("skills/weather/evals/cases.yaml", "cases:\n- Any snow?\nnegative:\n- Any tide?"),
        ("skills/weather/evals/cases.yaml", "forbid: tides\ncases:\n- Any snow?"),
        ("skills/weather/evals/cases.json", '[{"request": "Any snow?", "request": "Any rain?"}]'),
        ("evals/cases.yaml", "- Any snow?"),
    ],
)
def test_neither_eval_nor_diff_passes_while_cases_are_unread(write, name, text, capsys):
    write("skills/tides/evals/cases.yaml", "- When is high tide?")
    write(name, text)
    for command in (["eval"], ["diff", "skills"]):
        assert main(command) == 2 and name in capsys.readouterr().out


@pytest.mark.parametrize(
    "case",
    [
        "prompt: Any tide?\n  should_triger: false",
        "prompt: Any tide?\n  expct: tides",
        "request: Any tide?\n  expect: tides\n  Expect: weather",
        "request: Any tide?\n  prompt: Any snow?",
    ],
)
def test_a_key_that_would_be_ignored_makes_a_bad_case(write, case):
    write("skills/weather/evals/cases.yaml", f"- {case}\n")
    assert read() == ([], [("error", "bad-case")])


@pytest.mark.parametrize("library", ["skills", ".claude/skills", "library"])
def test_the_repositorys_own_cases_are_read_on_both_sides_of_a_diff(write, project, library, capsys):
    (project / library).parent.mkdir(exist_ok=True)
    (project / "skills").rename(project / library)
    write("skillcue.toml", 'encoder = "words"\n' + 'skills = "library"' * (library == "library"))
    write("evals/cases.yaml", OF_TIDES)
    assert read() == ([TIDE], [])
    for words in ("init -q", "add -A", "-c user.name=a -c user.email=a@a.invalid commit -qm Start"):
        subprocess.run(["git", *words.split()], check=True)
    write("evals/cases.yaml", "- {request: Any snow, expect: weather}")
    main(["diff", "HEAD", "--json"])
    assert json.loads(capsys.readouterr().out)["cases"] == 2


def test_a_folder_named_for_a_skill_holds_that_skills_cases(write):
    write("evals/weather/cases.yaml", "- Any snow?")
    assert read() == ([SNOW], [])


def test_the_repositorys_cases_are_named_when_another_library_is_tested(write, project, capsys):
    write("evals/cases.yaml", OF_TIDES)
    main(["eval", "--skills", str((project / "skills").rename(project.parent / "elsewhere"))])
    assert "evals/cases.yaml" in capsys.readouterr().out


def test_diff_names_a_case_that_was_bad_already(write, capsys):
    write("skills/tides/evals/cases.yaml", "- When is high tide?\n- {request: x, expect: gone}")
    assert main(["diff", "skills"]) == 0 and "`gone`" in capsys.readouterr().out
