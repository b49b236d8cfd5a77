"""A store of an older format becomes one of the current format on first use."""

import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
import sqlalchemy as sa
from toolmint.integrations.sql import SqlStore, _tables
from toolmint.runtime import ApprovalPending, DeferredApproval, Executor, Registry, ToolFailed

import workers
from support import ROOT, Spy, in_run, spec

ADDED = dict.fromkeys(["principal", "decided_by", "idempotency_key"])
from_each_format = pytest.mark.parametrize("version", [1, 2])


@contextmanager
def connected(url):
    with SqlStore(url) as store, store._engine.connect() as connection:
        yield connection


def rows(url):
    with connected(url) as connection:
        return {
            name: [
                row._asdict()
                for row in connection.exec_driver_sql(
                    f"SELECT * FROM toolmint_{name} ORDER BY {by}"
                )
            ]
            for name, by in {"format": "1", "ledger": "id", "records": "kind, key"}.items()
        }


def migrated(old):
    ledger = [ADDED | row for row in old["ledger"]]
    return old | {"format": [{"version": 3}], "ledger": ledger}


def layout(url):
    with connected(url) as connection:
        inspector, name = sa.inspect(connection), "toolmint_ledger"
        columns = [(c["name"], str(c["type"]), c["nullable"]) for c in inspector.get_columns(name)]
        indexes = {
            each["name"]: (each["column_names"], [*map(str, each["dialect_options"].values())])
            for table in (name, "toolmint_records")
            for each in inspector.get_indexes(table)
        }
        return columns, indexes


@pytest.fixture
def version():
    return 1


@pytest.fixture
def old(database, version):
    """The stored dump is SQLite's, so for PostgreSQL its types are translated."""
    with closing(sqlite3.connect(":memory:")) as source, connected(database) as connection:
        source.executescript((ROOT / f"tests/stored/store_format_{version}.sql").read_text())
        is_postgres = connection.dialect.name == "postgresql"
        for (statement,) in source.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL"):
            if is_postgres:
                statement = statement.replace("DATETIME", "TIMESTAMP").replace("WITHOUT ROWID", "")
                statement = statement.replace("id INTEGER", "id BIGSERIAL")
            connection.exec_driver_sql(statement)
        for name in ("toolmint_format", "toolmint_ledger", "toolmint_records"):
            marks = "%s" if is_postgres else "?"
            for row in source.execute(f"SELECT * FROM {name}"):
                values = f"VALUES ({', '.join([marks] * len(row))})"
                as_text = tuple(None if each is None else str(each) for each in row)
                connection.exec_driver_sql(f"INSERT INTO {name} {values}", as_text)
        if is_postgres:
            connection.exec_driver_sql(
                "SELECT setval('toolmint_ledger_id_seq', max(id)) FROM toolmint_ledger"
            )
    return database


def test_nothing_is_lost_and_principals_are_recorded(old):
    before, port, spy = rows(old), DeferredApproval(), Spy()
    with SqlStore(old) as store:
        executor = Executor(Registry([spec(spy)]), store=store, approval=port)
        assert len(executor.ledger()) == 8 and rows(old) == migrated(before)
        waiting = [(each.call_id, each.principal) for each in port.pending() + executor.unsettled()]
        assert waiting == [("waiting", None), ("unknown", None)]
        again = in_run(call_id="done", principal="u1")
        assert executor.run_sync("act", {"n": 1}, context=again) == {"id": "R-1"}
        assert [each.replayed for each in executor.ledger(principal="u1")] == [True]


@from_each_format
def test_old_entries_have_no_key_and_new_ones_keep_theirs(old):
    before = rows(old)
    with SqlStore(old) as store:
        entries = store.entries({}, None, None)
        assert {each.idempotency_key for each in entries} == {None}
        assert rows(old) == migrated(before)
        store.append(keyed := replace(entries[0], idempotency_key="key"))
        assert store.entries({"idempotency_key": "key"}, None, None) == [keyed]


@from_each_format
def test_it_ends_up_like_a_new_store(old):
    layouts = []
    for _ in range(2):
        with SqlStore(old) as store:
            store.open_records("claims")
        layouts.append(layout(old))
        with connected(old) as connection:
            _tables._METADATA.drop_all(connection)
    assert layouts[0] == layouts[1]


@from_each_format
def test_a_migration_that_fails_changes_nothing_and_runs_nothing(old, monkeypatch):
    before, spy = rows(old), Spy()
    with SqlStore(old) as store:
        executor = Executor(Registry([spec(spy)]), store=store)
        with monkeypatch.context() as patch, pytest.raises(ToolFailed):
            patch.setitem(_tables._MIGRATIONS, 2, [*_tables._MIGRATIONS[2], "NOT SQL"])
            executor.run_sync("act", {}, context=in_run())
        assert (rows(old), spy.calls) == (before, [])
        assert executor.run_sync("act", {}, context=in_run()) == {}


def test_workers_that_start_together_migrate_it_once_and_share_their_keys(old, processes, tmp_path):
    before, effects = migrated(rows(old)), tmp_path / "effects"
    job = (workers.race_for_keys, old, effects, processes.barrier(6))
    assert sum(workers.in_new_processes(processes, 6, *job)) == 10
    assert sorted(map(int, effects.read_text().split())) == list(range(10))
    after = rows(old)
    assert after["format"] == before["format"] and after["ledger"][:8] == before["ledger"]
    assert len(after["ledger"]) == 8 + 6 * 10
    assert all(row in after["records"] for row in before["records"])


def test_a_call_that_waits_still_needs_its_answer_under_a_rule(old):
    port, spy = DeferredApproval(), Spy()
    with SqlStore(old) as store:
        tools = Registry([spec(spy, "gated", confirm=lambda call: False)])
        executor = Executor(tools, store=store, approval=port)
        (waiting,) = port.pending()
        with pytest.raises(ApprovalPending):
            executor.run_sync("gated", waiting.args, context=in_run(call_id="waiting"))
    assert spy.calls == []


def test_open_records_are_found_by_their_index(old):
    def explain(connection, cursor, statement, values, *_):
        if "is_open = true" in statement and statement.startswith("SELECT"):
            is_sqlite = connection.dialect.name == "sqlite"
            cursor.execute("SELECT 1" if is_sqlite else "SET enable_seqscan = off")
            cursor.execute(f"EXPLAIN {'QUERY PLAN' * is_sqlite} {statement}", values)
            plans.append(str(cursor.fetchall()))

    plans = []
    with SqlStore(old) as store:
        sa.event.listen(store._engine, "before_cursor_execute", explain)
        assert store.open_records("claims")
    assert len(plans) == 1 and "toolmint_records_open" in plans[0]
