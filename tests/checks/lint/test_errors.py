import json
import re
from pathlib import Path

import pytest

import skillcue
from skillcue.checks.lint import RULES


@pytest.mark.parametrize(
    ("options", "severity", "code", "line"),
    [
        ({"name": "bills"}, "error", "name-folder", 2),
        ({"description": "Load when " + "x" * 1020}, "error", "description-too-long", 3),
        ({"extra": "compatibility: " + "x" * 501}, "error", "compatibility-too-long", 4),
        ({"extra": "metadata:\n  depends: absent"}, "error", "dependency", 4),
        ({"extra": "license: a: b"}, "error", "invalid-yaml", 4),
        ({"extra": "metadata:\n  hosts: a_b!c"}, "error", "access-invalid", 1),
        ({"files": {"config.json": '{"first_use": [{"nam": 1}]}'}}, "error", "access-invalid", 1),
        ({"extra": "version: 1"}, "warning", "unknown-key", 4),
        ({"extra": "metadata:\n  tags: [a]"}, "warning", "metadata-not-text", 4),
        ({"description": "Load when <file> is named."}, "warning", "description-tags", 3),
        ({"extra": "when_to_use: " + "x" * 1536}, "warning", "description-cut", 4),
    ],
)
def test_a_fault_is_reported_once_at_its_line(write_skill, findings, options, severity, code, line):
    write_skill("invoices", **options)
    assert [(f.severity, f.code, f.line) for f in findings()] == [(severity, code, line)]


def test_translations_and_honoured_extensions_are_in_order(write_skill, findings):
    write_skill("weather-en", name="weather", extra="argument-hint: city\nmetadata: {openclaw: {emoji: x}}")
    write_skill("weather-zh", "当用户询问天气时使用。", name="weather")
    assert findings() == []


def test_a_misspelt_key_is_reported_once_with_a_suggestion(write_skill, findings):
    write_skill("invoices", extra="disable-model-invokation: true")
    [finding] = findings("unknown-key")
    assert "did you mean `disable-model-invocation`" in finding.message
    write_skill("invoices", extra="pined: true\nlicence: MIT")
    misspelt_extension, misspelt_field = findings("unknown-key")
    assert "`pinned`" in misspelt_extension.message
    assert "`license`" in misspelt_field.message and "pined" not in misspelt_field.message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_another_encoding_is_linted_and_named(write_skill, findings, encoding):
    file = write_skill("invoices", "发票核对助手，校验金额、生成报告并且整理差旅费用", "见[说明](说明.md)") / "SKILL.md"
    file.write_bytes(file.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    code = "encoding-guessed" if encoding == "gbk" else "not-utf8"
    assert [(f.code, f.line) for f in findings()] == [(code, 1), ("description-summary", 3), ("broken-link", 6)]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("[a](references/guide.md#top) [b](<references/my notes.md>) [c](references/my%20notes.md 'x')", None),
        ("[a](https://a.invalid/b.md) [b](#top) [c](mailto:a@a.invalid) [d](url) [e]({name}.md)", None),
        ("`[a](gone.md)` <!-- [b](gone.md) -->\n\n````md\n```\n[c](gone.md)\n```\n````", None),
        ("Run `scripts/yours.py` in the user's project.", None),
        ("For example `references/forms.md`, or `${OTHER_SKILL_DIR}/references/a.md`.", None),
        ("[a](references/gone.md)", "broken-link"),
        ("![a](references/Guide.md)", "broken-link"),
        ("See [a].\n\n[a]: gone.md", "broken-link"),
        ("[a]({baseDir}/gone.md)", "broken-link"),
        ("[a](evals/notes.md)", "missing-file"),
        ("[a](../other/SKILL.md)", "link-leaves-skill"),
        ("Read `references/gone.md`.", "missing-file"),
        ("```sh\ncat ${CLAUDE_SKILL_DIR}/references/gone.md\n```", "missing-file"),
    ],
)
def test_links(write_skill, findings, text, code):
    files = {"references/guide.md": "", "references/my notes.md": "", "evals/notes.md": ""}
    write_skill("invoices", body=text, files=files)
    write_skill("other", "Load when rooms.")
    assert [finding.code for finding in findings()] == ([code] if code else [])


def test_links_in_references_and_sub_skills_are_checked(write_skill, findings):
    inner = "---\nname: inner\ndescription: Inner.\n---\n[a](../references/a.md)\n[b](gone.md)"
    files = {"references/a.md": "[b](b.md)\n[c](c.md)", "references/b.md": "", "inner/SKILL.md": inner}
    write_skill("invoices", files=files)
    found = [(Path(finding.path).parent.name, finding.line, finding.code) for finding in findings()]
    assert found == [("inner", 6, "broken-link"), ("references", 2, "missing-file")]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def get_tides(port, days=1): ...", None),
        ("from elsewhere import get_tides", None),
        ("def get_tides(**options): ...\nopen('ran', 'w')", None),
        ("def tides(port, days=1): ...", "function-missing"),
        ("def get_tides(port:", "function-missing"),
        ("def get_tides(port): ...", "function-signature"),
        ("def get_tides(port, days): ...", "function-signature"),
    ],
)
def test_a_manifest_must_agree_with_its_function(project, findings, code, expected):
    properties = {"port": {"type": "string"}, "days": {"type": "integer"}}
    parameters = {"type": "object", "properties": properties, "required": ["port"]}
    (folder := project / "skills/get_tides").mkdir(parents=True)
    manifest = {"name": "get_tides", "description": "Load when tides.", "parameters": parameters}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "skill.py").write_text(code)
    assert [finding.code for finding in findings()] == ([expected] if expected else [])
    assert not (project / "ran").exists()


def test_every_code_that_the_catalog_reports_is_a_documented_rule():
    root = Path(skillcue.__file__).parent
    source = "".join(path.read_text("utf-8") for path in (root / "catalog").rglob("*.py") if path.stem != "live")
    codes = re.findall(r'(?:Error\(|append\(\(|"(?:error|warning)", |line, )"([a-z]+(?:-[a-z]+)+)"', source)
    assert len(codes) > 30 and set(codes) <= set(RULES)
    manual = (Path(__file__).parents[3] / "docs" / "writing-skills.md").read_text("utf-8")
    assert [code for code in RULES if f"`{code}`" not in manual] == []
