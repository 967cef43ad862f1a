"""What an endpoint works with. Declare a parameter as `context: Context` to get it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request

from skillcue.agent import Agent
from skillcue.catalog import Catalog, SkillInfo
from skillcue.routing import Router
from skillcue.serve.http.turns import TurnRunner
from skillcue.serve.watcher import Watcher
from skillcue.store import Store


@dataclass(frozen=True)
class Services:
    """What lasts as long as the server."""

    agent: Agent
    watcher: Watcher
    store: Store
    turns: TurnRunner
    approve: Callable[[SkillInfo, dict[str, Any]], bool] | None


@dataclass(frozen=True)
class RequestContext(Services):
    """The services for one request. Its agent's skills stay the same to the end, whatever is edited meanwhile."""

    user: str
    """The token's name, or "" on a server without tokens. Pass it to whatever stores or reads a user's data."""

    @property
    def catalog(self) -> Catalog:
        return self.agent.catalog

    @property
    def router(self) -> Router:
        return self.agent.router


async def _request_context(request: Request) -> RequestContext:
    services: Services = request.app.state.services
    assert request.user is not None, "a public path has no user"
    agent = services.agent.with_options(router=services.watcher.router)
    return RequestContext(agent, services.watcher, services.store, services.turns, services.approve, request.user)


Context = Annotated[RequestContext, Depends(_request_context)]
