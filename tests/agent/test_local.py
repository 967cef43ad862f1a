"""A real, tiny model on llama.cpp."""

import urllib.error
import urllib.request

import pytest
from tiny_model import tiny_model

from skillcue import Agent, Catalog, skill
from skillcue.agent.models.local import local_model, model_file
from skillcue.errors import UnavailableError, UsageError
from skillcue.settings import load_settings


@pytest.fixture
def tiny(monkeypatch):
    pytest.importorskip("xllamacpp")
    pytest.importorskip("gguf")
    monkeypatch.setenv("LLAMA_ARG_THREADS", "1")
    return str(tiny_model())


@skill
def get_weather(city: str) -> dict:
    """Load when someone asks what the weather is like in a city.

    Args:
        city: The city's name.
    """
    return {"city": city, "conditions": "light rain"}


def test_a_request_goes_through_a_function_skill_to_an_answer(tiny):
    agent = Agent(Catalog(get_weather), f"local:{tiny}", model_settings={"temperature": 0})
    reply = agent.run("What is the weather in Oslo?")
    assert (reply.skill_invoked, reply.params) == ("get_weather", {"city": "Oslo"})
    assert "rain" in reply.response

    conversation = agent.conversation()
    assert "I need: city" in conversation.run("What is the weather like?").response
    assert conversation.run("In Lima").params == {"city": "Lima"}


def test_other_programs_cannot_use_the_model(tiny):
    address = local_model(tiny, load_settings()).base_url
    assert address.startswith("http://127.0.0.1:")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}chat/completions", b"{}")


def test_a_file_that_is_no_model_is_explained(tiny, project):
    (project / "text.gguf").write_text("<html>")
    (project / "cut.gguf").write_bytes(b"GGUF\3\0\0\0")
    for name, error, said in (
        ("models/absent.gguf", UsageError, "no such file"),
        ("text.gguf", UsageError, "not a GGUF file"),
        ("cut.gguf", UnavailableError, "could not load"),
    ):
        with pytest.raises(error, match=said):
            local_model(name, load_settings())


def test_a_hub_model_that_was_downloaded_is_found_with_no_network(project, monkeypatch):
    import huggingface_hub.constants

    repository = project / "hub" / "models--maker--Tiny-GGUF"
    (snapshot := repository / "snapshots" / ("a" * 40)).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(snapshot.name)
    for name in ("mmproj-Q4_K_M", "tiny-Q4_K_M-00002-of-00002", "tiny-Q4_K_M-00001-of-00002", "tiny-Q8_0"):
        (snapshot / f"{name}.gguf").write_bytes(b"GGUF")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(project / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    found = [model_file(f"maker/Tiny-GGUF{choice}").stem for choice in ("", ":q8_0", "/tiny-Q8_0.gguf")]
    assert found == ["tiny-Q4_K_M-00001-of-00002", "tiny-Q8_0", "tiny-Q8_0"]
    with pytest.raises(UnavailableError, match="could not be downloaded"):
        model_file("maker/Other-GGUF")
