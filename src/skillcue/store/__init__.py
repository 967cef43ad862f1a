"""Conversations and traces in SQL: SQLite by default, Postgres by URL."""

from skillcue.store.records import BusyError, Hold, NotStoredError, StoredConversation, StoredTurn
from skillcue.store.store import Store, project_at

__all__ = ["BusyError", "Hold", "NotStoredError", "Store", "StoredConversation", "StoredTurn", "project_at"]
