"""`AgentServer`: an agent and its skills behind HTTP."""

import asyncio
import contextlib
import gc
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, Self

import uvicorn
from fastapi import FastAPI

from skillcue.agent import Agent
from skillcue.catalog import Catalog
from skillcue.errors import UsageError
from skillcue.functions import skill_registry
from skillcue.routing import Router
from skillcue.serve.app import create_app
from skillcue.serve.guard import check_address, read_tokens
from skillcue.serve.limits import Limits
from skillcue.serve.listening import listen
from skillcue.serve.turns import Turns
from skillcue.serve.visit import Service
from skillcue.serve.watcher import Watcher
from skillcue.settings import Settings, load_settings
from skillcue.store import Store
from skillcue.support.text import one_line, printable

_MOST_NAMED = 30
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_KEEP_ALIVE_SECONDS = 75  # Longer than a load balancer's, or it would reuse a connection just as that closes.


class AgentServer:
    """`api_base` is an OpenAI-compatible server, and `model` a name on it; without it, `model` is `provider:name`.

    `tokens` gives each user's secret, in place of SKILLCUE_TOKEN. Other keywords are passed to `Agent`.
    """

    def __init__(
        self,
        api_base: str | None = None,
        api_key: str | None = None,
        model: Any = None,
        *,
        catalog: Catalog | None = None,
        settings: Settings | None = None,
        tokens: Mapping[str, str] | None = None,
        limits: Limits | None = None,
        **options: Any,
    ) -> None:
        self.settings = settings or (load_settings() if catalog is None else catalog.settings)
        if (api_base or self.settings.base_url) and not (model or self.settings.model):
            raise UsageError("A server's address needs the name of a model on it. Pass one, or set SKILLCUE_MODEL.")
        if isinstance(options.get("router"), Router):
            raise UsageError("A server makes a new Router after each edit. Pass `router=` a SkillRouter or rules.")
        self.catalog, self._sources = catalog, list[Any]()
        self.url: str | None = None
        """The address, from the moment that requests are taken."""
        self._options = {"model": model, "base_url": api_base, "api_key": api_key, **options}
        self._tokens, self._limits = read_tokens(tokens), limits or Limits()
        self._running: uvicorn.Server | None = None

    def load_skills(self, *sources: Any) -> Self:
        """Serve the registered skills, and any folders or functions passed here or in an earlier call.

        With none at all, the standard folders serve.
        """
        if self._running:
            raise UsageError("Load the skills before the server starts. It follows edits to their folders by itself.")
        found = [*skill_registry, *self._sources, *sources]
        self.catalog = Catalog(*found, settings=self.settings)
        self._sources += sources
        return self

    def start(
        self, port: int = 8080, host: str = "127.0.0.1", *, on_ready: Callable[[str, Catalog], None] | None = None
    ) -> None:
        """Serve until Ctrl-C, SIGTERM or `stop`, and then let the requests under way finish.

        `on_ready` is given the address and the catalog, in place of their being printed.
        """
        check_address(host, self._tokens)
        listener, url = listen(host, port)
        with listener, self._opened() as service, _collecting_seldom():
            config = uvicorn.Config(
                create_app(lambda: contextlib.nullcontext(service), self._tokens, self._limits),
                log_level="warning",
                server_header=False,
                ws="none",
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=self._limits.drain_seconds,
            )
            self._running = uvicorn.Server(config)
            try:
                with (
                    contextlib.suppress(KeyboardInterrupt),
                    asyncio.Runner(loop_factory=config.get_loop_factory()) as r,
                ):
                    r.run(_open_model(service.agent))
                    self.url = url
                    (on_ready or _announce)(url, service.watcher.catalog)
                    r.run(self._running.serve([listener]))
            finally:
                self._running = self.url = None

    def stop(self) -> None:
        """Make `start` return, from any thread."""
        if self._running:
            self._running.should_exit = True

    def app(self) -> FastAPI:
        """The ASGI app, for a server of your own. It needs that server's lifespan events."""

        @contextlib.asynccontextmanager
        async def open_service() -> AsyncIterator[Service]:
            with self._opened() as service:
                await _open_model(service.agent)
                yield service

        return create_app(open_service, self._tokens, self._limits)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Service]:
        if self.catalog is None:
            self.load_skills()
        assert self.catalog is not None
        with contextlib.ExitStack() as stack:
            agent, store = Agent(self.catalog, **self._options), stack.enter_context(Store(self.settings))
            turns = stack.enter_context(contextlib.closing(Turns(store)))
            watcher = Watcher(self.catalog, rules=self._options.get("router", ()), notify=_note).start()
            stack.callback(watcher.stop)
            yield Service(agent, watcher, store, turns, self._options.get("approve"))


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """At Python's default of 700, the collector walks the catalog and every waiting turn over and over."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


async def _open_model(agent: Agent) -> None:
    """A missing key stops the start, and the first request does not wait for imports."""
    if agent.model is not None:
        import skillcue.agent.loop  # noqa: F401

        agent.open_model()


def _announce(url: str, catalog: Catalog) -> None:
    names = [one_line(skill.id) for skill in catalog.skills[:_MOST_NAMED]]
    more = f" and {len(catalog) - _MOST_NAMED:,} more" if len(catalog) > _MOST_NAMED else ""
    print(f"Loaded {len(catalog):,} skill{'s' * (len(catalog) != 1)}: {', '.join(names) or 'none'}{more}")
    for error in [finding for finding in catalog.diagnostics if finding.severity == "error"][:_MOST_NAMED]:
        _note(f"{error.path}:{error.line}: error: {error.message}")
    print(f"Serving on {url}", flush=True)


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
