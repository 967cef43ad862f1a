"""Skills in a LangChain agent: `create_agent(model, middleware=[Skills(catalog)])`."""

from skillcue.errors import missing_extra

try:
    from skillcue.adapters.langchain.middleware import Skills, SkillsState
except ImportError as error:
    raise missing_extra("The LangChain adapter", "langchain") from error

__all__ = ["Skills", "SkillsState"]
