"""The settings, cases, grants, first-use settings and pool that the release stored open whole."""

import shutil

from skillcue import Catalog
from skillcue.catalog import read_cases
from skillcue.settings import McpServer, Rule, load_settings


def test_settings_are_read_from_the_home_folder_and_the_project(root):
    settings = load_settings()
    expected = {
        "skill_models": ("small-*",),
        "sandbox_memory_mb": 2048,
        "max_steps": 20,
        "cases": (str(root / "harbour/more-cases.yaml"),),
        "pinned": ("tides",),
        "disabled": ("retired",),
        "language": "en",
        "index_tokens": 1500,
        "load_tokens": 4000,
        "page_tokens": 3000,
        "encoder": "words",
        "load_ahead": False,
        "system_prompt": "You work for the harbour office.",
        "max_tokens": 500_000,
        "context_tokens": 50_000,
        "lint_ignore": ("no-cases",),
        "workspace_days": 365,
        "priorities": {"tides": 0.1},
        "rules": (Rule(skill="tides", keywords=("almanac", "潮汐"), name="almanac"),),
        "ignored": (),
    }
    assert {key: getattr(settings, key) for key in expected} == expected


def test_trusted_settings_are_read(root):
    settings = load_settings("trusted.toml")
    charts = McpServer(command=("charts-server", "--quiet"), env={"REGION": "north"}, timeout=5, needs_approval=True)
    expected = {
        "skills": (str(root / "harbour/skills"),),
        "tools": ("harbour_tools",),
        "model": "small-1",
        "base_url": "http://127.0.0.1:8000/v1",
        "encoder": "openai:embedder",
        "encoder_url": "http://127.0.0.1:8001/v1",
        "sandbox": "nono",
        "database": "postgresql://skillcue@127.0.0.1/skillcue",
        "mcp_servers": {"charts": charts},
    }
    assert {key: getattr(settings, key) for key in expected} == expected


def test_written_and_learnt_cases_are_read(root):
    found, findings = read_cases(Catalog())
    cases = {case.request: case for case in found}
    assert not findings
    assert {request: (case.expect, case.none) for request, case in cases.items()} == {
        "When is the sea high at Brest?": (("tides",), False),
        "And when is the sea low?": (("tides",), False),
        "Is the sea high enough to leave?": (("tides",), False),
        "Tell me a joke.": ((), True),
    }
    case = cases["And when is the sea low?"]
    assert (case.name, case.history, case.rubric) == ("follow-up", ("When is the sea high?",), ("It gives a time.",))
    assert (case.forbid, case.acceptable, case.reads) == (("digest",), ("count_words",), ("references/ports.md",))
    assert case.files == (str(root / "harbour/skills/tides/evals/boats.csv"),)
    checks = {(check.kind, check.value, check.file) for check in case.checks}
    assert checks == {("contains", "12", ""), ("lacks", "unknown", ""), ("exists", "", "table.txt")}


def test_grants_are_whole(run):
    tides, knots = (run("allow", id, "--show")["granted"] for id in ("tides", "knots"))
    assert (tides["hosts"], tides["env"]) == (["tides.example.com", "*.example.org:443"], ["TIDES_API_KEY"])
    assert (knots["env"], knots["install"]) == (["ROPE"], ["sympy"])


def test_a_command_gets_its_granted_variable_and_its_first_use_settings(run):
    assert run("exec", "tides", "--", "sh", "scripts/tide.sh")["stdout"] == "port=Brest units=metres token=12 key=17\n"


def test_a_served_user_keeps_their_own_first_use_settings(run):
    shown = run("configure", "tides", "--show", "--user", "ana")["settings"]
    values = {setting["name"]: (setting["set"], setting["value"]) for setting in shown}
    assert values == {"port": (True, "Cork"), "units": (True, "feet"), "token": (True, None)}


def test_pooled_skills_load_where_they_were_enabled(run, root, monkeypatch):
    assert {entry.id for entry in Catalog()} == {"tides", "digest", "count_words", "dim_lights", "knots", "installer"}
    assert "Tie a bowline." in run("load", "knots")["text"]
    assert "Run scripts/install.sh." in run("load", "installer")["text"]
    monkeypatch.chdir(root / "office")
    assert [entry.id for entry in Catalog()] == ["memo"]


def test_the_pool_still_holds_its_skills_and_its_accepted_findings(run, root, monkeypatch):
    monkeypatch.chdir(root / "office")
    run("enable", "spare", "installer", "flags", "--yes")
    assert {entry.id for entry in Catalog()} == {"memo", "spare", "installer", "flags"}


def test_sync_changes_nothing_in_the_lock_file_and_keeps_up_the_links(run, root):
    lock, link = root / "harbour/skillcue.lock", root / "harbour/linked/knots"
    before = lock.read_text()
    link.unlink()
    run("sync")
    assert lock.read_text() == before
    assert "Tie a bowline." in (link / "SKILL.md").read_text()


def test_a_clone_installs_what_the_lock_file_pins(run, root, monkeypatch):
    monkeypatch.chdir(shutil.copytree(root / "harbour", root / "clone", ignore=shutil.ignore_patterns("linked")))
    assert Catalog().find("knots") is None
    run("sync", "--yes")
    assert {entry.id for entry in Catalog()} & {"knots", "installer", "flags"} == {"knots", "installer"}
