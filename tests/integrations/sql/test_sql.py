"""The SQL store's format and upkeep, and the commands that work on it."""

import asyncio
import gc
import json
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from toolmint.integrations.sql import SqlStore, _store
from toolmint.runtime import (
    ApprovalDenied,
    ApprovalPending,
    CallError,
    DeferredApproval,
    Executor,
    LedgerEntry,
    Registry,
    ToolFailed,
)

from support import ROOT, Spy, in_parallel, in_run, spec

NOON = datetime(2025, 1, 31, 12, tzinfo=UTC)


def test_a_store_of_format_1_opens_whole(tmp_path):
    def call(name, call_id):
        try:
            return executor.run_sync(name, {"n": 1}, context=in_run(call_id=call_id))
        except CallError as error:
            return type(error).__name__

    with closing(sqlite3.connect(tmp_path / "s.db")) as connection:
        connection.executescript((ROOT / "tests/stored/store_format_1.sql").read_text())
    tools = [spec(), spec(name="once", once_per_run=True), spec(name="gated", confirm=True)]
    tools += [spec(name="read", read_only=True, cache_ttl=1e12)]
    port = DeferredApproval()
    executor = Executor(Registry(tools), store=SqlStore(tmp_path / "s.db"), approval=port)
    assert (len(executor.ledger()), executor.ledger()[0].result) == (8, {"id": "R-1"})
    assert [each.call_id for each in (*port.pending(), *executor.unsettled())] == [
        "waiting",
        "unknown",
    ]
    assert [call("act", each) for each in ("done", "error", "unknown")] == [
        {"id": "R-1"},
        "ToolError",
        "OutcomeUnknown",
    ]
    assert call("act", "message").content == "Hi."
    assert [call("once", "b"), call("read", "b"), call("gated", "edited")] == [
        "RunLimitExceeded",
        "cached",
        {"n": 2},
    ]


def test_a_newer_format_is_refused(database, database_store, cli):
    database_store.open_records("claims")
    with database_store._engine.connect() as connection:
        connection.execute(sa.text("UPDATE toolmint_format SET version = 99"))
    spy = Spy()
    executor = Executor(Registry([spec(spy)]), store=SqlStore(database))
    with pytest.raises(ToolFailed, match=r"format version 99.*Upgrade toolmint"):
        executor.run_sync("act", {}, context=in_run())
    result = cli("ledger", "--store", database)
    assert (result.exit_code, spy.calls) == (2, []) and "format version 99" in result.stderr


def test_arguments_are_stored_only_while_they_wait_or_once_they_are_approved(tmp_path):
    def stored():
        with closing(sqlite3.connect(tmp_path / "s.db")) as connection:
            return "\n".join(connection.iterdump())

    port, tool = DeferredApproval(), spec(confirm=True)
    executor = Executor(Registry([tool]), store=SqlStore(tmp_path / "s.db"), approval=port)
    with suppress(ApprovalPending):
        executor.run_sync("act", {"card": "a secret"}, context=in_run(call_id="a"))
    assert "a secret" in stored()
    port.deny(port.pending()[0].id)
    with suppress(ApprovalDenied):
        executor.run_sync("act", {"card": "a secret"}, context=in_run(call_id="a"))
    executor.registry.add(spec(Spy("a result"), "unasked", cache_ttl=60))
    executor.run_sync("unasked", {"card": "a secret"}, context=in_run(call_id="b"))
    assert "a secret" not in stored() and "a result" in stored()


def test_ids_may_hold_any_text(database_store):
    spy, odd = Spy(), "a\x00'; DROP TABLE toolmint_ledger; --\ud800"
    executor = Executor(Registry([spec(spy, once_per_run=True)]), store=database_store)
    for _ in range(2):
        executor.run_sync("act", {}, context=in_run(odd, odd))
    assert (len(spy.calls), len(executor.ledger(run_id=odd))) == (1, 2)


def test_pruning_keeps_what_is_recent_or_unsettled(database, database_store, cli):
    async def cancelled(arguments, context):
        raise asyncio.CancelledError

    executor = Executor(Registry([spec(), spec(cancelled, "lost")]), store=database_store)
    for name in ("act", "lost"):
        with suppress(asyncio.CancelledError):
            executor.run_sync(name, {}, context=in_run(name))
    assert database_store.prune(older_than=timedelta(hours=1)) == 0
    assert cli("prune", "--older-than", "0s", "--store", database).stdout == "Deleted 3 rows.\n"
    assert (executor.ledger(), [call.tool for call in executor.unsettled()]) == ([], ["lost"])


