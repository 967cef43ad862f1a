import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillcue import Catalog, Router, Rule, SkillRouter, skill
from skillcue.catalog import Case
from skillcue.errors import UsageError
from skillcue.routing.router import REQUEST_CHARACTERS

RAIN = "Will it rain in Oslo tomorrow?"
MONEY = "Convert 40 dollars to euros"


def score_of(route, id):
    return next(candidate.score for candidate in route.candidates if candidate.id == id)


@pytest.mark.parametrize(
    ("request_", "id"),
    [(RAIN, "weather"), (MONEY, "currency"), ("I have eggs and spinach, what can I bake?", "recipes")],
)
def test_a_request_finds_its_skill(router_for, request_, id):
    route = router_for().route(request_)
    assert route.selected == (id,)
    assert route.shortlist[0] == route.candidates[0].id == id
    assert (route.by, route.words_only) == ("router", False)


@pytest.mark.parametrize("request_", ["Who painted the Mona Lisa?", "thanks!", "", "?!", "\ud83d\x00"])
def test_a_request_for_nothing_in_the_library_selects_nothing(router_for, request_):
    route = router_for().route(request_)
    assert route.selected == route.load_ahead == ()
    assert len(route.candidates) == 6


def test_a_library_of_one_skill_can_still_say_no(write_skill):
    router = Router(Catalog(write_skill("weather", "Load when someone asks for a weather forecast.")))
    assert router.route("What is the weather in Oslo?").selected == ("weather",)
    assert router.route("Refactor this function").selected == ()


def test_an_empty_catalog_routes_to_nothing():
    assert Router(Catalog([])).prepare().route_many([RAIN])[0].candidates == ()


def test_bodies_and_parameters_count(router_for, write_skill, library):
    @skill
    def look_up(isbn: str) -> str:
        """Finds a record.

        Args:
            isbn: The ISBN of the book or novel.
        """
        return isbn

    write_skill("house-style", "Our conventions.", "Indent Haskell with two spaces, and name monad transformers fully.")
    router = Router(Catalog(library, look_up))
    assert router.route("How do I indent Haskell monad code?").candidates[0].id == "house-style"
    assert router.route("Which book has ISBN 9780141187761?").candidates[0].id == "look_up"


def test_only_a_sure_pick_is_loaded_ahead(router_for, write_skill):
    request = "What is the weather forecast for Oslo?"
    assert router_for().route(request).load_ahead == ("weather",)
    assert router_for(load_ahead=False).route(request).load_ahead == ()
    write_skill("weather-too", "Load when someone asks about the weather, the temperature, snow or a forecast.")
    route = router_for().route(request)
    assert route.selected and not route.load_ahead


def test_each_intent_gets_its_skill(router_for):
    route = router_for().route("What is the weather forecast for Rome? Also convert 40 dollars to euros.")
    assert set(route.selected) == {"weather", "currency"}


def test_a_sentence_of_background_is_no_intent(router_for):
    route = router_for().route("The weather forecast was for rain. Find and book me a flight between Oslo and Rome.")
    assert route.selected == ("flights",)


@pytest.mark.parametrize("place", [0, 150, 300])
def test_a_long_request_is_read_whole(router_for, place):
    lines = [f"The committee met on day {number} to discuss the minutes." for number in range(300)]
    lines.insert(place, "Recover the commits that I lost in a bad git rebase.")
    route = router_for().route(" ".join(lines))
    assert route.shortlist[0] == "git-rescue"


def test_a_request_past_the_limit_is_refused(router_for):
    with pytest.raises(UsageError, match="past the limit of 500,000"):
        router_for().route("a" * (REQUEST_CHARACTERS + 1))


def test_a_follow_up_is_routed_with_the_turns_before_it(router_for):
    router = router_for()
    assert router.route("and on Friday?").selected == ()
    assert router.route("and on Friday?", history=[RAIN]).selected == ("weather",)
    assert router.route("and for 90?", history=[RAIN, MONEY]).selected == ("currency",)
    assert router.route("now book a flight there", history=[RAIN]).selected == ("flights",)
    assert router.route("Who painted the Mona Lisa?", history=[RAIN]).selected == ()


def test_a_named_skill_wins(router_for):
    router = router_for()
    for request in (f"{RAIN} Use the recipes skill.", f"$recipes {RAIN}"):
        route = router.route(request)
        assert (route.selected, route.by) == (("recipes",), "user")
    assert router.route(f"Run pdf-forms on this: {RAIN}").selected == ("pdf-forms",)
    assert router.route("Rain or shine, which recipes suit the weather?").by == "router"
    assert "pdf-forms" not in router.route("Fill in this PDF form, but don't use pdf-forms").shortlist


def test_a_manual_skill_answers_only_to_its_slash(router_for, write_skill):
    write_skill("deploy-site", "Deploy the site to production.", extra="disable-model-invocation: true")
    router = router_for()
    assert "deploy-site" not in [one.id for one in router.route("Use deploy-site to deploy the site").candidates]
    route = router.route("/deploy-site staging  now")
    assert (route.selected, route.by, route.arguments) == (("deploy-site",), "user", "staging  now")
    assert router.route("/deploy-site到测试环境").arguments == "到测试环境"
    assert router.route("/etc/hosts is wrong").by == "router"


