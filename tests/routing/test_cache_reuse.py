"""Whatever opens a library shares one index, and no cache answers for a library that has changed."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from serving import eventually, serve_command

import skillcue
from skillcue import Catalog, Router, Rule, Settings, skill
from skillcue.catalog import Case
from skillcue.catalog.live import LiveCatalog
from skillcue.checks.lint import lint
from skillcue.errors import UnavailableError
from skillcue.evals.rewording import propose
from skillcue.evals.router_eval import evaluate_router
from skillcue.routing import query as reading
from skillcue.routing.encoders import encoder, model, vectors
from skillcue.routing.index import rows as index
from skillcue.support import cache, watch

RAIN = "Will it rain in Oslo?"
ZITHER = "zither tuning pegs"


def stored(*folders):
    """Each file's identity and bytes. Writing a file again gives it another inode."""
    files = [path for folder in folders for path in Settings().cache.glob(f"{folder}/*")]
    return {path: (path.stat().st_ino, path.read_bytes()) for path in files}


def in_a_new_process(*sources, **settings):
    index._latest.clear()
    reading._recent.clear()
    return Router(Catalog(*sources, settings=Settings(**settings)))


@pytest.fixture
def built(monkeypatch):
    """The ids of the skills that were indexed."""
    ids, profile_of = [], index.profile_of
    monkeypatch.setattr(index, "profile_of", lambda entry: ids.append(entry.id) or profile_of(entry))
    return ids


def test_servers_commands_and_a_reinstall_share_one_index(cli, library, tmp_path):
    mcp = pytest.importorskip("mcp")
    assert cli("route", RAIN, "--json").json["selected"] == ["weather"]
    before = stored("indexes", "lessons")
    assert len(before) == 2

    with serve_command() as client:
        eventually(lambda: not client.post("/route", json={"request": RAIN}).json()["words_only"])

    async def search():
        command = mcp.StdioServerParameters(command=sys.executable, args=["-m", "skillcue", "mcp"], env={**os.environ})
        async with mcp.Client(command) as client:
            return await client.call_tool("search_skills", {"query": RAIN})

    assert "weather" in asyncio.run(search()).content[0].text
    cli("why", "weather", RAIN)
    shutil.copytree(Path(skillcue.__file__).parent, tmp_path / "site" / "skillcue", copy_function=shutil.copy)
    assert cli("route", RAIN, "--json", env={"PYTHONPATH": str(tmp_path / "site")}).json["selected"] == ["weather"]
    assert stored("indexes", "lessons").items() >= before.items()
    # A server that starts slowly also writes an index of words alone, whose name starts with another digest.
    assert [path for path in stored("indexes") if path.name[:24] == min(before).name[:24]] == [min(before)]


def test_a_servers_catalog_and_other_lessons_index_nothing(library, built):
    in_a_new_process(library).prepare()
    built.clear()
    Router(LiveCatalog(in_a_new_process(library).catalog).current).prepare()
    Router(in_a_new_process(library).catalog, cases=[Case(RAIN, expect=("flights",))]).prepare()
    assert built == []


def test_projects_that_share_a_folder_index_each_skill_once(library, write_skill, built):
    @skill
    def tides() -> str:
        """Gives the time of high tide."""
        return "noon"

    for _ in range(2):
        in_a_new_process(library, disabled=("weather",)).prepare()
        in_a_new_process(library, tides, disabled=("flights",)).prepare()
        in_a_new_process(tides).prepare()
    assert sorted(built) == sorted([*os.listdir(library), "tides"])


def test_a_library_that_moves_is_not_indexed_again(library, tmp_path, built):
    expected = in_a_new_process(library).route(RAIN)
    built.clear()
    assert in_a_new_process(library.rename(tmp_path / "moved")).route(RAIN) == expected
    assert built == []


def test_trying_a_wording_leaves_the_index_alone(library, built):
    propose(in_a_new_process(library), Case(ZITHER, expect=("recipes",)))
    built.clear()
    in_a_new_process(library).prepare()
    assert built == []


@pytest.mark.parametrize(
    "edit",
    [
        lambda write: write("recipes", "Cooking.", f"Also {ZITHER}."),
        lambda write: write("recipes-de", "Cooking.", f"Also {ZITHER}.", name="recipes"),
        lambda write: write("recipes", "Cooking.", files={"evals/cases.yaml": f"- {ZITHER}"}),
    ],
)
def test_an_edit_and_its_undoing_are_both_seen(library, write_skill, tmp_path, edit):
    write_skill("recipes", "Cooking.")
    write_skill("recipes-de", "Cooking.", name="recipes", body="Kochen.")
    original = shutil.copytree(library, tmp_path / "original")
    before = in_a_new_process(library).route(ZITHER)
    edit(write_skill)
    assert in_a_new_process(library).route(ZITHER).candidates[0].id == "recipes"
    assert in_a_new_process(library).route(ZITHER) != before
    shutil.rmtree(library)
    original.rename(library)
    assert in_a_new_process(library).route(ZITHER) == before


