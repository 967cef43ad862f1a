"""Files in a skill that are its owner's alone, leftovers of a killed command, and files that are not text."""

import random

import pytest

from skillcue import Catalog
from skillcue.catalog.contents import content_hash, is_env_file, shown_files
from skillcue.support.files import temporary_beside

PRIVATE = [".env", ".env.local", ".envrc", ".ENV.Production.local", ".env-prod", ".env~", "scripts/.envrc.local"]
PRIVATE += [".envs/production", "secrets.env", "prod.env", ".env.example.local"]
LOGINS = [".netrc", "_netrc", "app/.npmrc", ".dev.vars", ".dev.vars.staging", ".pypirc", ".pgpass", ".git-credentials"]
LOGINS += [".aws/credentials", ".docker/config.json", "keys/id_ed25519", ".netrc.bak"]
PRIVATE += LOGINS
SHOWN = [".env.example", ".env.local.sample", ".envrc.template", ".environment.md", "compose.env", "env.md"]
SHOWN += [".npmrc.example", ".dev.vars.example", "netrc.md", "keys/id_ed25519.pub", ".docker/Dockerfile"]


def test_files_of_variables_are_private_and_their_templates_are_not(write_skill):
    folder = write_skill("a", files=dict.fromkeys([*PRIVATE, *SHOWN], "KEY=1"))
    (folder / "settings").symlink_to(".env.local")
    assert sorted(shown_files(folder)) == sorted([*SHOWN, "SKILL.md"])


def test_no_command_shows_a_private_file(write_skill, cli):
    write_skill("a", files=dict.fromkeys(PRIVATE, "harbour key hunter2") | {".env.example": "harbour key here"})
    loaded = cli("load", "a").stdout
    assert ".env.example" in loaded and ".env.local" not in loaded and ".envrc" not in loaded
    hits = cli("search", "harbour key", "--within", "a", "--json").json["hits"]
    assert "hunter2" not in str(hits)


def test_a_private_file_counts_in_the_hash_as_it_did_in_the_first_release(write_skill):
    folder = write_skill("a", files={".env.local": "KEY=1", ".envrc": "export KEY=1"})
    assert content_hash(folder) == "sha256:ea7065011309b6cbd366ad49f98ef422e72a79b06c99004fb92c077dc6643902"


@pytest.mark.parametrize("name", LOGINS)
def test_a_file_of_logins_still_counts_in_hashes(write_skill, name):
    assert content_hash(write_skill("a")) != content_hash(write_skill("a", files={name: "KEY=1"}))
    assert not is_env_file(name)  # The pool would leave it out, and so no longer match its locks.


def test_leftovers_of_a_killed_command_are_no_skill_and_no_file(write_skill, project):
    folder = write_skill("a")
    before = content_hash(folder)
    leftover = temporary_beside(folder / "SKILL.md")
    leftover.write_text("half")
    write_skill(temporary_beside(folder).name, name="draft", files={"evals/cases.yaml": "- Half"})
    catalog = Catalog("skills")
    assert ([skill.id for skill in catalog], catalog.diagnostics, catalog.case_files) == (["a"], (), ())
    assert content_hash(folder) == before
    (folder / "run.py").symlink_to(leftover.name)  # What is not hashed must not be reachable.
    assert list(shown_files(folder)) == ["SKILL.md"]


TEXT = "---\nname: a\ndescription: Load when 需要 tides.\n---\n" + "Read the table aloud.\n" * 20


def test_arbitrary_bytes_with_nuls_are_refused(project):
    chance = random.Random(1)
    files = [bytes(range(256)) * 4, TEXT.encode() + b"\0" * 9, (TEXT + "\0\0").encode("utf-16")]
    files += [start + chance.randbytes(size) + b"\0\1" for start in (b"", b"\xff\xfe") for size in range(8, 80, 2)]
    files += [bytes(byte for _ in range(300) for byte in (chance.randrange(256), 0))]
    for number, data in enumerate(files):
        (project / f"skills/s{number}").mkdir(parents=True)
        (project / f"skills/s{number}/SKILL.md").write_bytes(data)
    catalog = Catalog("skills")
    assert catalog.skills == ()
    assert [finding.code for finding in catalog.diagnostics] == ["unreadable-file"] * len(files)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_unicode_is_still_read(write_skill, encoding):
    (write_skill("a") / "SKILL.md").write_bytes(TEXT.encode(encoding))
    assert Catalog("skills").get("a").description == "Load when 需要 tides."
