"""The console's flows, in Chromium."""

import contextlib
import re
import shutil
from pathlib import Path

import pytest

pytest.importorskip("playwright")
from playwright.sync_api import expect, sync_playwright
from scripted import Call, Fail, ScriptedModel
from serving import serving

from skillcue import Catalog
from skillcue.catalog import read_cases
from skillcue.serve import console

expect.set_options(timeout=120_000)
BREAD = "Load when sourdough bread is flat, dense or will not rise."
KNOTS = "Load when a rope must be tied with a knot, a hitch or a bend."
SECRET = "s" * 20


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def library(write_skill):
    write_skill("bread", BREAD, "Feed the starter.", files={"evals/cases.yaml": "- My sourdough loaf is dense\n"})
    write_skill("knots", KNOTS, "Dress it.", files={"evals/cases.yaml": "- Which hitch ties a rope to a post?\n"})
    write_skill("fapiao", "当用户询问发票抬头或税号怎么填时加载。")


@pytest.fixture
def open_console(browser, library):
    """Open the console. A script error, a breach of the policy or a request to another server fails the test."""
    faults = []
    with contextlib.ExitStack() as stack:

        def open_page(view="", script=None, tokens=None, **options):
            model = script and stack.enter_context(ScriptedModel(script))
            url = str(stack.enter_context(serving("skills", model=model, tokens=tokens, load_ahead=False)).base_url)
            page = stack.enter_context(browser.new_context(**{"locale": "en-GB", **options})).new_page()
            page.set_default_timeout(120_000)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
            page.on("request", lambda request: url in request.url or faults.append(request.url))
            page.goto(f"{url}#{view}")
            expect(page.locator("input:focus, textarea:focus")).to_be_visible()
            return page

        yield open_page
    assert faults == []


def test_a_request_is_ranked_as_it_is_typed_and_the_arrows_show_each_skills_reasons(open_console):
    page = open_console()
    page.keyboard.type("my sourdough will not rise")
    expect(page.locator(".verdict")).to_contain_text("The router picks bread")
    expect(page.locator(".chips")).to_contain_text("rise")
    expect(page.locator(".reasons blockquote mark").first).to_have_text("sourdough")
    second = page.locator(".ranked .name").nth(1).inner_text()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".reasons h2")).to_have_text(second)
    page.get_by_label("Why not").fill("knots")
    page.keyboard.press("Enter")
    expect(page.locator(".why .badge")).to_have_text(re.compile("outranked|no-match"))
    page.reload()
    expect(page.locator(".ranked").first).to_contain_text("bread")


def test_a_new_description_shows_the_cases_that_move_and_is_written_only_when_saved(open_console, project):
    page, file = open_console("reword/fapiao"), project / "skills/fapiao/SKILL.md"
    before, greedy = (
        file.read_text(),
        "Which hitch ties a rope to a post? Load for: a hitch that ties a rope to a post.",
    )
    page.get_by_label("Description").fill(greedy)
    expect(page.locator(".moves li.bad", has_text="Which hitch ties")).to_contain_text(re.compile("knots→.*fapiao"))
    assert file.read_text() == before
    page.keyboard.press("Control+Enter")
    expect(page.locator(".toasts")).to_contain_text("Saved to skills/fapiao/SKILL.md")
    assert Catalog("skills").get("fapiao").description == greedy
    expect(page.get_by_role("button", name="Save to file")).to_be_disabled()


def test_a_draft_outlasts_an_edit_on_disk_and_does_not_overwrite_it(open_console, write_skill):
    page = open_console("reword/bread")
    page.get_by_label("Description").fill("Load for my wording.")
    write_skill("bread", "Load for their wording.")
    expect(page.locator(".editor blockquote")).to_have_text("Load for their wording.")
    page.get_by_role("button", name="Save to file").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed since you began")
    expect(page.get_by_label("Description")).to_have_value("Load for my wording.")
    assert Catalog("skills").get("bread").description == "Load for their wording."


def descriptions(project):
    return {file.parent.name: Catalog(file.parent).skills[0].description for file in project.glob("skills/*/SKILL.md")}


