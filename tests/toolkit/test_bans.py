"""A rule's ban covers the files of a skill that an earlier turn loaded, for as long as the ban lasts."""

import json

import pytest

from skillcue import Catalog, Toolkit
from skillcue.errors import UnavailableError
from skillcue.sandbox.process import choose_backend


@pytest.fixture
def toolkit(write_skill, project):
    write_skill("book", files={"a.md": "PAGE"})
    write_skill("notes/annex", files={"b.md": "ANNEX"})
    write_skill("notes", files={"c.md": "DRAFT"})
    rule = '[[rules]]\nskill = "notes"\naction = "forbid"\nkeywords = ["embargo"]\n'
    (project / "skillcue.toml").write_text(rule)
    toolkit = Toolkit(Catalog("skills"), load_ahead=False)
    toolkit.begin_turn("Hello")
    toolkit.load("book")
    toolkit.load("notes/annex")
    toolkit.load("notes")
    yield toolkit
    toolkit.close()


def test_a_banned_skill_cannot_be_read_or_named(toolkit):
    folder = toolkit.sandbox.add_skills([toolkit.catalog.get("notes")])["notes"]
    toolkit.begin_turn("It is under embargo")
    for each in (toolkit, Toolkit(toolkit.catalog, state=toolkit.state())):
        results = [
            each.call("read_file", {"path": path}) for path in ("notes/c.md", f"{folder}/c.md", "notes/annex/b.md")
        ]
        results.append(each.call("execute_shell_command", {"command": "true", "skill": "notes"}))
        results.append(each.call("execute_shell_command", {"command": f"cat {folder}/c.md"}))
        assert [json.loads(result)["error_type"] for result in results] == ["forbidden"] * 5
        for path in ("c.md", "b.md"):
            assert json.loads(each.call("read_file", {"path": path}))["error_type"] == "not_readable"
        assert each.call("read_file", {"path": "a.md"}) == "PAGE"


def test_commands_lose_a_banned_skills_files_until_the_ban_ends(toolkit):
    try:
        choose_backend(toolkit.catalog.settings)
    except UnavailableError as error:
        pytest.skip(str(error))

    def seen():
        command = 'cd "$SKILL_DIR"; basename "$PWD"; cat ../book/a.md ../notes/annex/b.md ../notes/c.md'
        return json.loads(toolkit.call("execute_shell_command", {"command": command}))["stdout"]

    assert seen() == "notes\nPAGEANNEXDRAFT"
    toolkit.begin_turn("It is under embargo")
    assert seen() == "book\nPAGE"
    toolkit.begin_turn("/notes Write up the meeting about the new harbour wall")
    assert seen() == "notes\nPAGEANNEXDRAFT"
