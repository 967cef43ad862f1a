"""What an endpoint works with. Declare a parameter as `visit: Visiting` to get it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request

from skillcue.agent import Agent
from skillcue.catalog import Catalog, SkillInfo
from skillcue.routing import Router
from skillcue.serve.turns import Turns
from skillcue.serve.watcher import Watcher
from skillcue.store import Store


@dataclass(frozen=True)
class Service:
    """What lasts as long as the server."""

    agent: Agent
    watcher: Watcher
    store: Store
    turns: Turns
    approve: Callable[[SkillInfo, dict[str, Any]], bool] | None


@dataclass(frozen=True)
class Visit:
    """One request's view. Its skills stay the same to the end, whatever is edited meanwhile."""

    user: str
    """The token's name, or "" on a server without tokens. Pass it to whatever keeps or reads a user's things."""
    agent: Agent
    """This request's own copy."""
    service: Service

    @property
    def catalog(self) -> Catalog:
        return self.agent.catalog

    @property
    def router(self) -> Router:
        return self.agent.router

    @property
    def store(self) -> Store:
        return self.service.store

    @property
    def turns(self) -> Turns:
        return self.service.turns


async def _visit(request: Request) -> Visit:
    service: Service = request.app.state.service
    assert request.user is not None, "a public path has no user"
    return Visit(request.user, service.agent.with_router(service.watcher.router), service)


Visiting = Annotated[Visit, Depends(_visit)]
