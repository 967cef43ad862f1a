"""What `learn`, `lint --fix` and `new` do to a user's files."""

import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from skillcue import Catalog
from skillcue.catalog import read_cases
from skillcue.cli.main import main

FAULTY = "---\nname: {}\ndescription: Load when: bills\n---\nBody\n"


def faulty(folder):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(FAULTY.format(folder.name))
    return folder / "SKILL.md"


def is_repaired(file):
    return '"Load when: bills"' in file.read_text()


def test_several_learns_at_once_all_land(write_skill, cli):
    folder = write_skill("tides", "Load when someone asks about the tide.")
    requests = [f"High tide at pier {number}?" for number in range(6)]

    def learn(request):
        return cli("learn", request, "--expect", "tides", "--gotcha", f"Mind: {request}", "--yes")

    with ThreadPoolExecutor(len(requests)) as threads:
        assert [done.returncode for done in threads.map(learn, requests)] == [0] * len(requests)
    assert sorted(case.request for case in read_cases(Catalog("skills"))[0]) == requests
    assert (folder / "SKILL.md").read_text().count("- Mind: ") == len(requests)
    assert sorted(path.name for path in folder.rglob("*")) == ["SKILL.md", "cases.yaml", "evals"]


@pytest.mark.parametrize("words", ["潮汐", "当用户需要核对发票金额、查询报销进度时使用这个技能。"], ids=["few", "many"])
def test_a_file_in_an_older_encoding_takes_only_what_is_the_same_in_all_of_them(write_skill, capsys, words):
    file = write_skill("tides", body=f"{words}\n") / "SKILL.md"
    file.write_bytes(before := file.read_text("utf-8").encode("gbk"))
    assert main(["learn", "--gotcha", "注意水位", "--skill", "tides", "--yes"]) == 2
    assert "Save it as UTF-8" in capsys.readouterr().err and file.read_bytes() == before
    assert main(["learn", "--gotcha", "Mind the level.", "--skill", "tides", "--yes"]) == 0
    assert file.read_bytes() == before + b"\n## Gotchas\n\n- Mind the level.\n"


def test_a_gotcha_is_added_though_its_words_are_part_of_another_sentence(write_skill):
    file = write_skill("tides", body="Never use local time.\n") / "SKILL.md"
    for _ in range(2):
        assert main(["learn", "--gotcha", "use local time", "--skill", "tides", "--yes"]) == 0
    assert file.read_text().endswith("Never use local time.\n\n## Gotchas\n\n- use local time\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Load for bills. # TODO", "Load for bills. # TODO"),
        ("Load for bills # keep it short", "Load for bills # keep it short"),
        ("Load when: bills # TODO", '"Load when: bills" # TODO'),
        ("Load for issue #12 today  # TODO\n  # and more", '"Load for issue #12 today"  # TODO\n  # and more'),
    ],
)
def test_fix_leaves_a_comment_a_comment(write_skill, before, after):
    file = write_skill("bills") / "SKILL.md"
    file.write_text(f"---\nname: bills\ndescription: {before}\n---\n")
    assert main(["lint", "--fix"]) == 0
    assert file.read_text() == f"---\nname: bills\ndescription: {after}\n---\n"
    assert Catalog("skills").get("bills").description == yaml.safe_load(after)


def test_fix_keeps_a_hard_link(project):
    os.link(file := faulty(project / "skills/bills"), other := project / "other.md")
    main(["lint", "--fix"])
    assert is_repaired(other) and file.samefile(other)


def test_fix_with_no_path_stays_in_the_project(project, capsys):
    own, at_home = faulty(project / "skills/own"), faulty(Path.home() / ".claude/skills/at-home")
    linked = faulty(project.parent / "elsewhere/linked")
    (project / "skills/linked").symlink_to(linked.parent)
    assert main(["lint", "--fix"]) == 1
    assert [is_repaired(file) for file in (own, at_home, linked)] == [True, False, False]
    assert "at-home/SKILL.md: it is not one of this project's files" in capsys.readouterr().err
    main(["lint", ".", "--fix"])
    assert not is_repaired(linked)
    assert main(["lint", "at-home", "skills/linked", "--fix"]) == 0
    assert is_repaired(at_home) and is_repaired(linked)


def test_fix_reaches_an_outside_folder_that_is_named_but_not_one_from_the_settings(project):
    file = faulty(project.parent / "library/bills")
    Path(os.environ["SKILLCUE_HOME"], "skillcue.toml").write_text(f"skills = ['{file.parents[1]}']")
    assert main(["lint", "--fix"]) == 1 and not is_repaired(file)
    assert main(["lint", "--fix", "--skills", "../library"]) == 0 and is_repaired(file)


def test_fix_with_no_path_leaves_the_home_folders_skills_even_from_there(monkeypatch):
    file = faulty(Path.home() / ".agents/skills/bills")
    monkeypatch.chdir(Path.home())
    assert main(["lint", "--fix"]) == 1 and not is_repaired(file)
    assert main(["lint", ".", "--fix"]) == 0 and is_repaired(file)


def test_fix_never_changes_the_pool():
    file = faulty(Path(os.environ["SKILLCUE_HOME"], "pool/content/0123/bills"))
    assert main(["lint", str(file.parent), "--fix"]) == 1 and not is_repaired(file)


@pytest.mark.parametrize("args", [["--fix"], [".", "--fix", "--level", "error"]])
def test_the_pre_commit_hook_covers_the_repository_alone_whatever_its_args(project, args):
    hook = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())[0]
    own, at_home = faulty(project / "plugins/a/skills/own"), faulty(Path.home() / ".claude/skills/at-home")
    assert main([*shlex.split(hook["entry"])[1:], *args]) == 0
    assert (is_repaired(own), is_repaired(at_home)) == (True, False)


def test_lint_promises_only_the_repairs_that_fix_will_make(project, write_skill, capsys):
    faulty(project / "skills/own")
    faulty(Path.home() / ".claude/skills/at-home")
    (write_skill("short") / "SKILL.md").write_text("---\nname: short\ndescription: Load for bills # or not\n---\n")
    main(["lint"])
    assert "--fix would change 1 file." in capsys.readouterr().out
