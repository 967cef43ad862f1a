"""The model that an agent talks to: its name, address, key and settings, and its open connections."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from skillcue.settings import Settings

if TYPE_CHECKING:
    from pydantic_ai import ModelSettings
    from pydantic_ai.models import Model


class ModelClient:
    """pydantic-ai is imported only when a model is opened, so an agent with no model starts quickly."""

    def __init__(
        self,
        settings: Settings,
        model: "str | Model | None",
        base_url: str | None,
        api_key: str | None,
        system_prompt: str | None,
        model_settings: "ModelSettings | None",
        guided: bool | None,
    ) -> None:
        self.model = model or settings.model
        self.instructions = settings.system_prompt if system_prompt is None else system_prompt
        self.model_settings = model_settings
        self._settings = settings
        self._base_url = base_url or (settings.base_url if self.model == settings.model else None)
        self._api_key = api_key
        self._opened: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, Model]] = WeakKeyDictionary()
        is_local = isinstance(self.model, str) and self.model.partition(":")[0] == "local" and not self._base_url
        self.guided = is_local if guided is None else guided

    @property
    def model_name(self) -> str | None:
        return self.model if self.model is None or isinstance(self.model, str) else self.model.model_name

    def open_model(self, name: str | None = None) -> "Model":
        """The agent's model, or another for a sub-task. Connections belong to an event loop, so each has its own."""
        from skillcue.agent.models.providers import open_model

        model = name or self.model or ""
        if not isinstance(model, str):
            return model
        opened = self._opened.setdefault(asyncio.get_running_loop(), {})
        if model not in opened:
            opened[model] = open_model(model, *self._server_of(model), self._settings)
        return opened[model]

    @contextlib.contextmanager
    def explaining_failures(self, name: str | None = None) -> Iterator[None]:
        """Turn a model's failure into an UnavailableError of one line."""
        from pydantic_ai.exceptions import AgentRunError, UserError

        from skillcue.agent.models.providers import explain_failure

        try:
            yield
        except (AgentRunError, UserError) as error:
            name = name or self.model_name or ""
            raise explain_failure(error, name, *self._server_of(name)) from error

    def _server_of(self, name: str) -> tuple[str | None, str | None]:
        """The address and key for a model. The agent's own key never goes to another provider."""
        from skillcue.agent.models.providers import is_provider

        provider, colon, _ = name.partition(":")
        if name == self.model or (self._base_url and not (colon and is_provider(provider))):
            return self._base_url, self._api_key
        same_provider = not self._base_url and (self.model_name or "").startswith(f"{provider}:")
        return None, self._api_key if same_provider else None
