"""Three members of staff, at two tenants, each try to refund their tenant's order A-17."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import Executor

from .agent import Agent, Staff, make_agent, make_executor, make_session
from .server import Backend


def ask(agent: Agent, staff: Staff, text: str) -> None:
    print(f"{staff.tenant}/{staff.user}: {text}")
    thread: RunnableConfig = {"configurable": {"thread_id": str(uuid4())}}
    show(agent, {"messages": [text]}, thread, staff)


def review(agent: Agent, executor: Executor) -> None:
    """The inbox says all that it takes to resume a thread, so this could be another process."""
    for question in executor.pending():
        asker = Staff(*str(question.principal).split("/"))
        lead = f"{asker.tenant}/lead-1"
        print(f"  paused: {lead} approves {question.args}")
        answer = {"type": "approve", "question_id": question.id, "by": lead}
        thread: RunnableConfig = {"configurable": {"thread_id": question.thread_id}}
        # The context stays the asker's. The approver is only named.
        show(agent, Command(resume=answer), thread, asker)


def show(agent: Agent, given: Any, thread: RunnableConfig, staff: Staff) -> None:
    event: Any
    for mode, event in agent.stream(
        given, thread, context=staff, stream_mode=["custom", "updates"]
    ):
        if mode == "custom":
            print(f"  progress: {event['message']}")
        elif "tools" in event:
            for reply in event["tools"]["messages"]:
                print(f"  {reply.name}: {' '.join(reply.text.split())}")


def main(database: str | Path) -> None:
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)

    backend = Backend()
    with backend.serving() as url, make_session(url) as session, SqlStore(database) as store:
        executor = make_executor(store)
        agent = make_agent(session, executor, InMemorySaver())
        ask(agent, Staff("acme", "agent-1"), "Refund 25000 cents of A-17.")
        review(agent, executor)
        ask(agent, Staff("acme", "agent-2"), "Refund 900 cents of A-17.")
        ask(agent, Staff("globex", "agent-1"), "Refund 900 cents of A-17.")

        print("Refunds in the ledger:")
        for entry in executor.ledger(tool="refund_order"):
            by = f", decided by {entry.decided_by}" if entry.decided_by else ""
            print(f"  {entry.principal}: {entry.outcome}{by}")
    print("Refunds that the backend paid:")
    for (tenant, order_id), order in backend.orders.items():
        print(f"  {tenant} {order_id}: {order.refunds}")
    traced = [span for span in spans.get_finished_spans() if span.name.startswith("execute_tool")]
    print(f"Traced: {len(traced)} execute_tool spans")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(sys.argv[1] if len(sys.argv) > 1 else Path(folder, "toolmint.db"))
