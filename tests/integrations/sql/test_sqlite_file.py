"""The store keeps its SQLite connection between uses, and must hold nothing else meanwhile."""

import gc
import itertools
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
import sqlalchemy as sa
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import Executor, Registry

from support import eventually, in_run, spec

READS = [
    pytest.param(lambda store: store.entries({}, None, None), id="entries"),
    pytest.param(lambda store: store.open_records("kind"), id="open_records"),
    pytest.param(lambda store: store.prune(older_than=timedelta(0)), id="prune"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.db"


def call(store, call_id):
    Executor(Registry([spec()]), store=store).run_sync("act", {}, context=in_run(call_id=call_id))


def is_free(path):
    """To empty the log, there must be neither a writer nor a reader."""
    with closing(sqlite3.connect(path, timeout=0)) as other:
        return other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)


@pytest.mark.parametrize("use", [lambda store: call(store, "b"), *READS])
def test_an_idle_store_holds_no_lock(path, use):
    with SqlStore(path) as store:
        call(store, "a")
        use(store)
        assert is_free(path)


@pytest.mark.parametrize("read", READS)
def test_a_read_that_fails_half_way_holds_no_lock(path, read):
    with SqlStore(path) as store, closing(sqlite3.connect(path, isolation_level=None)) as other:
        for name in "abcd":
            call(store, name)
            store.update("kind", name, lambda _: {"open": True})
        other.execute("UPDATE toolmint_ledger SET payloads = '{'")
        other.execute("UPDATE toolmint_records SET body = '{'")
        with pytest.raises(ValueError, match="Expecting") as kept:
            read(store)
        assert is_free(path), kept  # Its traceback would keep a cursor alive.


def test_a_finished_call_is_found_in_a_file_that_takes_no_writes(path):
    with SqlStore(path) as store:
        call(store, "a")
        store._connections.run(lambda it: it.exec_driver_sql("PRAGMA query_only = ON"))
        call(store, "a")
        store._connections.run(lambda it: it.exec_driver_sql("PRAGMA query_only = OFF"))
        eventually(lambda: store.entries({}, None, None)[-1].replayed)


def test_a_store_in_memory_outlasts_a_failed_statement():
    with SqlStore("sqlite://") as store:
        call(store, "a")
        with pytest.raises(sa.exc.DBAPIError):
            store.entries({"tool": object()}, None, None)
        assert [each.call_id for each in store.entries({}, None, None)] == ["a"]


@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "collected"])
def test_a_store_that_is_done_with_leaves_one_whole_file(path, is_closed):
    store = SqlStore(path)
    store.update("kind", "key", lambda _: {"open": True})
    if is_closed:
        store.close()
    else:
        del store
        gc.collect()
    assert [*path.parent.iterdir()] == [path]
    with SqlStore(path) as again:
        assert again.open_records("kind") == {"key": {"open": True}}


def interrupted(work, at):
    """Raise KeyboardInterrupt where a signal could: the `at`th place in the lending or its lock."""
    places = itertools.count()

    def profile(frame, event, _):
        is_lending = Path(frame.f_code.co_filename).name in ("_connections.py", "forking.py")
        if is_lending and event in ("call", "c_return") and next(places) == at:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def test_an_interrupt_loses_neither_the_connection_nor_its_lock():
    for place in itertools.count():
        store = SqlStore("sqlite://")  # A second connection would find no tables.
        store.update("kind", "key", lambda _: {"open": True})
        if not interrupted(partial(store.open_records, "kind"), at=place):
            break
        assert not store._connections._lock.locked()
        assert store.open_records("kind") == {"key": {"open": True}}
    assert place > 0


@pytest.mark.parametrize("field", ["tool", "outcome", "approval", "principal"])
def test_a_ledger_text_that_the_database_would_refuse_is_escaped(path, field):
    with SqlStore(path) as store:
        call(store, "a")
        store.append(replace(store.entries({}, None, None)[0], **{field: "\ud800\0"}))
        assert getattr(store.entries({}, None, None)[1], field) == r"\ud800\x00"
