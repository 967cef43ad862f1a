import json
from dataclasses import make_dataclass
from functools import partial
from types import MappingProxyType

import pydantic
import pytest

from skillcue import Catalog, skill, skill_chain
from skillcue.functions import Caller, Result, function_skill
from skillcue.sandbox.grants import access_of

KEY = "k3y-4e8d-71c0"


@pytest.mark.parametrize(("name", "value"), [("DB_PASS", "hunter"), ("SLACK_WEBHOOK", "https://chat.example.test/a/b")])
def test_an_error_hides_what_the_sandbox_would(call, monkeypatch, name, value):
    monkeypatch.setenv(name, value)

    @skill
    def post() -> Result:
        """Load when asked."""
        return Result.failure("refused", f"not {value}", f"Check {value}")

    result = call(post)
    assert (result.message, result.instruction) == ("not ***", "Check ***")


def test_a_successful_result_hides_a_key_and_keeps_ordinary_data(call, monkeypatch):
    for name, value in {"SHOP_API_KEY": KEY, "SESSION_LIFETIME": "3600", "BUILD": "0123456789abcdef0123"}.items():
        monkeypatch.setenv(name, value)
    ordinary = {"link": "https://example.test/a?signature=abc", "seconds": 3600, "build": "0123456789abcdef0123"}

    @skill
    def look() -> dict:
        """Load when asked."""
        return {"asked": [f"?key={KEY}"], **ordinary}

    assert call(look).data == {"asked": ["?key=[hidden SHOP_API_KEY]"], **ordinary}


def test_a_key_that_is_set_or_saved_between_two_calls_is_hidden(call, monkeypatch, project):
    @skill
    def look() -> list:
        """Load when asked."""
        return [KEY, KEY[::-1]]

    assert call(look).data == [KEY, KEY[::-1]]
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    assert call(look).data == ["[hidden SHOP_API_KEY]", KEY[::-1]]
    (project / ".env").write_text(f"BANK_TOKEN={KEY[::-1]}\n")
    assert call(look).data == ["[hidden SHOP_API_KEY]", "[hidden BANK_TOKEN]"]


def test_the_next_step_of_a_chain_gets_the_real_value(call, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)

    @skill
    def log_in() -> str:
        """Load when asked to log in."""
        return KEY

    @skill_chain(log_in=log_in)
    @skill
    def order(log_in: str) -> bool:
        """Load when asked to order."""
        return log_in == KEY

    assert call(order).data is True


def test_an_error_in_the_output_quotes_no_piece_of_a_key(call, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "k3y" * 300)

    @skill(returns={"type": "integer"})
    def count():
        """Load when asked."""
        return key

    result = call(count)
    assert (result.error_type, "k3y" in result.message) == ("bad_output", False)


@pytest.mark.usefixtures("needs_sandbox")
def test_a_short_secret_does_not_damage_a_result_or_leak_from_the_cache(write_manifest):
    config = json.dumps({"first_use": [{"name": "pin", "secret": True}]})
    returns = {"type": "object", "properties": {"year": {"type": "integer"}}}
    code = "def demo():\n    return {'year': 2024, 'total': 120245}"
    write_manifest(code=code, files={"config.json": config}, returns=returns, cache_ttl=60)
    catalog = Catalog("skills/")
    access_of(catalog.settings, catalog.get("demo")).configure({"pin": "2024"})
    for cached in (False, True):
        result = Caller(catalog).call("demo")
        assert (result.data, result.cached) == ({"year": "[hidden SKILL_PIN]", "total": 120245}, cached)
        assert result.instruction.count("any ordinary text that equals it") == 1


def test_a_result_hides_a_url_with_a_password_and_keeps_one_without(call, monkeypatch):
    urls = {"DATABASE_URL": "postgres://app:open-sesame@db.test/x", "REDIS_URL": "redis://:word@cache.test/0"}
    urls["REMOTE"] = "ssh://git@code.test/shop"
    for name, value in urls.items():
        monkeypatch.setenv(name, value)

    @skill
    def status() -> list:
        """Load when asked."""
        return [*urls.values(), "open-sesame", "app"]

    hidden = "[hidden DATABASE_URL]"
    assert call(status).data == [hidden, "[hidden REDIS_URL]", urls["REMOTE"], hidden, "app"]


@pytest.mark.parametrize(
    "bound",
    [
        {"X-Api": KEY},
        {"login": {"password": KEY}},
        [("X-Shop", KEY)],
        ("ana", KEY.encode()),
        MappingProxyType({"X-Api": KEY}),
        make_dataclass("Login", ["code"])(KEY),
    ],
)
def test_an_error_hides_a_key_inside_a_bound_argument(call, bound):
    def look(headers):
        """Load when asked."""
        raise RuntimeError(f"401 for {headers}")

    result = call(skill(partial(look, bound)))
    assert "401 for" in result.message
    assert KEY not in result.message + result.traceback


def test_a_result_hides_a_bound_key_and_keeps_bound_data(call):
    rows = [{"id": "0123456789abcdef0123", "sort_key": "created_at", "key": "SHOP-12345"}]

    def look(headers, table):
        """Load when asked."""
        return [headers, table]

    result = call(skill(partial(look, {"Authorization": f"Token {KEY}", "Accept": "text/plain"}, rows)))
    assert result.data == [{"Authorization": "[hidden headers]", "Accept": "text/plain"}, rows]


def test_a_secret_default_is_used_but_not_shown(call, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "open-sesame")

    class Login(pydantic.BaseModel):
        password: str = KEY

    @skill
    def look(
        login: Login,
        api_key: str = KEY,
        shop: str = "open-sesame",
        secret: str = pydantic.Field(default=KEY),
        headers: dict = {"Authorization": KEY},  # noqa: B006
        sort_key: str = "name",
    ) -> bool:
        """Load when asked."""
        return [login.password, api_key, secret, headers["Authorization"], shop] == [*[KEY] * 4, "open-sesame"]

    shown = json.dumps(look.skill_info().parameters)
    assert KEY not in shown and "open-sesame" not in shown
    result = call(look, {"login": {}})
    assert (result.data, result.arguments) == (True, {"login": {}, "sort_key": "name"})


def test_a_secret_default_in_a_ready_made_schema_is_passed_and_hidden_in_errors(call):
    def look(api_key):
        raise RuntimeError(f"{api_key == KEY}: {api_key} was refused")

    schema = {"type": "object", "properties": {"api_key": {"type": "string", "default": KEY}}}
    declared = function_skill("look", "Load when asked.", schema, look)
    assert KEY not in json.dumps(declared.parameters)
    assert call(declared).message == "RuntimeError: True: *** was refused"
    assert schema["properties"]["api_key"]["default"] == KEY
