import os
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from scripted import ScriptedModel
from serving import postgres_database

from skillcue import Agent, Catalog
from skillcue.errors import UnavailableError, UsageError
from skillcue.settings import load_settings
from skillcue.store import BusyError, NotStoredError, Store, leases
from skillcue.store.database import VERSION_TABLE, conversations, metadata
from skillcue.toolkit import Trace


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request):
    if request.param == "sqlite":
        yield load_settings()
    else:
        with postgres_database() as url:
            yield replace(load_settings(), database=url)


@pytest.fixture
def store(settings):
    with Store(settings) as store:
        yield store


def add_turn(store, id, request="hello", user="", state=None):
    lease = store.lease(id, user=user)
    store.save_turn(lease, state or {"last": request}, Trace(request), f"re: {request}", release=True)


@pytest.mark.parametrize("text", ["明天会下雨吗？🌧", "null\0inside", "half \ud83d a character", "'); DROP TABLE x; --"])
def test_any_text_comes_back_as_it_went_in(store, text):
    add_turn(store, "c", text)
    (turn,) = store.turns(store.conversation("c"))
    assert (turn.request, turn.response, store.lease("c").state) == (text, f"re: {text}", {"last": text})
    with pytest.raises(NotStoredError):
        store.find(text)


def test_a_conversation_has_one_holder_at_a_time(store, settings):
    with Store(settings) as other:
        lease = store.lease("c")
        store.save_turn(lease, {"n": 1}, Trace("one"), None)
        with pytest.raises(BusyError):
            other.lease("c")
        assert other.lease("c", user="bo").turns == 0
        store.release(lease)
        assert other.lease("c").state == {"n": 1}
    assert store.lease("c").turns == 1


def test_a_lease_lasts_while_its_holder_lives(settings, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1.0)
    with Store(settings) as store, Store(settings) as other:
        store.lease("c")
        time.sleep(1.5)
        with pytest.raises(BusyError):
            other.lease("c")


def test_a_holder_that_stalled_cannot_overwrite_the_one_that_took_over(store, settings):
    stalled = store.lease("c")
    store._leases._active.clear()
    with store.database.transaction() as connection:
        connection.execute(conversations.update().values(held_until=time.time() - 1))
    with Store(settings) as other:
        add_turn(other, "c", "the other's")
    with pytest.raises(BusyError, match="not saved"):
        store.save_turn(stalled, {}, Trace("stalled"), None)
    store.release(stalled)
    assert [turn.request for turn in store.traces()] == ["the other's"]
    assert store.conversation("c").turns == 1


def test_traces_are_found_by_id_user_project_and_unused_skill(store, settings, tmp_path):
    missed = Trace("missed", unused=["tides"])
    store.save_trace(missed)
    store.save_trace(Trace("ana's"), user="ana")
    with Store(replace(settings, project=tmp_path)) as elsewhere:
        elsewhere.save_trace(Trace("elsewhere"))

    def requests(**options):
        return [turn.request for turn in store.traces(**options)]

    assert requests() == ["missed"]
    assert requests(here=False) == ["elsewhere", "missed"]
    assert requests(user=None) == ["ana's", "missed"]
    assert requests(unused=True) == requests(user=None, limit=1, offset=1) == ["missed"]
    assert Trace.from_json(store.trace(missed.id).trace) == missed
    with pytest.raises(NotStoredError):
        store.trace(missed.id, user="ana")


def test_deleting_takes_our_workspace_but_never_a_folder_that_the_user_named(store, settings, project):
    ours = settings.home / "workspaces" / "w"
    ours.mkdir(parents=True)
    for id, folder in (("a", ours), ("b", project)):
        add_turn(store, id, state={"toolkit": {"workspace": str(folder)}})
    store.save_trace(Trace("alone"))
    assert store.delete_older(1) == (0, 0)
    assert store.delete_older(0) == (2, 1)
    assert (ours.exists(), project.exists(), store.conversations(), store.traces()) == (False, True, [], [])


def test_the_migrations_come_to_the_tables_that_the_code_uses(store):
    from alembic.autogenerate import compare_metadata
    from alembic.migration import MigrationContext

    with store.database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_a_store_from_a_later_release_is_left_alone(store, settings):
    with store.database.transaction() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(UnavailableError, match="later skillcue"):
        Store(settings)


