"""Puts the HTTP server together: the guard, the limits, the endpoints, and what runs beside them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from skillcue import __version__
from skillcue.errors import SkillcueError
from skillcue.sandbox import expire_workspaces, limit_concurrent_runs
from skillcue.serve import chat, files, openai_api, skills, stored
from skillcue.serve.console import add_console
from skillcue.serve.failures import refusal_for
from skillcue.serve.guard import Guard
from skillcue.serve.limits import Admission, Limits
from skillcue.serve.shapes import Failure, Health
from skillcue.serve.telemetry import set_up_telemetry
from skillcue.serve.visit import Service
from skillcue.settings import Settings

OpenService = Callable[[], contextlib.AbstractAsyncContextManager[Service]]

_EXPIRY_SECONDS = 3600
_UNHEALTHY = "The store cannot be written. Check its disk or its database server."
_FAILURES: dict[int | str, dict[str, Any]] = {"4XX": {"model": Failure}, "5XX": {"model": Failure}}


def create_app(open_service: OpenService, tokens: Mapping[str, str], limits: Limits) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        limit_concurrent_runs(limits.sandboxes)
        async with open_service() as app.state.service:
            expiring = asyncio.create_task(_expire(app.state.service.agent.catalog.settings))
            yield
            expiring.cancel()

    app = FastAPI(
        title="skillcue",
        version=__version__,
        lifespan=lifespan,
        responses=_FAILURES,
        telemetry=set_up_telemetry(),
        generate_unique_id_function=lambda route: route.name,
        docs_url=None,  # Its page would load scripts from elsewhere.
        redoc_url=None,
    )
    for module in (chat, openai_api, skills, stored, files):
        app.include_router(module.routes)
    add_console(app)
    app.add_api_route("/health", health)
    for kind in (SkillcueError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Admission, limits)
    app.add_middleware(Guard, tokens, _is_public)
    if tokens:
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"], schema["paths"]["/health"]["get"]["security"] = [{"token": []}], []
    return app


async def health(request: Request) -> Health:
    """Whether the server answers and could store a turn. It needs no token."""
    service: Service = request.app.state.service
    try:
        await service.turns.check()
    except SkillcueError:
        raise SkillcueError(_UNHEALTHY) from None  # The cause names the store, which is not for everyone to read.
    return Health(status="ok", version=__version__, skills=len(service.watcher.catalog))


def _is_public(path: str) -> bool:
    """The console's page and its files hold no data, and a browser must have them before it can send a token."""
    page = path.startswith("/console/") and not path.startswith("/console/api/")
    return page or path in ("/", "/health", "/openapi.json")


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal_for(error)


async def _expire(settings: Settings) -> None:
    while True:
        with contextlib.suppress(OSError):  # Another replica may be deleting the same ones.
            await asyncio.to_thread(expire_workspaces, settings)
        await asyncio.sleep(_EXPIRY_SECONDS)
