"""Any number of Agent Skills at a fixed context cost, with the choice of skill visible and testable."""

from importlib import import_module

TYPE_CHECKING = False  # Not from `typing`, whose import would be a fifth of the time that `--help` takes.
if TYPE_CHECKING:
    from skillcue.agent import Agent as Agent, Reply as Reply
    from skillcue.catalog import Catalog as Catalog
    from skillcue.errors import SkillcueError as SkillcueError
    from skillcue.functions import (
        Result as Result,
        Skill as Skill,
        SkillParam as SkillParam,
        skill as skill,
        skill_chain as skill_chain,
        skill_registry as skill_registry,
    )
    from skillcue.routing import Router as Router, SkillRouter as SkillRouter
    from skillcue.serve import AgentServer as AgentServer
    from skillcue.settings import Rule as Rule, Settings as Settings
    from skillcue.toolkit import Toolkit as Toolkit

__version__ = "0.1.0"

_PACKAGES = {
    "agent": ("Agent", "Reply"),
    "catalog": ("Catalog",),
    "errors": ("SkillcueError",),
    "functions": ("Result", "Skill", "SkillParam", "skill", "skill_chain", "skill_registry"),
    "routing": ("Router", "SkillRouter"),
    "serve": ("AgentServer",),
    "settings": ("Rule", "Settings"),
    "toolkit": ("Toolkit",),
}
__all__ = [name for names in _PACKAGES.values() for name in names]


def __getattr__(name: str) -> object:
    """Import a public name on first use, so that a command pays only for the packages that it needs."""
    for package, names in _PACKAGES.items():
        if name in names:
            return getattr(import_module(f"skillcue.{package}"), name)
    raise AttributeError(f"module 'skillcue' has no attribute {name!r}")
