import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings, strategies as st

from skillcue import Catalog
from skillcue.catalog import Check, read_cases
from skillcue.catalog.cases.reader import read_case_file

FORMAT_1 = """\
version: 1
cases:
  - Will it rain?
  - request: And tomorrow?
    name: follow-up
    history: [Will it rain?]
    forbid: tides
    acceptable: tides-old
    arguments: {city: Oslo, release: 1.10}
    reads: references/codes.md
    files: trip.csv
    answer: {contains: [Oslo, no], never_matches: '\\bTODO\\b'}
    makes: {a.md: {lacks: sorry}, b.png: }
    rubric: Gives the unit
  - {request: When is high tide, expect: tides}
  - {request: Hottest year ever, forbid: weather}
  - {request: Tell a joke, none: true}
"""
seeded = settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))


@pytest.fixture
def read(write_skill):
    def read(name, text):
        write_skill("tides")
        write_skill("tides-old")
        write_skill("weather", files={name: text if isinstance(text, str) else json.dumps(text, indent=1)})
        return read_cases(Catalog("skills"))

    return read


def gist(cases):
    return [(case.request, case.expect, case.forbid, case.none) for case in cases]


def test_our_first_format_is_read_in_full(read, project):
    cases, findings = read("evals/cases.yaml", FORMAT_1)
    assert findings == []
    assert gist(cases) == [
        ("Will it rain?", ("weather",), (), False),
        ("And tomorrow?", ("weather",), ("tides",), False),
        ("When is high tide", ("tides",), (), False),
        ("Hottest year ever", (), ("weather",), False),
        ("Tell a joke", (), (), True),
    ]
    full = cases[1]
    assert [case.line for case in cases] == [3, 4, 15, 16, 17]
    assert (full.history, full.acceptable, full.rubric) == (("Will it rain?",), ("tides-old",), ("Gives the unit",))
    assert full.arguments == {"city": "Oslo", "release": "1.10"}
    assert (full.reads, full.files) == (("references/codes.md",), (str(project / "skills/weather/evals/trip.csv"),))
    assert full.checks == (
        Check("contains", "Oslo"),
        Check("contains", "no"),
        Check("never_matches", r"\bTODO\b"),
        Check("lacks", "sorry", "a.md"),
        Check("exists", file="b.png"),
    )


YES, NO = ("Rain?", ("weather",), (), False), ("Tide?", (), ("weather",), False)


@pytest.mark.parametrize(
    ("name", "content", "wanted"),
    [
        ("evals/evals.json", {"skill_name": "weather", "evals": [{"prompt": "Rain?"}]}, [YES]),
        ("evals/evals.json", {"cases": [{"task": "Rain?"}, {"question": "Tide?", "expected_skill": None}]}, [YES, NO]),
        ("evals/evals.json", {"id": 1, "question": "Rain?", "expected_skill": "weather"}, [YES]),
        ("evals/evals.json", [{"query": "Tide?", "expected_skill": "tides"}], [("Tide?", ("tides",), (), False)]),
        ("evals/evals.json", [{"query": "Tide?", "expected_skill": "weather", "should_trigger": False}], [NO]),
        (
            "evals/any.json",
            [{"query": "Rain?", "should_trigger": True}, {"query": "Tide?", "should_trigger": False}],
            [YES, NO],
        ),
        ("evals/any.jsonl", '{"query": "Rain?"}\n\n{"query": "Tide?", "should_trigger": "no"}\n', [YES, NO]),
        (
            "trigger_tests.yaml",
            "skill: weather\nshould_trigger_prompts:\n- prompt: Rain?\nshould_not_trigger_prompts:\n- prompt: Tide?\n",
            [YES, NO],
        ),
        (".reach/queries.json", {"queries": [{"text": "Rain?", "expected_skill": "weather"}]}, [YES]),
    ],
)
def test_other_tools_files_work_unchanged(read, name, content, wanted):
    cases, findings = read(name, content)
    assert (gist(cases), findings) == (wanted, [])


def test_other_tools_assertions_become_checks_and_a_rubric(read):
    assertions = ["Is kind", {"text": "Is brief"}, {"text": "x", "type": "contains_pattern", "pattern": "a|b"}]
    (case,), _ = read("evals/evals.json", [{"prompt": "Rain?", "assertions": assertions, "ground_truth": "It rains"}])
    assert case.checks == (Check("matches", "a|b"),)
    assert case.rubric == ("Is kind", "Is brief", "The outcome agrees with this: It rains")


def test_a_library_file_names_its_skills_and_null_there_means_none(write_skill, project):
    write_skill("tides")
    (project / ".reach").mkdir()
    queries = [{"text": "Tide?", "expected_skill": "tides"}, {"text": "Joke", "expected_skill": None}, {"query": "Eh"}]
    (project / ".reach/queries.json").write_text(json.dumps({"queries": queries}))
    cases, (finding,) = read_cases(Catalog("skills"))
    assert gist(cases) == [("Tide?", ("tides",), (), False), ("Joke", (), (), True)]
    assert "does not say which skill" in finding.message


