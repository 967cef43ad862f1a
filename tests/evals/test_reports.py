import json
import shutil
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from scripted import Fail, ScriptedModel

ODD = "<script>document.title='ran'</script> | [a](http://localhost) @team **bake** sourdough bread \x07"
NAMES = ("r.json", "r.xml", "r.md", "r.html")


@pytest.fixture
def reports(library, project, run, right):
    """The four reports of a run in which one case fails and one is unmeasured."""
    (library / "chess/evals/more.json").write_text(json.dumps([{"query": ODD}, {"query": "Fault"}]))
    with ScriptedModel(lambda request: Fail(400) if request.user == "Fault" else right(request)) as server:
        run("eval", "--model", "m", "--base-url", server.url, *(f"--report=out/{name}" for name in NAMES))
    return {name.partition(".")[2]: project / "out" / name for name in NAMES}


def test_json_junit_and_markdown_agree_and_keep_requests_as_text(reports):
    data, suite = json.loads(reports["json"].read_text()), ElementTree.parse(reports["xml"]).find("testsuite")
    assert (data["passed"], data["failed"], data["unmeasured"]) == (9, 1, 1)
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["11", "1", "1"]
    assert suite.find("testcase[failure]").get("name").startswith("<script>")
    page = MarkdownIt("commonmark").enable("table").render(reports["md"].read_text())
    assert "9 passed, 1 failed, 1 unmeasured" in page and "&lt;script&gt;document.title='ran'&lt;/script&gt; |" in page
    assert not any(markup in page for markup in ("<script", "<a ", "<strong", "@team"))


def test_the_page_stands_alone_in_a_browser(reports):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        page, fetched = browser.new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(reports["html"].as_uri())
        assert page.title() == "skillcue eval: 9 passed, 1 failed, 1 unmeasured." and len(fetched) == 1
        assert page.locator('td[title="chess → (none)"]').inner_text() == "1"
        case = page.locator(".case", has_text="Dover")
        case.locator("summary").first.click()
        assert case.get_by_role("row", name="load tides model").first.is_visible()


def test_a_diff_has_the_same_reports(library, project, run):
    base = shutil.copytree(library, project.parent / "base")
    shutil.rmtree(library / "chess")
    run("diff", base, *(f"--report={name}" for name in NAMES))
    assert ElementTree.parse("r.xml").find("testsuite").get("failures") == "3"
    assert all("3 regressions" in (project / name).read_text() for name in ("r.md", "r.html"))


def test_a_report_of_no_known_kind_is_refused_before_the_run(library, run):
    assert run("eval", "--report", "r.pdf", "--model", "m")[0] == 2
