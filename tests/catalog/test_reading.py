"""A SKILL.md as people really write and save it."""

import json
import os

import pytest
import yaml
from hypothesis import given, settings, strategies as st

from skillcue import Catalog
from skillcue.catalog import frontmatter
from skillcue.catalog.finding import UnreadableFileError

TEXT = "Load when a naïve résumé needs a second pair of eyes."
CHINESE = "当用户想把会议录音整理成纪要、列出待办事项或者确认谁负责哪件事时使用。"
CLEAN = f"---\nname: proof\ndescription: {TEXT}\n---\n\nRead it aloud.\n"


@pytest.fixture
def read(project, write_skill):
    """Read one file beside a sound skill, and return its skill or None, with the codes of its diagnostics."""
    write_skill("sound")
    (project / "skills/proof").mkdir()

    def read(content):
        (project / "skills/proof/SKILL.md").write_bytes(content if isinstance(content, bytes) else content.encode())
        catalog = Catalog("skills")
        assert "sound" in catalog
        return next((skill for skill in catalog if skill.id != "sound"), None), list(catalog.diagnostics)

    return read


SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "licence comment first": f"<!--\nMIT\n-->\n\n{CLEAN}",
    "title first": f"# Proof\n\n{CLEAN}",
    "pasted in a fence": f"```markdown\n{CLEAN}```\n",
    "trailing spaces": CLEAN.replace("\n", "  \n"),
    "long rules": CLEAN.replace("---", "-----"),
    "dashes made typographic": CLEAN.replace("---", "—"),
    "closed with dots": CLEAN.replace("---\n\n", "...\n\n"),
    "indented": "".join(f"  {line}\n" for line in CLEAN.splitlines()),
    "no space after the colon": CLEAN.replace(": ", ":"),
    "full-width colon": CLEAN.replace(": ", "："),
    "no-break space": CLEAN.replace(" ", "\u00a0"),
    "capital keys": CLEAN.replace("name", "Name").replace("description", "Description"),
    "wrapped without an indent": CLEAN.replace(" needs", "\nneeds"),
    "wrapped with a tab": CLEAN.replace(" needs", "\n\tneeds"),
    "block without an indent": CLEAN.replace("description: ", "description: |\n"),
    "unclosed quote": CLEAN.replace("description: ", 'description: "'),
    "a fault in another key": CLEAN.replace("name:", "argument-hint: [a] [b]\nmetadata:\n\tby: @me\nname:"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_it_reads_the_same_however_it_was_saved_or_typed(read, content):
    skill, _ = read(content)
    assert (skill.name, skill.description, skill.read_body().split()) == ("proof", TEXT, ["Read", "it", "aloud."])


@pytest.mark.parametrize("encoding", ["gbk", "gb18030", "utf-16"])
def test_chinese_reads_in_the_encodings_of_windows(read, encoding):
    english_body = "Read the whole draft aloud, and mark each place where you stumble.\n" * 100
    for body in ("", english_body):
        skill, diagnostics = read((CLEAN.replace(TEXT, CHINESE) + body).encode(encoding))
        assert skill.description == CHINESE
        assert [found.code for found in diagnostics] == ["encoding-guessed"] * (encoding != "utf-16")


@pytest.mark.parametrize(
    "description",
    [
        "Load when: prose is rough. Then: mend it",
        "Load when ticket #4 is named",
        "[Beta] Load when prose is rough",
        "[draft]",
        '"Proofread" and "check" are its cues',
        "`proof` is its cue",
        "*Always* load for prose",
        "@editor asks for it",
        "!important prose",
        "{what} to load",
        "Load when it ends in:",
    ],
)
def test_prose_that_yaml_would_misread_is_read_whole_and_diagnosed_on_its_line(read, description):
    skill, diagnostics = read(CLEAN.replace(TEXT, description))
    assert skill.description == description
    assert [(found.line, found.severity) for found in diagnostics] == [(3, "warning")]


def test_a_windows_path_in_double_quotes_is_kept(read):
    assert read(CLEAN.replace(TEXT, r'"Load for C:\Users\docs"'))[0].description == r"Load for C:\Users\docs"


def test_a_file_without_frontmatter_is_known_by_its_folder_and_first_paragraph(read):
    skill, diagnostics = read("# Proof\n\nFinds slips\nin prose.\n\n---\n\nMore.\n\n---\n")
    assert (skill.id, skill.description) == ("proof", "Finds slips in prose.")
    assert {found.code for found in diagnostics} == {"name-missing", "description-missing"}


LAUGHS = "a: &a [x, x, x]\n" + "".join(
    f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)
REFUSED = {
    "description-missing": "",
    "frontmatter-unclosed": CLEAN.replace("---\n\n", "\n"),
    "too-deep": CLEAN.replace("name:", f"metadata: {'{a: ' * 5000}1{'}' * 5000}\nname:"),
    "too-many-values": CLEAN.replace("name:", f"{LAUGHS}name:"),
    "unreadable-file": CLEAN + "x" * 5_000_000,
}


@pytest.mark.parametrize("code", REFUSED)
def test_a_file_past_repair_or_past_a_limit_is_refused_with_its_cause(read, code):
    skill, diagnostics = read(REFUSED[code])
    assert skill is None
    assert [(found.severity, found.code) for found in diagnostics] == [("error", code)]


def test_a_pipe_is_refused_rather_than_waited_on(project):
    (project / "skills/pipe").mkdir(parents=True)
    os.mkfifo(project / "skills/pipe/SKILL.md")
    assert "not a regular file" in Catalog("skills").diagnostics[0].message


@pytest.mark.parametrize(
    ("extra", "field", "value"),
    [
        ("depends: [a, b]", "depends", ("a", "b")),
        ("depends:\n- a\n- b", "depends", ("a", "b")),
        ("metadata:\n  depends: a, b", "depends", ("a", "b")),
        ('metadata: {"openclaw": {"requires": {"skills": ["a"]}}}', "depends", ("a",)),
        ("requires: [numpy]\ndependencies: pandas", "depends", ()),
        ("metadata:\n  qwenpaw:\n    requires:\n      bins: [git]", "needs_programs", ("git",)),
        ('metadata: \'{"requires": {"env": ["KEY"]}}\'', "needs_env", ("KEY",)),
        ("metadata:\n  hosts: a.example b.example", "hosts", ("a.example", "b.example")),
        ("disable-model-invocation: True", "manual_only", True),
        ("user-invocable: no", "user_invocable", False),
        ("when_to_use:\n  - For drafts.\n  - For letters.", "when_to_use", "For drafts. For letters."),
        ("argument-hint: [file]", "argument_hint", "[file]"),
        ("context: fork", "fork", True),
        ("model: inherit", "model", None),
        ("metadata:\n  pinned: 'true'", "pinned", True),
    ],
)
def test_coding_agents_extensions_are_honoured(read, extra, field, value):
    assert getattr(read(CLEAN.replace("name:", f"{extra}\nname:"))[0], field) == value


def test_an_openai_policy_makes_a_skill_manual(write_skill):
    write_skill("deploy", files={"agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n"})
    assert Catalog("skills").get("deploy").manual_only


prose = st.text(st.characters(categories=["L", "N", "P", "S"], include_characters=" "), min_size=1, max_size=200)


@settings(derandomize=True, deadline=None, database=None)
@given(prose, st.sampled_from([None, '"', "'", "|", ">"]), st.integers(20, 200))
def test_whatever_a_yaml_writer_wrote_is_read_back_without_a_repair(description, style, width):
    head = yaml.safe_dump({"description": description, "name": "x"}, default_style=style, width=width)
    document = frontmatter.parse(f"---\n{head}---\nBody")
    assert (document.fields["description"], document.body, document.repairs) == (description, "Body", ())


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.text(" \n\t:：#-[]{}'\"&*!|>,?%@`ab\\", max_size=40))
def test_no_mistake_in_one_key_costs_the_keys_before_it(junk):
    try:
        document = frontmatter.parse(f"---\nname: x\ndescription: {json.dumps(TEXT)}\nother: {junk}\n---\n")
    except UnreadableFileError as error:
        assert error.code == "too-deep"
    else:
        assert (document.fields["name"], json.loads(json.dumps(document.fields["description"]))) == ("x", TEXT)
