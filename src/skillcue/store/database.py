"""The tables, and the connection to them: it migrates them, and turns the driver's errors into one line."""

import contextlib
import importlib
import json
import os
import re
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sql
from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text, exc

from skillcue.errors import UnavailableError, UsageError, missing_extra
from skillcue.settings import Settings
from skillcue.support.files import MEGABYTE
from skillcue.support.text import one_line

REVISION = "0002"
VERSION_TABLE = "skillcue_version"
POOL_SIZE = 8
_WAIT_SECONDS = 30
_MIGRATION_LOCK = int.from_bytes(b"skillcue")
_RESERVE_BYTES = 4 * MEGABYTE
_ERASE_DELETED = "PRAGMA secure_delete = ON"
_SQLITE_ADVICE = "If the disk is full, delete some conversations or other files; if the file is damaged, move it aside"
_ESCAPED = "\x01"
_NEEDS_ESCAPE = re.compile("[\x00\x01\ud800-\udfff]")

T = TypeVar("T")


class AnyText(sql.TypeDecorator[str]):
    """Text that may contain a NUL, which Postgres refuses, or a lone surrogate, as a path that is not UTF-8 does."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sql.Dialect) -> str | None:
        return _ESCAPED + json.dumps(value) if value and _NEEDS_ESCAPE.search(value) else value

    def process_result_value(self, value: str | None, dialect: sql.Dialect) -> str | None:
        return json.loads(value[1:]) if value and value.startswith(_ESCAPED) else value


# The tables as the latest migration leaves them. JSON is stored as text, in which any request or result fits.
metadata = sql.MetaData()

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


class Database:
    """Any number of threads and processes may open one database at once.

    SQLite needs free space even to read or delete, so a reserve file beside it is given up when the disk is full.
    """

    def __init__(self, settings: Settings) -> None:
        url = _database_url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.name = str(url.database) if self.is_sqlite else str(url.set(drivername="postgresql", query={}))
        self._engine = _sqlite_engine(url) if self.is_sqlite else _postgres_engine(url)
        self._local = threading.local()
        self._reserve = Path(f"{self.name}.reserve")
        try:
            if self.using_reserve(_read_revision) != REVISION:
                self._migrate()
            self._refill_reserve()
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        """What is written here is on disk when the outermost such block ends, or not written at all."""
        if outer := getattr(self._local, "connection", None):
            yield outer
            return
        try:
            with self._engine.begin() as self._local.connection:
                yield self._local.connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = one_line(str(getattr(error, "orig", error))).rstrip(".")
            advice = _SQLITE_ADVICE if self.is_sqlite else "Check the database server"
            raise UnavailableError(f"The store at {self.name} failed ({cause}). {advice}.") from error
        finally:
            self._local.connection = None

    def using_reserve(self, work: Callable[[sql.Connection], T]) -> T:
        """Run `work` in a transaction. If SQLite fails, give up the reserve and run it once more."""
        try:
            with self.transaction() as connection:
                return work(connection)
        except UnavailableError:
            if not self.is_sqlite or not self._reserve.exists():
                raise
        self._reserve.unlink(missing_ok=True)
        with self.transaction() as connection:
            # Overwriting deleted text takes as much room in the log as that text had.
            connection.exec_driver_sql("PRAGMA secure_delete = FAST")
            try:
                return work(connection)
            finally:
                connection.exec_driver_sql(_ERASE_DELETED)

    def reclaim(self) -> None:
        """After a deletion, empty SQLite's log, which takes space and still contains the deleted text."""
        if self.is_sqlite:
            # A connection of its own, so that a long reader such as a backup delays this only briefly.
            with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(self.name, 1)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._refill_reserve()

    def insert(self, table: sql.Table) -> Any:
        """The dialect's own INSERT, which knows ON CONFLICT."""
        return importlib.import_module(f"sqlalchemy.dialects.{self._engine.name}").insert(table)

    def close(self) -> None:
        self._engine.dispose()

    def _refill_reserve(self) -> None:
        """The reserve takes at most half of the free space, so that turns can be stored too."""
        if self.is_sqlite:
            with contextlib.suppress(OSError), self._reserve.open("ab") as file:
                wanted = min(_RESERVE_BYTES, (shutil.disk_usage(self._reserve).free + file.tell()) // 2)
                file.write(os.urandom(max(0, wanted - file.tell())))  # Zeros would take no room on some file systems.

    def _migrate(self) -> None:
        from alembic import command, config
        from filelock import FileLock

        lock = FileLock(f"{self.name}.lock") if self.is_sqlite else contextlib.nullcontext()
        with lock, self.transaction() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # The driver would commit each CREATE by itself.
            else:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if _read_revision(connection) > REVISION:
                raise UnavailableError(f"The store at {self.name} was written by a later skillcue. Upgrade this one.")
            options = config.Config(attributes={"connection": connection})
            options.set_main_option("script_location", "skillcue.store:migrations")
            command.upgrade(options, REVISION)


def _read_revision(connection: sql.Connection) -> str:
    if not connection.dialect.has_table(connection, VERSION_TABLE):
        return ""
    return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar() or ""


def _database_url(settings: Settings) -> sql.URL:
    location = settings.database or str(settings.home / "store.db")
    invalid = UsageError("`database` must be a SQLite file's path, or a URL such as postgresql://user@host/name")
    try:
        url = sql.make_url(location) if "://" in location else sql.URL.create("sqlite", database=location)
    except (exc.ArgumentError, ValueError):
        raise invalid from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise invalid
    return sql.URL.create("sqlite", database=str(settings.project / os.path.expanduser(str(url.database))))


def _sqlite_engine(url: sql.URL) -> sql.Engine:
    path = Path(str(url.database))
    if not path.exists():  # Conversations are private. SQLite gives its side files this file's mode.
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
    engine = sql.create_engine(url, pool_size=POOL_SIZE, connect_args={"timeout": _WAIT_SECONDS})
    sql.event.listen(engine, "connect", lambda connection, _: connection.execute(_ERASE_DELETED))
    return engine


def _postgres_engine(url: sql.URL) -> sql.Engine:
    url = url.update_query_dict({"connect_timeout": "10", **url.query})
    try:
        return sql.create_engine(url, pool_size=POOL_SIZE, max_overflow=2, pool_pre_ping=True)
    except ImportError as error:
        raise missing_extra("A Postgres store", "postgres") from error
