import json
import random
from dataclasses import replace

import pytest

from skillcue import Catalog, Rule, Toolkit, skill
from skillcue.catalog import SkillInfo
from skillcue.settings import load_settings
from skillcue.support.text import estimate_tokens
from skillcue.toolkit.index import fit
from skillcue.toolkit.system_prompt import prefix_of

TOPICS = ["sourdough bread", "sailing knots", "tax returns", "bee hives", "piano tuning", "bicycle brakes"]


@skill
def add(first: int, second: int) -> int:
    """Load when two numbers are to be added."""
    return first + second


def toolkit_of(*sources, **settings):
    return Toolkit(Catalog(*sources, settings=replace(load_settings(), **settings)), load_ahead=False)


def names(toolkit):
    return [tool.name for tool in toolkit.tools]


def random_entry(chance, number):
    text = "".join(chance.choice(["word ", "汉字", "é"]) for _ in range(chance.choice([3, 40, 400, 3000])))
    schema = {"type": "object", "description": "x" * chance.choice([0, 300, 20_000])}
    kind = chance.choice(["folder", "function"])
    return SkillInfo(
        f"s{number}", f"s{number}", text, kind, str(number), parameters=schema, pinned=chance.random() < 0.3
    )


@pytest.mark.parametrize("seed", range(40))
def test_no_index_passes_its_budget_and_every_cut_is_on_record(seed):
    chance = random.Random(seed)
    entries, budget = [random_entry(chance, n) for n in range(chance.randrange(40))], chance.randrange(300, 4000)
    fitted = fit(entries, budget)
    assert estimate_tokens(fitted.text) <= budget
    assert [entry.id for entry in fitted.listed] + list(fitted.dropped) == [entry.id for entry in entries]
    assert fitted.text.count("…") == len(fitted.shortened)
    prefix = prefix_of(Catalog(entries, settings=replace(load_settings(), index_tokens=budget)))
    assert estimate_tokens(prefix.prompt) <= prefix.tokens <= budget


def test_a_small_catalog_is_listed_whole_with_only_the_tools_that_it_needs(write_skill):
    assert names(toolkit_of(add)) == ["read_file", "add"]
    write_skill("bread", "Load for bread.", extra="when_to_use: Also for buns.")
    write_skill("deploy", extra="disable-model-invocation: true")
    toolkit = toolkit_of("skills", add)
    assert names(toolkit) == ["load_skill", "read_file", "write_file", "execute_shell_command", "add"]
    assert "- bread: Load for bread. Also for buns." in toolkit.system_prompt
    assert "deploy" not in toolkit.system_prompt
    assert toolkit.begin_turn("I want to bake bread") == ""


def test_a_large_catalog_lists_its_pinned_skills_and_shortlists_the_rest_once(write_skill):
    for topic in TOPICS:
        write_skill(topic.replace(" ", "-"), f"Load when someone has a question about {topic}. " * 6)
    toolkit = toolkit_of("skills", add, index_tokens=400, pinned=("bee-hives",))
    assert [topic for topic in TOPICS if topic in toolkit.system_prompt] == ["bee hives"]
    assert {"call_skill", "search_skills"} <= set(names(toolkit))
    assert "add" not in names(toolkit)
    text = toolkit.begin_turn("My piano is out of tune")
    assert "- piano-tuning:" in text
    assert estimate_tokens(toolkit.system_prompt + text) <= toolkit.end_turn().tokens["index"] <= 400
    assert "piano-tuning" not in toolkit.begin_turn("My piano is out of tune")
    assert "- tax-returns:" in toolkit.call("search_skills", {"query": "file my taxes"})
    assert (
        json.loads(toolkit.call("call_skill", {"name": "add", "arguments": '{"first": 1, "second": 2}'}))["data"] == 3
    )


def test_a_skill_added_in_mid_conversation_is_offered_without_changing_the_prefix(write_skill):
    write_skill("bread", "Load for baking bread.")
    before = toolkit_of("skills")
    write_skill("piano", "Load when a piano needs tuning.")
    after = Toolkit(Catalog("skills"), state=before.state(), load_ahead=False)
    assert (after.system_prompt, after.tools) == (before.system_prompt, before.tools)
    assert "- piano:" in after.begin_turn("Please tune my upright")


def test_a_forbidden_skill_is_refused_to_the_model(write_skill):
    write_skill("bread", "Load for baking bread.")
    toolkit = toolkit_of("skills", rules=(Rule("bread", "forbid", ("gluten",), name="allergy"),))
    toolkit.begin_turn("Bread without gluten")
    assert "allergy" in json.loads(toolkit.call("load_skill", {"name": "bread"}))["message"]
