"""A worker of service.py. It takes each conversation that it is sent as far as that will go."""

import asyncio
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.types import Command
from toolmint.integrations.mcp import McpSession
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import CallContext, CallError, MemoryStore

from support_service.agent import Agent, Staff, headers_of, make_agent, make_executor
from support_service.tokens import TOKENS
from support_tools import Toolkit

_PROBE_SECONDS = 0.05


class Conversation(NamedTuple):
    """It asks for one refund, of an order that is its own. Its thread has the order's id."""

    order_id: str
    staff: Staff
    cents: int

    @classmethod
    def numbered(cls, number: int) -> "Conversation":
        staff = Staff([*TOKENS][number % len(TOKENS)], f"agent-{number % 5}")
        # Most are large enough to need approval. The rest keep the others from moving in step.
        return cls(f"A-{number}", staff, 25_000 if number % 5 else 900)


class Ready(NamedTuple):
    pass


class Timing(NamedTuple):
    of: str
    seconds: float


class Stopped(NamedTuple):
    order_id: str
    is_paused: bool = False
    error: str | None = None


_handled: dict[str | None, Timing] = {}
"""By thread, since a conversation makes one call at a time."""


class TimedSession(McpSession):
    async def execute(
        self, name: str, arguments: dict[str, Any], context: CallContext | None, /
    ) -> Any:
        assert context is not None
        start = time.perf_counter()
        result = await super().execute(name, arguments, context)
        _handled[context.thread_id] = Timing(name, time.perf_counter() - start)
        return result


class Stopwatch(BaseCallbackHandler):
    """Reports a call's time less its handler's, for each call that the backend answers."""

    run_inline = raise_error = True

    def __init__(self, thread_id: str, pipe: Connection) -> None:
        self._thread_id, self._pipe = thread_id, pipe

    def on_tool_start(self, *args: Any, **kwargs: Any) -> None:
        self._start = time.perf_counter()

    def on_tool_end(self, *args: Any, **kwargs: Any) -> None:
        seconds = time.perf_counter() - self._start
        if handler := _handled.pop(self._thread_id, None):
            self._pipe.send(Timing(handler.of, seconds - handler.seconds))


async def advance(agent: Agent, conversation: Conversation, pipe: Connection) -> None:
    """Only the checkpoint says where it stands, so any worker can go on from any other."""
    order_id, staff, cents = conversation
    thread: RunnableConfig = {"configurable": {"thread_id": order_id}}
    state = await agent.aget_state(thread)
    given: Any = None
    if state.created_at is None:
        given = {"messages": [f"Refund {cents} cents of {order_id}."]}
    elif state.interrupts:
        (question,) = state.interrupts
        answer = {"type": "approve", "question_id": question.value["question_id"]}
        given = Command(resume={question.id: answer})
    thread["callbacks"] = [Stopwatch(order_id, pipe)]
    try:
        result = await agent.ainvoke(given, thread, context=staff)
    except CallError as error:
        pipe.send(Stopped(order_id, error=f"{type(error).__name__}: {error}"))
    else:
        pipe.send(Stopped(order_id, is_paused="__interrupt__" in result))


async def probe(pipe: Connection) -> None:
    """A call waits its turn on the busy event loop at every `await`. This shows for how long."""
    while True:
        start = time.perf_counter()
        await asyncio.sleep(_PROBE_SECONDS)
        pipe.send(Timing("loop", time.perf_counter() - start - _PROBE_SECONDS))


async def serve(pipe: Connection, backend: str, database: str, forgets: bool) -> None:
    loop, inbox = asyncio.get_running_loop(), asyncio.Queue[Conversation]()

    def receive() -> None:
        """In a thread, so that the two ends never both wait to send."""
        with suppress(EOFError, ConnectionError):
            while True:
                loop.call_soon_threadsafe(inbox.put_nowait, pipe.recv())

    threading.Thread(target=receive, daemon=True).start()
    executor = make_executor(MemoryStore() if forgets else SqlStore(database))
    async with (
        TimedSession.http(backend, headers=headers_of, expect=Toolkit) as session,
        AsyncPostgresSaver.from_conn_string(database) as saver,
        asyncio.TaskGroup() as tasks,
    ):
        agent = make_agent(session, executor, saver)
        pipe.send(Ready())
        conversation = await inbox.get()
        tasks.create_task(probe(pipe))
        while True:
            tasks.create_task(advance(agent, conversation, pipe))
            conversation = await inbox.get()


def work(pipe: Connection, backend: str, database: str, forgets: bool) -> None:
    asyncio.run(serve(pipe, backend, database, forgets))
