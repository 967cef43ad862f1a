import contextlib

import pytest
from scripted import ScriptedModel

from skillcue import Agent, Catalog

MODELS = {
    "chat": "openai-chat:gpt-4o",
    "responses": "openai:gpt-6.1-sol",
    "anthropic": "anthropic:claude-sonnet-4-6",
    "gemini": "google:gemini-3.8-flash",
    "perplexity": "perplexity:sonar",
    "compatible": "qwen3:8b",
}


@pytest.fixture(params=MODELS)
def provider(request):
    return request.param


@pytest.fixture
def connect(monkeypatch):
    """Start a scripted model, and return it with an agent that reaches it through a provider's own client.

    The test fails if the server had to refuse a request, unless `server.refused` is cleared.
    """
    servers = []
    with contextlib.ExitStack() as stack:

        def start(provider, script, *skills, server_options=(), **options):
            server = stack.enter_context(ScriptedModel(script, **dict(server_options)))
            servers.append(server)
            for name, value in server.environment.items():
                monkeypatch.setenv(name, value)
            model = MODELS.get(provider, provider)
            options["base_url"] = server.url if provider == "compatible" or ":" not in model else None
            return server, Agent(Catalog(*skills), model, **options)

        yield start
    assert [fault for server in servers for fault in server.refused] == []