@pytest.mark.parametrize("edit", [{"body": ZITHER}, {"files": {"evals/cases.yaml": f"- {ZITHER}"}}])
def test_an_edit_while_indexing_is_not_cached_as_the_earlier_text(library, write_skill, edit):
    original = {"files": {"evals/cases.yaml": "- Bake bread"}}
    write_skill("recipes", "Cooking.", **original)
    router = in_a_new_process(library)
    write_skill("recipes", "Cooking.", **edit)
    router.prepare()
    write_skill("recipes", "Cooking.", **original)
    after_undoing = Router(Catalog(library)).route(ZITHER)
    for path in stored("indexes", "lessons"):
        path.unlink()
    assert after_undoing == in_a_new_process(library).route(ZITHER)


def test_cached_routes_follow_rules_and_settings(library, write_skill):
    write_skill("weather", "Load for rain and the weather forecast.", files={"evals/cases.yaml": f"- {RAIN}"})
    ban = Rule("weather", "forbid", ("rain",))

    def outcome(rules=(), **settings):
        router = Router(Catalog(library, settings=Settings(**settings)), rules=rules)
        return evaluate_router(router, cache=True).results[0].outcome

    assert outcome() == "passed"
    assert outcome(rules=[ban]) == "failed"
    assert outcome(priorities={"flights": 50, "weather": -50}) == "failed"
    assert outcome() == "passed"


def test_routes_made_without_one_of_the_encoders_are_not_cached(library, write_skill, monkeypatch):
    def english_only(name, *rest):
        if name == encoder.MULTILINGUAL:
            raise UnavailableError("offline")
        return model.load_model(name, *rest)

    write_skill("weather", "Load for rain and the weather forecast.", files={"evals/cases.yaml": f"- {RAIN}"})
    write_skill("tianqi", "查询明天会不会下雨。")
    monkeypatch.setattr(encoder, "load_model", english_only)
    assert evaluate_router(in_a_new_process(library), cache=True).results[0].outcome == "passed"
    assert stored("routes") == {}


def test_lint_notices_that_a_cases_sub_skill_is_gone(write_skill, monkeypatch):
    monkeypatch.setattr(watch, "_SETTLING_NS", 0)
    write_skill("office", files={"evals/cases.yaml": "- {request: Sum it, expect: office/parts/sheets}"})
    sheets = write_skill("office/parts/sheets")
    assert "unknown-skill" not in [finding.code for finding in lint(Catalog("skills"))]
    shutil.rmtree(sheets)
    assert "unknown-skill" in [finding.code for finding in lint(Catalog("skills"))]


def test_a_live_catalog_follows_a_renamed_case_file(write_skill):
    folder = write_skill("a", files={"evals/one.json": "[]"})
    live = LiveCatalog(Catalog("skills"))
    renamed = (folder / "evals/one.json").rename(folder / "evals/two.json")
    assert live.refresh()
    assert live.current.get("a").case_files == (str(renamed),)


def test_another_version_indexes_again_but_keeps_the_encoder(library, built, monkeypatch):
    expected = in_a_new_process(library).route(RAIN)
    built.clear()
    monkeypatch.setattr(cache, "VERSION", "another")
    monkeypatch.setattr(model, "_loaded", {})
    monkeypatch.setattr(model, "_fetch", lambda *_: pytest.fail("the encoder was fetched again"))
    assert in_a_new_process(library).route(RAIN) == expected
    assert len(built) == 6


def test_the_oldest_vectors_are_evicted(monkeypatch):
    def encode(texts):
        encoded.extend(texts)
        return np.array([[len(text), 1] for text in texts], np.float32)

    encoded, lengths = [], encoder.NamedEncoder("lengths", encode)
    monkeypatch.setattr(vectors, "_MOST_VECTORS", 2)
    vectors.kept_meanings(lengths, ["a", "bb", "ccc"], Settings().cache)
    encoded.clear()
    vectors.kept_meanings(lengths, ["a", "bb", "ccc"], Settings().cache)
    assert encoded == ["a"]
