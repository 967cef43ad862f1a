"""The tables as the latest migration leaves them. JSON is kept as text, in which any request or result fits."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, MetaData, Table, Text

REVISION = "0001"
metadata = MetaData()

conversations = Table(
    "skillcue_conversations",
    metadata,
    Column("user_name", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("turns", Integer, nullable=False),
    Column("updated", Double, nullable=False),
    Column("holder", Text),
    Column("held_until", Double, nullable=False),
    Column("workspace", Text),
    Column("state", Text),
    Index("skillcue_conversations_by_time", "updated"),
)

traces = Table(
    "skillcue_traces",
    metadata,
    Column("id", Text, primary_key=True),
    Column("user_name", Text, nullable=False),
    Column("conversation", Text),
    Column("number", Integer),
    Column("project", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("unused", Boolean, nullable=False),
    Column("record", Text, nullable=False),
    Index("skillcue_traces_by_conversation", "conversation", "user_name"),
    Index("skillcue_traces_by_time", "created"),
)
