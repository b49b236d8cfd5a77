"""examples/support_service under the real `langgraph dev`, which fails a call that blocks."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest
from langgraph_sdk.client import SyncLangGraphClient
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import Executor

from support import ROOT, eventually, free_port, is_listening

if not find_spec("langgraph_api"):
    reason = "langgraph-api needs an older jsonschema-rs, so .ci/versions installs it apart."
    pytest.skip(reason, allow_module_level=True)

OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "1",
    "LANGSMITH_TRACING": "false",
}
ASKER = {"tenant": "acme", "user": "agent-1"}


@pytest.fixture
def backend(server):
    return server.Backend()


@pytest.fixture
def client(backend, tmp_path):
    for folder in ("examples", "generated"):  # The server writes its state beside langgraph.json.
        ignore = shutil.ignore_patterns(".langgraph_api")
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=ignore)
    port = free_port()
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--no-reload"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    # With a LangSmith key or an exporter's address in its environment, it would report there.
    env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    env |= OFFLINE | {"HOME": str(tmp_path), "TOOLMINT_STORE": str(tmp_path / "store.db")}
    folder = tmp_path / "examples" / "support_service"
    with (
        backend.serving() as url,
        subprocess.Popen(command, cwd=folder, env=env | {"ORDERS_URL": url}) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as http,
    ):
        try:
            eventually(lambda: process.poll() is not None or is_listening(port), seconds=120)
            assert process.poll() is None
            yield SyncLangGraphClient(http)
        finally:
            process.kill()


def test_a_refund_pauses_and_runs_once_as_its_asker(client, backend, tmp_path):
    def run(context, **given):
        parts = client.runs.stream(
            thread,
            "support",
            context=context,
            stream_mode=["custom", "updates"],
            durability="sync",
            **given,
        )
        events = {"custom": [], "updates": [], "error": []}
        for part in parts:
            events.setdefault(part.event, []).append(part.data)
        return events

    def paid():
        return {tenant: order.refunds for (tenant, _), order in backend.orders.items()}

    thread = client.threads.create()["thread_id"]
    events = run(ASKER, input={"messages": ["Refund 25000 cents of A-17."]})
    assert events["error"] == []
    (question,) = (each["value"] for each in events["updates"][-1]["__interrupt__"])
    assert question["args"] == {"tenant": "acme", "order_id": "A-17", "cents": 25000}
    assert paid() == {"acme": [], "globex": []}

    answer = {"type": "approve", "question_id": question["question_id"], "by": "acme/lead-1"}
    for other in ({"tenant": "acme", "user": "lead-1"}, {"tenant": "globex", "user": "agent-1"}):
        events = run(other, command={"resume": answer})
        assert [error["error"] for error in events["error"]] == ["WrongCaller"]
        assert "asker's context" in events["error"][0]["message"]
        assert paid() == {"acme": [], "globex": []}

    events = run(ASKER, command={"resume": answer})
    assert events["error"] == []
    assert paid() == {"acme": [25000], "globex": []}
    call = {"type": "tool_progress", "tool_call_id": question["tool_call_id"]}
    assert events["custom"] == [
        call | {"name": "refund_order", "progress": step, "total": 2, "message": message}
        for step, message in enumerate(["Asking the bank.", "Paid."], 1)
    ]
    messages = client.threads.get_state(thread)["values"]["messages"]
    assert [each["content"] for each in messages if each["type"] == "tool"][1:] == [
        '{"refund_id":"acme-R1","cents":25000}',
        "agent-1, acme support",
    ]

    assert run(ASKER, command={"resume": answer})["custom"] == []
    assert paid() == {"acme": [25000], "globex": []}
    with SqlStore(tmp_path / "store.db") as store:
        (entry,) = Executor(store=store).ledger(tool="refund_order", outcome="ok")
    assert (entry.principal, entry.decided_by) == ("acme/agent-1", "acme/lead-1")
