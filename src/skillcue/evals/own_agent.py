"""Tries a case on the user's own agent: any callable that takes a request."""

import functools
import inspect
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from skillcue.agent import Agent, Reply
from skillcue.catalog import Case
from skillcue.errors import UnavailableError, UsageError
from skillcue.evals.conduct import Conduct, conduct_of
from skillcue.functions import import_users_module
from skillcue.routing import Router
from skillcue.support.redaction import mask_secrets
from skillcue.support.threads import in_thread
from skillcue.toolkit import Trace


def find_agent(agent: str | Callable[..., Any], *, compared: bool) -> Agent | Callable[..., Any]:
    """To be `compared` on two versions of a library, a callable must let itself be handed each."""
    found = _imported(agent) if isinstance(agent, str) else agent
    if compared and not isinstance(found, Agent) and "router" not in inspect.signature(found).parameters:
        raise UsageError("To compare two libraries, the agent must take a `router`, and use `router.catalog`.")
    return found


def _imported(agent: str) -> Agent | Callable[..., Any]:
    module, _, name = agent.rpartition(":")
    if not module or not name:
        raise UsageError(f"`{agent}` does not name an agent. Write module:callable, or file.py:callable.")
    found: Any = import_users_module(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    if not (callable(found) or isinstance(found, Agent)):
        raise UsageError(f"{module} has no callable named `{name}`. Name a function that takes the request.")
    return found  # type: ignore[no-any-return]


async def ask_own_agent(
    agent: Callable[..., Any], router: Router, case: Case, workspace: Path, *, anyone: bool
) -> Conduct:
    """The callable also gets `history`, `files`, `workspace` and the held-out `router`, if it has such parameters."""
    files = [shutil.copy(file, workspace) for file in case.files]
    offered = {"history": list(case.history), "files": files, "workspace": workspace, "router": router}
    taken = inspect.signature(agent).parameters
    needed = {"history": case.history, "files": case.files, "workspace": any(check.file for check in case.checks)}
    if lacking := [name for name, value in needed.items() if value and name not in taken]:
        raise UsageError(f"The case needs `{lacking[0]}`. Give the agent a parameter of that name.")
    try:
        said = await in_thread(
            functools.partial(agent, case.request, **{k: v for k, v in offered.items() if k in taken})
        )
        said = await said if inspect.isawaitable(said) else said
    except (Exception, SystemExit) as error:
        raise UnavailableError(mask_secrets(f"The agent raised {type(error).__name__}: {error}")) from error
    return _understood(said, router, case, workspace, anyone=anyone)


def _understood(said: Any, router: Router, case: Case, workspace: Path, *, anyone: bool) -> Conduct:
    catalog = router.catalog
    if isinstance(said, Reply):
        return conduct_of(catalog, case, [said.trace], said.response, workspace, anyone=anyone)
    if isinstance(said, str) and not catalog.find(said):
        return Conduct(said, workspace, None)
    reply = said if isinstance(said, Mapping) else {"skills": said}
    if isinstance(trace := reply.get("trace"), dict) and trace.get("steps"):
        return conduct_of(catalog, case, [Trace.from_json(trace)], reply.get("response"), workspace, anyone=anyone)
    names = reply.get("skills") or reply.get("skill_invoked") or []
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list | tuple | set) or not all(isinstance(name, str) for name in names):
        raise UsageError("The agent must return a Reply, the ids of the skills that it used, or {skills, response}.")
    ids = tuple(skill.id if (skill := catalog.find(name)) else name for name in names)
    calls = [(id, reply["params"]) for id in ids[-1:]] if "params" in reply else None
    return Conduct(
        reply.get("response"), workspace, ids if {"skills", "skill_invoked"} & set(reply) else None, (), calls
    )
