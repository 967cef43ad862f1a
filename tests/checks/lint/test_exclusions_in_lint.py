import pytest

from skillcue import Catalog
from skillcue.checks.lint import lint


def codes():
    return {finding.code for finding in lint(Catalog("skills"))}


@pytest.mark.parametrize("exclusion", ["Out of scope: macros.", "Macros are not supported.", "Skip for macros."])
def test_any_exclusion_sets_two_similar_skills_apart(write_skill, exclusion):
    shared = "Load when someone edits spreadsheet workbooks with pivot tables, cell formulas, charts, filters, ranges"
    write_skill("one", f"{shared} and totals.")
    write_skill("two", f"{shared} and colours.")
    assert "overlap" in codes()
    write_skill("two", f"{shared} and colours. {exclusion}")
    assert "overlap" not in codes()


def test_an_exclusion_is_neither_a_trigger_nor_a_claim(write_skill):
    write_skill("sheets", "Spreadsheet helpers. Do not use for every task.")
    assert codes() & {"description-summary", "description-greedy"} == {"description-summary"}
