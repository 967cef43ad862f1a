import json
import re
from dataclasses import replace

import pytest

from skillcue import Catalog, Toolkit, skill
from skillcue.catalog.contents import content_hash
from skillcue.settings import load_settings
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import Trace


def started(request="Hello", *sources, **settings):
    toolkit = Toolkit(Catalog("skills", *sources, settings=replace(load_settings(), **settings)), load_ahead=False)
    toolkit.opening = toolkit.begin_turn(request)
    return toolkit


def load(toolkit, name):
    return toolkit.call("load_skill", {"name": name})


def read(toolkit, path, **more):
    return toolkit.call("read_file", {"path": path, **more})


def error_of(text):
    result = json.loads(text)
    assert result["status"] == "error"
    assert result["instruction"]
    return result["error_type"]


def test_dependencies_load_first_and_nothing_loads_twice(write_skill):
    write_skill("base", body="BASE")
    write_skill("left", body="LEFT", extra="depends: base")
    write_skill("right", body="RIGHT", extra="depends: base")
    toolkit = started()
    assert [re.findall("BASE|LEFT|RIGHT|name:", load(toolkit, id)) for id in ("left", "right", "left")] == [
        ["BASE", "LEFT"],
        ["RIGHT"],
        [],
    ]
    trace = toolkit.end_turn()
    assert trace.used(by="model") == ["left", "right"]
    assert Trace.from_json(json.loads(json.dumps(trace.as_json()))).used() == ["left", "right"]


def test_placeholders_lead_to_the_skills_files_and_arguments_stay_text(write_skill):
    names = ["{this_skill_dir}", "{baseDir}", "{skill_dir}", "$SKILL_DIR", "${CLAUDE_SKILL_DIR}"]
    body = "".join(f"See {name}/a.md\n" for name in names) + "Do $ARGUMENTS, first $ARGUMENTS[0]. !`touch ran`"
    write_skill("paths", body=body, files={"a.md": "Found."})
    toolkit = started(r"/paths one {baseDir} \1")
    assert [read(toolkit, path) for path in re.findall(r"See (\S+)", toolkit.opening)] == ["Found."] * 5
    assert r"Do one {baseDir} \1, first one." in toolkit.opening
    assert "have not been run" in toolkit.opening
    assert toolkit.trace.used(by="user") == ["paths"]


def test_a_manual_skill_loads_only_once_the_user_has_asked_for_it(write_skill):
    write_skill("deploy", body="Push it.", extra="disable-model-invocation: true")
    write_skill("deploy/inner")
    assert error_of(load(started(), "deploy")) == error_of(load(started(), "deploy/inner")) == "manual_only"
    assert "Push it." in started("/deploy now").opening


def test_a_long_body_is_loaded_whole_with_a_warning_and_an_unmet_requirement_is_named(write_skill):
    extra = "metadata:\n  requires: {bins: [no-such-program], env: [NO_SUCH_VARIABLE]}"
    write_skill("long", body="word " * 5000 + "END", extra=extra)
    toolkit = started()
    text = load(toolkit, "long")
    assert all(word in text for word in ("END", "no-such-program", "NO_SUCH_VARIABLE"))
    assert any("past the budget" in warning for warning in toolkit.trace.warnings)


def test_the_requests_language_picks_the_translation_and_its_files(write_skill):
    write_skill("tide-en", name="tide", body="High water.", files={"a.md": "English"})
    write_skill("tide-zh", name="tide", body="涨潮。", files={"a.md": "中文的参考资料"})
    toolkit = started("几点涨潮")
    assert "涨潮。" in load(toolkit, "tide")
    assert read(Toolkit(toolkit.catalog, state=toolkit.state()), "a.md") == "中文的参考资料"


def test_a_large_skill_gets_a_short_map_of_its_top_level(write_skill):
    write_skill("law", files={f"parts/{a}/{b}.md": "Text." for a in range(20) for b in range(20)})
    write_skill("law/parts/vat", "Load for value-added tax.")
    write_skill("law/parts/vat/imports")
    text = load(started(), "law")
    assert "parts/ (402 files)" in text
    assert "- law/vat: Load for value-added tax." in text
    assert "imports" not in text
    assert estimate_tokens(text) < 200


def test_reading_is_confined_to_loaded_skills_and_never_shows_cases(write_skill, project):
    (project / "secret.txt").write_text("MARKER")
    folder = write_skill("open", files={"a.md": "Fine.", "evals/cases.yaml": "- MARKER", ".env": "KEY=MARKER"})
    (folder / "out.md").symlink_to(project / "secret.txt")
    (folder / "in.md").symlink_to("evals/cases.yaml")
    write_skill("shut", body="MARKER")
    toolkit = started()
    assert error_of(read(toolkit, "a.md")) == "not_readable"
    assert "evals" not in load(toolkit, "open")
    assert read(toolkit, "a.md") == read(toolkit, "open/a.md") == "Fine."
    for path in ("evals/cases.yaml", ".env", "out.md", "in.md", "../shut/SKILL.md", str(project / "secret.txt")):
        assert error_of(read(toolkit, path)) == "not_readable"
    assert "shut" in json.loads(read(toolkit, "../shut/SKILL.md"))["instruction"]
    assert "Nothing" in toolkit.call("search_skills", {"query": "MARKER", "within": "open"})