@pytest.mark.parametrize(
    ("text", "request_read"),
    [
        ("- request: Fix issue #12 today\n", "Fix issue #12 today"),
        ("- request: Rain today  # from a user\n", "Rain today"),
        ("- request: Translate this: hello\n", "Translate this: hello"),
        ("- Translate this: hello\n", "Translate this: hello"),
        ("cases:\n\t- request: no\n", "no"),
        ("- request：明天下雨吗\n  expect：weather\n", "明天下雨吗"),
        ("- Request: Rain?\n", "Rain?"),
        ("```yaml\n- request:\xa0Any\xa0rain?\n```\n", "Any rain?"),
    ],
)
def test_yaml_is_read_as_it_was_meant(read, text, request_read):
    cases, findings = read("evals/cases.yaml", text)
    assert ([case.request for case in cases], findings) == ([request_read], [])


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ("request: x\n  expect: tids", "Did you mean `tides`"),
        ("request: x\n  expects: tides", "Did you mean `expect`"),
        ("request: x\n  expect:", "`expect` is empty"),
        ("request: x\n  none: perhaps", "true or false"),
        ("request: x\n  answer: {matches: '('}", "no regular expression"),
        ("request: x\n  expect: tides\n  forbid: tides", "both expected and forbidden"),
        ("expect: tides", "no request"),
        ("request: x\n  answer:\n    contains:", "would check nothing"),
    ],
)
def test_a_bad_case_is_an_error_at_its_line_and_harms_no_other(read, bad, said):
    cases, (finding,) = read("evals/cases.yaml", f"- request: Rain?\n- {bad}\n")
    assert gist(cases) == [YES]
    assert (finding.severity, finding.line) == ("error", 2) and said in finding.message


@pytest.mark.parametrize(
    ("name", "text", "severity", "code"),
    [
        ("evals/evals.json", '[{"prompt": "a"}\n{"prompt": "b"}]', "error", "invalid-json"),
        ("evals/cases.yaml", "- request: a\n  request: b\n", "error", "duplicate-key"),
        ("evals/cases.yaml", "version: 2\ncases:\n- request: a\n", "error", "newer-format"),
        ("evals/cases.yaml", "[" * 100_000, "error", "too-deep"),
        ("evals/cases.yaml", "- &a [*a]", "error", "too-deep"),
        ("evals/input.json", '{"rows": [1, 2]}', "note", "not-cases"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_gives_no_cases_says_why(read, name, text, severity, code):
    cases, (finding,) = read(name, text)
    assert (cases, finding.severity, finding.code) == ([], severity, code)


def test_cases_are_cached_and_a_change_is_never_missed(read, write_skill, project):
    for number in range(20):
        write_skill(f"z{number}", files={"evals/cases.yaml": "- request: Sleet?\n  expect: sleet\n"})
    first = read("evals/cases.yaml", FORMAT_1)
    assert len(first[1]) == 20 and list((project.parent / "skillcue-home/cache/cases").iterdir())
    assert read_cases(Catalog("skills")) == first
    assert read("evals/cases.yaml", "- Snow?")[0][0].request == "Snow?"
    write_skill("sleet")
    assert read_cases(Catalog("skills"))[1] == []


KEYS = ["request", "prompt", "expect", "forbid", "none", "history", "arguments", "answer", "makes", "files", "cases"]
KEYS += ["evals", "assertions", "expected_skill", "should_trigger", "should_trigger_prompts", "version", "contains"]
scalars = st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.just("weather")
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner)
)


@seeded
@given(value=values, suffix=st.sampled_from([".json", ".yaml"]))
def test_any_value_gives_cases_or_findings(write_skill, value, suffix):
    text = json.dumps(value) if suffix == ".json" else yaml.safe_dump(value)
    path = write_skill("weather", files={f"evals/cases{suffix}": text}) / f"evals/cases{suffix}"
    catalog = Catalog("skills")
    cases, findings = read_case_file(str(path), catalog, catalog.get("weather"))
    assert all(case.request and (case.expect or case.forbid or case.none) for case in cases)
    assert all(finding.message and finding.line >= 1 for finding in findings)


@seeded
@given(
    requests=st.lists(st.text(st.characters(exclude_categories=["C", "Zl", "Zp"]), min_size=1), min_size=1, max_size=4)
)
def test_requests_come_back_as_they_were_written(write_skill, requests):
    requests = [f"Ask {request}".strip() for request in requests]
    text = yaml.safe_dump({"cases": [{"request": request} for request in requests]}, allow_unicode=True)
    path = write_skill("weather", files={"evals/cases.yaml": "\ufeff" + text}) / "evals/cases.yaml"
    catalog = Catalog("skills")
    assert [case.request for case in read_case_file(str(path), catalog, catalog.get("weather"))[0]] == requests
