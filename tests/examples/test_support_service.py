"""examples/support_service, as a demo and as several workers."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from toolmint.integrations.mcp import McpSession
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import CallContext, Executor, NotDelivered, ToolError

from support import ROOT, run_module

ITEMS = {"acme": "anvil", "globex": "globe"}
USERS = {"agent-1": 20_001, "agent-2": 20_002, "agent-3": 20_003}
REFUSAL = "refund_order did not run: it was already done, and may be done only once."


@pytest.fixture(autouse=True)
def paths(monkeypatch):
    for folder in ("generated", "examples"):
        monkeypatch.setenv("PYTHONPATH", str(ROOT / folder), prepend=os.pathsep)


def test_the_demo_prints_what_happened():
    ran = run_module("examples.support_service", cwd=ROOT)
    assert (ran.stderr, ran.stdout) == ("", Path(__file__).with_name("demo.txt").read_text())


@pytest.mark.parametrize(
    ("tenant", "error", "text"),
    [("globex", ToolError, "another tenant's"), ("unknown", NotDelivered, "401")],
)
def test_the_backend_wants_the_tenants_own_token(server, tenant, error, text):
    backend = server.Backend()
    headers = {"Authorization": f"Bearer {server.TOKENS.get(tenant, 'no-such-token')}"}
    refund = {"tenant": "acme", "order_id": "A-17", "cents": 1}
    with (
        backend.serving() as url,
        McpSession.http(url, headers=lambda context: headers) as session,
        pytest.raises(error, match=text),
    ):
        asyncio.run(session.execute("refund_order", refund, CallContext()))
    assert [order.refunds for order in backend.orders.values()] == [[], []]


def race(url, database):
    """Each worker's replies. None is approved until all of them wait."""
    with ExitStack() as stack:
        workers = {}
        for tenant in ITEMS:
            for user, cents in USERS.items():
                script = Path(__file__).with_name("support_worker.py")
                command = [sys.executable, script, url, database, tenant, user, str(cents)]
                worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                workers[tenant, user] = stack.enter_context(worker)
                stack.callback(worker.kill)
        assert {worker.stdout.readline() for worker in workers.values()} == {b"paused\n"}
        for worker in workers.values():
            worker.stdin.write(b"\n")
            worker.stdin.flush()
        return {who: json.loads(each.communicate(timeout=120)[0]) for who, each in workers.items()}


def everything_in(database):
    with psycopg.connect(database) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return {
            name: repr(connection.execute(f'SELECT * FROM "{name}"').fetchall())
            for (name,) in tables.fetchall()
        }


def test_racing_workers_refund_each_tenants_order_once(server, postgres):
    database, backend = postgres.new_database(), server.Backend()
    with PostgresSaver.from_conn_string(database) as saver:
        saver.setup()
    with backend.serving() as url:
        replies = race(url, database)

    with SqlStore(database) as store:
        ledger = Executor(store=store).ledger
        for tenant, item in ITEMS.items():
            (paid,) = backend.orders[tenant, "A-17"].refunds
            receipt = json.dumps(
                {"refund_id": f"{tenant}-R1", "cents": paid}, separators=(",", ":")
            )
            for user, cents in USERS.items():
                read, principal, has_won = replies[tenant, user], f"{tenant}/{user}", cents == paid
                assert read["get_order"].startswith(f'{{"item":"{item}","refunds":[]')
                assert read["refund_order"] == (receipt if has_won else REFUSAL)
                assert read["signature"] == f"{user}, {tenant} support"
                entries = ledger(principal=principal)
                assert {entry.thread_id for entry in entries} == {principal}
                assert [(entry.tool, entry.outcome) for entry in entries] == [
                    ("get_order", "ok"),
                    ("refund_order", "pending"),
                    ("refund_order", "ok" if has_won else "limited"),
                    ("signature", "ok"),
                ]
                assert not has_won or entries[2].decided_by == f"{tenant}/lead-1"

    tables = everything_in(database)
    assert {"checkpoint_blobs", "toolmint_records"} <= {
        name for name, rows in tables.items() if "acme-R1" in rows
    }
    for token in server.TOKENS.values():
        assert [name for name, rows in tables.items() if token in rows] == []
