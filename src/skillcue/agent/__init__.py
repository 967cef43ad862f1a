"""The model loop, on the pydantic-ai adapter; guided mode."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.agent.agent import Agent as Agent
    from skillcue.agent.conversation import Conversation as Conversation
    from skillcue.agent.history import Exchange as Exchange, write_exchanges as write_exchanges
    from skillcue.agent.models.providers import is_provider as is_provider
    from skillcue.agent.reply import Event as Event, PendingCall as PendingCall, Reply as Reply
else:
    __getattr__ = lazy_exports(__name__)
