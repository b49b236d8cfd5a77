"""What other processes do in the tests. Each side effect is a line in a file."""

import os
import signal
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from toolmint.integrations.langchain import structured_tool
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import DeferredApproval, Executor, Registry, RunLimitExceeded, WrongCaller

from support import graph_of, in_run, on_thread, replies, request, spec


def in_new_processes(processes, count, function, *arguments):
    with ProcessPoolExecutor(count, processes) as pool:
        return [job.result() for job in [pool.submit(function, *arguments) for _ in range(count)]]


def recording(effects, dies=False):
    def handler(arguments, context):
        with effects.open("a") as file:
            file.write(f"{arguments['n']}\n")
        if dies:
            os.kill(os.getpid(), signal.SIGKILL)
        return {"n": arguments["n"], "by": os.getpid()}

    return handler


def race(url, effects, barrier):
    tools = [spec(recording(effects)), spec(recording(effects), "once", once_per_run=True)]
    executor = Executor(Registry(tools), store=SqlStore(url))
    barrier.wait()
    results = [
        executor.run_sync("act", {"n": n}, context=in_run(call_id=str(n))) for n in range(50)
    ]
    barrier.wait()
    try:
        return results, bool(executor.run_sync("once", {"n": 50}, context=in_run()))
    except RunLimitExceeded:
        return results, False


def race_for_keys(url, effects, barrier):
    tool = spec(recording(effects), once_per=["n"])
    executor = Executor(Registry([tool]), store=SqlStore(url), principal=lambda _: os.getpid())
    barrier.wait()
    won = []
    for n in range(10):
        with suppress(RunLimitExceeded):
            won.append(executor.run_sync("act", {"n": n}))
    return len(won)


def gated(url, effects, dies=False, **policy):
    tool = spec(recording(effects, dies), confirm=True, once_per_run=True, **policy)
    store = SqlStore(url)
    return Executor(Registry([tool]), store=store, approval=DeferredApproval(), claim_lease=0.4)


def die_mid_call(url, effects, policy):
    gated(url, effects, dies=True, **policy).run_sync("act", {"n": 1}, context=in_run(call_id="a"))


@contextmanager
def checkpointer(url):
    kind = SqliteSaver if url.startswith("sqlite") else PostgresSaver
    with kind.from_conn_string(url.removeprefix("sqlite:///")) as saver:
        saver.setup()
        yield saver


def advance(url, effects, kind, answer, barrier=None):
    """Start the graph, or resume it, and return its questions and its tools' replies."""
    specs = [spec(recording(effects), confirm=True), spec(recording(effects), "ungated")]
    executor = Executor(Registry(specs), approval=InterruptApproval(), store=SqlStore(url))
    tools = [structured_tool(each, executor=executor) for each in specs]
    turn = [request("act", {"n": 1}, "call_1"), request("ungated", {"n": 2}, "call_2")]
    with checkpointer(url) as saver:
        graph = graph_of(kind, tools, turn, checkpointer=saver)
        if barrier:
            barrier.wait()
        given = Command(resume=answer) if answer else {"messages": []}
        try:
            state = graph.invoke(given, on_thread())
        except WrongCaller:
            return "refused"
    return [each.value["tool_call_id"] for each in state.get("__interrupt__", ())], replies(state)
