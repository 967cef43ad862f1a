import json

import pytest

from skillcue import Catalog
from skillcue.catalog import read_cases
from skillcue.checks.lint import lint
from skillcue.cli.main import main


def test_a_new_skill_starts_with_its_requests_and_its_neighbours(write_skill, capsys):
    cases = "- Is the tax on this invoice right?\n- Pay this invoice\n"
    write_skill("invoices", "Load when an invoice needs checking.", files={"evals/cases.yaml": cases})
    write_skill("refunds", 'Load when a customer wants a payment back, or says "refund my invoice".')
    for topic in ("weather", "gardening", "chess"):
        write_skill(topic, f"Load when someone asks about {topic}.")
    requests = ["Pay this invoice", "yes", '提醒客户: "付款" #1\n第二行']
    assert main(["new", "payments", "--json", *(f"--request={request}" for request in requests)]) == 0
    assert json.loads(capsys.readouterr().out)["files"][0].endswith("skills/payments/evals/cases.yaml")
    catalog = Catalog()
    cases, problems = read_cases(catalog)
    own = [case for case in cases if case.owner == "payments"]
    assert problems == [] and [case.request for case in own if case.expect == ("payments",)] == requests
    negatives = {case.request: case.expect for case in own if case.forbid == ("payments",)}
    assert negatives["Is the tax on this invoice right?"] == ("invoices",)
    assert "refund my invoice" in negatives and "Pay this invoice" not in negatives
    assert {finding.code for finding in lint(catalog, [str(catalog.get("payments").folder)])} == {"unfinished"}


def test_a_new_function_skill_is_valid_but_unfinished():
    assert main(["new", "get-tides", "--function", "--skills", "mine", "-d", "Load when: tides", "-r", "Tide?"]) == 0
    catalog = Catalog("mine")
    assert (catalog.get("get-tides").kind, catalog.get("get-tides").description) == ("function", "Load when: tides")
    assert {finding.code for finding in lint(catalog)} == {"no-negative-cases", "unfinished"}


@pytest.mark.parametrize("words", [["../up"], ["My Skill"], ["class", "--function"], ["taken"], ["folder"]])
def test_a_bad_or_taken_name_changes_nothing(project, write_skill, words):
    write_skill("folder", name="taken")
    before = sorted(project.rglob("*"))
    assert main(["new", *words]) == 2 and sorted(project.rglob("*")) == before
