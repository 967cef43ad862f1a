import base64
import json
from urllib.parse import quote

import pytest

from skillcue.support.redaction import Masker, map_texts, mask_secrets


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASS", "hunter"),
        ("SLACK_WEBHOOK", "https://chat.example.test/services/T0/B0/abc"),
        ("SENTRY_DSN", "https://errors.example.test/7"),
        ("SHOP_COOKIE", "sid: one two"),
        ("BANK_PIN", "4821"),
        ("awsSecretValue", "/starts/like+a/path"),
        ("HOOK", "https://example.test/x9Fq2LmZ81hhTq0aa3"),
        ("ADMIN_PASSWORD", "北京的秋天"),
    ],
)
def test_a_variable_that_looks_secret_is_hidden(name, value):
    assert mask_secrets(f"it said <{value}>", {name: value}) == "it said <***>"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GIT_AUTHOR_NAME", "the build robot"),
        ("DESKTOP_SESSION", "ubuntu"),
        ("MAX_OUTPUT_TOKENS", "128000"),
        ("SKILLCUE_MODEL", "anthropic:claude-sonnet-4-6"),
        ("SSH_AUTH_SOCK", "/dev/null"),
        ("OPENAI_API_KEY", "test"),
        ("USE_AUTH", "bearer"),
    ],
)
def test_an_ordinary_variable_is_left_alone(name, value):
    assert mask_secrets(f"it said <{value}>", {name: value}) == f"it said <{value}>"


def test_the_callers_own_values_are_hidden():
    assert mask_secrets("bad login plainword", {}, values=["plainword", None, ""]) == "bad login ***"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:word@example.test/?api_key=abc&q=hats", "https://me:***@example.test/?api_key=***&q=hats"),
        ("DB_PASS=abc bypass=yes", "DB_PASS=*** bypass=yes"),
        ("to https://hooks.slack.com/services/T0/B0/abc now", "to https://hooks.slack.com/services/*** now"),
        ("eyJhbGciOiJub25l.eyJzdWIiOiJ4In0.abc expired", "*** expired"),
        ("?key=[hidden MAPS_KEY]", "?key=[hidden MAPS_KEY]"),
    ],
)
def test_credentials_are_known_by_their_shape(text, expected):
    assert mask_secrets(text, {}) == expected


def test_a_value_is_hidden_however_a_program_writes_it():
    value = "pä\"ss/w'or\\d +1"
    for text in (json.dumps(value), repr(value), quote(value, safe="")):
        assert mask_secrets(text, {}, values=[value]).strip("\"'") == "***"
    for user in ("a:", "ab:", "abc:"):
        hidden = mask_secrets(base64.b64encode(f"{user}{value}".encode()).decode(), {}, values=[value])
        assert len(hidden.replace("***", "")) < 10


def test_each_line_of_a_key_file_is_hidden():
    lines = ["first line", "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC", "BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"]
    assert mask_secrets("\r\n".join(lines[:2]), {"TLS_KEY": "\n".join(lines)}) == "first line\r\n***"


def test_a_very_short_value_is_hidden_only_where_it_stands_alone():
    masker = Masker()
    masker.add_variables({"PIN": "2024", "WORD": "test"})
    assert masker.mask("120245 latest pin2024 test \ud83d") == "120245 latest pin[hidden PIN] [hidden WORD] \ud83d"


def test_data_stays_json_when_it_is_masked():
    masker = Masker()
    masker.add("2024")
    data = {"2024": [2024, 120245, 1.5, True, None]}
    assert map_texts(data, masker.mask) == {"***": ["***", 120245, 1.5, True, None]}


KEY_FILE = {
    "type": "service_account",
    "project_id": "harbour-tides-123456",
    "token_uri": "https://login.example.test/token",
    "client_secret": 'in"ner-word',
    "db": {"user": "administrator", "port": "5432", "password": "hunter2", "auth": "true"},
    "maps": "x9Fq2LmZ81hhTq0aa3",
}


@pytest.mark.parametrize(
    ("value", "hidden", "shown"),
    [
        ("postgres://administrator:p%40ss-word@db.test:5432/shop", ["p@ss-word", "p%40ss-word"], ["administrator"]),
        ("redis://:hunter2@cache.test:6379/0", ["hunter2"], ["6379", "cache.test"]),
        ("postgres://shop:postgres@db.test/x", ["shop:postgres"], ["postgres", "shop"]),
        ("postgres://shop_admin:shop_admin@db.test/x", ["postgres://shop_admin:shop_admin@db.test/x"], ["shop_admin"]),
        ("https://x9Fq2LmZ81hhTq0aa3zz@git.test/a", ["x9Fq2LmZ81hhTq0aa3zz"], ["git.test"]),
        ("Server=db.test;User=administrator;Password=open-sesame;Ssl=true", ["open-sesame"], ["administrator", "true"]),
        ("[default]\nregion = eu-central-1\nsecret_key = open-sesame", ["open-sesame"], ["eu-central-1"]),
        ("administrator:OpenSesame", ["OpenSesame"], ["administrator"]),
        ("Bearer k3y-4e8d-71c0", ["k3y-4e8d-71c0"], ["Bearer"]),
        ("x9Fq2LmZ81hhTq0aa3,y9Fq2LmZ81hhTq0aa4", ["y9Fq2LmZ81hhTq0aa4"], []),
        (
            json.dumps(KEY_FILE),
            ['in"ner-word', 'in\\"ner-word', "hunter2", KEY_FILE["maps"]],
            ["service_account", KEY_FILE["project_id"], KEY_FILE["token_uri"], "administrator", "5432", "true"],
        ),
    ],
)
def test_the_secret_parts_of_a_value_are_hidden_and_the_others_are_not(value, hidden, shown):
    masker = Masker()
    masker.add(value)
    assert [masker.mask(part) for part in [*hidden, *shown]] == ["***"] * len(hidden) + shown


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_a_secret_in_a_utf_16_file_is_hidden(encoding):
    masker = Masker()
    masker.add("k3y-4e8d-71c0")
    masked = masker.mask_bytes("KEY=k3y-4e8d-71c0".encode(encoding))
    assert masked.replace(b"\0", b"").endswith(b"KEY=***")
