"""Every key of a frontmatter or a manifest is read or named, and a restriction that is in doubt holds."""

import json

import pytest

from skillcue import Catalog
from skillcue.catalog import read_call_options


@pytest.fixture
def read(write_skill):
    def read(extra="", files=None):
        write_skill("a", extra=extra, files=files)
        write_skill("b")
        catalog = Catalog("skills")
        return catalog.get("a"), [finding.code for finding in catalog.diagnostics]

    return read


@pytest.mark.parametrize(
    ("line", "manual", "codes"),
    [
        ("disable-model-invocation: true  # for now", True, []),
        ("disable_model_invocation: 'No'", False, []),
        ("disable-model-invocation: null", False, []),
        ("disable-model-invocation: “true”", True, ["option-invalid"]),
        ("disable-model-invocation: y", True, ["option-invalid"]),
        ("disable-model-invocation: ‘false’", False, ["option-invalid"]),
        ("disable-model-invocation: ｔｒｕｅ", True, ["option-invalid"]),
        ("disable-model-invocation: ture", True, ["option-invalid"]),
        ("disable-model-invocation:", True, ["option-invalid"]),
        ("disable-model-invocation: {when: always}", True, ["option-invalid"]),
        ("Disable-Model-Invocation: true", True, ["unknown-key"]),
        ("disableModelInvocation: true", True, ["unknown-key"]),
        ("disable-model-invokation: true", True, ["unknown-key"]),
        ("disable-model-invocation: false\ndisable_model_invocation: true", True, ["duplicate-key"]),
        ("disable-model-invocation: false\nmetadata: {disable-model-invocation: 'true'}", True, ["duplicate-key"]),
        ("disable-model-invocation: true\ndisable-model-invocation: false", True, ["duplicate-key", "option-invalid"]),
        ("metadata:\n  openclaw:\n    disable-model-invocation: true", True, ["option-invalid"]),
        ("when_to_use: |\n  Always.\n  disable-model-invocation: true", True, ["option-invalid"]),
    ],
)
def test_a_skill_that_may_be_meant_as_manual_is_manual(read, line, manual, codes):
    skill, found = read(line)
    assert (skill.manual_only, sorted(found)) == (manual, codes)


@pytest.mark.parametrize("line", ["disable model invocation: true", "disable-model-invocation = true"])
def test_a_restriction_that_is_not_yaml_holds(read, line):
    skill, found = read(f"license: MIT\n{line}")
    assert skill.manual_only and "option-invalid" in found


@pytest.mark.parametrize(
    ("line", "field", "value", "codes"),
    [
        ("user-invocable: “true”", "user_invocable", True, ["option-invalid"]),
        ("user-invocable: maybe", "user_invocable", False, ["option-invalid"]),
        ("user-invokable: false", "user_invocable", False, ["unknown-key"]),
        ("pinned: Y", "pinned", True, ["option-invalid"]),
        ("pinned: always", "pinned", False, ["option-invalid"]),
        ("pined: true", "pinned", False, ["unknown-key"]),
        ("context: Fork", "fork", True, []),
        ("context: frok", "fork", False, ["option-invalid"]),
        ("model: {name: small}", "model", None, ["option-invalid"]),
        ("Depends: b", "depends", ("b",), ["unknown-key"]),
        ("depends: “b”", "depends", ("b",), []),
        ("depends_on: b", "depends", (), ["unknown-key"]),
        ("depends: [{name: b}]", "depends", (), ["option-invalid"]),
        ("when_to_use: One\nwhen-to-use: Two", "when_to_use", "One", ["duplicate-key"]),
        ("hosts: a.example", "hosts", (), ["unknown-key"]),
        ("Metadata: {Hosts: a.example}", "hosts", ("a.example",), ["unknown-key"] * 2),
        ("metadata:\n- hosts: a.example", "hosts", (), ["option-invalid"]),
        ("metadata: {requires: {bin: jq}}", "needs_programs", (), ["unknown-key"]),
        ("metadata: {requires: {env: {KEY: needed}}}", "needs_env", (), ["option-invalid"]),
        ("mode: fast\ncontent: x\nmetadata: {context: Billing, models: many}", "fork", False, []),
    ],
)
def test_a_key_is_read_or_named(read, line, field, value, codes):
    skill, found = read(line)
    assert (getattr(skill, field), found) == (value, codes)


@pytest.mark.parametrize(
    "policy",
    [
        "policy:\n  allow_implicit_invocation: “false”",
        "policy:\n  allow_implicit_invocation: flase",
        "Policy:\n  allow-implicit-invocation: false",
        "allow_implicit_invocation: false",
    ],
)
def test_the_policy_for_codex_fails_safe_too(write_skill, policy):
    write_skill("a", files={"agents/openai.yaml": policy})
    catalog = Catalog("skills")
    assert catalog.get("a").manual_only and catalog.diagnostics[0].path.endswith("agents/openai.yaml")


@pytest.fixture
def manifest(project):
    def manifest(keys):
        (project / "skills/f").mkdir(parents=True)
        head = json.dumps({"name": "f", "description": "Load when asked.", "parameters": {"type": "object"}})
        (project / "skills/f/manifest.json").write_text(f"{head[:-1]}, {keys}}}", encoding="utf-8")
        catalog = Catalog("skills")
        return catalog.find("f"), [finding.code for finding in catalog.diagnostics]

    return manifest


@pytest.mark.parametrize(
    ("keys", "codes"),
    [
        ('"needs_approval": "yes"', []),
        ('"needs_approval": "always"', ["option-invalid"]),
        ('"needsApproval": true', ["unknown-key"]),
        ('"needs_approval": false, "needs-approval": true', ["duplicate-key"]),
        ('"requires_approval": "true"', ["unknown-key"]),
        ('"confirm": true', ["unknown-key"]),
    ],
)
def test_a_function_that_may_need_approval_needs_it(manifest, keys, codes):
    skill, found = manifest(keys)
    assert (read_call_options(skill.options).needs_approval, found) == (True, codes)


@pytest.mark.parametrize(
    ("keys", "field", "value", "codes"),
    [
        ('"pinned": "true"', "pinned", True, []),
        ('"disable-model-invocation": true', "manual_only", True, []),
        ('"hosts": {"a.example": 443}', "hosts", (), ["option-invalid"]),
        ('"Timeout": 5', "options", {"timeout": 5}, ["unknown-key"]),
        ('"timeout_seconds": 5', "options", {}, ["unknown-key"]),
        ('"colour": "red", "version": "1", "x-ours": 1', "options", {}, ["unknown-key"]),
    ],
)
def test_a_manifests_key_is_read_or_named(manifest, keys, field, value, codes):
    skill, found = manifest(keys)
    assert (getattr(skill, field), found) == (value, codes)


def test_a_manifest_that_gives_one_key_two_values_is_refused(manifest):
    assert manifest('"needs_approval": true, "needs_approval": false') == (None, ["duplicate-key"])
