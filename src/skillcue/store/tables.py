"""The tables as the latest migration leaves them. JSON is kept as text, in which any request or result fits."""

import json
import re

from sqlalchemy import Boolean, Column, Dialect, Double, Index, Integer, MetaData, Table, Text, TypeDecorator

REVISION = "0002"
metadata = MetaData()

_ESCAPED = "\x01"
_NEEDS_ESCAPE = re.compile("[\x00\x01\ud800-\udfff]")


class AnyText(TypeDecorator[str]):
    """Text that may hold a NUL, which Postgres refuses, or a lone surrogate, as a path that is not UTF-8 does."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return _ESCAPED + json.dumps(value) if value and _NEEDS_ESCAPE.search(value) else value

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return json.loads(value[1:]) if value and value.startswith(_ESCAPED) else value


conversations = Table(
    "skillcue_conversations",
    metadata,
    Column("project", AnyText, primary_key=True),
    Column("user_name", AnyText, primary_key=True),
    Column("id", AnyText, primary_key=True),
    Column("title", Text, nullable=False),
    Column("turns", Integer, nullable=False),
    Column("updated", Double, nullable=False),
    Column("holder", Text),
    Column("held_until", Double, nullable=False),
    # The workspace that the state names, which may be a folder of the user's.
    Column("workspace", AnyText),
    # The workspace that is set aside before the first turn, so that a turn which never ends leaves no stray files.
    Column("folder", AnyText),
    Column("state", Text),
    Index("skillcue_conversations_by_time", "updated"),
    Index("skillcue_conversations_by_folder", "folder"),
    Index("skillcue_conversations_by_turns", "project", "turns"),
)

traces = Table(
    "skillcue_traces",
    metadata,
    Column("id", AnyText, primary_key=True),
    Column("user_name", AnyText, nullable=False),
    Column("conversation", AnyText),
    Column("number", Integer),
    Column("project", AnyText, nullable=False),
    Column("created", Double, nullable=False),
    Column("unused", Boolean, nullable=False),
    Column("record", Text, nullable=False),
    Index("skillcue_traces_by_conversation", "conversation", "user_name"),
    Index("skillcue_traces_by_time", "created"),
)
