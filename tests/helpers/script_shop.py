"""Tools for scripts to call. As a program, it takes one agent's thread a step further.

Usage: script_shop.py PACKAGE DATABASE CODE [DIES_AT]
"""

import importlib
import json
import os
import signal
import sys
from pathlib import Path

from langgraph.types import Command
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.scripts import script_tools
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import Answer, Executor, Hook, OutcomeUnknown, Policy, ToolError

from support import INTEGER, STRING, graph_of, obj, on_thread, replies, request, tool
from workers import checkpointer

SHOP = [
    tool(
        "getBalance",
        obj(),
        outputSchema=obj(["cents"], cents=INTEGER),
        annotations={"readOnlyHint": True},
    ),
    tool(
        "refund",
        obj(["order"], order=STRING, cents=INTEGER),
        outputSchema=obj(["id"], id=STRING),
    ),
]


class Shop:
    """Its balance falls with each look, so a read that is not replayed shows."""

    def __init__(self):
        self.refunds, self.looks, self.errors = [], 0, {"none": ToolError("No such order.")}

    def execute(self, name, arguments, context):
        if name == "getBalance":
            self.looks += 1
            return {"cents": 500 - 100 * self.looks}
        if arguments["order"] != "none":
            self.refunds.append(arguments)
        if error := self.errors.get(arguments["order"]):
            raise type(error)(str(error))
        return {"id": f"R-{arguments['order']}"}


def script(code, call_id="call_1"):
    return request("run_script", {"code": code}, call_id)


def main(package, database, code, dies_at=""):
    def die(moment, order):
        if dies_at == f"{moment} {order}":
            os.kill(os.getpid(), signal.SIGKILL)

    class Bank:
        def execute(self, name, arguments, context):
            if name == "getBalance":
                return {"cents": os.getpid()}
            with Path("paid").open("a") as file:
                print(json.dumps(arguments), file=file)
            die("during", arguments["order"])
            return {"id": "R"}

    refunds = Policy(
        confirm=lambda call: call.args["order"] == "B",
        reconcile=lambda call: Answer({"id": "found"}) if Path("known").exists() else None,
    )
    hook = Hook(before=lambda call: die("before", call.args.get("order")))
    with SqlStore(database) as store, checkpointer(database) as saver:
        executor = Executor(store=store, approval=InterruptApproval(), hooks=[hook], claim_lease=1)
        toolkit = importlib.import_module(package).Toolkit
        tools = script_tools(toolkit(Bank(), executor=executor, policies={"refund": refunds}))
        graph = graph_of("agent", tools, [script(code)], checkpointer=saver)
        given = None if graph.get_state(on_thread()).created_at else {"messages": []}
        for question in executor.pending():
            given = Command(resume={question.id: {"type": "approve"}})
        try:
            state = graph.invoke(given, on_thread())
        except OutcomeUnknown:
            return "in doubt"
    return "paused" if "__interrupt__" in state else replies(state)[0]


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
