import json

import pytest
from scripted import Call, ScriptedModel

from skillcue import Catalog
from skillcue.catalog import frontmatter, read_cases
from skillcue.catalog.editing import with_longer_description
from skillcue.errors import UsageError
from skillcue.evals.learn import Feedback, feedback_from_trace, plan_edits, with_case, with_gotcha
from skillcue.sandbox import Sandbox
from skillcue.support.editing import apply_edits, plan_edit
from skillcue.toolkit import ShellStep, Trace

MISSED = "What is zugzwang or a zwischenzug?"


def case_of(request):
    return next(case for case in read_cases(Catalog("skills"))[0] if case.request == request)


def test_it_shows_the_edit_and_writes_nothing_until_told(library, run):
    before = (library / "chess/evals/cases.yaml").read_text()
    _, printed = run("learn", MISSED, "--expect", "chess", json_out=False)
    assert f"+  - request: {MISSED}" in printed and "--yes" in run.said
    assert (library / "chess/evals/cases.yaml").read_text() == before


def test_a_missed_load_adds_a_case_and_words_and_then_runs_diff(library, run):
    status, out = run("learn", "Levain hydration for a batard", "--expect", "chess", "--yes", "--reword")
    (proposal,) = out["proposals"]
    assert case_of("Levain hydration for a batard").expect == ("chess",)
    assert proposal["checked"] == 9 and proposal["addition"].startswith(" Also load when someone mentions")
    reworded = proposal["addition"] in Catalog("skills").get("chess").description
    assert reworded == (proposal["fixes"] and not proposal["breaks"])
    assert out["diff"]["cases"] == 10 and status == bool(out["diff"]["regressions"])


def test_a_wrong_load_adds_a_negative_case_and_proposes_a_boundary(library, run):
    _, out = run("learn", "Is Tide detergent good for a beach towel?", "--forbid", "tides", "--yes")
    case = case_of("Is Tide detergent good for a beach towel?")
    assert (case.expect, case.forbid) == ((), ("tides",))
    assert out["proposals"][0]["addition"].startswith(" Not for") and "detergent" in out["proposals"][0]["addition"]
    assert "Not for" not in Catalog("skills").get("tides").description


def test_learning_twice_adds_one_case_and_a_contradiction_is_refused(library, run):
    run("learn", "Tell a joke", "--none", "--yes")
    assert case_of("Tell a joke").none and run("learn", "Tell a joke", "--none", "--yes")[1]["edits"] == []
    assert run("learn", "Tell a joke", "--expect", "chess", "--yes")[0] == 2 and "says otherwise" in run.said


def test_secrets_are_removed(library, run, project):
    (project / ".env").write_text("HARBOUR_TOKEN=plain-looking-value\n")
    said = "Use plain-looking-value or sk-abcdefghijklmnop1234"
    run("learn", said, "--expect", "tides", "--gotcha", said, "--yes", "--reword")
    written = "".join(path.read_text() for path in (library / "tides").rglob("*.*"))
    assert written.count("Use *** or ***") == 2 and "plain" not in written and "abcdef" not in written


def test_an_unused_skill_is_listed_and_its_trace_becomes_a_case(library, run, project):
    (project / "skillcue.toml").write_text("load_ahead = false\n")
    with ScriptedModel(["At noon.", Call("load_skill", name="chess"), "No idea."]) as server:
        for request in ("Low tide at Calais harbour?", "High tide on the beach at Nice?"):
            run("run", request, "--model", "m", "--base-url", server.url)
    (listed,) = run("learn", "--unused")[1]["traces"]
    run("learn", "--trace", listed["id"], "--yes")
    run("learn", "--trace", "last", "--expect", "tides", "--yes")
    assert case_of("Low tide at Calais harbour?").expect == ("tides",)
    assert case_of("High tide on the beach at Nice?").forbid == ("chess",)


@pytest.mark.parametrize("command", ["python {}/scripts/a.py", "cd '{}' && ls", "tide --data={}/tides"])
def test_a_gotcha_names_the_skills_folder_and_not_one_workspaces_copy(library, command):
    catalog = Catalog("skills")
    with Sandbox(catalog.settings) as sandbox:
        (copy,) = sandbox.add_skills([catalog.get("tides")]).values()
    step = ShellStep(
        skill="tides", ok=False, command=command.format(copy), exit_code=2, stdout="", stderr="no", timed_out=False
    )
    gotcha = feedback_from_trace(catalog, Trace("Tide?", steps=[step])).gotcha
    assert gotcha == f"`{command.format('{this_skill_dir}')}` fails: no."


