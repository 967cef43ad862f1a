import http.server
import json
import threading

import numpy as np
import pytest

from skillcue import Catalog, Router, Settings
from skillcue.errors import UnavailableError, UsageError
from skillcue.routing.encoders import encoder, model


@pytest.fixture
def server():
    """A loopback server whose POSTs are an embeddings API. It has no models to download."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            seen.append(self.path)
            self.send_error(503)

        do_GET = do_HEAD

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.append((self.path, body["model"], self.headers["Authorization"]))
            if body["model"] == "refused":
                self.send_response(401)
                self.end_headers()
                self.wfile.write(b"The gateway refused correct-horse")
                return
            vectors = [[float("rain" in text or "zorp" in text), float("money" in text), 1.0] for text in body["input"]]
            data = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)]
            usage = {"prompt_tokens": 1, "total_tokens": 1}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                json.dumps({"object": "list", "data": data, "model": body["model"], "usage": usage}).encode()
            )

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        running.seen, running.url = seen, f"http://127.0.0.1:{running.server_port}"
        yield running
        running.shutdown()


@pytest.fixture
def asked_for(monkeypatch):
    """The models that were asked for. The multilingual one cannot be had."""
    names = []

    def load(name, cache, notify):
        names.append(name)
        if name == encoder.MULTILINGUAL:
            raise UnavailableError("The encoder could not be downloaded (offline)")
        return model.load_model(name, cache, notify)

    monkeypatch.setattr(encoder, "load_model", load)
    return names


def test_the_converted_model_agrees_with_its_published_example():
    english = model.load_model(encoder.ENGLISH, Settings().cache, print)
    texts = ["That is a happy person", "That is a happy dog", "That is a very happy person", "Today is a sunny day"]
    vectors = english.encode(texts)
    assert vectors[1:] @ vectors[0] == pytest.approx([0.695, 0.943, 0.257], abs=0.04)
    assert np.array_equal(english.encode(texts[:1])[0], vectors[0])


@pytest.mark.parametrize(
    ("request_", "id"),
    [
        ("明天上海会下雨吗", "weather"),
        ("¿Qué puedo cocinar para la cena?", "recipes"),
        ("Ich brauche einen Flug nach Rom", "flights"),
    ],
)
def test_a_request_in_another_language_finds_an_english_skill(router_for, request_, id):
    assert router_for().route(request_).selected == (id,)


def test_a_chinese_skill_serves_both_languages(router_for, write_skill):
    write_skill("youjian", "阅读、撰写和回复电子邮件。")
    router = router_for()
    assert router.route("给老板回一封邮件").selected == ("youjian",)
    assert router.route("Reply to my boss's email").selected == ("youjian",)
    assert router.route("蒙娜丽莎是谁画的").selected == ()


def test_english_with_translations_needs_no_second_model(router_for, write_skill, asked_for):
    write_skill("tides-en", "Load for the times of high and low tide.", name="tides")
    write_skill("tides-zh", "查询涨潮和退潮的时间。", name="tides")
    router = router_for().prepare()
    assert router.route("When is high tide in Los Angeles?").selected == ("tides",)
    assert set(asked_for) == {encoder.ENGLISH}
    route = router.route("涨潮时间")
    assert (route.selected, route.words_only) == (("tides",), True)


def test_english_keeps_its_encoder_when_the_other_is_missing(router_for, write_skill, asked_for):
    write_skill("youjian", "阅读、撰写和回复电子邮件。")
    said = []
    router = router_for(notify=said.append)
    assert not router.route("Will it rain?").words_only
    route = router.route("回复邮件")
    assert (route.selected, route.words_only) == (("youjian",), True)
    assert any("could not be downloaded" in line for line in said)


def test_a_failed_download_is_tried_once_and_words_take_over(cli, library, server, tmp_path):
    env = {"SKILLCUE_HOME": str(tmp_path / "bare"), "HF_HOME": str(tmp_path / "hub"), "HF_ENDPOINT": server.url}
    done = cli("route", "the weather forecast for Oslo", "--json", env=env)
    assert (done.returncode, done.json["selected"], done.json["words_only"]) == (0, ["weather"], True)
    assert done.stderr.count("could not be downloaded") == 1
    assert len(server.seen) == 1


def test_a_fetched_model_makes_no_network_call(cli, router_for, server, tmp_path):
    router_for().prepare()
    done = cli("route", "Will it rain?", "--json", env={"HF_HOME": str(tmp_path / "hub"), "HF_ENDPOINT": server.url})
    assert (done.json["words_only"], server.seen) == (False, [])


def test_a_hosted_encoder_gets_only_its_own_key(router_for, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-someone-else")
    monkeypatch.setenv("SKILLCUE_ENCODER_KEY", "its-own")
    assert router_for(encoder="tiny", encoder_url=f"{server.url}/v1").route("zorp").selected == ("weather",)
    assert set(server.seen) == {("/v1/embeddings", "tiny", "Bearer its-own")}


def test_a_hosted_encoder_without_its_key_leaves_words(router_for):
    said = []
    route = router_for(encoder="openai:text-embedding-3-small", notify=said.append).route("the weather forecast")
    assert (route.selected, route.words_only) == (("weather",), True)
    assert "OPENAI_API_KEY" in said[0]


def test_another_local_encoder_can_be_named(router_for):
    router = router_for(encoder=encoder.ENGLISH)
    assert router.route("Will it be wet outside tomorrow?").selected == ("weather",)
    assert router.route("Who painted the Mona Lisa?").selected == ()


def test_a_folder_without_a_model_is_refused(router_for, project):
    (project / "model").mkdir()
    with pytest.raises(UsageError, match="must hold a BERT encoder"):
        router_for(encoder="model").route("rain")


def test_the_built_in_skills_need_no_second_model_for_english(asked_for):
    assert Router(Catalog()).prepare().route("Will it rain in Oslo tomorrow?").selected == ("weather",)
    assert set(asked_for) == {encoder.ENGLISH}


def test_a_hosted_encoders_error_shows_no_secret(router_for, server, monkeypatch):
    monkeypatch.setenv("GATEWAY_PASS", "correct-horse")
    said = []
    router_for(encoder="refused", encoder_url=f"{server.url}/v1", notify=said.append).route("rain")
    assert "The gateway refused ***" in said[0]
    assert "correct-horse" not in said[0]
