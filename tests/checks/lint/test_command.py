import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from skillcue.catalog import Finding
from skillcue.cli.finding_formats import annotation
from skillcue.cli.main import main
from skillcue.settings import BUILTIN_FOLDER
from skillcue.support import watch


@pytest.fixture
def lint(capsys):
    """Run the command, and return its status and the codes that it reports."""

    def run(*words):
        status = main(["lint", "--json", *map(str, words)])
        return status, [finding["code"] for finding in json.loads(capsys.readouterr().out).get("findings", [])]

    return run


def test_errors_fail_and_advice_fails_only_when_strict(write_skill, lint):
    write_skill("invoices", extra="version: 1")
    assert lint() == (0, ["no-cases", "unknown-key"])
    assert lint("--strict", "--level", "warning") == (1, ["unknown-key"])
    write_skill("invoices", body="[a](gone.md)")
    assert lint("--level", "error") == (1, ["broken-link"])


def test_nothing_to_check_is_no_pass(project, lint):
    assert lint()[0] == lint(".")[0] == lint("absent")[0] == 2


def test_a_rule_can_be_switched_off_in_three_places(project, write_skill, lint):
    write_skill("invoices", "Invoice tools.", "[a](gone.md)", extra="metadata:\n  lint-ignore: broken-link")
    write_skill("rooms", body="[a](gone.md)")
    (project / "skillcue.toml").write_text('lint_ignore = ["no-cases"]')
    assert lint("--ignore", "description-summary") == (1, ["broken-link"])
    assert lint("--ignore", "no-case")[0] == 2


@pytest.mark.parametrize("library", ["skills", "plugins/team"])
def test_a_skill_is_checked_alone_but_with_its_neighbours_at_hand(project, write_skill, lint, library):
    write_skill("invoices", "Load when bills.", extra="metadata:\n  depends: rooms", files={"references/a.md": ""})
    write_skill("rooms", body="[a](gone.md)")
    (project / "plugins").mkdir()
    (project / "skills").rename(project / library)
    for target in ("invoices", "invoices/SKILL.md", "invoices/references/a.md"):
        assert lint(f"{library}/{target}") == (0, ["no-cases"])
    assert lint("--skills", library, "invoices") == (0, ["no-cases"])
    assert lint(library)[0] == 1


def test_fix_repairs_and_reports_what_is_left(write_skill, lint):
    file = write_skill("invoices") / "SKILL.md"
    file.write_text("---\nname: invoices\ndescription: Load when: bills\n---\n")
    file.chmod(0o640)
    assert lint() == (1, ["invalid-yaml", "no-cases"])
    assert lint("--fix") == (0, ["no-cases"])
    assert '"Load when: bills"' in file.read_text() and file.stat().st_mode & 0o777 == 0o640


def test_cached_results_never_hide_a_change(write_skill, lint, monkeypatch):
    monkeypatch.setattr(watch, "_SETTLING_NS", 0)
    folder = write_skill("invoices", body="[a](references/a.md)", files={"references/a.md": ""})
    assert lint() == (0, ["no-cases"])
    with monkeypatch.context() as patch:
        patch.setattr("skillcue.checks.lint.linter._check_skill", lambda *_: pytest.fail("It was not cached."))
        assert lint() == (0, ["no-cases"])
    (folder / "references/a.md").write_text("[b](b.md)")
    assert lint() == (0, ["no-cases", "missing-file"])
    (folder / "references/a.md").unlink()
    assert lint() == (1, ["no-cases", "broken-link"])


def test_sarif_and_annotations_point_into_the_repository(write_skill, capsys):
    write_skill("发 票", name="invoices")
    main(["lint", "--format", "sarif", "--level", "error"])
    [run] = json.loads(capsys.readouterr().out)["runs"]
    place = {"artifactLocation": {"uri": "skills/%E5%8F%91%20%E7%A5%A8/SKILL.md"}, "region": {"startLine": 2}}
    assert run["results"][0]["locations"] == [{"physicalLocation": place}]
    assert run["tool"]["driver"]["rules"][0]["id"] == run["results"][0]["ruleId"] == "name-folder"
    main(["lint", "--format", "github", "--level", "error"])
    assert capsys.readouterr().out.startswith("::error file=skills/发 票/SKILL.md,line=2,title=name-folder::")


def test_text_from_a_skill_cannot_start_another_annotation():
    line = annotation(Finding("a,b:c", 1, "low", "code", "100%\r\n::error::x"))
    assert line == "::notice file=a%2Cb%3Ac,line=1,title=code::100%25%0A::error::x"


def test_the_pre_commit_hook_fails_on_errors_alone(write_skill, cli):
    hook = yaml.safe_load((Path(__file__).parents[3] / ".pre-commit-hooks.yaml").read_text())[0]
    words = [*shlex.split(hook["entry"])[1:], *hook["args"]]
    write_skill("invoices", "Invoice tools.")
    assert cli(*words).returncode == 0
    write_skill("invoices", name="bills")
    assert cli(*words).returncode == 1


def test_linting_loads_no_encoder(write_skill):
    write_skill("invoices")
    code = "import sys; from skillcue.cli.main import main; main(['lint']); sys.exit('onnxruntime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_skill_on_writing_skills_follows_its_own_advice(lint):
    assert lint("--strict", BUILTIN_FOLDER / "writing-skills") == (0, [])
