"""A store of format 1 becomes one of format 2 on first use."""

import sqlite3
from contextlib import closing, contextmanager

import pytest
import sqlalchemy as sa
from toolmint.integrations.sql import SqlStore, _tables
from toolmint.runtime import ApprovalPending, DeferredApproval, Executor, Registry, ToolFailed

import workers
from support import ROOT, Spy, in_run, spec

FORMAT_1 = (ROOT / "tests/stored/store_format_1.sql").read_text()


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
    ledger = [row | {"principal": None, "decided_by": None} for row in old["ledger"]]
    return old | {"format": [{"version": 2}], "ledger": ledger}


def layout(url):
    with connected(url) as connection:
        inspector, name = sa.inspect(connection), "toolmint_ledger"
        columns = [(c["name"], str(c["type"]), c["nullable"]) for c in inspector.get_columns(name)]
        return columns, {i["name"]: i["column_names"] for i in inspector.get_indexes(name)}


@pytest.fixture
def old(database):
    """The stored dump is SQLite's, so for PostgreSQL its types are translated."""
    with closing(sqlite3.connect(":memory:")) as source, connected(database) as connection:
        source.executescript(FORMAT_1)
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
            connection.exec_driver_sql("SELECT setval('toolmint_ledger_id_seq', 8)")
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


def test_it_ends_up_like_a_new_store(old):
    layouts = []
    for _ in range(2):
        with SqlStore(old) as store:
            store.open_records("claims")
        layouts.append(layout(old))
        with connected(old) as connection:
            _tables._METADATA.drop_all(connection)
    assert layouts[0] == layouts[1]


def test_a_migration_that_fails_changes_nothing_and_runs_nothing(old, monkeypatch):
    before, spy = rows(old), Spy()
    with SqlStore(old) as store:
        executor = Executor(Registry([spec(spy)]), store=store)
        with monkeypatch.context() as patch, pytest.raises(ToolFailed):
            patch.setitem(_tables._MIGRATIONS, 1, [*_tables._MIGRATIONS[1], "NOT SQL"])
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