def entry(number, tool, outcome, milliseconds, **more):
    start = NOON + timedelta(minutes=number)
    usual = {"attempts": 1, "cache_hit": False, "replayed": False, "approval": None}
    return LedgerEntry(
        call_id=f"call_{number}",
        run_id="run",
        thread_id=None,
        tool=tool,
        started_at=start,
        finished_at=start + timedelta(milliseconds=milliseconds),
        outcome=outcome,
        **usual | more,
    )


def test_the_ledger_command(database, database_store, cli):
    for each in [
        entry(0, "refund", "pending", 1, attempts=0, approval="pending"),
        entry(1, "refund", "ok", 20, approval="approved"),
        entry(2, "refund", "failed", 900, attempts=3),
        entry(3, "refund", "ok", 40),
        entry(4, "\x1b[2J##[x]", "not_found", 0, attempts=0),
    ]:
        database_store.append(each)
    assert cli("ledger", "--store", database, "--limit", "3").stdout.splitlines() == [
        "STARTED (UTC)        TOOL          OUTCOME    MS     NOTES       CALL    RUN",
        "2025-01-31 12:02:00  refund        failed     900.0  3 attempts  call_2  run",
        "2025-01-31 12:03:00  refund        ok         40.0   -           call_3  run",
        r"2025-01-31 12:04:00  \x1b[2J\x23#[x]  not_found  0.0    -           call_4  run",
        "",
        "TOOL          CALLS  ERRORS  RATE    P50 MS  P95 MS",
        r"\x1b[2J\x23#[x]  1      1       100.0%  -       -",
        "refund        4      1       25.0%   40.0    900.0",
    ]
    filters = ["--tool", "refund", "--outcome", "ok", "--since", "2025-01-31T12:02", "--run", "run"]
    shown = json.loads(cli("ledger", "--store", database, "--json", *filters).stdout)
    assert [call["call_id"] for call in shown["calls"]] == ["call_3"]
    assert [(tool["calls"], tool["error_rate"]) for tool in shown["tools"]] == [(1, 0)]
    assert cli("ledger", "--store", database, "--since", "1h").stdout == "No calls match.\n"


def test_the_ledger_command_finds_a_key_and_counts_no_verdict_as_a_call(
    database, database_store, cli
):
    approved = {"approval": "approved", "args": {"n": 1}, "idempotency_key": "k"}
    for each in [
        entry(0, "refund", "unknown", 5, **approved),
        entry(1, "refund", "released", 0, attempts=0, idempotency_key="k"),
        entry(2, "other", "settled", 0, attempts=0, idempotency_key="other"),
    ]:
        database_store.append(each)
    assert cli("ledger", "--store", database, "--key", "k").stdout.splitlines()[:3] == [
        "STARTED (UTC)        TOOL    OUTCOME   MS   NOTES     CALL    RUN  KEY  ARGS",
        '2025-01-31 12:00:00  refund  unknown   5.0  approved  call_0  run  k    {"n": 1}',
        "2025-01-31 12:01:00  refund  released  0.0  -         call_1  run  k    -",
    ]
    shown = json.loads(cli("ledger", "--store", database, "--json").stdout)
    assert len(shown["calls"]) == 3 and approved.items() <= shown["calls"][0].items()
    assert [(it["tool"], it["calls"], it["errors"]) for it in shown["tools"]] == [("refund", 1, 1)]
    assert "settled" in cli("ledger", "--store", database, "--outcome", "settled").stdout


def test_the_ledger_command_loads_only_what_it_lists(database, database_store, cli, monkeypatch):
    database_store._together([], [entry(n, "act", "ok", n * 999.7) for n in range(100, 0, -1)])
    loaded, load = [], _store.load_entry
    monkeypatch.setattr(_store, "load_entry", lambda row: loaded.append(row) or load(row))
    (tool,) = json.loads(cli("ledger", "--store", database, "--json", "--limit", "2").stdout)[
        "tools"
    ]
    assert (len(loaded), tool["calls"], tool["p50_ms"], tool["p95_ms"]) == (2, 100, 49985, 94971.5)


