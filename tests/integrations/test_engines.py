"""The deployment guide's code under a real Temporal server, and under DBOS."""

import asyncio
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from uuid import uuid4

import pytest
from temporalio.client import Client, WorkflowFailureError
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import Executor

from support import HELPERS, ROOT, eventually, free_port, is_listening

WORKER = [sys.executable, HELPERS / "engine_worker.py"]
ENV = os.environ | {"PYTHONPATH": str(ROOT / "generated")}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """`.ci/run` installs the server in the virtual environment's folder."""
    path = f"{ROOT / '.venv/temporal/bin'}{os.pathsep}{os.environ['PATH']}"
    if (program := shutil.which("temporal", path=path)) is None:
        assert not os.environ.get("TOOLMINT_REQUIRE_TEMPORAL"), "Temporal is not installed."
        pytest.skip("Temporal is not installed.")
    home, port = tmp_path_factory.mktemp("temporal"), free_port()
    command = f"server start-dev --headless --log-level error --ip 127.0.0.1 --port {port}"
    with subprocess.Popen([program, *command.split()], env={"HOME": str(home)}) as server:
        try:
            eventually(lambda: is_listening(port), seconds=120)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


class Cluster:
    def __init__(self, address, stack):
        self.address, self.stack, self.name = address, stack, str(uuid4())

    def add_worker(self):
        worker = subprocess.Popen([*WORKER, "temporal", self.address, self.name], env=ENV)
        self.stack.enter_context(worker)
        self.stack.callback(worker.kill)
        return worker

    def do(self, action):
        async def connected():
            return await asyncio.wait_for(action(await Client.connect(self.address)), 120)

        return asyncio.run(connected())

    def start(self, graph):
        self.do(lambda it: it.start_workflow("Flow", graph, id=self.name, task_queue=self.name))

    def answer(self, answer):
        self.do(lambda client: client.get_workflow_handle(self.name).signal("answer", answer))

    def result(self):
        return self.do(lambda client: client.get_workflow_handle(self.name).result())


@pytest.fixture
def cluster(address, project):
    with ExitStack() as stack:
        yield Cluster(address, stack)


def test_workers_that_die_after_a_refund_and_during_an_approval_repeat_nothing(cluster, project):
    (project / "die").touch()
    cluster.start("twice")
    assert cluster.add_worker().wait(120) < 0
    second = cluster.add_worker()
    with SqlStore("store.db") as store:
        operator = Executor(store=store)
        eventually(operator.pending, seconds=120)
        second.kill()
        cluster.add_worker()
        (question,) = operator.pending()
        cluster.answer({"type": "approve"})
        cluster.answer({"type": "approve", "question_id": question.id, "by": "lead"})
        assert cluster.result()["refund"] == "R-1"
        assert (operator.pending(), operator.unsettled()) == ([], [])
        assert operator.ledger(limit=1)[0].decided_by == "lead"
    assert (project / "paid").read_text().split() == ["A-17", "B-4"]


def test_a_write_that_could_be_repeated_is_refused_with_what_to_pass(cluster, project):
    cluster.add_worker()
    queue = cluster.name
    for graph in ("unnamed", "forgetful", "nested"):
        with pytest.raises(WorkflowFailureError) as raised:
            cluster.do(
                lambda it, name=graph: it.execute_workflow(
                    "Flow", name, id=f"{queue}-{name}", task_queue=queue
                )
            )
        assert "CallContext(run_id=WORKFLOW_ID" in raised.value.cause.cause.message
    assert not (project / "paid").exists()


def test_a_dbos_step_that_dies_after_its_effect_does_not_repeat_it(project):
    (project / "die").touch()
    options = {"env": ENV, "capture_output": True, "text": True, "timeout": 120}
    first, second = (subprocess.run([*WORKER, "dbos"], **options) for _ in range(2))
    assert (first.returncode < 0, second.stdout.split()[-1:]) == (True, ["R-1"]), second.stderr
    assert (project / "paid").read_text().split() == ["A-17"]