def test_a_failed_command_in_a_trace_becomes_a_gotcha(library):
    failed = {"command": "tide --port Dover", "stderr": "usage\nunknown option --port\n", "timed_out": False}
    worked = {"command": "tide Dover", "stderr": "", "timed_out": False}
    steps = [
        ShellStep(skill="tides", ok=False, exit_code=2, stdout="", **failed),
        ShellStep(skill="tides", exit_code=0, stdout="", **worked),
    ]
    apply_edits(plan_edits(Catalog("skills"), feedback_from_trace(Catalog("skills"), Trace("Tide?", steps=steps))))
    gotcha = "- `tide --port Dover` fails: unknown option --port. Next, `tide Dover` worked.\n"
    assert (library / "tides/SKILL.md").read_text().endswith(f"tides.\n\n## Gotchas\n\n{gotcha}")
    with pytest.raises(UsageError, match="shows no miss"):
        feedback_from_trace(Catalog("skills"), Trace("Tide?"))


def test_a_gotcha_joins_the_real_section_in_its_own_style():
    text = "---\nname: a\n---\n```\n## Gotchas\n```\n## Gotchas\n1. One\n   wrapped\n\n## Next\nMore"
    assert with_gotcha(text, "Two") == text.replace("wrapped\n", "wrapped\n2. Two\n") + "\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "cases:\n  - request: 'a: b'\n"),
        ("# none yet\ncases: []\n", "# none yet\ncases:\n  - request: 'a: b'\n"),
        ("- one  # kept", "- one  # kept\n- request: 'a: b'\n"),
        ("cases:\n\n# why\nversion: 1\n", "cases:\n  - request: 'a: b'\n\n# why\nversion: 1\n"),
        ("tags:\n- x\ncases:\n  - one\n", "tags:\n- x\ncases:\n  - one\n  - request: 'a: b'\n"),
        ("- request: 'a: b'\n", "- request: 'a: b'\n"),
        ("cases:\n    - one\nversion: 1\n", "cases:\n    - one\n    - request: 'a: b'\nversion: 1\n"),
    ],
)
def test_a_case_is_added_in_the_files_own_layout(before, after):
    assert with_case(before, {"request": "a: b"}) == after


def test_a_layout_that_cannot_take_a_case_is_refused():
    with pytest.raises(UsageError, match="list with dashes"):
        with_case("cases: [one, two]\n", {"request": "three"})


@pytest.mark.parametrize(
    "written", ["It is so.", '"It is so."', "'It is so.'  # why", ">-\n  It is\n  so.", "It is\n  so."]
)
def test_a_description_is_extended_however_it_is_quoted(written):
    text = f"---\ndescription: {written}\nname: a.\n---\nBody so.\n"
    edited = with_longer_description(text, "SKILL.md", " More.")
    assert frontmatter.parse(edited).fields["description"] == "It is so. More."
    assert edited.replace(" More.", "") == text
    manifest = json.dumps({"description": "当", "parameters": {}}, indent=4)
    assert with_longer_description(manifest, "manifest.json", "。") == manifest.replace("5f53", "5f53\\u3002")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_edit_keeps_the_encoding_and_the_line_ends(project, encoding):
    (path := project / "cases.yaml").write_bytes("- Café près d'ici\r\n".encode(encoding))
    apply_edits([plan_edit(path, lambda text: with_case(text, {"request": "明天"}))])
    assert path.read_bytes() == "- Café près d'ici\r\n- request: 明天\r\n".encode(encoding)


def test_a_file_that_changed_after_the_edit_was_shown_keeps_both_changes(library):
    edits = plan_edits(Catalog("skills"), Feedback(MISSED, expect=("chess",), gotcha="Name the colour."))
    (library / "chess/SKILL.md").write_text("mine\n")
    apply_edits(edits)
    assert (library / "chess/SKILL.md").read_text() == "mine\n\n## Gotchas\n\n- Name the colour.\n"


def test_if_one_file_can_no_longer_take_its_edit_none_is_written(library):
    edits = plan_edits(Catalog("skills"), Feedback(MISSED, expect=("chess",), gotcha="Name the colour."))
    (library / "chess/SKILL.md").write_text("---\nname: torn\n")
    with pytest.raises(UsageError, match=r"SKILL\.md: the frontmatter is never closed"):
        apply_edits(edits)
    assert MISSED not in (library / "chess/evals/cases.yaml").read_text()
