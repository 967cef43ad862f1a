"""The weather now, from Open-Meteo, which needs no key."""

import http.client
import json
import os
import re
import unicodedata
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

Json = dict[str, Any]

GEOCODING = os.environ.get("OPEN_METEO_GEOCODING_URL", "https://geocoding-api.open-meteo.com")
FORECAST = os.environ.get("OPEN_METEO_URL", "https://api.open-meteo.com")
CLEARLY_LARGER = 8  # By population. Paris then means the one in France, and Springfield needs its state.
SAME_PLACE_DEGREES = 0.5
READINGS = {
    "temperature": "temperature_2m",
    "feels_like": "apparent_temperature",
    "humidity": "relative_humidity_2m",
    "precipitation": "precipitation",
    "wind_speed": "wind_speed_10m",
}
CONDITIONS = {  # WMO weather codes.
    (0,): "clear",
    (1,): "mainly clear",
    (2,): "partly cloudy",
    (3,): "overcast",
    (45, 48): "fog",
    (51, 53, 55): "drizzle",
    (56, 57): "freezing drizzle",
    (61,): "light rain",
    (63,): "rain",
    (65,): "heavy rain",
    (66, 67): "freezing rain",
    (71, 77): "light snow",
    (73,): "snow",
    (75,): "heavy snow",
    (80, 81): "rain showers",
    (82,): "violent rain showers",
    (85, 86): "snow showers",
    (95,): "thunderstorm",
    (96, 99): "thunderstorm with hail",
}
NO_GUESS = "Tell the user that the weather could not be had just now. Do not guess it."


class Failure(Exception):
    """An error type, a message and an instruction."""


def get_current_weather(city: str, unit: str = "celsius") -> Json:
    try:
        return read_weather(find_place(city), unit)
    except Failure as failure:
        return {"status": "error", **dict(zip(("error_type", "message", "instruction"), failure.args, strict=True))}


def find_place(city: str) -> Json:
    name, _, region = (part.strip() for part in unicodedata.normalize("NFKC", city).partition(","))
    chinese = bool(re.search("[\u4e00-\u9fff]", name))
    # Chinese cities are listed with or without 市, and the other spelling may find only villages of that name.
    spellings = [name, name.removesuffix("市") if name.endswith("市") else f"{name}市"] if chinese else [name]
    found: list[Json] = []
    for spelling in spellings:
        query = f"{spelling}, {region}" if region else spelling
        found += fetch(f"{GEOCODING}/v1/search", name=query, count=20, language="zh" if chinese else "en").get(
            "results", []
        )

    places: list[Json] = []
    towns = [place for place in found if place.get("feature_code", "PPL").startswith("PPL")]
    for candidates in (towns, found):
        for place in sorted(candidates, key=lambda place: -place.get("population", 0)):
            if not is_longer_name(place["name"], name) and not any(is_near(place, other) for other in places):
                places.append(place)
        if places:
            break
    if not places:
        similar = f" Similar names: {listed(found)}." if found else ""
        advice = "Try once more with its English name if it has one. Otherwise ask the user; do not guess."
        raise Failure("unknown_city", f"No place is called {city}.{similar}", advice)
    rivals = [
        place for place in places[1:] if place.get("population", 0) * CLEARLY_LARGER >= places[0].get("population", 0)
    ]
    if rivals:
        advice = 'Ask the user which they mean, then call again with "city, state" or "city, country".'
        raise Failure("ambiguous_city", f"Several places are called {city}: {listed([places[0], *rivals])}.", advice)
    return places[0]


def is_longer_name(found: str, wanted: str) -> bool:
    """The service also matches beginnings: Bathurst for Bath. Frankfurt am Main for Frankfurt is a real match."""
    return bool(re.match(rf"{re.escape(wanted)}[a-z]", found, re.IGNORECASE))


def is_near(one: Json, other: Json) -> bool:
    return all(abs(one.get(key, 0) - other.get(key, 0)) < SAME_PLACE_DEGREES for key in ("latitude", "longitude"))


def label(place: Json) -> str:
    return ", ".join(dict.fromkeys(place[key] for key in ("name", "admin1", "country") if place.get(key)))


def listed(places: list[Json]) -> str:
    return "; ".join(dict.fromkeys(map(label, places[:5])))


def read_weather(place: Json, unit: str) -> Json:
    reply = fetch(
        f"{FORECAST}/v1/forecast",
        latitude=place.get("latitude", 0),  # The service leaves out a field that is zero.
        longitude=place.get("longitude", 0),
        current=",".join([*READINGS.values(), "weather_code"]),
        temperature_unit=unit,
        wind_speed_unit="mph" if unit == "fahrenheit" else "kmh",
        timezone="auto",
    )
    current = reply.get("current") or {}
    units = reply.get("current_units") or {}
    readings = {name: current[key] for name, key in READINGS.items() if current.get(key) is not None}
    if "temperature" not in readings:
        raise Failure("no_data", f"Open-Meteo has no reading for {label(place)}.", NO_GUESS)
    return {
        "place": label(place),
        "conditions": next((text for codes, text in CONDITIONS.items() if current.get("weather_code") in codes), None),
        **readings,
        "units": {name: units[READINGS[name]] for name in readings if READINGS[name] in units},
        "local_time": current.get("time"),
        "source": "Open-Meteo.com",
    }


def fetch(url: str, **query: object) -> Json:
    try:
        with urllib.request.urlopen(f"{url}?{urllib.parse.urlencode(query)}", timeout=10) as response:
            reply = json.load(response)
    except urllib.error.HTTPError as error:
        kind = "rate_limited" if error.code == 429 else "service_error"
        raise Failure(kind, f"Open-Meteo answered HTTP {error.code}: {reason_of(error)}", NO_GUESS) from error
    except (OSError, http.client.HTTPException) as error:
        raise Failure("unreachable", f"Open-Meteo could not be reached: {error}", NO_GUESS) from error
    except ValueError:
        reply = None
    if not isinstance(reply, dict):
        raise Failure("service_error", "Open-Meteo's answer is not the JSON that it should be.", NO_GUESS)
    return reply


def reason_of(error: urllib.error.HTTPError) -> str:
    try:
        return str(json.load(error)["reason"])
    except (ValueError, KeyError, TypeError):
        return str(error.reason)
