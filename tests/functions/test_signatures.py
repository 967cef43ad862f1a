"""Arguments that are bound before a function becomes a skill, and hints that cannot be read when it runs."""

import functools
import json
from typing import TYPE_CHECKING, ClassVar

import pytest

from skillcue import Catalog, Skill, SkillParam, skill, skill_chain
from skillcue.errors import UsageError
from skillcue.functions import export_tools
from skillcue.functions.declare import function_skill

if TYPE_CHECKING:
    from decimal import Decimal

KEY = "k-123"


def look(api_key: str, word: str, limit: int = 3):
    """Load when asked to look a word up.

    Args:
        api_key: The account's key.
        word: What to look up.
    """
    return [api_key == KEY, word]


def look_freely(api_key: str, word: str, **extra):
    """Load when asked to look a word up."""
    return [api_key == KEY, word]


def look_by_extra(word: str, **extra):
    """Load when asked to look a word up."""
    return [extra["api_key"] == KEY, word]


def named_like(function, *args, **keywords):
    return functools.update_wrapper(functools.partial(function, *args, **keywords), function)


def logged(function):
    return functools.wraps(function)(lambda **keywords: function(**keywords))


class Look(Skill):
    execute = staticmethod(functools.partial(look, api_key=KEY))
    description = "Load when asked to look a word up."


class LookByMethod(Look):
    def find(self, api_key: str, word: str, **extra):
        return [api_key == KEY, word]

    execute = functools.partialmethod(find, api_key=KEY)


class LookByParams(Look):
    params: ClassVar = [SkillParam("word"), SkillParam("api_key")]


READY_MADE = {"type": "object", "properties": {"word": {}, "api_key": {}}, "required": ["word", "api_key"]}
BOUND = {
    "keyword": lambda: skill(functools.partial(look, api_key=KEY)),
    "positional": lambda: skill(functools.partial(look, KEY)),
    "nested": lambda: skill(functools.partial(named_like(look, KEY), limit=1)),
    "named": lambda: skill(named_like(look, api_key=KEY)),
    "decorated": lambda: skill(logged(functools.partial(look, api_key=KEY)), name="look"),
    "open-keyword": lambda: skill(functools.partial(look_freely, api_key=KEY)),
    "open-positional": lambda: skill(functools.partial(look_freely, KEY)),
    "among-extras": lambda: skill(functools.partial(look_by_extra, api_key=KEY)),
    "of-a-skill": lambda: skill(functools.partial(skill(look), api_key=KEY)),
    "class": Look,
    "partialmethod": LookByMethod,
    "params": LookByParams,
    "ready-made": lambda: function_skill("look", "Load for words.", READY_MADE, functools.partial(look, api_key=KEY)),
}


@pytest.mark.parametrize("declare", BOUND.values(), ids=BOUND)
def test_a_bound_argument_is_hidden_and_cannot_be_replaced(call, declare):
    shown = json.dumps(export_tools(Catalog(declare()), "openai"))
    assert "word" in shown and not any(secret in shown for secret in (KEY, "api_key", "account", "partial"))
    assert call(declare(), {"word": "tide"}).data == [True, "tide"]
    refused = call(declare(), {"word": "tide", "api_key": "mine"})
    assert refused.error_type == "bad_arguments" and KEY not in refused.message


def test_an_error_that_quotes_a_bound_key_does_not_show_it(call):
    def look_up(api_key: str, word: str):
        """Load when asked for a word."""
        raise PermissionError(f"{api_key} may not look up {word}")

    failed = call(skill(functools.partial(look_up, "b7c1f0e2d94a")), {"word": "tide"})
    assert "may not look up tide" in failed.message
    assert "b7c1f0e2d94a" not in failed.message + failed.traceback


def test_a_bound_argument_may_be_of_any_type(call):
    def count(database: "Decimal", table: str):
        """Load when asked to count rows."""
        return database(table)

    assert call(skill(functools.partial(count, database=len)), {"table": "four"}).data == 4


def test_binding_a_skills_argument_keeps_its_options(call):
    guarded = skill(functools.partial(skill(look, needs_approval=True), api_key=KEY))
    assert call(guarded, {"word": "tide"}).error_type == "not_approved"


def test_binding_what_the_function_does_not_take_is_refused_without_the_value():
    with pytest.raises(UsageError, match="do not fit") as refusal:
        skill(functools.partial(look, key=KEY))
    assert KEY not in str(refusal.value)


def test_in_a_chain_a_steps_field_does_not_replace_what_is_bound(call):
    def report(found: list, word: str):
        """Load when asked for a report."""
        return [found, word]

    step = skill(functools.partial(look, api_key=KEY))
    chain = skill_chain(found=step)(functools.partial(report, word="bound"))
    assert list(chain.skill_info().parameters["properties"]) == ["word", "limit"]
    assert call(chain, {"word": "tide"}).data == [[True, "tide"], "bound"]
    assert call(chain, {"word": "tide", "api_key": "mine"}).error_type == "bad_arguments"


def test_hints_that_are_not_needed_may_be_imported_only_for_type_checking(call):
    @skill
    def price(count: "int", **extra: "Decimal") -> "list[Decimal]":
        """Load when asked for a price."""
        return [count * 2]

    class Total(Skill):
        description = "Load when asked for a total."

        def execute(self: "Total", count: "int") -> "Decimal":
            return count

    @skill_chain(prices=price)
    def first(prices: list) -> "Decimal":
        """Load when asked for the first price."""
        return prices[0]

    assert [call(declared, {"count": "2"}).data for declared in (price, Total, first)] == [[4], 2, 4]


def test_a_parameter_whose_hint_cannot_be_read_is_named():
    def pay(amount: "Decimal"):
        """Load when asked to pay."""

    with pytest.raises(UsageError, match=r"`pay` cannot be a skill: the type hint of `amount` .*'Decimal'"):
        skill(pay)
