import pytest

from skillcue.errors import UsageError
from skillcue.settings import Rule, load_settings

FILE = """
skills = "library"
pinned = ["weather"]
index-tokens = 900
model = "qwen"
base_url = "http://127.0.0.1:9/v1"
tools = ["my_tools"]
encoder = "openai:text-embedding-3-small"
skill_models = ["*"]
database = "sqlite:///elsewhere.db"

[mcp_servers.files]
command = ["server"]

[[rules]]
skill = "refunds"
keywords = ["退款", "chargeback"]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_in_the_working_folder_cannot_import_code_grant_access_or_redirect_a_key(project, encoding):
    (project / "skillcue.toml").write_text(FILE, encoding=encoding, newline="\r\n")
    settings = load_settings()
    assert (settings.skills, settings.pinned, settings.index_tokens) == ((str(project / "library"),), ("weather",), 900)
    assert settings.rules == (Rule("refunds", "force", ("退款", "chargeback")),)
    trusted = ("base_url", "tools", "encoder", "skill_models", "database", "mcp_servers")
    assert not any(getattr(settings, key) for key in trusted)
    assert len(settings.ignored) == len(trusted)
    assert all(getattr(load_settings("skillcue.toml"), key) for key in trusted)


def test_the_project_wins_over_the_home_folder_and_the_environment_over_both(project, monkeypatch):
    (load_settings().home / "skillcue.toml").write_text('model = "a"\nlanguage = "fr"\ntools = ["mine"]')
    (project / "skillcue.toml").write_text('model = "b"\nlanguage = "zh"')
    monkeypatch.setenv("SKILLCUE_MODEL", "c")
    settings = load_settings()
    assert (settings.model, settings.language, settings.tools) == ("c", "zh", ("mine",))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("pined = []", "Did you mean `pinned`"),
        ("index_tokens = 'many'", "`index_tokens` is wrong"),
        ("model = ", "line 1"),
        ("[[rules]]\nskill = 'a'\npattern = '('", "no regular expression"),
        ("[[rules]]\nskill = 'a'", "needs keywords or a pattern"),
        ("home = '/elsewhere'", "not a setting"),
    ],
)
def test_a_wrong_setting_names_the_file_and_the_cause(project, text, words):
    (project / "skillcue.toml").write_text(text + "\n")
    with pytest.raises(UsageError, match=f"skillcue.toml: .*{words}"):
        load_settings()
