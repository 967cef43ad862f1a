"""The project joins a conversation's key, and each conversation records the folder that is set aside for its files."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    project = Column("project", Text, primary_key=True)
    with op.batch_alter_table("skillcue_conversations", reflect_args=(project,)) as table:
        if not is_sqlite:  # SQLite's table is copied, and the copy gets only the new key.
            table.drop_constraint("skillcue_conversations_pkey", type_="primary")
        table.create_primary_key("skillcue_conversations_pkey", ["project", "user_name", "id"])
        # SQLite reads a row from its start, so short columns belong before the long state.
        table.add_column(Column("folder", Text), insert_before="state" if is_sqlite else None)
    op.execute("UPDATE skillcue_conversations SET folder = workspace")
    op.create_index("skillcue_conversations_by_folder", "skillcue_conversations", ["folder"])
    op.create_index("skillcue_conversations_by_turns", "skillcue_conversations", ["project", "turns"])
    # A conversation could be continued from any folder. All its turns now go with the project in which it began.
    began_in = """(
        SELECT project FROM skillcue_conversations AS c
        WHERE c.id = skillcue_traces.conversation AND c.user_name = skillcue_traces.user_name
    )"""
    op.execute(f"UPDATE skillcue_traces SET project = {began_in} WHERE project <> {began_in}")
