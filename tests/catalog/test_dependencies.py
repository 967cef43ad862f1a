import random

import pytest

from skillcue import Catalog
from skillcue.catalog import DependencyError, SkillInfo


def catalog_of(graph):
    return Catalog([SkillInfo(id, id, "Load it.", "folder", id, depends=tuple(needs)) for id, needs in graph.items()])


@pytest.mark.parametrize("seed", range(30))
def test_each_dependency_comes_once_and_before_whatever_needs_it(seed):
    chance = random.Random(seed)
    graph = {f"s{n}": [f"s{m}" for m in chance.sample(range(n), min(n, chance.randrange(4)))] for n in range(25)}
    order = [skill.id for skill in catalog_of(graph).load_order("s24")]
    assert order[-1] == "s24"
    assert sorted(order[:-1]) == sorted({need for id in order for need in graph[id]})
    assert all(order.index(need) < order.index(id) for id in order for need in graph[id])


@pytest.mark.parametrize(("last", "chain"), [("b", "a → b → c → b"), ("gone", "a → b → c → gone")])
def test_a_cycle_or_a_missing_dependency_shows_its_chain_and_harms_no_other_skill(last, chain):
    catalog = catalog_of({"a": ["b"], "b": ["c"], "c": [last], "free": []})
    with pytest.raises(DependencyError, match=chain):
        catalog.load_order("a")
    assert [finding.path for finding in catalog.diagnostics] == ["a", "b", "c"]
    assert len(catalog.load_order("free")) == 1


def test_a_long_chain_does_not_exhaust_the_stack():
    catalog = catalog_of({f"s{n}": [f"s{n - 1}"] if n else [] for n in range(3000)})
    assert len(catalog.load_order("s2999")) == 3000


def test_a_shared_name_means_the_nearest_skill(write_skill):
    write_skill("one/base", "The first.")
    write_skill("two/base", "The second.")
    write_skill("two/top", extra="depends: base")
    assert [skill.id for skill in Catalog("skills").load_order("top")] == ["two/base", "top"]
