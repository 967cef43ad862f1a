"""Turns a model's name into a model, and its failures into one line."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from pydantic_ai import exceptions
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from skillcue.agent.models.responses import ReplyTooLong, limited_http_client
from skillcue.errors import SkillcueError, UnavailableError, UsageError
from skillcue.settings import Settings
from skillcue.support.redaction import mask_secrets
from skillcue.support.text import one_line, shorten

_BUNDLED = ("openai", "openai-chat", "openai-responses", "anthropic", "google")
_ADVICE: tuple[tuple[type[Exception], str, str], ...] = (
    (exceptions.ModelAuthenticationError, "refused the key", "Check the key."),
    (exceptions.ModelQuotaExceededError, "has no quota left for this key", "Check the account."),
    (exceptions.ModelRateLimitError, "is rate-limited", "Try again later."),
    (exceptions.ModelTimeoutError, "did not answer in time", "Try again later."),
    (exceptions.ModelRequestTimeout, "did not finish in time", "Try again, or use another model."),
    (exceptions.ModelConnectionError, "could not be reached", "Check its address, and that the server is running."),
    (exceptions.ModelNotFoundError, "is not known to the server", "Check its name and the server's address."),
    (exceptions.ModelContextWindowExceededError, "cannot hold this much text", "Lower `context_tokens`."),
    (exceptions.ModelRequestRejectedError, "rejected the request", "If it cannot call tools, use guided mode."),
    (exceptions.ModelInvalidResponseError, "sent a reply that cannot be read", "Check the server's address."),
    (exceptions.ModelAPIError, "failed", "Try again later."),
    (ReplyTooLong, "did not stop", "Try again, or use another model."),
    (Exception, "gave no usable answer", "Try again, or use another model."),
)


def open_model(name: str, base_url: str | None, api_key: str | None, settings: Settings) -> Model:
    """`provider:name`, `local`, or with `base_url` any name that the OpenAI-compatible server there knows."""
    if base_url:
        from skillcue.agent.models.compatible import compatible_model

        return compatible_model(name, base_url, api_key or os.environ.get("SKILLCUE_API_KEY"))
    provider, _, rest = name.partition(":")
    if provider == "local":
        from skillcue.agent.models.local import local_model

        return local_model(rest or None, settings)
    if provider == "perplexity":
        from skillcue.agent.models.perplexity import perplexity_model

        return perplexity_model(rest, api_key)
    if not rest or not is_provider(provider):
        example = "as in anthropic:claude-sonnet-4-6, or give the address of the server that has it with --base-url"
        raise UsageError(f"`{name}` names no known provider. Write provider:name, {example}.")

    def with_key(provider: str) -> Provider[Any]:
        options: dict[str, Any] = {"api_key": api_key} if api_key else {}
        if provider in _BUNDLED:
            options["http_client"] = limited_http_client()
        return infer_provider_class(provider)(**options) if options else infer_provider(provider)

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


def explain_failure(error: Exception, name: str, base_url: str | None, api_key: str | None) -> SkillcueError:
    """One line for a failure of the model, without any key in it."""
    error = _passed_limit(error) or error
    cause, advice = next((cause, advice) for kind, cause, advice in _ADVICE if isinstance(error, kind))
    body = getattr(error, "body", None)
    body = body.get("error", body) if isinstance(body, dict) else body
    said = body.get("message", body) if isinstance(body, dict) else getattr(error, "message", None) or error
    said = shorten(one_line(mask_secrets(str(said), values=[api_key])), 60).rstrip(".")
    status = f"HTTP {error.status_code}: " if isinstance(error, exceptions.ModelHTTPError) else ""
    place = f" at {urlsplit(base_url).netloc.rpartition('@')[2]}" if base_url else ""
    return UnavailableError(f"The model {name}{place} {cause} ({status}{said}). {advice}")


def _passed_limit(error: BaseException | None) -> ReplyTooLong | None:
    """The clients report whatever goes wrong while they read a body as a failure to connect."""
    while error is not None and not isinstance(error, ReplyTooLong):
        error = error.__cause__
    return error
