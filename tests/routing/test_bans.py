import pytest

from skillcue import Catalog, Router, Rule, Settings, SkillRouter

BAN = Rule("weather", "forbid", pattern="^indoors|stay in", name="dry")
RAIN = "Will it rain in Oslo tomorrow?"
BANNED = f"Indoors. {RAIN}"


def offered(route):
    return {*route.selected, *route.shortlist, *route.load_ahead, *(one.id for one in route.candidates)}


@pytest.mark.parametrize("encoder", [None, "words"])
@pytest.mark.parametrize(
    ("request_", "history"),
    [
        (BANNED, []),
        ("/recipes if we stay in for the rain", []),
        ("/weather if we stay in", []),
        (f"{BANNED} Use the recipes skill.", []),
        (f"{BANNED} Use the weather skill.", []),
        (f"{BANNED} Bake.", []),
        (f"{BANNED} Also convert 40 dollars to euros.", []),
        ("and if we stay in?", [RAIN]),
        ("and on Friday?", [BANNED]),
        ("and on Monday?", [BANNED, "thanks", "and on Friday?", "and on Saturday?", "and on Sunday?"]),
    ],
)
def test_a_ban_holds_however_the_request_is_routed(router_for, encoder, request_, history):
    router = router_for(rules=(BAN, Rule("recipes", keywords=("bake",))), encoder=encoder)
    route = router.route(request_, history=history)
    assert route.forbidden == {"weather": "dry"}
    assert "weather" not in offered(route)
    assert router.route_many([request_], [history]) == [route]


@pytest.mark.parametrize("request_", ["/weather Friday", "now use the weather skill", "Give Oslo's weather forecast"])
def test_a_ban_on_an_earlier_turn_ends_with_a_new_request_or_the_skills_name(router_for, request_):
    route = router_for(rules=(BAN,)).route(request_, history=[BANNED])
    assert (route.selected, route.forbidden) == (("weather",), {})


def test_a_skill_banned_in_the_turn_before_is_not_recalled_from_it(router_for):
    request = "Who painted the Mona Lisa?"
    assert "weather" in router_for().route(request, history=[BANNED]).shortlist
    assert "weather" not in router_for(rules=(BAN,)).route(request, history=[BANNED]).shortlist


@pytest.mark.parametrize(("request_", "selected"), [("Indoors", ()), ("Indoors, deploy", ("deploy",))])
def test_a_ban_holds_in_a_library_of_manual_skills(write_skill, request_, selected):
    for name in ("weather", "deploy"):
        write_skill(name, extra="disable-model-invocation: true")
    settings = Settings(rules=(BAN, Rule("deploy", keywords=("deploy",))))
    route = Router(Catalog("skills", settings=settings)).route(request_)
    assert (route.selected, route.forbidden) == (selected, {"weather": "dry"})


def test_a_ban_covers_the_skills_inside_a_skill(library, write_skill):
    class Radar(SkillRouter):
        def choose(self, request):
            return "weather/radar"

    write_skill("weather/radar")
    assert Router(Catalog(library), rules=BAN).route("/weather/radar now").selected == ("weather/radar",)
    assert "weather/radar" not in offered(Router(Catalog(library), rules=BAN).route("/weather/radar stay in"))
    assert "weather/radar" not in offered(Router(Catalog(library), rules=[BAN, Radar()]).route(BANNED))
