"""`AgentServer`: an agent and its skills behind HTTP."""

import asyncio
import contextlib
import gc
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, Self

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from skillcue import __version__
from skillcue.agent import Agent
from skillcue.catalog import Catalog
from skillcue.errors import SkillcueError, UsageError
from skillcue.functions import skill_registry
from skillcue.routing import Router
from skillcue.sandbox import expire_workspaces, limit_concurrent_runs
from skillcue.serve import console
from skillcue.serve.guard import Guard, check_address, listen, read_tokens
from skillcue.serve.http import endpoints, openai_api
from skillcue.serve.http.dependencies import Services
from skillcue.serve.http.responses import response_for
from skillcue.serve.http.schemas import ErrorResponse
from skillcue.serve.http.turns import TurnRunner, set_up_telemetry
from skillcue.serve.limits import Admission, Limits
from skillcue.serve.watcher import Watcher
from skillcue.settings import Settings, load_settings
from skillcue.store import Store
from skillcue.support.text import join_names, one_line, printable

_MAX_NAMES = 30
_EXPIRY_SECONDS = 3600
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
        self.catalog = catalog
        self._sources: list[Any] = []
        self.url: str | None = None
        """The address, from the moment that requests are taken."""
        self._options = {"model": model, "base_url": api_base, "api_key": api_key, **options}
        self._tokens = read_tokens(tokens)
        self._limits = limits or Limits()
        self._running: uvicorn.Server | None = None

    def load_skills(self, *sources: Any) -> Self:
        """Serve the registered skills, and any folders or functions passed here or in an earlier call.

        With none at all, the standard folders serve.
        """
        if self._running:
            raise UsageError("Load the skills before the server starts. It follows edits to their folders by itself.")
        self.catalog = Catalog(*skill_registry, *self._sources, *sources, settings=self.settings)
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
        with listener, self._open_services() as services, _raise_gc_threshold():
            config = uvicorn.Config(
                _create_app(lambda: contextlib.nullcontext(services), self._tokens, self._limits),
                log_level="warning",
                server_header=False,
                ws="none",
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=self._limits.drain_seconds,
            )
            self._running = uvicorn.Server(config)
            runner = asyncio.Runner(loop_factory=config.get_loop_factory())
            try:
                with contextlib.suppress(KeyboardInterrupt), runner:
                    runner.run(services.agent.warm_up())
                    self.url = url
                    (on_ready or _announce)(url, services.watcher.catalog)
                    runner.run(self._running.serve([listener]))
            finally:
                self._running = self.url = None

    def stop(self) -> None:
        """Make `start` return, from any thread."""
        if self._running:
            self._running.should_exit = True

    def app(self) -> FastAPI:
        """The ASGI app, for a server of your own. It needs that server's lifespan events."""

        @contextlib.asynccontextmanager
        async def open_services() -> AsyncIterator[Services]:
            with self._open_services() as services:
                await services.agent.warm_up()
                yield services

        return _create_app(open_services, self._tokens, self._limits)

    @contextlib.contextmanager
    def _open_services(self) -> Iterator[Services]:
        if self.catalog is None:
            self.load_skills()
        assert self.catalog is not None
        agent = Agent(self.catalog, **self._options)
        with Store(self.settings) as store, contextlib.closing(TurnRunner(store)) as turns:
            watcher = Watcher(self.catalog, rules=self._options.get("router", ()), notify=_note).start()
            try:
                yield Services(agent, watcher, store, turns, self._options.get("approve"))
            finally:
                watcher.stop()


def _create_app(
    open_services: Callable[[], contextlib.AbstractAsyncContextManager[Services]],
    tokens: Mapping[str, str],
    limits: Limits,
) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        limit_concurrent_runs(limits.sandboxes)
        async with open_services() as app.state.services:
            expiring = asyncio.create_task(_expire_workspaces_hourly(app.state.services.agent.catalog.settings))
            yield
            expiring.cancel()

    app = FastAPI(
        title="skillcue",
        version=__version__,
        lifespan=lifespan,
        responses={"4XX": {"model": ErrorResponse}, "5XX": {"model": ErrorResponse}},
        telemetry=set_up_telemetry(),
        generate_unique_id_function=lambda route: route.name,
        docs_url=None,  # Its page would load scripts from elsewhere.
        redoc_url=None,
    )
    for routes in (*endpoints.ROUTERS, openai_api.routes, console.routes):
        app.include_router(routes)
    for kind in (SkillcueError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _handle_error)
    app.add_middleware(Admission, limits)
    app.add_middleware(Guard, tokens, _is_public)
    if tokens:
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
        schema["paths"]["/health"]["get"]["security"] = []
    return app


def _is_public(path: str) -> bool:
    """The console's page and its files contain no data, and a browser must have them before it can send a token."""
    page = path.startswith("/console/") and not path.startswith("/console/api/")
    return page or path in ("/", "/health", "/openapi.json")


async def _handle_error(request: Request, error: Exception) -> Response:
    return response_for(error)


async def _expire_workspaces_hourly(settings: Settings) -> None:
    while True:
        with contextlib.suppress(OSError):  # Another replica may be deleting the same ones.
            await asyncio.to_thread(expire_workspaces, settings)
        await asyncio.sleep(_EXPIRY_SECONDS)


@contextlib.contextmanager
def _raise_gc_threshold() -> Iterator[None]:
    """At Python's default of 700, the garbage collector walks the catalog and every waiting turn over and over."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _announce(url: str, catalog: Catalog) -> None:
    names = join_names([one_line(skill.id) for skill in catalog], _MAX_NAMES)
    noun = "skill" if len(catalog) == 1 else "skills"
    print(f"Loaded {len(catalog):,} {noun}: {names or 'none'}")
    for error in [finding for finding in catalog.diagnostics if finding.severity == "error"][:_MAX_NAMES]:
        _note(f"{error.path}:{error.line}: error: {error.message}")
    print(f"Serving on {url}", flush=True)


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
