"""Conversations and traces in SQL: SQLite by default, Postgres by URL."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.store.database import POOL_SIZE as POOL_SIZE, Database as Database
    from skillcue.store.leases import (
        ID_PATTERN as ID_PATTERN,
        BusyError as BusyError,
        Lease as Lease,
        has_files as has_files,
        new_id as new_id,
    )
    from skillcue.store.store import (
        NotStoredError as NotStoredError,
        Store as Store,
        StoredConversation as StoredConversation,
        StoredTurn as StoredTurn,
        project_at as project_at,
    )
else:
    __getattr__ = lazy_exports(__name__)
