"""One program, before and after an upgrade. Run on release 0.2.0, it writes what the tests open.

usage: python older_program.py FOLDER
"""

import asyncio
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import TypedDict

from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from toolmint.integrations.langchain import structured_tool
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import (
    CallContext,
    Executor,
    Policy,
    Registry,
    Schema,
    ToolDefinition,
    ToolSpec,
)

PROPERTIES = {"order": {}, "currency": {"default": "EUR"}, "tenant": {}, "token": {}}
RULES = {"listed": ["order", "currency"], "own": lambda call: call.args["order"]}


class State(TypedDict):
    heard: str


class Program:
    def __init__(self, folder, *, is_old=False):
        self.folder, self.is_old, self.ran, self.user = folder, is_old, [], "u1"
        self.store = SqlStore(folder / "store.db")

    def spec(self, name, supplied=None, **policy):
        def handler(arguments, context):
            self.ran.append(name)
            return f"Paid for {arguments.get('tenant')}."

        bound = dict(supplied or {})
        secret = {} if self.is_old or "token" not in bound else {"token": bound.pop("token")}
        definition = ToolDefinition(
            name=name,
            input_schema=Schema({"type": "object", "properties": PROPERTIES}),
            caller_schema=Schema({"type": "object"}),
            bound=list(bound),
            **({"credentials": ["token"]} if secret else {}),
        )
        more = {"credentials": secret} if secret else {}
        return ToolSpec(definition, handler, policy=Policy(**policy), bound=bound, **more)

    def refund(self, rule, call_id, args, **supplied):
        policy = {"once_per": RULES[rule]} if rule else {}
        executor = Executor(Registry([self.spec("refund", supplied, **policy)]), store=self.store)
        return executor.run_sync("refund", args, context=CallContext(run_id="r", call_id=call_id))

    def go(self, thread, given, *, names_checkpoint=False):
        executor = Executor(
            store=self.store, approval=InterruptApproval(), principal=lambda _: self.user
        )
        specs = self.spec("pay"), self.spec("gated", confirm=True)
        pay, gated = tools = [structured_tool(each, executor=executor) for each in specs]

        def own(state):
            pay.invoke({})
            gated.invoke({})
            return {"heard": str(interrupt("Anything else?"))}

        async def run():
            graph = StateGraph(State).add_node("it", own)
            if thread.startswith("timed"):
                graph = StateGraph(MessagesState).add_node("it", ToolNode(tools), timeout=60)
            config = {"configurable": {"thread_id": thread}}
            async with AsyncSqliteSaver.from_conn_string(str(self.folder / "graph.db")) as saver:
                graph = graph.add_edge(START, "it").compile(saver)
                state = await graph.aget_state(config)
                sent = given(*state.interrupts) if callable(given) else given
                return await graph.ainvoke(sent, state.config if names_checkpoint else config)

        return asyncio.run(run())

    def before(self):
        self.refund("listed", "a", {"order": "omitted"})
        self.refund("listed", "b", {"order": "given", "currency": "EUR"})
        self.refund("own", "c", {"order": "own"}, tenant="acme")
        self.refund("listed", "d", {"order": "token"}, token="a-long-token")
        self.refund(None, "e", {}, token="a-long-token")
        calls = [{"id": name, "name": name, "args": {}} for name in ("pay", "gated")]
        self.go("timed", {"messages": [AIMessage("", tool_calls=calls)]})
        for thread in ("asking", "answered"):
            self.go(thread, {"heard": ""})
        self.go("answered", approval)


def approval(question):
    answer = {"type": "approve", "question_id": question.value["question_id"]}
    return Command(resume={question.id: answer})


if __name__ == "__main__":
    (program := Program(folder := Path(sys.argv[1]), is_old=True)).before()
    program.store.close()
    for name in ("store", "graph"):
        with closing(sqlite3.connect(folder / f"{name}.db")) as connection:
            (folder / f"{name}_format_2.sql").write_text("\n".join(connection.iterdump()) + "\n")
        for each in folder.glob(f"{name}.db*"):
            with suppress(FileNotFoundError):
                each.unlink()
