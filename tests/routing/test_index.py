import shutil
import threading

import pytest

from skillcue import Catalog, Router, Settings
from skillcue.routing import query as reading
from skillcue.routing.encoders.model import Model
from skillcue.routing.index import rows as index

REQUESTS = ["Will it rain in Oslo?", "Undo my rebase and sign the form", "What goes into a soup?"]


@pytest.fixture
def encoded(monkeypatch):
    """Every text that the model is run on."""
    texts, encode = [], Model.encode

    def recording(self, batch):
        texts.extend(batch)
        return encode(self, batch)

    monkeypatch.setattr(Model, "encode", recording)
    return texts


def as_a_new_process():
    index._latest.clear()
    reading._recent.clear()


def cache_files():
    return [path for name in ("indexes/*", "lessons/*", "vectors*") for path in Settings().cache.glob(name)]


def routes(router):
    return [router.route(request) for request in REQUESTS]


def test_an_edit_encodes_only_that_skill(router_for, write_skill, encoded):
    router_for().route("warm")
    write_skill("recipes", "Load for baking sourdough bread.")
    as_a_new_process()
    encoded.clear()
    assert router_for().route("sourdough").selected == ("recipes",)
    assert encoded == ["recipes: Load for baking sourdough bread.", "sourdough"]


def test_results_do_not_depend_on_what_was_cached(router_for, write_skill, library):
    routes(router_for())
    write_skill("recipes", "Soups and stews. Not for baking.", "Simmer the stock.")
    write_skill("aardvarks", "Facts about aardvarks and rain.")
    shutil.rmtree(library / "flights")
    patched = routes(router_for())
    for path in cache_files():
        path.unlink()
    as_a_new_process()
    assert routes(router_for()) == patched
    as_a_new_process()
    assert routes(router_for()) == patched


def test_a_what_if_leaves_the_real_catalog_alone(router_for):
    router = router_for()
    before, catalog = routes(router), router.catalog
    changed = [entry.described_as("Tunes pianos.") if entry.id == "flights" else entry for entry in catalog]
    assert Router(catalog.with_skills(changed)).route("Tune my piano").selected == ("flights",)
    assert routes(Router(catalog)) == before


def test_skills_with_the_same_text_each_get_a_row(router_for):
    catalog = router_for().catalog
    twins = [catalog.get("weather").changed(id=id) for id in ("a/weather", "b/weather")]
    first, second = Router(catalog.with_skills(twins)).route(REQUESTS[0]).candidates
    assert (first.id, second.id, first.score) == ("a/weather", "b/weather", second.score)


@pytest.mark.parametrize(
    "damage", [lambda data: b"junk" * 999, lambda data: data[: len(data) // 2], lambda data: data[:-900] + bytes(900)]
)
def test_a_damaged_cache_heals(router_for, encoded, damage):
    before = routes(router_for())
    assert len(cache_files()) == 3
    for path in cache_files():
        path.write_bytes(damage(path.read_bytes()))
    as_a_new_process()
    assert routes(router_for()) == before
    as_a_new_process()
    encoded.clear()
    router_for().route("again")
    assert encoded == ["again"]


def test_a_home_that_cannot_be_written_still_works(router_for, tmp_path):
    expected = routes(router_for())
    (tmp_path / "file").write_text("")
    assert routes(router_for(home=tmp_path / "file" / "home")) == expected


def test_an_interrupted_build_resumes(write_skill, project, encoded, monkeypatch):
    monkeypatch.setattr(index, "_BATCH", 4)
    for number in range(10):
        write_skill(f"task-{number}", f"Does task {number}.")

    def interrupt(label, done, total):
        if done == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Router(Catalog(project / "skills"), progress=interrupt).route("task")
    encoded.clear()
    Router(Catalog(project / "skills")).route("task")
    assert len(encoded) == 2 + 1


def test_a_server_answers_by_words_until_the_index_is_ready(router_for, monkeypatch):
    monkeypatch.setattr("skillcue.routing.index.loader._PATIENCE_SECONDS", 0)
    go_on = threading.Event()
    router = router_for(background=True, progress=lambda *_: go_on.wait()).prepare()
    early = router.route("the weather forecast for Oslo")
    assert (early.selected, early.words_only, early.load_ahead) == (("weather",), True, ())
    go_on.set()
    for thread in threading.enumerate():
        if thread.name == "skillcue-index":
            thread.join()
    assert routes(router) == routes(router_for())