def pages(toolkit, text):
    """Follow the marks at each cut to the end."""
    while mark := re.search(r'\n\[Cut at .*read_file\(path="(.*)", offset=(\d+)\)\]$', text):
        yield text[: mark.start()]
        text = read(toolkit, mark[1], offset=int(mark[2]))
    yield text


@pytest.mark.parametrize("unit", ["line {}\n", "没有换行{}"])
def test_a_long_file_comes_in_pages_that_add_up_to_it(write_skill, unit):
    whole = "".join(unit.format(number) for number in range(1, 400))
    write_skill("book", files={"a.md": whole})
    toolkit = started(page_tokens=200)
    load(toolkit, "book")
    read_pages = list(pages(toolkit, read(toolkit, "a.md")))
    assert "".join(read_pages) == whole
    assert max(map(estimate_tokens, read_pages)) <= 200


def test_reading_can_start_at_a_line(write_skill):
    write_skill("book", files={"a.md": "one\ntwo\nthree"})
    toolkit = started()
    load(toolkit, "book")
    assert read(toolkit, "a.md", line=2) == "two\nthree"
    assert error_of(read(toolkit, "a.md", line=9)) == "bad_arguments"


@pytest.mark.parametrize("number", [2**63 + 1, 10**30, 1e30, -(10**30)])
def test_a_huge_number_is_a_bad_argument(write_skill, number):
    write_skill("book", files={"a.md": "one\ntwo"})
    toolkit = started()
    load(toolkit, "book")
    results = [read(toolkit, "a.md", line=number), read(toolkit, "a.md", offset=number)]
    results.append(toolkit.call("execute_shell_command", {"command": "true", "timeout": number}))
    assert list(map(error_of, results)) == ["bad_arguments"] * 3


def test_an_oversized_result_is_saved_and_paged(write_skill):
    @skill
    def numbers() -> list[int]:
        """Load for numbers."""
        return list(range(2000))

    write_skill("other")
    toolkit = started("Hello", numbers, page_tokens=400)
    first = json.loads(toolkit.call("numbers"))["data"]
    assert json.loads("".join(pages(toolkit, first))) == list(range(2000))


def test_a_command_runs_on_what_was_written_and_on_a_loaded_skills_script(write_skill):
    write_skill("count", body="Run {baseDir}/lines.sh", files={"lines.sh": 'wc -l < "$1"; exit 3'})
    toolkit = started()
    script = re.search(r"Run (\S+)", load(toolkit, "count"))[1]
    toolkit.call("write_file", {"path": "notes/a.txt", "content": "1\n2\n"})
    result = json.loads(toolkit.call("execute_shell_command", {"command": f"sh {script} notes/a.txt"}))
    assert (result["stdout"].strip(), result["exit_code"]) == ("2", 3)
    assert error_of(toolkit.call("write_file", {"path": script, "content": ""})) == "not_allowed"


@pytest.mark.parametrize(
    ("tool", "arguments", "error_type"),
    [
        ("load_skill", {}, "bad_arguments"),
        ("load_skill", "not json", "bad_arguments"),
        ("load_skill", {"name": "bred"}, "unknown_skill"),
        ("load_skill", {"name": "broken"}, "bad_dependency"),
        ("bread", {}, "not_a_function"),
        ("nonsense", {}, "unknown_skill"),
        ("read_file", {"path": "a\0b"}, "not_readable"),
        ("execute_shell_command", {"command": "true", "skill": "bread"}, "not_loaded"),
    ],
)
def test_a_models_mistake_comes_back_as_what_to_do_next(write_skill, tool, arguments, error_type):
    write_skill("bread")
    write_skill("broken", extra="depends: gone")
    toolkit = started()
    assert error_of(toolkit.call(tool, arguments)) == error_type
    assert toolkit.end_turn().used() == []


def test_a_conversation_resumes_though_a_skill_that_it_loaded_no_longer_matches_its_lock(write_skill):
    folder = write_skill("pooled", files={"a.md": "Before."})
    entry = Catalog("skills").get("pooled").changed(locked_folder=str(folder), locked_hash=content_hash(folder))
    toolkit = Toolkit(Catalog(entry))
    load(toolkit, "pooled")
    (folder / "a.md").write_text("After.")
    resumed = Toolkit(toolkit.catalog, state=toolkit.state())
    assert error_of(read(resumed, "a.md")) == "not_readable"
    assert "have changed" in load(resumed, "pooled")
