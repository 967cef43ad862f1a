"""Which folders are skills, and which skill a name means."""

import shutil
from dataclasses import replace

import pytest

from skillcue import Catalog
from skillcue.catalog import UnknownSkillError, limits
from skillcue.catalog.translations import for_request
from skillcue.errors import UsageError
from skillcue.settings import load_settings


def ids(catalog):
    return [skill.id for skill in catalog]


def codes(catalog):
    return [finding.code for finding in catalog.diagnostics]


def test_skills_are_found_at_any_depth_but_not_among_tools_files(write_skill, project):
    for folder in ("a/b/c/deep", ".hidden/shy", "node_modules/x", ".git/y", "env/lib/z"):
        write_skill(folder)
    (project / "skills/env/pyvenv.cfg").touch()
    (project / "skills/a/manifest.json").write_text('{"name": "A web app"}')
    catalog = Catalog("skills")
    assert (ids(catalog), codes(catalog)) == (["deep", "shy"], [])


def test_links_are_followed_once_and_a_dead_one_is_reported(write_skill, project, tmp_path):
    write_skill("real")
    shutil.move(write_skill("far"), tmp_path / "far")
    for name, target in {"far": tmp_path / "far", "again": "real", "loop": ".", "dead": "nowhere"}.items():
        (project / "skills" / name).symlink_to(target)
    catalog = Catalog("skills")
    assert ids(catalog) == ["far", "real"]
    assert catalog.get("real").folder.name == "real"
    assert sorted(codes(catalog)) == ["broken-link", "copy", "copy"]


def test_copies_count_once_and_different_skills_of_one_name_get_paths_as_ids(write_skill):
    write_skill("one/notes", files={"a.md": "same"})
    write_skill("two/notes", files={"a.md": "same"})
    catalog = Catalog("skills")
    assert (ids(catalog), codes(catalog)) == (["notes"], ["copy"])
    write_skill("two/notes", files={"a.md": "other"})
    catalog = Catalog("skills")
    assert (ids(catalog), codes(catalog)) == (["one/notes", "two/notes"], ["name-clash"] * 2)
    with pytest.raises(UnknownSkillError, match="one/notes, two/notes"):
        catalog.get("notes")


def test_the_earlier_standard_folder_wins_and_the_shadowed_skill_is_reported(write_skill, project, tmp_path):
    shutil.move(write_skill("notes", "The user's.").parent, tmp_path / "user/.claude/skills")
    write_skill("notes", "The project's.")
    catalog = Catalog()
    assert [skill.description for skill in catalog] == ["The project's."]
    assert [(left.reason, left.skill.description) for left in catalog.left_out] == [("shadowed", "The user's.")]
    assert codes(catalog) == ["shadowed"]


def test_the_built_in_skills_serve_only_where_there_are_no_others(write_skill):
    catalog = Catalog()
    assert catalog.only_builtin
    assert catalog.get("weather").builtin
    assert "get_current_weather" not in catalog
    write_skill("mine")
    assert ids(Catalog()) == ["mine"]


def test_a_sub_skill_is_reached_through_its_parent_only(write_skill):
    write_skill("tax")
    write_skill("tax/parts/vat", body="Add a fifth.")
    write_skill("tax/evals/fixture")
    catalog = Catalog("skills")
    assert ids(catalog) == ["tax"]
    assert [skill.id for skill in catalog.sub_skills(catalog.get("tax"))] == ["tax/vat"]
    assert catalog.get("tax/vat").read_body() == catalog.get("tax/parts/vat").read_body() == "Add a fifth."
    assert catalog.find("vat") is catalog.find("tax/evals/fixture") is None


def test_translations_are_one_skill_that_follows_the_request_or_the_setting(write_skill):
    texts = {"en": "When the tide is asked for", "zh-CN": "用户问潮汐时", "fr": "Quand on demande la marée"}
    for tag, description in texts.items():
        write_skill(f"tide-{tag}", description, name="tide")
    (skill,) = Catalog("skills")
    assert skill.description == texts["en"]
    requests = {"Is the tide in?": "en", "Dover 几点涨潮": "zh-CN", "Quand est la marée haute ?": "fr", "Прилив": "en"}
    for request, tag in requests.items():
        assert for_request(skill, request).description == texts[tag]
    assert Catalog("skills", settings=replace(load_settings(), language="zh")).get("tide").description == texts["zh-CN"]


def test_a_suffix_that_is_no_language_makes_no_translation(write_skill):
    write_skill("format-py", "Python.", name="format")
    write_skill("format-js", "JavaScript.", name="format")
    assert len(Catalog("skills")) == 2


def test_asking_for_a_skill_that_is_not_there_says_why(write_skill, project):
    write_skill("weather")
    write_skill("off")
    (write_skill("torn") / "SKILL.md").write_text("---\n")
    catalog = Catalog("skills", settings=replace(load_settings(), disabled=("off",)))
    for name, words in {"wether": "Did you mean `weather`", "off": "disabled", "torn": "never closed"}.items():
        with pytest.raises(UnknownSkillError, match=words):
            catalog.get(name)
    with pytest.raises(UsageError, match="not a folder"):
        Catalog("skils")


def test_a_root_with_too_many_folders_is_refused(write_skill, monkeypatch):
    for number in range(5):
        write_skill(f"s{number}")
    monkeypatch.setattr(limits, "FOLDERS", 3)
    with pytest.raises(UsageError, match="more than 3 folders"):
        Catalog("skills")