def test_processes_may_create_one_store_at_once_and_later_ones_skip_alembic(settings):
    code = """
import sys
from skillcue.settings import load_settings
from skillcue.store import Store
from skillcue.toolkit import Trace
print(flush=True), input()
with Store(load_settings()) as store:
    for _ in range(20):
        store.save_trace(Trace("x"))
print("alembic" in sys.modules)
"""

    def run_together(count):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        options["env"] = os.environ | {"SKILLCUE_DATABASE": settings.database or ""}
        processes = [subprocess.Popen([sys.executable, "-c", code], **options) for _ in range(count)]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.write(b"\n")
        return [process.communicate()[0].strip() for process in processes]

    assert b"True" in run_together(3)
    assert run_together(1) == [b"False"]
    with Store(settings) as store:
        assert len(store.traces(limit=100)) == 80


def test_a_sqlite_store_is_private_and_keeps_nothing_that_was_deleted():
    settings = load_settings()
    with Store(settings) as store:
        add_turn(store, "c", "a private matter")
        assert {stat.S_IMODE(path.stat().st_mode) for path in settings.home.glob("store.db*[bml]")} == {0o600}
        store.delete(store.conversation("c"))
    assert not any(b"private matter" in path.read_bytes() for path in settings.home.glob("store.db*"))


def test_a_store_that_cannot_be_opened_gets_one_line_and_is_not_touched(project):
    (project / "damaged.db").write_bytes(damaged := b"not a database at all" * 100)
    with pytest.raises(UnavailableError, match=r"damaged\.db failed \(file is not a database\)"):
        Store(replace(load_settings(), database="damaged.db"))
    assert (project / "damaged.db").read_bytes() == damaged
    for url in ("mysql://ana:hunter2@localhost/db", "sqlite://", "://"):
        with pytest.raises(UsageError, match="`database` must be"):
            Store(replace(load_settings(), database=url))


def test_a_postgres_failure_does_not_show_the_password():
    with postgres_database() as url:
        from sqlalchemy import make_url

        wrong = make_url(url).set(database="absent", password="hunter2").render_as_string(hide_password=False)
        with pytest.raises(UnavailableError, match="absent") as failure:
            Store(replace(load_settings(), database=wrong))
    assert "hunter2" not in str(failure.value)


def test_a_store_of_the_first_release_opens_and_its_conversation_goes_on(write_skill):
    write_skill("tides", "Load when someone asks when the sea is high or low.", "Use the almanac.")
    settings = load_settings()
    with closing(sqlite3.connect(settings.home / "store.db")) as database:
        database.executescript((Path(__file__).parent / "store-0001.sql").read_text())
    with Store(settings) as store, ScriptedModel(["At noon."]) as model:
        assert store.move_here(store.conversation("first", here=False).project) == (1, 0)
        (turn,) = store.turns(store.conversation("first"))
        assert Trace.from_json(turn.trace).used() == ["tides"]
        lease = store.lease("first")
        conversation = Agent(Catalog("skills"), "m", base_url=model.url).conversation(state=lease.state)
        reply = conversation.run("And low water?")
        store.save_turn(lease, conversation.state(), reply.trace, reply.response)
        assert store.conversation("first").turns == 2
    assert all(text in model.requests[0].text for text in ("When is the sea high?", "Use the almanac.", "At six."))


def test_the_command_lists_shows_and_deletes(cli):
    alone = Trace("alone")
    with Store(load_settings()) as store:
        add_turn(store, "mine", "明天下雨吗 \x1b[2J[bold]")
        add_turn(store, "hers", user="ana")
        store.save_trace(alone)
    listed = cli("conversations").stdout
    assert "明天下雨吗" in listed and "[bold]" in listed and "ana" in listed and "\x1b" not in listed
    assert "re: hello" in cli("conversations", "show", "hers").stdout
    assert cli("conversations", "delete", "mine", "misspelt").returncode == 2
    deleted = cli("conversations", "delete", "mine", alone.id, "--json").json
    assert deleted == {"deleted": {"conversations": 1, "traces": 1}}
    assert [turn["conversation_id"] for turn in cli("conversations", "traces", "--json").json["traces"]] == ["hers"]