def test_the_approvals_command(database, database_store, cli, monkeypatch):
    monkeypatch.setenv("TOOLMINT_STORE", database)
    tools = Registry([spec(confirm=True)])
    executor = Executor(tools, store=database_store, approval=DeferredApproval())
    for n in (1, 2):
        with suppress(CallError):
            executor.run_sync("act", {"n": n}, context=in_run(call_id="a"))
    first, second = json.loads(cli("approvals", "list", "--json").stdout)
    assert cli("approvals", "list").stdout.splitlines()[2].endswith('act   run  {"n": 2}')
    for edit in ("{", "null", '{"n": NaN}'):
        assert cli("approvals", "approve", first["id"], "--args", edit).exit_code == 2
    assert cli("approvals", "approve", first["id"]).exit_code == 0
    assert cli("approvals", "deny", second["id"], "--reason", "Too much.").exit_code == 0
    assert "already been decided" in cli("approvals", "approve", second["id"]).stderr
    assert executor.run_sync("act", first["args"], context=in_run(call_id="a")) == {"n": 1}
    with pytest.raises(ApprovalDenied, match="Too much"):
        executor.run_sync("act", second["args"], context=in_run(call_id="a"))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("typo.db", "no toolmint store"),
        ("notes.txt", "not a database"),
        ("mysql://user:hunter2@localhost/db", "sqlite:// or postgresql://"),
        ("postgresql://user:hunter2@localhost:port/db", "not valid"),
        ("host=localhost password=hunter2", "must be a URL"),
    ],
)
def test_a_wrong_store_is_named_and_nothing_is_created(cli, write, project, url, cause):
    write("notes.txt", "Mine. " * 100)
    result = cli("ledger", "--store", url)
    assert result.exit_code == 2 and cause in result.stderr and "hunter2" not in result.stderr
    assert [path.name for path in project.iterdir()] == ["notes.txt"]


def test_prune_keeps_approvals_that_wait_and_the_runs_that_they_belong_to(database_store):
    port, paid = DeferredApproval(), Spy()
    specs = [spec(confirm=True), spec(paid, "pay", once_per_run=True)]
    executor = Executor(Registry(specs), approval=port, store=database_store)
    for run_id in ("waiting", "decided", *map(str, range(260))):
        executor.run_sync("pay", {}, context=in_run(run_id, "pay"))
    for run_id in ("waiting", "decided"):
        with pytest.raises(ApprovalPending) as raised:
            executor.run_sync("act", {}, context=in_run(run_id, "act"))
    port.approve(raised.value.request.id)
    assert database_store.prune(older_than=timedelta(0)) == 262 + 260 * 2
    assert [request.run_id for request in port.pending()] == ["waiting"]
    assert executor.run_sync("act", {}, context=in_run("decided", "act")) == {}
    executor.run_sync("pay", {}, context=in_run("waiting", "pay"))
    with pytest.raises(CallError, match="only once"):
        executor.run_sync("pay", {}, context=in_run("waiting", "again"))
    assert len(paid.calls) == 262


def test_calls_go_through_pgbouncer_in_transaction_mode(pgbouncer):
    spy = Spy()
    with SqlStore(pgbouncer) as store:
        executor = Executor(Registry([spec(spy, max_calls_per_run=1000)]), store=store)
        calls = [("act", {"n": n}, in_run(call_id=str(n))) for n in range(60)]
        results = in_parallel(executor, calls * 2)
        assert [each for each in results if not isinstance(each, dict)] == []
        assert (len(spy.calls), len(executor.ledger())) == (60, 120)


def test_prune_keeps_the_inner_calls_of_an_unsettled_one(database_store):
    def outer(arguments, context):
        executor.run_sync("inner", {})
        return flaky(arguments, context)

    spy, flaky, call = Spy(), Spy(KeyError()), in_run(call_id="call")
    executor = Executor(Registry([spec(outer), spec(spy, "inner")]), store=database_store)
    with pytest.raises(ToolFailed):
        executor.run_sync("act", {}, context=call)
    database_store.prune(older_than=timedelta(0))
    executor.release(executor.unsettled()[0].id)
    executor.run_sync("act", {}, context=call)
    assert (len(flaky.calls), len(spy.calls)) == (2, 1)


def test_a_connection_that_is_in_use_at_closing_is_not_lost(postgres, recwarn):
    with SqlStore(postgres.new_database()) as store:
        store.update("claims", "key", lambda record: store.close())
    gc.collect()
    assert [str(each.message) for each in recwarn] == []
