import itertools
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from skillcue import Catalog, Router
from skillcue.catalog import Case
from skillcue.evals.router_eval import evaluate_router
from skillcue.evals.stats import Rate, sign_test
from skillcue.evals.suite import NEAR_DUPLICATE, assign_folds
from skillcue.routing.words import terms

EXAMPLES = Path(__file__).parents[2] / "examples" / "skills"


def test_eval_with_no_model_tests_the_router_and_says_so(library, run):
    status, out = run("eval")
    assert (status, out["passed"], out["failed"], out["unmeasured"], out["kind"]) == (0, 9, 0, 0, "router")
    assert all(case["shortlisted"] for case in out["cases"])
    assert "This tests the router" in run("eval", json_out=False)[1]


def test_a_miss_shows_in_the_scores_and_the_confusion_table(library, run):
    (library / "chess/evals/more.yaml").write_text("- request: High tide at the harbour wall\n  forbid: tides\n")
    status, out = run("eval")
    figures = out["subjects"]["router"]
    scores = {score["skill"]: score for score in figures["skills"]}
    assert (status, out["failed"]) == (1, 1)
    assert (scores["chess"]["recall"]["value"], scores["tides"]["precision"]["value"]) == (0.75, 0.75)
    assert scores["tides"]["forbidden"] == 1
    assert {"expected": "chess", "got": "tides", "count": 1} in figures["confusion"]


def test_neither_a_case_nor_its_near_duplicates_teach_the_router_that_grades_it(library):
    twins = [f"{start} zorblax quuxly frobnic wibble" for start in ("", "Please", "Now", "the")]
    (library / "chess/evals/more.yaml").write_text("".join(f"- request: {twin}\n" for twin in twins))
    router = Router(Catalog(library))
    assert router.route(twins[0]).selected == ("chess",)
    results = [result for result in evaluate_router(router).results if "zorblax" in result.case.request]
    untaught = router.taught(()).route(twins[0]).selected
    assert "chess" not in untaught and [result.outcome for result in results] == ["failed"] * 4


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from([f"w{letter}x" for letter in "abcdefghij"]), min_size=1).map(" ".join)))
def test_every_pair_of_near_duplicates_shares_a_fold(requests):
    folds = assign_folds(map(Case, requests))
    for first, second in itertools.combinations(requests, 2):
        one, other = set(terms(first)), set(terms(second))
        assert len(one & other) < NEAR_DUPLICATE * len(one | other) or folds[first] == folds[second]
    assert folds == assign_folds(map(Case, reversed(requests)))


def test_one_skills_cases_still_run_against_the_whole_catalog(library, run):
    (library / "chess/evals/more.yaml").write_text("- request: Bake sourdough bread\n")
    _, out = run("eval", "chess")
    assert (len(out["cases"]), out["cases"][-1]["loaded"]) == (4, ["sourdough"])


def test_an_empty_selection_is_unmeasured(library, run):
    status, out = run("eval", "--match", "no such words")
    assert (status, out["passed"]) == (3, 0) and "Nothing was measured" in run.said


def test_an_unknown_skill_in_a_case_is_an_error_with_a_suggestion(library, run):
    (library / "chess/evals/more.yaml").write_text("- request: Tide?\n  expect: tids\n")
    status, out = run("eval")
    assert (status, out["passed"]) == (2, 9) and "more.yaml:1" in run.said and "Did you mean `tides`" in run.said


def test_a_skill_that_breaks_does_not_take_its_cases_away_quietly(library, run):
    (library / "chess/SKILL.md").write_text("---\nname: chess\n")
    status, out = run("eval")
    assert status == 2 and out["findings"][0]["path"].endswith("chess/SKILL.md")


def test_the_example_library_passes(run):
    status, out = run("eval", "--skills", EXAMPLES)
    assert [(case["request"], case["problems"]) for case in out["cases"] if case["outcome"] != "passed"] == []
    assert status == 0 and out["passed"] > 60


def test_intervals_and_the_sign_test_match_the_tables():
    assert [round(end, 3) for end in Rate(8, 10).interval] == [0.49, 0.943]
    assert Rate(80, 100, by_case=(0.8,) * 10).interval == pytest.approx(Rate(8, 10).interval)
    assert (round(sign_test(9, 1), 4), sign_test(0, 0)) == (0.0215, 1)


def test_the_pytest_helper_makes_a_test_of_each_case(library, project):
    (library / "chess/evals/more.yaml").write_text("- request: Bake sourdough bread\n- request: x\n  expect: tids\n")
    (project / "test_it.py").write_text(
        "from skillcue.evals.testing import skill_tests\ntest_it = skill_tests('skills')"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"], capture_output=True, text=True
    )
    assert "2 failed, 9 passed" in done.stdout and "expected `chess`, but selected `sourdough`" in done.stdout
