"""The store works whatever a PostgreSQL database's isolation and encoding."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import Executor, Registry

from support import Spy, in_run, spec


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
@pytest.mark.parametrize("is_old", [False, True], ids=["new", "old"])
def test_workers_race_under_stricter_isolation(postgres, level, is_old):
    def work(number):
        with SqlStore(url) as store:
            executor = Executor(Registry([spec(spy)]), store=store, max_calls_per_run=1000)
            start.wait(60)
            for n in range(10):
                for call_id in (f"shared {n}", f"own {number} {n}"):
                    executor.run_sync("act", {}, context=in_run(call_id=call_id))
                store.update("k", "key", lambda it: {"n": (it or {"n": 0})["n"] + 1})
                store.prune(older_than=timedelta(days=1))

    url, spy, start = postgres.new_database(), Spy(), threading.Barrier(4)
    with psycopg.connect(url, autocommit=True) as connection:
        if is_old:
            with SqlStore(url) as store:
                store.open_records("k")
            connection.execute("ALTER TABLE toolmint_ledger DROP idempotency_key")
            connection.execute("UPDATE toolmint_format SET version = 2")
        setting = f"SET default_transaction_isolation = '{level}'"
        connection.execute(f"ALTER DATABASE {connection.info.dbname} {setting}")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
        assert connection.execute("TABLE toolmint_format").fetchall() == [(3,)]
    with SqlStore(url) as store:
        assert store.update("k", "key", lambda it: it) == {"n": 40}
        assert (len(spy.calls), len(store.entries({}, None, None))) == (50, 80)


@pytest.mark.parametrize(
    ("encoding", "stored"), [("SQL_ASCII", "é中"), ("LATIN1", r"é\u4e2d"), ("KOI8R", r"\xe9\u4e2d")]
)
def test_any_text_goes_into_any_encoding(postgres, encoding, stored):
    with SqlStore(postgres.new_database(f"ENCODING {encoding} TEMPLATE template0")) as store:
        executor = Executor(Registry([spec(spy := Spy(), record_payloads=True)]), store=store)
        for _ in range(2):
            assert executor.run_sync("act", {"a": "é中"}, context=in_run("é中", "a")) == {
                "a": "é中"
            }
        entries = [(each.run_id, each.args) for each in executor.ledger(run_id="é中")]
    assert (len(spy.calls), entries) == (1, [(stored, {"a": "é中"})] * 2)
