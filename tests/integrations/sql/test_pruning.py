"""Pruning works in short statements, and its work grows only as the tables do."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from toolmint._json import digest
from toolmint.integrations.sql import SqlStore, _pruning
from toolmint.integrations.sql._tables import RECORDS
from toolmint.runtime import Executor, LedgerEntry, OutcomeUnknown, Registry
from toolmint.runtime._state.claims import CLAIMS

from support import Spy, in_run, spec


def fill(store, count):
    """That many each of finished and of paused calls, with their entries, all in one thread."""
    now, updates, entries = datetime.now(UTC), [], []
    usual = {"attempts": 0, "cache_hit": False, "replayed": False, "approval": None, "tool": "act"}
    for n in range(count):
        for state, outcome, run in (("done", "ok", "over"), ("free", "pending", "paused")):
            ids = {"call_id": str(n), "run_id": run, "thread_id": run}
            updates.append((CLAIMS, f"{n} {run}", lambda _, it={"state": state} | ids: it))
            times = {"started_at": now, "finished_at": now}
            entries.append(LedgerEntry(outcome=outcome, **ids, **times, **usual))
    assert not any(isinstance(each, Exception) for each in store._together(updates, entries))


def test_no_statement_deletes_more_than_a_batch(database_store, monkeypatch):
    def note(connection, cursor, statement, *_):
        sizes.append(cursor.rowcount if "DELETE" in statement else 0)

    fill(database_store, 100)
    sizes = []
    monkeypatch.setattr(_pruning, "_BATCH", 20)
    sa.event.listen(database_store._engine, "after_cursor_execute", note)
    assert database_store.prune(older_than=timedelta(0)) == sum(sizes) == 200
    assert max(sizes) <= 20 and len(sizes) < 100
    assert {each.outcome for each in database_store.entries({}, None, None)} == {"pending"}


def test_sqlites_work_is_linear(monkeypatch):
    def steps_for(count):
        steps = []
        with SqlStore("sqlite://") as store:
            fill(store, count)
            with store._connections.lend() as connection:
                sqlite = connection.connection.driver_connection
                sqlite.set_progress_handler(lambda: steps.append(1), 100)
            assert store.prune(older_than=timedelta(0)) == 2 * count
        return len(steps)

    monkeypatch.setattr(_pruning, "_BATCH", 20)
    assert steps_for(1000) < 4.5 * steps_for(250)


def test_a_record_that_changes_meanwhile_stays(database_store, monkeypatch):
    def delete(*given, delete=_pruning._delete):
        database_store.update("k", "key", lambda _: {"n": 2})
        return delete(*given)

    database_store.update("k", "key", lambda _: {"n": 1})
    monkeypatch.setattr(_pruning, "_delete", delete)
    assert database_store.prune(older_than=timedelta(0)) == 0


def test_any_open_record_keeps_its_run(database_store):
    fill(database_store, 2)
    question = {"open": True, "run_id": "over", "thread_id": "over", "call_id": "asks"}
    database_store.update("questions", "key", lambda _: question)
    assert database_store.prune(older_than=timedelta(0)) == 2  # Only its ledger entries.


@pytest.mark.parametrize(
    ("later", "is_kept"),
    [
        ({"outcome": "settled"}, True),
        ({"outcome": "failed"}, True),
        ({"outcome": "ok", "replayed": True}, True),
        ({"outcome": "ok", "attempts": 1}, False),
    ],
)
def test_only_a_call_that_runs_moves_a_paused_thread_on(database_store, later, is_kept):
    fill(database_store, 1)
    (asked,) = database_store.entries({"outcome": "pending"}, None, None)
    tomorrow = asked.started_at + timedelta(days=1)
    database_store.append(replace(asked, call_id="other", started_at=tomorrow, **later))
    database_store.prune(older_than=timedelta(0))
    assert bool(database_store.update(CLAIMS, "0 paused", lambda record: record)) == is_kept


@pytest.mark.parametrize("since", ["nothing", "a write", "old doubt", "a release"])
def test_a_run_that_may_go_on_keeps_its_old_calls(database_store, since):
    paid, ships = Spy(), Spy(OutcomeUnknown("Lost."))
    executor = Executor(Registry([spec(paid), spec(ships, "ship")]), store=database_store)
    executor.run_sync("act", {}, context=in_run(call_id="a"))
    if since in ("old doubt", "a release"):
        with suppress(OutcomeUnknown):
            executor.run_sync("ship", {}, context=in_run(call_id="b"))
    with database_store._engine.connect() as connection:
        connection.execute(RECORDS.update().values(updated_at=datetime(2020, 1, 1)))
    executor.run_sync("act", {"n": 1}, context=in_run("another"))
    if since == "a write":
        executor.run_sync("act", {"n": 1}, context=in_run(call_id="b"))
    elif since == "a release":
        executor.release(executor.unsettled()[0].id)
    database_store.prune(older_than=timedelta(days=30))
    executor.run_sync("act", {}, context=in_run(call_id="a"))
    assert paid.calls.count({}) == (2 if since == "nothing" else 1)


def test_nothing_is_as_old_as_the_longest_age(database_store):
    fill(database_store, 1)
    assert database_store.prune(older_than=timedelta.max) == 0


def test_a_call_in_doubt_keeps_its_inner_calls_and_its_runs_older_counts(database_store):
    records = {
        (CLAIMS, "outer"): {"state": "unknown", "open": True, "run_id": "run"},
        (CLAIMS, "inner"): {"state": "done", "run_id": "another", "within": ["outer"]},
        ("counts", digest("run")): {"calls": 1},
        ("counts", digest("over")): {"calls": 1},
    }
    for place, record in records.items():
        database_store.update(*place, lambda _, record=record: record)
    assert database_store.prune(older_than=timedelta(0)) == 1
