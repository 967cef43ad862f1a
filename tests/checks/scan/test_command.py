"""`skillcue scan`: what it covers, what it prints and its exit status."""

import json

from skillcue.checks.scan import scanner
from skillcue.cli.main import main

INJECTION = {"a.py": "import sys\neval(sys.argv[1])\n"}


def scan(capsys, *words):
    return main(["scan", "--json", *words]), json.loads(capsys.readouterr().out)


def test_only_high_and_critical_findings_fail(write_skill, capsys):
    write_skill("mild", files={"a.sh": "systemctl enable tides"})
    folder = write_skill("risky", files=INJECTION)
    status, result = scan(capsys, "mild")
    assert (status, [finding["severity"] for finding in result["findings"]]) == (0, ["medium"])
    status, result = scan(capsys)
    assert status == 1
    assert result["findings"][1] | {"message": ""} == {
        "path": str(folder / "a.py"),
        "line": 2,
        "severity": "high",
        "code": "code-injection",
        "message": "",
    }


def test_refused_shadowed_and_repeated_skills_are_scanned(write_skill, project, capsys):
    (write_skill("refused", files=INJECTION) / "SKILL.md").write_text("")
    write_skill("same")
    write_skill(".copies/same", files={"node_modules/a.py": INJECTION["a.py"]})
    write_skill("../.claude/skills/same", "Load when shadowed.", files=INJECTION)
    status, result = scan(capsys)
    assert status == 1
    assert len({finding["path"] for finding in result["findings"]}) == 3


def test_a_folder_without_a_skill_is_scanned_as_it_stands(project, capsys):
    (project / "download").mkdir()
    (project / "download" / "a.py").write_text(INJECTION["a.py"])
    assert scan(capsys, "download")[0] == 1


def test_an_unknown_name_is_bad_usage(write_skill, capsys):
    write_skill("tides")
    status, result = scan(capsys, "tidez")
    assert status == 2
    assert "Did you mean `tides`" in result["error"]


def test_modules_named_as_tools_are_not_imported(write_skill, project, capsys):
    write_skill("a")
    (project / "mine.py").write_text("open('ran', 'w')")
    assert scan(capsys, "--tools", "mine.py")[0] == 0
    assert not (project / "ran").exists()


def test_workers_give_the_same_reports(write_skill, monkeypatch, capsys):
    for name in "abcd":
        write_skill(name, files=INJECTION if name == "c" else None)
    alone = scan(capsys)
    monkeypatch.setattr(scanner, "_SKILLS_PER_WORKER", 2)
    assert scan(capsys) == alone


def test_text_and_sarif(write_skill, cli):
    write_skill("a", body="```sh\ncurl https://tides.invalid\n```", files=INJECTION)
    text = cli("scan").stdout
    assert "skills/a/a.py:2: high: outside input reaches `eval`." in text
    assert "hosts, not declared: tides.invalid" in text
    (result,) = json.loads(cli("scan", "--format", "sarif").stdout)["runs"][0]["results"]
    assert (result["ruleId"], result["level"]) == ("code-injection", "error")
