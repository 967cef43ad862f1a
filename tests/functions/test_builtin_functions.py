"""The built-in function skills, in the sandbox, against loopback servers that are shaped by the services' documents."""

import pytest
from web_service import WebService

from skillcue import Catalog
from skillcue.functions import Caller
from skillcue.sandbox.grants import Grant, access_of
from skillcue.settings import BUILTIN_FOLDER

pytestmark = pytest.mark.usefixtures("needs_sandbox")


@pytest.fixture
def call_builtin(monkeypatch, request):
    """Point a built-in skill at a service that answers as told, and return the result and what the service saw."""

    def run(name, variables, answer, arguments):
        catalog = Catalog(BUILTIN_FOLDER / name)
        with WebService(answer) as service:
            for variable in variables:
                monkeypatch.setenv(variable, service.url)
            access_of(catalog.settings, catalog.get(name)).allow(Grant(hosts=(service.host,), env=variables))
            return Caller(catalog, user=request.node.name).call(name, arguments), service.seen

    return run


def place(name, region, population, latitude, **more):
    return {"name": name, "admin1": region, "population": population, "latitude": latitude, "longitude": 2.0, **more}


PLACES = {
    "Paris": [place("Paris", "Texas", 25_000, 33.6), place("Paris", "Île-de-France", 2_100_000, 48.8)],
    "Paris, Texas": [place("Paris", "Texas", 25_000, 33.6)],
    "Bath": [place("Bathurst", "New South Wales", 900_000, -33.4), place("Bath", "England", 94_000, 51.4)],
    "Springfield": [place("Springfield", "Illinois", 114_000, 39.8), place("Springfield", "Missouri", 170_000, 37.2)],
    "Lond": [place("London", "England", 8_900_000, 51.5)],
    "北京": [place("北京", "重庆市", 0, 30.7)],
    "北京市": [place("北京市", "北京市", 18_900_000, 39.9)],
}


def open_meteo(seen):
    if seen.path == "/v1/search":
        return {"generationtime_ms": 0.5} | (
            {"results": PLACES[name]} if (name := seen.query["name"]) in PLACES else {}
        )
    degrees, sign = {"celsius": (20.0, "°C"), "fahrenheit": (68.0, "°F")}[seen.query["temperature_unit"]]
    current = {"time": "2027-01-02T12:00", "temperature_2m": degrees, "weather_code": 61, "precipitation": None}
    return {"current": current, "current_units": {"temperature_2m": sign}}


@pytest.fixture
def weather(call_builtin):
    variables = ("OPEN_METEO_URL", "OPEN_METEO_GEOCODING_URL")
    return lambda answer=open_meteo, **arguments: call_builtin("get_current_weather", variables, answer, arguments)


@pytest.mark.parametrize(
    ("city", "found", "latitude"),
    [
        ("Paris", "Paris, Île-de-France", "48.8"),
        ("Paris，Texas", "Paris, Texas", "33.6"),
        ("Bath", "Bath, England", "51.4"),
        ("北京", "北京市", "39.9"),
    ],
)
def test_the_weather_is_read_for_the_place_that_people_mean(city, found, latitude, weather):
    result, seen = weather(city=city)
    assert result.data.items() >= {"place": found, "temperature": 20, "conditions": "light rain"}.items()
    assert (seen[0].query["language"], seen[-1].query["latitude"]) == ("zh" if city == "北京" else "en", latitude)


def test_fahrenheit_is_asked_of_the_service(weather):
    data = weather(city="Bath", unit="Fahrenheit")[0].data
    assert (data["temperature"], data["units"]) == (68, {"temperature": "°F"})


@pytest.mark.parametrize(
    ("city", "error_type", "said"),
    [
        ("Springfield", "ambiguous_city", "Springfield, Missouri; Springfield, Illinois"),
        ("Lond", "unknown_city", "London, England"),
        ("Atlantis&count=1", "unknown_city", "Atlantis&count=1"),
    ],
)
def test_an_unclear_city_is_said_to_be_so(city, error_type, said, weather):
    result, (seen,) = weather(city=city)
    assert (result.error_type, said in result.message, seen.query["name"]) == (error_type, True, city)


@pytest.mark.parametrize(
    ("forecast", "error_type", "said"),
    [
        ((429, {"error": True, "reason": "Minutely API request limit exceeded."}), "rate_limited", "Minutely"),
        ((400, {"error": True, "reason": "Latitude must be in range."}), "service_error", "Latitude"),
        ((502, "<html>Bad gateway</html>"), "service_error", "502"),
        ("", "service_error", "JSON"),
        ({}, "no_data", "Bath"),
    ],
)
def test_a_failing_weather_service_gives_no_reading(forecast, error_type, said, weather):
    result, _ = weather(lambda seen: open_meteo(seen) if seen.path == "/v1/search" else forecast, city="Bath")
    assert (result.error_type, said in result.message, result.data) == (error_type, True, None)


PAGE = {"id": 1, "title": "Tide tables", "url": "https://tides.example/dover", "snippet": "High at noon."}
CONTENT = [{"type": "output_text", "text": "High tide is at noon [1]."}]
MESSAGE = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": CONTENT}
RUN = {"id": "r", "object": "response", "created_at": 1, "model": "perplexity/sonar", "status": "completed"}


@pytest.fixture
def search(call_builtin, monkeypatch):
    monkeypatch.setenv("PERPLEXITY_API_KEY", "test-key-1234")
    arguments = {"query": "High tide at Dover?", "recency": "day"}
    return lambda answer: call_builtin("web_search_summary", ("PERPLEXITY_BASE_URL",), lambda _: answer, arguments)


def test_a_search_is_summarised_with_its_sources(search):
    result, (seen,) = search(RUN | {"output": [{"type": "search_results", "results": [PAGE]}, MESSAGE]})
    source = {key: PAGE[key] for key in ("id", "title", "url")}
    assert result.data == {"summary": "High tide is at noon [1].", "sources": [source]}
    assert (seen.path, seen.headers["authorization"]) == ("/v1/responses", "Bearer test-key-1234")
    assert seen.body["tools"] == [{"type": "web_search", "filters": {"search_recency_filter": "day"}}]


@pytest.mark.parametrize(
    ("answer", "error_type", "said"),
    [
        ((401, {"error": {"message": "Invalid key test-key-1234"}}), "bad_key", "Invalid key"),
        ((429, {"error": {"message": "Slow down."}}), "rate_limited", "Slow down."),
        (RUN | {"status": "failed", "output": [], "error": {"message": "Overloaded."}}, "service_error", "Overloaded."),
        (RUN | {"output": [MESSAGE]}, "no_results", "Dover"),
        ("", "service_error", "nothing readable"),
    ],
)
def test_a_failing_search_is_never_a_summary(answer, error_type, said, search):
    result, _ = search(answer)
    assert (result.error_type, said in result.message, "test-key" in result.message) == (error_type, True, False)


def test_a_search_without_a_key_says_which(search, monkeypatch):
    monkeypatch.delenv("PERPLEXITY_API_KEY")
    result, seen = search({})
    assert (result.error_type, "PERPLEXITY_API_KEY" in result.message, seen) == ("missing_key", True, [])
