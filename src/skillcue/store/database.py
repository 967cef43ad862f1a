"""Opens the database, brings its tables up to date, and turns its failures into one line."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import exc

from skillcue.errors import UnavailableError, UsageError, missing_extra
from skillcue.settings import Settings
from skillcue.store.tables import REVISION
from skillcue.support.text import one_line

VERSION_TABLE = "skillcue_version"
CONNECTIONS = 8
_WAIT_SECONDS = 30
_MIGRATION_LOCK = int.from_bytes(b"skillcue")


class Database:
    """Any number of threads and processes may open one database at once."""

    def __init__(self, settings: Settings) -> None:
        url = _url_of(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.name = str(url.database) if self.is_sqlite else str(url.set(drivername="postgresql", query={}))
        self._engine = _sqlite_engine(url) if self.is_sqlite else _postgres_engine(url)
        self._open = threading.local()
        try:
            with self.transaction() as connection:
                revision = _revision(connection)
            if revision != REVISION:
                self._migrate()
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        """What is written here is on disk when the outermost such block ends, or not written at all."""
        if outer := getattr(self._open, "connection", None):
            yield outer
            return
        try:
            with self._engine.begin() as self._open.connection:
                yield self._open.connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = one_line(str(getattr(error, "orig", error))).rstrip(".")
            advice = "Free some space, or move a damaged file aside" if self.is_sqlite else "Check the database server"
            raise UnavailableError(f"The store at {self.name} failed ({cause}). {advice}.") from error
        finally:
            self._open.connection = None

    def insert(self, table: sql.Table) -> Any:
        """The dialect's own INSERT, which knows ON CONFLICT."""
        if self.is_sqlite:
            from sqlalchemy.dialects import sqlite

            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        from alembic import command, config
        from filelock import FileLock

        alone = FileLock(f"{self.name}.lock") if self.is_sqlite else contextlib.nullcontext()
        with alone, self.transaction() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # The driver would commit each CREATE by itself.
            else:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if _revision(connection) > REVISION:
                raise UnavailableError(f"The store at {self.name} was written by a later skillcue. Upgrade this one.")
            options = config.Config(attributes={"connection": connection})
            options.set_main_option("script_location", "skillcue.store:migrations")
            command.upgrade(options, REVISION)


def _revision(connection: sql.Connection) -> str:
    if not connection.dialect.has_table(connection, VERSION_TABLE):
        return ""
    return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar() or ""


def _url_of(settings: Settings) -> sql.URL:
    named = settings.database or str(settings.home / "store.db")
    wrong = UsageError("`database` must be a SQLite file's path, or a URL such as postgresql://user@host/name")
    try:
        url = sql.make_url(named) if "://" in named else sql.URL.create("sqlite", database=named)
    except (exc.ArgumentError, ValueError):
        raise wrong from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise wrong
    return sql.URL.create("sqlite", database=str(settings.project / os.path.expanduser(str(url.database))))


def _sqlite_engine(url: sql.URL) -> sql.Engine:
    path = Path(str(url.database))
    if not path.exists():  # Conversations are private. SQLite gives its side files this file's mode.
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
    return sql.create_engine(url, pool_size=CONNECTIONS, connect_args={"timeout": _WAIT_SECONDS})


def _postgres_engine(url: sql.URL) -> sql.Engine:
    url = url.update_query_dict({"connect_timeout": "10", **url.query})
    try:
        return sql.create_engine(url, pool_size=CONNECTIONS, max_overflow=2, pool_pre_ping=True)
    except ImportError as error:
        raise missing_extra("A Postgres store", "postgres") from error
