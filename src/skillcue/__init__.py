"""Any number of Agent Skills at a fixed context cost, with the choice of skill visible and testable."""

__version__ = "0.1.0"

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
else:

    def __getattr__(name: str) -> object:
        from skillcue.support.lazy import lazy_exports

        return lazy_exports(__name__)(name)
