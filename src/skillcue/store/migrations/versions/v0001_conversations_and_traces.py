"""Conversations and traces."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "skillcue_conversations",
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
    )
    op.create_index("skillcue_conversations_by_time", "skillcue_conversations", ["updated"])
    op.create_table(
        "skillcue_traces",
        Column("id", Text, primary_key=True),
        Column("user_name", Text, nullable=False),
        Column("conversation", Text),
        Column("number", Integer),
        Column("project", Text, nullable=False),
        Column("created", Double, nullable=False),
        Column("unused", Boolean, nullable=False),
        Column("record", Text, nullable=False),
    )
    op.create_index("skillcue_traces_by_conversation", "skillcue_traces", ["conversation", "user_name"])
    op.create_index("skillcue_traces_by_time", "skillcue_traces", ["created"])
