"""An agent: a catalog, a router and a model, from which any number of conversations start."""

import contextlib
import copy
import importlib
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillcue.agent.client import ModelClient
from skillcue.agent.conversation import Conversation
from skillcue.agent.reply import Event, Reply
from skillcue.catalog import Catalog, SkillInfo
from skillcue.routing import Router, SkillRouter
from skillcue.sandbox import Sandbox
from skillcue.settings import Rule
from skillcue.support.records import check_format
from skillcue.support.threads import iterate_sync, run_sync
from skillcue.toolkit import Prefix, Toolkit

if TYPE_CHECKING:
    from pydantic_ai import ModelSettings
    from pydantic_ai.models import Model

    from skillcue.catalog import Schema


class Agent(ModelClient):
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
        super().__init__(self.catalog.settings, model, base_url, api_key, system_prompt, model_settings, guided)
        self.router = router if isinstance(router, Router) else Router(self.catalog, rules=router)
        self.load_ahead = load_ahead
        self._approve = approve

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
        check_format(state, "That conversation")
        toolkit = Toolkit(
            self.catalog,
            router=self.router,
            sandbox=sandbox,
            user=user,
            approve=self._approve,
            load_ahead=self.load_ahead,
            prefix=prefix,
            state=state["toolkit"] if state else None,
        )
        for file in files:
            toolkit.sandbox.attach(Path(file))
        return Conversation(self, toolkit, state)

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

    async def ask_for_json(self, prompt: str, instructions: str, schema: "Schema") -> dict[str, Any]:
        """The model's object in that schema, from a request with no skills. It is empty if the model gave none."""
        from skillcue.agent.guided_arguments import ask_for_json
        from skillcue.agent.loop import ModelLoop

        with self.explaining_failures():
            loop = ModelLoop(self.open_model(), self.conversation().toolkit, "")
            return await ask_for_json(loop, prompt, instructions, schema)

    async def warm_up(self) -> None:
        """Import the model loop and open the model, so that a missing key shows now and no request waits for this."""
        if self.model is not None:
            importlib.import_module("skillcue.agent.loop")
            self.open_model()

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
            other.router = router
            other.catalog = router.catalog
        if catalog is not None:
            other.catalog = catalog
        if system_prompt is not None:
            other.instructions = system_prompt
        if model_settings is not None:
            other.model_settings = model_settings
        if load_ahead is not None:
            other.load_ahead = load_ahead
        return other