def test_a_boundary_steers_away_and_toward(router_for, write_skill):
    request = "Is there a storm warning for the coast?"
    write_skill("web-search", "Search the web for news.")
    plain = router_for().route(request)
    write_skill("web-search", "Search the web for news. For storm warnings use weather.")
    router = router_for()
    steered = router.route(request)
    assert steered.selected == ("weather",)
    assert score_of(steered, "weather") > score_of(plain, "weather") + 1
    assert score_of(steered, "web-search") < score_of(plain, "web-search") - 1
    assert router.explain(request, "web-search").boundary == "storm warnings"


def test_cases_in_a_skill_teach_the_router(router_for, write_skill):
    request = "The customer wants their money back for order 12"
    write_skill("policy-7", "Our policy number seven.")
    assert "policy-7" not in router_for().route(request).selected
    cases = '[{"query": "A customer asks for their money back", "should_trigger": true}]'
    write_skill("policy-7", "Our policy number seven.", files={"evals/triggers.json": cases})
    assert router_for().route(request).selected == ("policy-7",)
    assert "policy-7" not in router_for(cases=()).route(request).selected


def test_a_counterexample_pushes_away_from_that_skill_only(router_for):
    request, router = "What is the temperature for baking bread?", router_for()
    before, after = router.route(request), router.taught([Case(request, forbid=("weather",))]).route(request)
    assert score_of(after, "weather") < score_of(before, "weather") - 5
    assert score_of(after, "recipes") == score_of(before, "recipes")
    assert router.route(request) == before
    assert router.taught([Case(request, forbid=("weather",))]).route(RAIN).selected == ("weather",)


def test_a_case_for_no_skill_is_learnt(router_for):
    request, router = "Write a poem about the rain and the weather", router_for()
    assert router.route(request).selected
    assert not router.taught([Case(request, none=True)]).route(request).selected


def test_an_untaught_skill_keeps_its_requests(router_for):
    router = router_for(
        cases=[Case(f"Will there be a flight to Oslo {day}?", expect=("flights",)) for day in ("today", "tomorrow")]
    )
    assert router.route(RAIN).selected == ("weather",)


def test_rules_force_prefer_and_forbid(router_for):
    def route(*rules, request=RAIN):
        return router_for(rules=rules).route(request)

    forced = route(Rule("flights", keywords=("OSLO",), name="travel"))
    assert (forced.selected, forced.by, forced.rule, forced.load_ahead) == (
        ("flights",),
        "rule",
        "travel",
        ("flights",),
    )
    assert route(Rule("flights", keywords=("slo",))).selected == ("weather",)
    banned = route(Rule("weather", "forbid", pattern=r"\brain\b", name="dry"))
    assert banned.forbidden == {"weather": "dry"}
    assert "weather" not in [candidate.id for candidate in banned.candidates]
    preferred = route(Rule("recipes", "prefer", ("rain",), name="soup"))
    assert score_of(preferred, "recipes") == pytest.approx(score_of(route(), "recipes") + 4, abs=0.01)
    assert [one.rule for one in preferred.candidates if one.id == "recipes"] == ["soup"]
    assert route(Rule("flights", keywords=("rain",)), Rule("recipes", keywords=("rain",), priority=1)).selected == (
        "recipes",
    )
    assert route(Rule("weather", "forbid", ("rain",)), request="/weather rain").selected == ()


def test_a_priority_settles_a_near_tie(router_for, write_skill):
    write_skill("climate", "Load when someone asks about the weather, the temperature, rain or a forecast for a place.")
    for name in ("weather", "climate"):
        assert router_for(priorities={name: 2}).route(RAIN).selected == (name,)


def test_a_rule_for_an_unknown_skill_is_reported(router_for):
    said = []
    router_for(rules=(Rule("wether", keywords=("rain",)),), notify=said.append).route(RAIN)
    assert any("no skill is named `wether`" in line for line in said)


def test_a_skill_router_chooses_in_code(library):
    class Billing(SkillRouter):
        def choose(self, request):
            return {"chargeback": "currency", "typo": "curency"}.get(request)

    router = Router(Catalog(library), rules=Billing())
    route = router.route("chargeback")
    assert (route.selected, route.by, route.rule) == (("currency",), "rule", "Billing")
    assert router.route(RAIN).selected == ("weather",)
    with pytest.raises(UsageError, match=r"Billing\.choose returned `curency`.*Did you mean"):
        router.route("typo")


def test_one_at_a_time_in_threads_and_in_a_batch_agree(router_for):
    requests = [RAIN, MONEY, "Sign this form and undo my rebase", "Who won?"] * 3
    with ThreadPoolExecutor(6) as pool:
        threaded = list(pool.map(router_for().route, requests))
    assert threaded == router_for().route_many(requests)


def test_evidence_gives_the_words_and_the_passage(router_for, write_skill):
    write_skill("backups", "Restore files.", "Start early.\n\nSnapshots of the database expire after a week. Be calm.")
    router, request = router_for(), "When do database snapshots expire?"
    evidence = router.explain(request, "backups")
    assert set(evidence.words) == {"database", "snapshots", "expire"}
    assert evidence.passage == "Snapshots of the database expire after a week."
    assert sum(evidence.signals.values()) == pytest.approx(score_of(router.route(request), "backups"), abs=0.05)


def test_similar_skills_and_close_texts(router_for, write_skill):
    write_skill("umbrella", "Says whether it will be wet or sunny outside.")
    router = router_for()
    assert router.similar("weather", 1)[0][0] == "umbrella"
    near, far = router.closeness(RAIN, ["Showers are expected.", "Commit your work."])
    assert near > far + 0.1


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, skillcue.routing; sys.exit(bool({'numpy', 'onnxruntime'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
