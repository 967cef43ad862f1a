"""The model loop, on the pydantic-ai adapter; guided mode."""

from skillcue.agent.agent import Agent
from skillcue.agent.conversation import Conversation
from skillcue.agent.reply import Event, PendingCall, Reply

__all__ = ["Agent", "Conversation", "Event", "PendingCall", "Reply"]
