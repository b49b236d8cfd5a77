"""Calls share commits, and one's trouble is not another's."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sa
from toolmint.integrations.sql import SqlStore, _batches, _rounds
from toolmint.runtime import Executor, Hook, Registry
from toolmint.runtime._state.claims import CLAIMS, Claim
from toolmint.runtime._state.leases import Leases

from support import eventually, in_run, spec


@pytest.fixture
def commits(monkeypatch):
    """The rows of each commit."""
    sizes, write = [], _rounds.write_rows

    def counted(connection, writes, entries, now):
        sizes.append(len(writes) + len(entries))
        return write(connection, writes, entries, now)

    monkeypatch.setattr(_rounds, "write_rows", counted)
    return sizes


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(_batches, "_SECONDS_STUCK", 60)


def in_one_batch(store, *updates):
    """Hold the store until all of the updates wait for it."""
    is_held, gate = threading.Event(), threading.Event()
    with ThreadPoolExecutor(len(updates) + 1) as pool:
        pool.submit(store.update, "k", "held", lambda _: is_held.set() or (gate.wait(60) and None))
        assert is_held.wait(60)
        futures = [pool.submit(store.update, "k", *each) for each in updates]
        (batches,) = store._batches.values()
        eventually(lambda: len(batches._queue) == len(updates))
        gate.set()
    return [each.exception() or each.result() for each in futures]


def add(record):
    return {"n": (record or {"n": 0})["n"] + 1}


@pytest.mark.parametrize("hooks", [[], [Hook(before=lambda call: None)]])
def test_the_outcome_and_its_entry_share_a_commit(database_store, commits, run, hooks):
    executor = Executor(Registry([spec()]), store=database_store, hooks=hooks)
    run(executor, context=in_run("run", "1"))
    assert commits == [1, 2]


def test_a_new_call_on_postgres_takes_two_statements(postgres, monkeypatch, run):
    with SqlStore(postgres.new_database()) as store:
        executor = Executor(Registry([spec()]), store=store, claim_lease=1000)
        run(executor, context=in_run("run", "1"))
        sent, execute = [], psycopg.Cursor.execute
        monkeypatch.setattr(
            psycopg.Cursor,
            "execute",
            lambda *given, **more: sent.append(given) or execute(*given, **more),
        )
        run(executor, context=in_run("run", "2"))
    assert len(sent) == 2


@pytest.mark.parametrize("mine", [None, {"state": "running"}], ids=["new", "as last written"])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda record: record, {"n": 5}),
        (lambda record: {"n": record["n"] + 1}, {"n": 6}),
        (lambda record: {"n": (record or {}).get("n", 0) + 1}, {"n": 6}),
        (lambda record: None, None),
    ],
    ids=["reads", "raises", "writes", "deletes"],
)
def test_a_wrong_guess_at_a_claim_has_no_effect(database, database_store, mine, change, expected):
    database_store.update(CLAIMS, "key", lambda _: mine)
    with SqlStore(database) as other:
        other.update(CLAIMS, "key", lambda _: {"n": 5})
        assert database_store.update(CLAIMS, "key", change) == expected
        assert other.update(CLAIMS, "key", lambda record: record) == expected


def test_a_hook_still_has_the_last_word_on_the_entry(database_store, run):
    hooks = [Hook(after=lambda call, result: "changed")]
    executor = Executor(Registry([spec(record_payloads=True)]), store=database_store, hooks=hooks)
    run(executor, context=in_run("run", "1"))
    assert [entry.result for entry in executor.ledger()] == ["changed"]


def test_a_subclass_sees_every_write(database, run):
    seen = []

    class Watched(SqlStore):
        def append(self, entry):
            seen.append(entry.outcome)
            super().append(entry)

    with Watched(database) as store:
        run(Executor(Registry([spec()]), store=store), context=in_run("run", "1"))
    assert seen == ["ok"]


def test_waiting_updates_share_a_commit_and_fail_alone(database_store, commits, patient):
    database_store.update("k", "old", add)
    updates = [("hot", add)] * 5 + [("bad", lambda _: 1 / 0), ("old", lambda _: None), ("new", add)]
    *hot, bad, old, new = in_one_batch(database_store, *updates)
    assert sorted(each["n"] for each in hot) == [1, 2, 3, 4, 5]
    assert (type(bad), old, new, commits) == (ZeroDivisionError, None, {"n": 1}, [1, 3])
    assert [database_store.update("k", key, add)["n"] for key in ("hot", "old")] == [6, 1]


def test_a_row_that_the_database_refuses_fails_alone(database_store, patient):
    database_store.update("k", "first", add)
    with database_store._engine.connect() as connection:
        refusals = {
            "sqlite": "CREATE TRIGGER no BEFORE INSERT ON toolmint_records WHEN new.key = 'bad' "
            "BEGIN SELECT raise(ABORT, 'no'); END",
            "postgresql": "ALTER TABLE toolmint_records ADD CHECK (key <> 'bad')",
        }
        connection.exec_driver_sql(refusals[connection.dialect.name])
    first, bad, last = in_one_batch(database_store, ("a", add), ("bad", add), ("z", add))
    assert (first, isinstance(bad, sa.exc.IntegrityError), last) == ({"n": 1}, True, {"n": 1})
    assert database_store.update("k", "a", add) == {"n": 2}


def test_workers_that_batch_the_same_rows_lose_nothing(database):
    def work(store, number):
        store.update("k", str(number % 3), add)

    with SqlStore(database) as one, SqlStore(database) as other, ThreadPoolExecutor(16) as pool:
        list(pool.map(work, [one, other] * 150, range(300)))
        assert [one.update("k", key, add)["n"] for key in "012"] == [101] * 3


def test_a_thousand_leases_are_renewed_in_two_commits(database_store, commits):
    leases, numbers = Leases(database_store, 1000), [*map(str, range(1000))]
    claim = Claim("running", "", 0, "", False, "act", "", "run", None, 0)
    taken = [(CLAIMS, n, lambda _, n=n: claim.changed(owner=n).to_record()) for n in numbers]
    database_store._together(taken, [])
    leases._kept, commits[:] = dict.fromkeys((n, CLAIMS, n) for n in numbers), []
    leases._round()
    assert commits == [500, 500]
    assert all(each["expires_at"] for each in database_store.open_records(CLAIMS).values())


@pytest.mark.parametrize(
    "lock",
    ["SELECT * FROM toolmint_records FOR UPDATE", "LOCK toolmint_ledger IN SHARE MODE"],
)
def test_a_lock_on_postgres_holds_up_only_those_who_need_it(postgres, lock):
    with SqlStore(postgres.new_database()) as store, ThreadPoolExecutor(1) as pool:
        executor = Executor(Registry([spec()]), store=store)
        store.update("k", "locked", add)
        with store._engine.connect() as holder:
            holder.exec_driver_sql(f"BEGIN; {lock}")
            waiting = pool.submit(
                lambda: store.update("k", "locked", add) and executor.run_sync("act", {})
            )
            waiters = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            eventually(lambda: holder.exec_driver_sql(waiters).scalar())
            assert store.update("k", "free", add) == {"n": 1}
            assert not waiting.done()
            holder.exec_driver_sql("ROLLBACK")
        assert waiting.result() == {}


def test_an_id_that_is_not_text_is_stored_as_text(database_store):
    executor, thread = (
        Executor(Registry([spec(read_only=True)]), store=database_store),
        uuid.uuid4(),
    )
    executor.run_sync("act", {}, context=in_run(thread_id=thread))
    assert [entry.thread_id for entry in executor.ledger()] == [str(thread)]
