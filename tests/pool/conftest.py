import subprocess

import pytest


class Library:
    """A git repository of skills, outside the project."""

    def __init__(self, folder):
        self.folder, self.url = folder, folder.as_uri()
        folder.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *words):
        author = ("-c", "user.name=a", "-c", "user.email=a@a.invalid")
        return subprocess.check_output(["git", "-C", self.folder, *author, *words], text=True).strip()

    def write(self, folder, description="", body="Do it.", *, name="", extra="", files=None):
        name = name or folder
        text = f"---\nname: {name}\ndescription: {description or f'Load when {name} is wanted.'}\n{extra}---\n{body}\n"
        for relative, content in {"SKILL.md": text, **(files or {})}.items():
            path = self.folder / "skills" / folder / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content, encoding="utf-8")
        return self.folder / "skills" / folder

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "acme" / "library")


@pytest.fixture
def other_machine(tmp_path, monkeypatch):
    """Switch to an empty home folder, keeping the project as a clone would."""

    def switch():
        home = tmp_path / "other-home"
        (home / "cache").mkdir(parents=True)
        (home / "cache" / "models").symlink_to(tmp_path / "skillcue-home" / "cache" / "models")
        monkeypatch.setenv("SKILLCUE_HOME", str(home))
        return home

    return switch
