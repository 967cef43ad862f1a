import pytest
from scripted import Call, ScriptedModel
from serving import serving
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from skillcue import skill
from skillcue.errors import UsageError
from skillcue.serve.guard import Guard, check_address, read_tokens

SECRETS = {"ana": "a" * 20, "bo": "b" * 20}
ANA, BO = ({"authorization": f"Bearer {secret}"} for secret in SECRETS.values())


def ask(headers, *, tokens=None, caller="127.0.0.1", path="/"):
    """The guard's answer, with no socket involved."""

    async def app(scope, receive, send):
        await PlainTextResponse(repr(scope["user"]))(scope, receive, send)

    guard = Guard(app, read_tokens(tokens or {}), lambda path: path == "/health")
    return TestClient(guard, base_url="http://localhost:8080", client=(caller, 1)).get(path, headers=headers)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8080", "127.0.0.1:8080", "[::1]:8080"])
def test_a_loopback_host_and_its_own_pages_are_let_in(host):
    assert ask({"host": host}).text == ask({"host": host, "origin": f"http://{host}"}).text == "''"


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example:8080"},
        {"host": "127.0.0.1.rebound.example"},
        {"host": "rebound.example:8080", "origin": "http://rebound.example:8080"},
        {"host": "localhost@rebound.example"},
        {"host": ""},
        {"origin": "https://other.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"},
    ],
)
def test_other_hosts_and_other_sites_are_refused(headers):
    assert ask(headers).status_code == 403


def test_a_link_from_another_site_may_open_the_console():
    assert ask({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}).status_code == 200


def test_without_tokens_a_caller_from_elsewhere_is_refused_whatever_host_it_names():
    assert ask({}, caller="192.0.2.7").status_code == 403


def test_with_tokens_each_request_needs_one():
    assert ask(ANA | {"host": "skills.example"}, tokens=SECRETS, caller="192.0.2.7").text == "'ana'"
    for value in ("", "Bearer", "Bearer " + "a" * 19, "Basic " + "a" * 20):
        assert ask({"authorization": value}, tokens=SECRETS).status_code == 401
    assert ask({}, tokens=SECRETS, path="/health").text == "None"
    assert ask(ANA | {"origin": "https://other.example"}, tokens=SECRETS).status_code == 403


def test_tokens_are_read_as_people_write_them(monkeypatch):
    monkeypatch.setenv("SKILLCUE_TOKEN", f" ana:{'a' * 20}, ana:{'c' * 20}\r\n{'b' * 20},")
    first, second, unnamed = read_tokens().values()
    assert (first, second) == ("ana", "ana") and unnamed.startswith("token-") and "bbbb" not in unnamed


@pytest.mark.parametrize("written", ["ana:hunter2", "ana:", f"ana:{'x' * 20},bo:{'x' * 20}"])
def test_a_weak_or_shared_secret_is_refused_without_being_shown(monkeypatch, written):
    monkeypatch.setenv("SKILLCUE_TOKEN", written)
    with pytest.raises(UsageError) as refused:
        read_tokens()
    assert "hunter2" not in str(refused.value) and "xxxx" not in str(refused.value)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "skills.example"])
def test_any_address_but_loopback_needs_a_token(host):
    check_address(host, read_tokens(SECRETS))
    with pytest.raises(UsageError, match="SKILLCUE_TOKEN"):
        check_address(host, {})


def test_a_token_sees_only_its_own_conversations_traces_and_files(write_skill):
    write_skill("notes", "Load when asked to keep notes.")
    script = [Call("write_file", path="note.txt", content="ana's plan"), "Kept."]
    with ScriptedModel(script) as model, serving("skills", model=model, tokens=SECRETS) as client:
        reply = client.post("/chat", json={"message": "Keep ana's plan", "conversation_id": "c"}, headers=ANA).json()
        hers = ["/conversations/c", "/conversations/c/file?path=note.txt", f"/traces/{reply['trace']['id']}"]
        assert [client.get(path, headers=BO).status_code for path in hers] == [404] * 3
        assert [client.delete(path, headers=BO).status_code for path in hers[::2]] == [404] * 2
        assert client.get("/conversations", headers=BO).json() == {"conversations": []}
        assert client.get("/traces", headers=BO).json() == {"traces": []}

        model.script += [[Call("read_file", path=reply["files"][0]), Call("write_file", path="b", content="b")], "No."]
        his = client.post("/chat", json={"message": "Read it", "conversation_id": "c"}, headers=BO).json()
        assert his["turn"] == 1 and "ana's plan" not in model.requests[-1].text
        assert client.get("/conversations/c/file", params={"path": reply["files"][0]}, headers=BO).status_code == 404
        assert client.delete("/conversations/c", headers=BO).status_code == 204
        assert [client.get(path, headers=ANA).status_code for path in hers] == [200] * 3
        assert [client.get(path).status_code for path in (*hers, "/skills", "/health")] == [401] * 4 + [200]


def test_a_token_has_its_own_settings_and_cached_results(write_skill, cli):
    config = '{"first_use": [{"name": "city", "question": "Which city?"}]}'
    write_skill("forecast", "Load when asked for a forecast.", files={"config.json": config})
    assert cli("configure", "forecast", "city=Tromsø", "--user", "ana").returncode == 0
    calls = []

    @skill(cache_ttl=600)
    def count() -> int:
        """Load when asked to count."""
        calls.append(1)
        return len(calls)

    with ScriptedModel(lambda _: "Fine.") as model, serving("skills", count, model=model, tokens=SECRETS) as client:
        counted = [client.post("/call", json={"id": "count"}, headers=user).json()["data"] for user in (ANA, ANA, BO)]
        for user in (ANA, BO):
            client.post("/chat", json={"message": "/forecast"}, headers=user)
    assert counted == [1, 1, 2]
    assert ["Tromsø" in request.text for request in model.requests] == [True, False]
