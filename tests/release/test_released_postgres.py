"""The release's rows, in its tables on Postgres, are migrated whole."""

import contextlib
import sqlite3

import sqlalchemy as sql
from alembic import command, config
from serving import postgres_database


def copy_to_postgres(path, url):
    engine = sql.create_engine(sql.make_url(url).set(drivername="postgresql+psycopg"), poolclass=sql.NullPool)
    with engine.begin() as connection, contextlib.closing(sqlite3.connect(path)) as source:
        options = config.Config(attributes={"connection": connection})
        options.set_main_option("script_location", "skillcue.store:migrations")
        command.upgrade(options, "0001")
        source.row_factory = sqlite3.Row
        for name in ("skillcue_conversations", "skillcue_traces"):
            table = sql.Table(name, sql.MetaData(), autoload_with=connection)
            connection.execute(table.insert(), [dict(row) for row in source.execute(f"SELECT * FROM {name}")])


def test_postgres_comes_to_the_same_as_sqlite(root, run, held, monkeypatch):
    def everything():
        return [run("conversations", action, "--all-projects")[key] for action, key in listings.items()]

    listings = {"list": "conversations", "traces": "traces"}
    with postgres_database() as url:
        copy_to_postgres(root / "home/store.db", url)
        conversations, traces = everything()
        monkeypatch.setenv("SKILLCUE_DATABASE", url)
        assert everything() == [conversations, traces]
        crossed = run("conversations", "show", held["ids"]["crossed"])["turns"]
    assert (len(conversations), len(traces)) == (9, 14)
    assert [turn["request"] for turn in crossed] == ["Begun in the harbour.", "Continued in the office."]
