import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from hypothesis import HealthCheck, given, settings, strategies as st
from serving import serving

from skillcue import Catalog
from skillcue.catalog import read_cases
from skillcue.catalog.editing import with_description
from skillcue.support.editing import apply_edits, plan_edit


def reword(description):
    [skill] = Catalog("skills")
    apply_edits(
        [plan_edit(skill.path, lambda text: with_description(text, skill.path, skill.description, description))]
    )
    [skill] = Catalog("skills")
    assert skill.description == description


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


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Old. # TODO", "Load when new. # TODO"),
        ("Old # keep it short", "Load when new. # keep it short"),
        ("Old.\n  # under\n\n# next", "Load when new.\n  # under\n\n# next"),
        ("  '旧的 # 文字'   # 注释", "  Load when new.   # 注释"),
        ('"Old." #why', '"Load when new." #why'),
        (">- # folded\n  Old\n  # text\n\n# next", "Load when new. # folded\n\n# next"),
        ("# first\n  # second\n  Old.", "Load when new. # first\n  # second"),
        ("Old: text. # why", "Load when new. # why"),
        ("Old for issue #12 today", "Load when new."),
        ("Old. # why\n作者: 张三", "Load when new. # why\n作者: 张三"),
        ("# TODO", "Load when new. # TODO"),
    ],
)
def test_a_save_keeps_the_comments_on_and_under_the_description(write_skill, before, after):
    content = "---\r\nname: a\ndescription: {}\nlicense: MIT\r\n---\nBody"
    file = write_skill("a") / "SKILL.md"
    file.write_bytes(content.format(before).encode())
    with serving("skills") as client:
        wording = {"id": "a", "old": Catalog("skills").get("a").description, "description": "Load when new."}
        assert client.put("/console/api/rewording", json=wording).status_code == 200
    assert file.read_bytes() == content.format(after).encode()


def test_a_manifest_keeps_its_comments(project):
    content = "{{\n  // why\n  name: 'a', description: {}, parameters: {{type: 'object'}},\n}}"
    (file := project / "skills/a/manifest.json").parent.mkdir(parents=True)
    file.write_text(content.format("'Old.'"))
    reword("New.")
    assert file.read_text() == content.format('"New."')


def test_cases_that_are_saved_at_once_all_land(write_skill):
    write_skill("a")
    requests = [f"Do thing {number}" for number in range(10)]
    with serving("skills") as client, ThreadPoolExecutor(10) as threads:

        def save(request):
            return client.post("/console/api/case", json={"request": request, "expect": ["a"], "write": True})

        assert {answer.status_code for answer in threads.map(save, requests * 2)} == {200}
    assert sorted(case.request for case in read_cases(Catalog("skills"))[0]) == requests


def test_a_save_goes_to_the_file_that_was_shown_or_nowhere(write_skill, project):
    folder = write_skill("a", "Old.")
    write_skill("b-en", "Old.", name="b")
    write_skill("b-zh", "旧的。", name="b")
    wording = {"id": "a", "path": "skills/a/SKILL.md", "old": "Old.", "description": "New."}
    case = {"request": "Do it", "expect": ["a"], "paths": ["skills/a/evals/cases.yaml"], "write": True}
    with serving("skills") as client:
        folder.rename(project / "skills/moved")
        before = {path: path.read_bytes() for path in project.rglob("*.*")}
        assert client.put("/console/api/rewording", json=wording).status_code == 400
        assert client.put("/console/api/rewording", json=wording | {"id": "b", "path": None}).status_code == 400
        assert "skills/moved/evals/cases.yaml" in client.post("/console/api/case", json=case).json()["error"]["message"]
    assert {path: path.read_bytes() for path in project.rglob("*.*")} == before and not folder.exists()
