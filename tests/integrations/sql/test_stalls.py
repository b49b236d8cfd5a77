"""A PostgreSQL that stops answering, or a connection that breaks, at each point of a call."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from datetime import timedelta

import psycopg
import pytest
import sqlalchemy as sa
from toolmint.integrations.sql import SqlStore, _rounds, _stalls, _store
from toolmint.runtime import Executor, Registry, ToolFailed
from toolmint.runtime._state.claims import CLAIMS

from postgres_server import pooled
from relay import Relay
from support import Spy, eventually, in_run, spec


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def relay(url):
    with Relay(url) as relay:
        yield relay


@pytest.fixture
def store(relay):
    with SqlStore(relay.url) as store:
        store.open_records(CLAIMS)
        yield store


@contextmanager
def impatience(seconds=0.3):
    """Only while the server is silent, so that a busy machine cannot pass for a stall."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_stalls, "SECONDS_SILENT", seconds)
        yield


def executor_of(store, handler):
    return Executor(Registry([spec(handler)]), store=store, claim_lease=1000)


def add(record):
    return {"n": (record or {"n": 0})["n"] + 1}


def waiters(connection):
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND database ="
    here = "(SELECT oid FROM pg_database WHERE datname = current_database())"
    return connection.execute(f"{waiting} {here}").fetchone()[0]


def test_a_server_that_lets_nobody_in_fails_the_call(relay):
    relay.freeze()
    with SqlStore(f"{relay.url}?connect_timeout=2") as store:
        with pytest.raises(ToolFailed, match="did not run"):
            executor_of(store, spy := Spy()).run_sync("act", {}, context=in_run())
        relay.thaw()
        eventually(lambda: store.entries({}, None, None))
    assert spy.calls == []


@pytest.mark.parametrize("is_pooled", [False, True], ids=["direct", "pgbouncer"])
def test_a_stall_after_the_handler_withholds_no_result(request, monkeypatch, relay, run, is_pooled):
    def handler(arguments, context):
        monkeypatch.setattr(_stalls, "SECONDS_SILENT", 2)
        relay.freeze()
        return spy(arguments, context)

    if is_pooled:
        request.getfixturevalue("pgbouncer")  # It skips the test if there is none.
    spy, call = Spy("paid"), in_run(call_id="a")
    with pooled(relay.url) if is_pooled else nullcontext(relay.url) as url, SqlStore(url) as store:
        executor = executor_of(store, handler)
        assert run(executor, context=call) == "paid"
        monkeypatch.undo()
        relay.thaw()
        assert run(executor, context=call) == "paid"
        eventually(lambda: not executor._services.process().backlog._writes)
        assert sorted(each.replayed for each in executor.ledger()) == [False, True]
    assert len(spy.calls) == 1


def test_callers_that_queue_behind_a_stall_fail_with_it(relay, store):
    async def calls():
        runs = [executor.run("act", {}, context=in_run(call_id=str(n))) for n in range(500)]
        return await asyncio.gather(*runs, return_exceptions=True)

    executor = executor_of(store, spy := Spy())
    relay.freeze()
    with impatience(5):
        assert {type(each) for each in asyncio.run(calls())} == {ToolFailed}
    assert len(relay.accepted) < 60  # Had each waited for its own turn, it would have connected.
    relay.thaw()
    eventually(lambda: not executor._services.process().backlog._writes, 120)
    assert (spy.calls, len(executor.ledger())) == ([], 500)


def test_a_write_that_gives_up_on_a_lock_does_not_stay_behind(url, store):
    with psycopg.connect(url) as holder:
        holder.execute("LOCK toolmint_records IN SHARE MODE")
        with impatience(), pytest.raises(sa.exc.OperationalError, match="stopped answering"):
            store.update("k", "key", add)
        eventually(lambda: not waiters(holder))
    assert store.update("k", "key", add) == {"n": 1}


LONG_WORK = {
    "entries": lambda store: store.entries({}, None, None),
    "figures": lambda store: _store.ledger_figures(store, {}, None),
    "prune": lambda store: store.prune(older_than=timedelta(0)),
    "migration": lambda store: vars(store).update(_is_prepared=False) or store.open_records("k"),
}


@pytest.mark.parametrize("name", LONG_WORK)
def test_long_work_goes_on_while_the_server_is_at_it(url, relay, store, name):
    with ThreadPoolExecutor(1) as pool, psycopg.connect(url) as holder:
        if name == "migration":
            holder.execute("ALTER TABLE toolmint_ledger DROP idempotency_key")
            holder.execute("UPDATE toolmint_format SET version = 2")
            holder.commit()
        holder.execute("LOCK toolmint_ledger")
        work = pool.submit(LONG_WORK[name], store)
        eventually(lambda: waiters(holder))
        with impatience(1):
            eventually(lambda: len(relay.accepted) > 4)  # It has asked after it four times.
        assert waiters(holder) == 1
        holder.rollback()
        assert not work.result(60)


def test_long_work_ends_if_the_server_stalls(relay):
    with SqlStore(f"{relay.url}?connect_timeout=2") as store:
        store.open_records(CLAIMS)
        relay.freeze()
        with impatience(), pytest.raises(sa.exc.OperationalError):
            store.prune(older_than=timedelta(0))


@pytest.mark.parametrize("fate", ["reset", "silence"])
@pytest.mark.parametrize("kind", [CLAIMS, "k"])
def test_an_idle_connection_that_was_dropped_fails_nothing(relay, store, fate, kind):
    relay.forget_connections(fate)
    with impatience(2):
        assert store.update(kind, "key", add) == {"n": 1}


def test_a_server_that_has_closed_every_connection_fails_no_call(url):
    with SqlStore(url) as store:
        for connection in [store._engine.connect() for _ in range(3)]:
            connection.close()
        executor = executor_of(store, Spy())
        executor.run_sync("act", {}, context=in_run(call_id="a"))
        with psycopg.connect(url) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
        assert executor.run_sync("act", {}, context=in_run(call_id="b")) == {}
        assert len(executor.ledger()) == 2


@pytest.mark.parametrize("statement", ["INSERT INTO toolmint_records", "INTO toolmint_ledger"])
def test_a_lost_reply_doubles_neither_the_call_nor_its_entry(relay, store, run, statement):
    executor = executor_of(store, spy := Spy())
    relay.lose_reply_to(statement)
    assert run(executor, context=in_run()) == {}
    assert (len(relay.accepted), len(spy.calls), len(executor.ledger())) == (2, 1, 1)
    assert store.open_records(CLAIMS) == {}


def test_a_change_that_may_have_been_committed_is_not_made_again(url, relay, store):
    with SqlStore(url) as other:
        relay.lose_reply_to("INSERT INTO", then=lambda: other.update("k", "key", add))
        with pytest.raises(sa.exc.OperationalError):
            store.update("k", "key", add)
        assert other.update("k", "key", add) == {"n": 3}


@pytest.mark.parametrize("count", [1, 2])
def test_a_statement_that_arrives_after_its_work_is_done_adds_nothing(store, monkeypatch, count):
    executor_of(store, Spy()).run_sync("act", {}, context=in_run())
    sent, write = [], _rounds.write_rows
    monkeypatch.setattr(_rounds, "write_rows", lambda *given: sent.append(given) or write(*given))
    store._together([("k", "key", add)], store.entries({}, None, None) * count)
    with store._engine.connect() as connection:
        assert write(connection, *sent[0][1:]) == set()
    assert len(store.entries({}, None, None)) == 1 + count
