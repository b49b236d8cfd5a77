"""A worker of Temporal or DBOS that runs the deployment guide's code, in the current folder.

Usage: engine_worker.py temporal ADDRESS QUEUE | dbos
"""

import asyncio
import os
import signal
import sys
from datetime import timedelta
from pathlib import Path
from typing import TypedDict

from langgraph.graph import START, StateGraph
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import Answer, Executor, Policy

from pages import blocks
from shop_tools import Toolkit
from shop_tools.refund_order import RefundOrderArgs

GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "deployment.md"
PAID, DIE = Path("paid"), Path("die")
REFUND = {"refundId": "R-1", "amountCents": 100}


class Bank:
    def execute(self, name, arguments, context):
        with PAID.open("a") as file:
            file.write(f"{arguments['orderId']}\n")
        if DIE.exists():
            DIE.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return REFUND


def toolkit(**options):
    policy = Policy(
        confirm=lambda call: call.args["orderId"] == "B-4",
        reconcile=lambda call: Answer(REFUND) if call.args["orderId"] in PAID.read_text() else None,
    )
    executor = Executor(approval=InterruptApproval(), claim_lease=1, **options)
    return Toolkit(Bank(), executor=executor, policies={"refund_order": policy})


shop = toolkit(store=SqlStore("store.db"))


def from_guide(engine, shop):
    (code,) = (each for each in blocks(GUIDE.read_text(), "python") if f"from {engine} " in each)
    exec(code, names := {"__name__": "guide", "shop": shop})
    return names["refund"]


class State(TypedDict, total=False):
    order: str
    refund: str


async def twice(state):
    refund = from_guide("temporalio", shop)
    await refund(state)
    return await refund({"order": "B-4"})


async def unnamed(state):
    await shop.refund_order.acall(RefundOrderArgs(order_id=state["order"]))


async def forgetful(state):
    await from_guide("temporalio", toolkit())(state)


async def nested(state):
    await graph_of(unnamed).compile().ainvoke(state)


def graph_of(node):
    graph = StateGraph(State).add_node("pay", node, metadata={"execute_in": "activity"})
    return graph.add_edge(START, "pay")


async def temporal(address, queue):
    from temporalio.client import Client
    from temporalio.common import RetryPolicy
    from temporalio.langgraph import LangGraphPlugin
    from temporalio.worker import Worker

    from temporal_flow import Flow

    import engine_worker as nodes  # isort: skip  # The plugin takes no node from `__main__`.

    names = ("twice", "unnamed", "forgetful", "nested")
    retries = RetryPolicy(non_retryable_error_types=["ToolFailed"])
    plugin = LangGraphPlugin(
        graphs={name: graph_of(getattr(nodes, name)) for name in names},
        default_activity_options={
            "start_to_close_timeout": timedelta(seconds=5),
            "retry_policy": retries,
        },
    )
    client = await Client.connect(address)
    soon = {"sticky_queue_schedule_to_start_timeout": timedelta(seconds=1)}
    await Worker(client, task_queue=queue, workflows=[Flow], plugins=[plugin], **soon).run()


def dbos():
    from dbos import DBOS, SetWorkflowID

    DBOS(config={"name": "shop", "system_database_url": "sqlite:///dbos.db"})
    refund = from_guide("dbos", shop)

    @DBOS.workflow()
    def flow():
        return refund("A-17")

    DBOS.launch()
    with SetWorkflowID("flow-1"):
        print(DBOS.start_workflow(flow).get_result())
    DBOS.destroy()


if __name__ == "__main__":
    asyncio.run(temporal(*sys.argv[2:])) if sys.argv[1] == "temporal" else dbos()
