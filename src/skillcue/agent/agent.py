"""An agent: a catalog, a router and a model, from which any number of conversations start."""

import asyncio
import contextlib
import copy
import functools
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from skillcue.agent.conversation import Conversation
from skillcue.agent.reply import Event, Reply
from skillcue.catalog import Catalog, SkillInfo
from skillcue.routing import Router, SkillRouter
from skillcue.sandbox import Sandbox
from skillcue.settings import Rule
from skillcue.support.threads import iterate_sync, run_sync
from skillcue.toolkit import Prefix, Toolkit

if TYPE_CHECKING:
    from pydantic_ai import ModelSettings
    from pydantic_ai.models import Model


class Agent:
    """Answers requests with a catalog's skills. With no model, here or in the settings, it routes and loads.

    `model` is `provider:name`, `local` or a pydantic-ai model; with `base_url`, a name on that OpenAI-compatible
    server. `guided` is for models that cannot call tools, and is the default for `local`. Limits and budgets are in
    the catalog's settings.
    """

    def __init__(
        self,
        catalog: Catalog | None = None,
        model: "str | Model | None" = None,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        system_prompt: str | None = None,
        model_settings: "ModelSettings | None" = None,
        router: Router | SkillRouter | Sequence[Rule | SkillRouter] = (),
        guided: bool | None = None,
        load_ahead: bool | None = None,
        approve: Callable[[SkillInfo, dict[str, Any]], bool] | None = None,
    ) -> None:
        self.catalog = Catalog() if catalog is None else catalog
        settings = self.catalog.settings
        self.model = model or settings.model
        self.instructions = settings.system_prompt if system_prompt is None else system_prompt
        self.model_settings = model_settings
        self.router = router if isinstance(router, Router) else Router(self.catalog, rules=router)
        self._base_url = base_url or (settings.base_url if self.model == settings.model else None)
        local = isinstance(self.model, str) and self.model.partition(":")[0] == "local" and not self._base_url
        self.guided = local if guided is None else guided
        self._api_key, self.load_ahead, self._approve = api_key, load_ahead, approve
        self._models: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, Model]] = WeakKeyDictionary()

    def conversation(
        self,
        *,
        state: dict[str, Any] | None = None,
        user: str = "",
        workspace: str | Path | None = None,
        files: Sequence[str | Path] = (),
        sandbox: Sandbox | None = None,
        prefix: Prefix | None = None,
    ) -> Conversation:
        """Start a conversation, or resume one from its `state()`. `files` are attached to its workspace."""
        if workspace and not sandbox:
            sandbox = Sandbox(self.catalog.settings, workspace=Path(workspace), user=user)
        new_toolkit = functools.partial(
            Toolkit, self.catalog, router=self.router, approve=self._approve, load_ahead=self.load_ahead, user=user
        )
        conversation = Conversation(self, functools.partial(new_toolkit, sandbox=sandbox, prefix=prefix), state)
        for file in files:
            conversation.toolkit.sandbox.attach(Path(file))
        return conversation

    def run(self, request: str, **options: Any) -> Reply:
        """Answer one request in a conversation of its own. The options are those of `conversation`."""
        return run_sync(self.arun(request, **options))

    async def arun(self, request: str, **options: Any) -> Reply:
        with contextlib.closing(self.conversation(**options)) as conversation:
            return await conversation.arun(request)

    def stream(self, request: str, **options: Any) -> Iterator[Event]:
        """Text and steps as they happen, and then the reply."""
        return iterate_sync(self.astream(request, **options))

    async def astream(self, request: str, **options: Any) -> AsyncGenerator[Event, None]:
        with contextlib.closing(self.conversation(**options)) as conversation:
            async with contextlib.aclosing(conversation.astream(request)) as events:
                async for event in events:
                    yield event

    def with_router(self, router: Router) -> "Agent":
        """This agent, with its open connections, on another router and that router's catalog."""
        other = copy.copy(self)
        other.catalog, other.router = router.catalog, router
        return other

    def with_options(
        self,
        *,
        router: Router | None = None,
        catalog: Catalog | None = None,
        system_prompt: str | None = None,
        model_settings: "ModelSettings | None" = None,
        load_ahead: bool | None = None,
    ) -> "Agent":
        """A copy that shares this agent's open connections. A router brings its own catalog, unless one is given."""
        other = copy.copy(self)
        if router is not None:
            other.router, other.catalog = router, router.catalog
        if catalog is not None:
            other.catalog = catalog
        if system_prompt is not None:
            other.instructions = system_prompt
        if model_settings is not None:
            other.model_settings = model_settings
        if load_ahead is not None:
            other.load_ahead = load_ahead
        return other

    @property
    def model_name(self) -> str | None:
        return self.model if self.model is None or isinstance(self.model, str) else self.model.model_name

    def open_model(self, name: str | None = None) -> "Model":
        """The agent's model, or another for a sub-task. Connections belong to an event loop, so each has its own."""
        from skillcue.agent.models import open_model

        model = name or self.model or ""
        if not isinstance(model, str):
            return model
        opened = self._models.setdefault(asyncio.get_running_loop(), {})
        if model not in opened:
            opened[model] = open_model(model, *self._server_of(model), self.catalog.settings)
        return opened[model]

    @contextlib.contextmanager
    def explaining_failures(self, name: str | None = None) -> Iterator[None]:
        """Turn a model's failure into an UnavailableError of one line."""
        from pydantic_ai.exceptions import AgentRunError, UserError

        from skillcue.agent.models import explained

        try:
            yield
        except (AgentRunError, UserError) as error:
            name = name or self.model_name or ""
            raise explained(error, name, *self._server_of(name)) from error

    def _server_of(self, name: str) -> tuple[str | None, str | None]:
        """The address and key for a model. The agent's own key never goes to another provider."""
        from skillcue.agent.models import is_provider

        provider, colon, _ = name.partition(":")
        if name == self.model or (self._base_url and not (colon and is_provider(provider))):
            return self._base_url, self._api_key
        same_provider = not self._base_url and (self.model_name or "").startswith(f"{provider}:")
        return None, self._api_key if same_provider else None
