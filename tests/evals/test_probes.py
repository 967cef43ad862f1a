import shutil

import pytest

from skillcue import Catalog
from skillcue.evals.suite import probes_of

SHEETS = "Load when someone edits Excel workbooks, pivot tables or cell formulas."


def requests(skill="sheets"):
    return [case.request for case in probes_of(Catalog("skills").get(skill))]


@pytest.mark.parametrize(
    "exclusion",
    [
        "Out of scope: plain CSV files.",
        "Out of scope:\n- plain CSV files\n- large CSV exports.",
        "**Not for:** plain CSV files.",
        "Plain CSV files are out of scope.",
        "Does not handle plain CSV files.",
        "Skip for plain CSV files, e.g. large CSV exports.",
        "For plain CSV files use csv-tools.",
        "Reads spreadsheets, not plain CSV files.",
        "Reads spreadsheets rather than plain CSV files.",
        "不处理纯文本 CSV 文件。",
    ],
)
def test_no_probe_is_drawn_from_an_exclusion(write_skill, exclusion):
    write_skill("sheets", f"{SHEETS} {exclusion}")
    assert "pivot tables" in requests()
    assert [request for request in requests() if "CSV" in request] == []


@pytest.mark.parametrize(
    "lead_in", ["## Out of scope", "**Don't use when:**", "Use csv-tools instead for:", "- Not for:"]
)
def test_no_probe_is_drawn_from_the_bodys_list_of_exclusions(write_skill, lead_in):
    write_skill("sheets", SHEETS, f"## When to use\n\n- Charting sales figures\n\n{lead_in}\n\n- Reading CSV files\n")
    assert requests()[-1] == "Charting sales figures"


def test_the_descriptions_exclusions_also_cover_the_body(write_skill):
    body = "## When to use\n\n- Charting sales figures\n- Reading a CSV file\n"
    write_skill("sheets", f"{SHEETS} Not for images or plain CSV files.", body)
    assert requests()[-1] == "Charting sales figures"


@pytest.mark.parametrize(
    "before", [f"{SHEETS} Out of scope: plain CSV files.", f"{SHEETS} Also opens workbooks, or plain CSV files."]
)
def test_diff_expects_no_skill_to_win_what_it_excludes(write_skill, project, run, before):
    write_skill("sheets", before)
    write_skill("chess", "Load when someone asks about chess openings.")
    base = shutil.copytree(project / "skills", project.parent / "base")
    write_skill("sheets", f"{SHEETS} Also opens workbooks. Out of scope: plain CSV files.")
    write_skill("csv", "Plain CSV files. Load for plain CSV files, whatever their scope.")
    status, out = run("diff", base)
    assert (status, out["regressions"], out["moves"]) == (0, [], [])
    assert out["probes"] > 3
