import random
import shutil
import subprocess

import pytest

from skillcue import Catalog, Router
from skillcue.evals import diff_routing

GREEDY = "When is high tide in Dover? Load when someone asks when high tide is in Dover."


@pytest.fixture
def base(library, project):
    return shutil.copytree(library, project.parent / "base")


def commit():
    for words in (
        ["init", "-q"],
        ["add", "-A"],
        ["-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-qm."],
    ):
        subprocess.run(["git", *words], check=True)


def test_it_names_the_request_the_victim_and_the_taker(base, write_skill, run):
    write_skill("dover", GREEDY, GREEDY)
    status, out = run("diff", base)
    change = next(change for change in out["regressions"] if "Dover" in change["request"])
    assert (status, change["expected"], change["now"]) == (1, ["tides"], ["dover"])
    assert (change["victim"], change["taker"], change["shortlisted"]) == ("tides", "dover", True)
    assert out["added"] == out["untested"] == ["dover"] and out["index_tokens"][1] > out["index_tokens"][0]


def test_the_reverse_change_is_a_fix(base, write_skill, library, run):
    write_skill("dover", GREEDY, GREEDY)
    status, out = run("diff", library, "--skills", base)
    assert (status, out["regressions"]) == (0, []) and "When is high tide in Dover?" in [
        c["request"] for c in out["fixes"]
    ]


def test_a_harmless_edit_is_quiet(base, library, run):
    with (library / "chess/SKILL.md").open("a") as file:
        file.write("\n## Gotchas\n\n- Name the colour.\n")
    status, out = run("diff", base)
    assert (status, out["regressions"], out["fixes"], out["moves"], out["cases"]) == (0, [], [], [], 9)


def test_deleting_a_case_or_a_skill_hides_nothing(base, library, run):
    shutil.rmtree(library / "chess")
    status, out = run("diff", base)
    assert (status, out["removed"]) == (1, ["chess"])
    assert [(change["victim"], change["deleted"]) for change in out["regressions"]] == [("chess", True)] * 3


def test_a_git_revision_is_read_whole_and_the_working_tree_is_untouched(library, project, write_skill, run):
    (project / "shared").mkdir()
    (library / "tides").rename(project / "shared/tides")
    (library / "tides").symlink_to("../shared/tides")
    (project / ".gitattributes").write_text("evals export-ignore\n")
    commit()
    assert run("diff", "HEAD")[0] == 0
    (project / "shared/tides/evals/cases.yaml").unlink()
    write_skill("dover", GREEDY, GREEDY)
    status, out = run("diff", "HEAD")
    assert status == 1 and {(change["taker"], change["deleted"]) for change in out["regressions"]} == {("dover", True)}
    assert not (project / "shared/tides/evals/cases.yaml").exists()


def test_a_rule_added_since_the_revision_is_part_of_the_change(library, project, run):
    commit()
    (project / "skillcue.toml").write_text('[[rules]]\nskill = "tides"\naction = "forbid"\nkeywords = ["Dover"]\n')
    assert [change["request"] for change in run("diff", "HEAD")[1]["regressions"]] == ["When is high tide in Dover?"]


def test_a_base_that_is_neither_folder_nor_revision_is_bad_usage(library, run):
    assert run("diff", "nowhere")[0] == 2 and "not a folder" in run.said
    commit()
    assert run("diff", "nowhere")[0] == 2 and "neither a folder nor a git revision" in run.said


def test_with_no_cases_it_probes_with_the_skills_own_text_and_lists_overlaps(library, project, write_skill, run):
    for folder in library.glob("*/evals"):
        shutil.rmtree(folder)
    base = shutil.copytree(library, project.parent / "base")
    text = "Load when someone wants to feed a starter. Feed a starter, or bake sourdough bread."
    write_skill("feed-a-starter", text, "Feed a starter.")
    status, out = run("diff", base)
    assert (status, out["cases"]) == (1, 0) and out["probes"] >= 6
    assert {(c["probe"], c["victim"], c["taker"]) for c in out["regressions"]} == {
        (True, "sourdough", "feed-a-starter")
    }
    assert [(pair["skill"], pair["other"]) for pair in out["overlaps"]] == [("feed-a-starter", "sourdough")]


def test_a_wording_is_tried_without_touching_the_file(library, write_skill, run):
    before = write_skill("dover", "Load when someone wants a poem.").joinpath("SKILL.md").read_bytes()
    status, out = run("diff", "--describe", "dover", GREEDY)
    assert (status, out["redescribed"], out["untested"]) == (1, ["dover"], ["dover"])
    assert "dover" in [change["taker"] for change in out["regressions"]]
    assert (library / "dover/SKILL.md").read_bytes() == before


def test_cached_routes_give_the_same_result_as_fresh_ones(write_skill, project, run):
    draws = random.Random(0)
    (project / "skillcue.toml").write_text('encoder = "words"\n')
    topics = [["".join(draws.choices("bcdfgklmnprtvz", k=7)) for _ in range(12)] for _ in range(50)]
    for number, words in enumerate(topics):
        cases = "".join(f"- {' '.join(draws.sample(words, 3))}\n" for _ in range(12))
        write_skill(f"s{number}", " ".join(words), files={"evals/cases.yaml": cases})
    base = shutil.copytree(project / "skills", project.parent / "base")
    taken = (base / "s7/evals/cases.yaml").read_text().split("\n")[0].removeprefix("- ")
    write_skill("s3", " ".join(topics[3]), "Another body.")
    assert run("diff", base)[1]["regressions"] == []
    write_skill("s3", f"{taken}. " * 3, taken)
    cached = run("diff", base)[1]
    whole = run("diff", base, "--fresh")[1]
    assert cached["regressions"] == whole["regressions"] and "s3" in [c["taker"] for c in whole["regressions"]]


def test_only_errors_that_are_new_fail_it(library, project, run):
    (library / "chess/evals/old.yaml").write_text("- request: x\n  expect: gone\n")
    base = shutil.copytree(library, project.parent / "base")
    assert run("diff", base)[0] == 0
    (library / "chess/evals/new.yaml").write_text("- request: x\n  expect: tids\n")
    assert run("diff", base)[0] == 2 and "Did you mean `tides`" in run.said


def test_an_unread_case_file_fails_a_diff_made_from_python_however_old_it_is(library):
    (library / "chess/evals/cases.yaml").write_text("cases: [\n")
    router = Router(Catalog(library))
    diff = diff_routing(router, router)
    assert diff.exit_status == 2
    assert [finding.path for finding in diff.findings] == [str(library / "chess/evals/cases.yaml")]


def test_an_old_error_stays_old_when_a_new_skill_changes_its_suggestion(library, project, write_skill, run):
    (library / "chess/evals/old.yaml").write_text("- request: x\n  expect: poems\n")
    base = shutil.copytree(library, project.parent / "base")
    write_skill("poem", "Load when someone wants a poem.")
    assert run("diff", base)[0] == 0 and "Did you mean `poem`" in run.said
    (library / "chess/evals/old.yaml").write_text("- request: x\n  expect: tids\n")
    assert run("diff", base)[0] == 2