@pytest.mark.parametrize("view", ["reword/knotz", "reword/bread"])
def test_a_mistyped_skill_is_never_taken_for_another(open_console, project, view):
    page, before = open_console(view), descriptions(project)
    page.get_by_label("Skill", exact=True).fill("knotz")
    page.get_by_label("Description").fill("Load for ropes.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".editor .notice")).to_contain_text("No skill is named knotz")
    expect(page.get_by_role("button", name="Save to file")).to_be_disabled()
    assert descriptions(project) == before
    page.get_by_label("Skill", exact=True).fill("knots")
    page.keyboard.press("Enter")
    expect(page.locator(".editor .path")).to_have_text("skills/knots/SKILL.md")
    page.get_by_role("button", name="Save to file").click()
    expect(page.locator(".toasts")).to_contain_text("Saved to skills/knots/SKILL.md")
    assert descriptions(project) == before | {"knots": "Load for ropes."}


def test_a_draft_for_a_skill_that_is_renamed_on_disk_waits_for_its_new_name(open_console, project, write_skill):
    page = open_console("reword/knots")
    page.get_by_label("Description").fill("Load for ropes.")
    (project / "skills/knots").rename(project / "skills/ropes")
    write_skill("ropes", KNOTS)
    before = descriptions(project)
    expect(page.locator(".editor .notice")).to_contain_text("No skill is named knots")
    expect(page.get_by_role("button", name="Save to file")).to_be_disabled()
    page.get_by_label("Skill", exact=True).fill("ropes")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Save to file").click()
    expect(page.locator(".toasts")).to_contain_text("Saved to skills/ropes/SKILL.md")
    assert descriptions(project) == before | {"ropes": "Load for ropes."}


def test_each_translation_is_reworded_in_its_own_file(open_console, project, write_skill):
    write_skill("tides-en", "Load for tides.", name="tides")
    write_skill("tides-zh", "询问潮汐时加载。", name="tides")
    page, before = open_console("reword/tides"), descriptions(project)
    expect(page.locator(".editor .path")).to_have_text("skills/tides-en/SKILL.md")
    page.get_by_label("Description").fill("询问涨潮时间时加载。")
    page.get_by_role("button", name="Move it there").click()
    expect(page.locator(".editor .path")).to_have_text("skills/tides-zh/SKILL.md")
    expect(page.locator(".changes .tiles")).to_be_visible()
    page.get_by_role("button", name="Save to file").click()
    expect(page.locator(".toasts")).to_contain_text("Saved to skills/tides-zh/SKILL.md")
    assert descriptions(project) == before | {"tides-zh": "询问涨潮时间时加载。"}
    page.get_by_label("Translation").select_option("en")
    expect(page.get_by_label("Description")).to_have_value("Load for tides.")
    expect(open_console("reword/tides", locale="zh-CN").locator(".editor .path")).to_have_text(
        "skills/tides-zh/SKILL.md"
    )


def test_a_case_is_written_only_to_the_file_in_its_preview(open_console, project):
    page = open_console("route/my sourdough will not rise")
    page.get_by_role("button", name="Make a case").click()
    expect(page.locator(".preview")).to_contain_text("skills/bread/evals/cases.yaml")
    (project / "skills/bread").rename(moved := project / "skills/loaves")
    page.get_by_role("button", name="Add the case").click()
    expect(page.get_by_role("alert")).to_contain_text("would now go to skills/loaves/evals/cases.yaml")
    assert "not rise" not in (moved / "evals/cases.yaml").read_text() and not (project / "skills/bread").exists()
    page.get_by_role("button", name="Preview again").click()
    page.get_by_role("button", name="Add the case").click()
    expect(page.locator(".toasts")).to_contain_text("Saved to skills/loaves/evals/cases.yaml")


def test_a_chat_shows_its_trace_which_becomes_a_case_all_by_keyboard(open_console):
    work = [Call("load_skill", name="knots"), Call("write_file", path="a.txt", content="made")]
    page = open_console("chat", ["Hello.", work, "Use **rye**."])
    for request, answer in (("Good morning", "Hello."), ("The loaf came out like a brick", "Use rye.")):
        page.keyboard.type(request)
        page.keyboard.press("Enter")
        expect(page.locator(".answered").last).to_have_text(answer)
        expect(page.get_by_role("button", name="Send")).to_be_visible()
    expect(page.locator(".steps li", has_text="by the model")).to_contain_text("knots")
    with page.expect_download() as fetched:
        page.get_by_role("button", name="Download a.txt").press("Enter")
    assert Path(fetched.value.path()).read_text() == "made"

    for key in ("/", "Tab", "Tab", "Enter", "Tab"):  # The message, Send, Make a case, and then the dialog's skill.
        page.keyboard.press(key)
    page.keyboard.type("bread")
    expect(page.locator(".preview")).to_contain_text("skills/bread/evals/cases.yaml")
    page.keyboard.press("Enter")
    expect(page.locator(".toasts")).to_contain_text("Saved to")
    [case] = [case for case in read_cases(Catalog("skills"))[0] if "brick" in case.request]
    assert (case.history, case.expect, case.forbid) == (("Good morning",), ("bread",), ("knots",))

    page.reload()
    expect(page.locator(".asked")).to_have_count(2)
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator(".toolbar option")).to_have_text(["New conversation"])


