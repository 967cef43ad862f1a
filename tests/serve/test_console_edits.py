import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from serving import serving

from skillcue import Catalog
from skillcue.evals.editing import apply_edits
from skillcue.serve.console_edits import plan_rewording


def reword(description):
    [entry] = Catalog("skills")
    apply_edits([plan_rewording(entry.path, entry.description, description)])
    [entry] = Catalog("skills")
    assert entry.description == description


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("written", ["Old text.", ">-\n  Old\n\n  text.", '"Old\n  text."', "Old: text."])
@pytest.mark.parametrize("rest", ["", "\n# Why.\nlicense: MIT\n"])
def test_only_the_description_changes(write_skill, written, rest, encoding):
    def content(description):
        text = f"---\nname: a\ndescription: {description}\n{rest}---\n\n正文\ndescription: in the body\n"
        return text.replace("\n", "\r\n").encode(encoding)

    file = write_skill("a") / "SKILL.md"
    file.write_bytes(content(written))
    reword("Load when new.")
    assert file.read_bytes() == content("Load when new.")


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from([*"a:#'\"\\-[{&|>\n é发😀", "true", "---", ": "]), min_size=1)
    .map("".join)
    .filter(str.strip)
)
def test_any_wording_is_read_back_by_a_strict_parser(write_skill, wording):
    file = write_skill("a") / "SKILL.md"
    reword(wording.strip())
    assert next(yaml.safe_load_all(file.read_text(encoding="utf-8")))["description"] == wording.strip()


def test_a_manifest_keeps_a_parameter_that_has_the_same_description(project):
    parameters = {"type": "object", "properties": {"x": {"type": "string", "description": "Old."}}}
    manifest = {"name": "a", "parameters": parameters, "description": "Old."}
    (file := project / "skills/a/manifest.json").parent.mkdir(parents=True)
    file.write_text(json.dumps(manifest, indent=3))
    reword("New.")
    assert file.read_text() == json.dumps(manifest | {"description": "New."}, indent=3)


def test_a_token_can_see_an_edit_but_not_make_it(write_skill):
    folder, secret = write_skill("a", "Load for this."), "s" * 20
    before = (folder / "SKILL.md").read_text()
    case, wording = {"request": "Do it", "expect": ["a"]}, {"id": "a", "old": "Load for this.", "description": "New."}
    with serving("skills", tokens={"ana": secret}) as client:
        assert (client.get("/").status_code, client.get("/console/api/library").status_code) == (200, 401)
        client.headers["authorization"] = f"Bearer {secret}"
        assert "Do it" in client.post("/console/api/case", json=case).json()[0]["patch"]
        assert client.post("/console/api/case", json=case | {"write": True}).status_code == 403
        assert client.put("/console/api/rewording", json=wording).status_code == 403
    assert ((folder / "SKILL.md").read_text(), (folder / "evals").exists()) == (before, False)
