"""Models on OpenAI-compatible chat servers, such as Ollama, vLLM, DeepSeek and llama.cpp."""

import json
import os
import re
from typing import Any

from openai import AsyncOpenAI, omit
from openai.types.chat import ChatCompletion
from pydantic_ai.models import Model
from pydantic_ai.models.openai import LenientChatCompletion, OpenAIChatModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from skillcue.agent.models.responses import limited_http_client
from skillcue.errors import UsageError


def compatible_model(name: str, base_url: str, api_key: str | None) -> Model:
    if not re.match(r"https?://[^/\s]", base_url):
        raise UsageError(f"`{base_url}` is not a server's address. Write it as in http://localhost:11434/v1")
    address = base_url.rstrip("/").removesuffix("/chat/completions")
    key = api_key or "none"
    # The client would take these headers from OPENAI_* variables, which are meant for OpenAI alone.
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    headers: dict[str, Any] = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *custom], omit)
    headers["Authorization"] = f"Bearer {key}"
    client = AsyncOpenAI(base_url=address, api_key=key, default_headers=headers, http_client=limited_http_client())
    provider = OpenAICompatibleProvider("compatible", openai_client=client, profile=compatible_profile(name))
    return _CompatibleModel(name, provider=provider)


def compatible_profile(name: str) -> OpenAIModelProfile:
    """What every such server accepts."""
    return OpenAIModelProfile(
        # The chat templates of Qwen and Gemma refuse a second system message.
        openai_chat_supports_multiple_system_messages=False,
        # Ollama and DeepSeek read only `max_tokens`, which OpenAI's own models refuse, even behind a gateway.
        openai_chat_supports_max_completion_tokens=bool(re.match(r"gpt-\d|o\d", name.rpartition("/")[2])),
    )


class _CompatibleModel(OpenAIChatModel):
    def validate_completion(self, response: ChatCompletion) -> LenientChatCompletion:
        """Some servers leave out a call's id, or give its arguments as a JSON value where OpenAI gives text."""
        for choice in response.choices or ():
            calls: Any = choice.message and choice.message.tool_calls
            for call in calls or ():
                call.id = call.id or ""
                if not isinstance(call.function.arguments, str):
                    call.function.arguments = json.dumps(call.function.arguments)
        return super().validate_completion(response)