def test_a_failed_turn_says_why_and_gives_the_message_back(open_console):
    page = open_console("chat", [Fail(400, "No such model.")])
    page.keyboard.type("Hello")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("No such model")
    expect(page.get_by_label("Message")).to_have_value("Hello")


def test_the_catalog_shows_costs_findings_and_what_could_not_be_read(open_console, write_skill):
    script = {"scripts/a.py": "import sys\neval(sys.argv[1])\n"}
    write_skill("risky", "Load for sums.", "See [more](references/gone.md).\n" + "word " * 5000, files=script)
    (write_skill("torn") / "SKILL.md").write_text("---\nname: torn\n")
    page = open_console("skills")
    expect(page.locator("details.notice")).to_contain_text("skills/torn/SKILL.md")
    page.get_by_label("Order").select_option("By load cost")
    expect(page.get_by_role("listbox").get_by_role("option").first.locator(".over")).to_have_text(re.compile(r"6,\d+"))
    page.get_by_label("Filter").fill("sums")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".detail .part", has_text="Safety scan")).to_contain_text("scripts/a.py:2")
    expect(page.locator(".detail .findings").first).to_contain_text("references/gone.md")


def test_markup_in_skills_and_answers_stays_text(open_console, write_skill):
    markup = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
    write_skill("odd", f"Load for origami {markup}", markup, name="<i>odd")
    page = open_console(
        "route/origami", [Call("load_skill", name="<i>odd"), f"**{markup}** [a](javascript:1) ![b](b.png)"]
    )
    expect(page.locator(".reasons")).to_contain_text(markup)
    page.locator(".reasons h2 a").click()
    expect(page.locator(".detail pre")).to_have_text(markup)
    assert page.locator("main img, main script").count() == 0
    page.keyboard.press("Alt+3")
    page.get_by_label("Message").fill(markup)
    page.keyboard.press("Enter")
    expect(page.locator(".answered")).to_contain_text(f"{markup} [a](javascript:1) ![b](b.png)")
    assert page.locator("main img, main script, .answered a").count() == 0
    assert page.title() == "Chat · skillcue"
    policy = page.request.get(page.url).headers["content-security-policy"]
    assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)


def test_language_and_theme_follow_the_browser_until_they_are_chosen(open_console):
    page = open_console(locale="zh-CN", color_scheme="dark")
    page.keyboard.insert_text("发票抬头怎么填")
    expect(page.locator(".verdict")).to_contain_text("路由器选中 fapiao")
    expect(page.locator("body")).to_have_css("background-color", "rgb(19, 22, 23)")
    page.get_by_role("button", name="主题").click()
    page.get_by_role("button", name="English").click()
    expect(page.locator(".verdict")).to_contain_text("The router picks fapiao")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 245, 242)")


def test_with_tokens_the_page_asks_for_one_and_cannot_edit(open_console):
    page = open_console("reword/bread", tokens={"ana": SECRET})
    page.get_by_label("Token", exact=True).fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That token was refused.")
    page.get_by_label("Token", exact=True).fill(f"ana:{SECRET}")
    page.keyboard.press("Enter")
    page.get_by_label("Description").fill("Load for loaves.")
    expect(page.locator(".changes .tiles")).to_be_visible()
    expect(page.get_by_role("button", name="Save to file")).to_be_disabled()


def test_every_interface_string_has_its_chinese():
    files = {path.name: path.read_text(encoding="utf-8") for path in console._PAGE.glob("*.js")}
    translated = set(re.findall(r'^  "(.*?)": "', files.pop("strings.js"), re.MULTILINE))
    used = {text for code in files.values() for text in re.findall(r'\bt\("(.*?)"', code)}
    assert len(used) > 100
    assert used - translated == set()
