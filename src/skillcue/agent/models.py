"""Turns a model's name into a model, and its failures into one line."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from pydantic_ai import exceptions
from pydantic_ai.models import Model, infer_model
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from skillcue.errors import SkillcueError, UnavailableError, UsageError
from skillcue.settings import Settings
from skillcue.support.text import one_line, shorten

_SHORTEST_KEY = 6  # Anything shorter is a stand-in, and would match ordinary words.
_ADVICE: tuple[tuple[type[Exception], str, str], ...] = (
    (exceptions.ModelAuthenticationError, "refused the key", "Check the key."),
    (exceptions.ModelQuotaExceededError, "has no quota left for this key", "Check the account."),
    (exceptions.ModelRateLimitError, "is rate-limited", "Try again later."),
    (exceptions.ModelTimeoutError, "did not answer in time", "Try again later."),
    (exceptions.ModelConnectionError, "could not be reached", "Check its address, and that the server is running."),
    (exceptions.ModelNotFoundError, "is not known to the server", "Check its name and the server's address."),
    (exceptions.ModelContextWindowExceededError, "cannot hold this much text", "Lower `context_tokens`."),
    (exceptions.ModelRequestRejectedError, "rejected the request", "If it cannot call tools, use guided mode."),
    (exceptions.ModelAPIError, "failed", "Try again later."),
    (Exception, "gave no usable answer", "Try again, or use another model."),
)


def open_model(name: str, base_url: str | None, api_key: str | None, settings: Settings) -> Model:
    """`provider:name`, `local`, or with `base_url` any name that the OpenAI-compatible server there knows."""
    if base_url:
        return _compatible(name, base_url, api_key or os.environ.get("SKILLCUE_API_KEY"))
    provider, _, rest = name.partition(":")
    if provider == "local":
        from skillcue.agent.local import local_model

        return local_model(rest or None, settings)
    if provider == "perplexity":
        from skillcue.agent.perplexity import perplexity_model

        return perplexity_model(rest, api_key)
    if not rest or not is_provider(provider):
        example = "as in anthropic:claude-sonnet-4-6, or give the address of the server that has it with --base-url"
        raise UsageError(f"`{name}` names no known provider. Write provider:name, {example}.")

    def with_key(provider: str) -> Provider[Any]:
        return infer_provider_class(provider)(api_key=api_key) if api_key else infer_provider(provider)  # type: ignore[call-arg]

    try:
        return infer_model(name, with_key)
    except (exceptions.UserError, ImportError) as error:
        variable = re.search(r"\b[A-Z][A-Z_]+_(?:KEY|TOKEN|URL)\b", str(error))
        raise UnavailableError(
            f"{name} needs {variable[0]}, which is not set." if variable else one_line(str(error))
        ) from error


def is_provider(name: str) -> bool:
    try:
        return name in ("local", "perplexity") or bool(infer_provider_class(name))
    except ImportError:
        return True
    except (ValueError, exceptions.UserError):
        return False


def allowed_model(wanted: str, allowed: Sequence[str]) -> str | None:
    """The model that a skill's `model:` comes to, if the user allows it. `haiku` stands for an allowed model that
    has the word in its name."""
    if any(fnmatchcase(wanted, pattern) for pattern in allowed):
        return wanted
    word = re.compile(rf"(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9])")
    return next((name for name in allowed if "*" not in name and word.search(name)), None)


def explained(error: Exception, name: str, base_url: str | None, api_key: str | None) -> SkillcueError:
    """One line for a failure of the model, without any key in it."""
    cause, advice = next((cause, advice) for kind, cause, advice in _ADVICE if isinstance(error, kind))
    body = getattr(error, "body", None)
    body = body.get("error", body) if isinstance(body, dict) else body
    said = body.get("message", body) if isinstance(body, dict) else getattr(error, "message", None) or error
    said = one_line(str(said))
    for key in filter(None, [api_key, *(value for variable, value in os.environ.items() if "API_KEY" in variable)]):
        said = said.replace(key, "[key]") if len(key) >= _SHORTEST_KEY else said
    said = shorten(said, 60).rstrip(".")
    status = f"HTTP {error.status_code}: " if isinstance(error, exceptions.ModelHTTPError) else ""
    place = f" at {urlsplit(base_url).netloc.rpartition('@')[2]}" if base_url else ""
    return UnavailableError(f"The model {name}{place} {cause} ({status}{said}). {advice}")


def compatible_profile(name: str) -> ModelProfile:
    """What every OpenAI-compatible server accepts."""
    from pydantic_ai.profiles.openai import OpenAIModelProfile

    return OpenAIModelProfile(
        # The chat templates of Qwen and Gemma refuse a second system message.
        openai_chat_supports_multiple_system_messages=False,
        # Ollama and DeepSeek read only `max_tokens`, which OpenAI's own models refuse, even behind a gateway.
        openai_chat_supports_max_completion_tokens=bool(re.match(r"gpt-\d|o\d", name.rpartition("/")[2])),
    )


def _compatible(name: str, base_url: str, api_key: str | None) -> Model:
    from openai import AsyncOpenAI, omit
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    if not re.match(r"https?://[^/\s]", base_url):
        raise UsageError(f"`{base_url}` is not a server's address. Write it as in http://localhost:11434/v1")
    address = base_url.rstrip("/").removesuffix("/chat/completions")
    # The client would take these headers from OPENAI_* variables, which are meant for OpenAI alone.
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    headers: dict[str, Any] = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *custom], omit)
    key = api_key or "none"
    client = AsyncOpenAI(base_url=address, api_key=key, default_headers=headers | {"Authorization": f"Bearer {key}"})
    provider = OpenAICompatibleProvider("compatible", openai_client=client, profile=compatible_profile(name))
    return OpenAIChatModel(name, provider=provider)
