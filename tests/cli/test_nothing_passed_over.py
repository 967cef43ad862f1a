"""A setting or an option that has no effect is named by the command that it was given to."""

import pytest

from skillcue import Catalog
from skillcue.cli.main import main
from skillcue.settings import load_settings


@pytest.fixture
def said(write_skill, project, capsys):
    """Run a command with these settings, and return all that it printed."""
    write_skill("tides", "Load when asked about tides.", files={"evals/cases.yaml": "- When are the tides?"})
    write_skill("wrap-up", extra="disable-model-invocation: true")

    def said(settings, *words):
        (project / "skillcue.toml").write_text(f'encoder = "words"\n{settings}\n', encoding="utf-8")
        main(words)
        return "".join(capsys.readouterr())

    return said


@pytest.mark.parametrize("command", ["list", "route tides", "load tides", "eval", "budget", "why tides tides", "lint"])
def test_a_misspelt_disabled_skill_is_named_once_by_each_command(said, command):
    printed = said('disabled = ["tids"]', *command.split())
    assert printed.count("`tids`") == 1 and "Did you mean `tides`" in printed and "skillcue.toml" in printed


@pytest.mark.parametrize("command", ["list", "route tides"])
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('pinned = ["tids"]', "`tids`"),
        ('pinned = ["wrap-up"]', "manual"),
        ('pinned = ["tides"]\ndisabled = ["tides"]', "it is disabled"),
        ("priorities = {tids = 2}", "`tids`"),
        ('[[rules]]\nskill = "tids"\nkeywords = ["sea"]', "`tids`"),
        ('[[rules]]\nskill = "tides"\nkeywords = [" "]', "needs keywords"),
        ('language = "chinese"', "`chinese`"),
        ('cases = ["more.yml"]', "more.yml"),
        ("index_tokens = 900\nindex-tokens = 800", "twice"),
    ],
)
def test_a_setting_that_does_nothing_is_named(said, settings, words, command):
    assert words in said(settings, *command.split())


def test_sound_settings_draw_no_remark(said, write_skill):
    write_skill("moon")
    settings = 'disabled = ["Moon"]\npinned = ["TIDES"]\nlanguage = "zh_CN"\npriorities = {moon = 1}'
    assert "warning" not in said(settings, "list")
    catalog = Catalog()
    assert "moon" not in catalog and catalog.get("tides").pinned


def test_a_name_in_the_home_folders_file_may_belong_to_another_project(said):
    (load_settings().home / "skillcue.toml").write_text('disabled = ["payroll", "tids"]')
    printed = said("", "route", "tides")
    assert "`tids`" in printed and "payroll" not in printed
    assert "payroll" in said("", "list", "--all")


def test_a_language_that_no_translation_has_is_named(said, write_skill):
    write_skill("moon-en", name="moon")
    write_skill("moon-zh", body="月亮", name="moon")
    assert "`fr`" in said("", "load", "moon", "--language", "fr")
    assert "月亮" in said("", "load", "moon", "--language", "cn")


def test_a_flag_that_could_not_be_read_is_named_when_routing(said, write_skill):
    write_skill("moon", extra="disable-model-invocation: ture")
    assert "skills/moon/SKILL.md:4: `disable-model-invocation` is `ture`" in said("", "route", "moon")


@pytest.mark.parametrize("name", [".skillcue.toml", "skillcue.yaml", "skillcue.toml.txt", "skilcue.toml"])
def test_a_settings_file_under_a_near_name_is_named(said, project, name):
    (project / name).write_text("")
    assert f"{name} is not read" in said("", "list")


def test_settings_in_a_place_that_is_not_read_are_named(project, monkeypatch, caplog):
    (project / "skillcue.toml").write_text("")
    (project / "web").mkdir()
    (project / "web/pyproject.toml").write_text("[tool.skillcue]\nindex_tokens = 900\n")
    (project / "web/skillcue.lock").write_text("{}")
    monkeypatch.chdir(project / "web")
    monkeypatch.setenv("SKILLCUE_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setenv("SKILLCUE_MODLE", "small")
    assert len(Catalog().settings.ignored) == 4
    for words in ("project/skillcue.toml", "pyproject.toml", "`base_url`", "SKILLCUE_MODEL"):
        assert words in caplog.text


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("eval --repeats 3 --max-cost 1", "--repeats and --max-cost have no effect"),
        ("eval --no-guided", "--guided has no effect"),
        ("diff skills --timeout 5", "--timeout has no effect"),
        ("eval --match a --match tides", "--match was given more than once"),
        ("diff --describe tides One --describe TIDES Two", "twice"),
        ("scan --tools mine", "--tools has no effect"),
        ("scan skills --skills skills", "--skills has no effect"),
        ("add skills --skills skills", "--skills has no effect"),
        ("run /tides --max-steps 3", "--max-steps has no effect"),
        ("why tides sea --guided", "--guided has no effect"),
        ("allow tides --show --host example.org", "--host has no effect"),
        ("conversations delete --older-than 9 --limit 2", "--limit has no effect"),
        ("learn --unused --none", "--none has no effect"),
        ("learn sea --expect tides --skill tides", "--skill has no effect"),
        ("lint --rules --fix", "--fix has no effect"),
        ("enable --yes", "--yes has no effect"),
    ],
)
def test_an_option_that_does_nothing_is_named(said, command, words):
    assert said("", *command.split()).count(words) == 1
