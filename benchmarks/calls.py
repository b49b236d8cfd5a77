"""One call, in this process, with nested arguments and a result that has a schema."""

import asyncio
import importlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel
from toolmint.integrations.mcp import McpSession

from measure import Row, interleaved
from shop_tools import Toolkit
from shop_tools.refund_order import RefundOrderArgs

ROUNDS, CALLS = 41, 200
ARGS = {"orderId": "A-17", "amountCents": 4500, "payTo": {"kind": "voucher", "validDays": 90}}
RESULT = {"refundId": "R-1", "amountCents": 4500}
REFUND = {"type": "tool_call", "id": "call_1", "name": "refund_order", "args": ARGS}
LOOK_UP = {"type": "tool_call", "id": "call_1", "name": "get_order", "args": {"orderId": "A-17"}}
SERVER = str(Path(__file__).parents[1] / "examples" / "shop_server.py")


class Voucher(BaseModel):
    kind: str
    validDays: int = 365


class Refund(BaseModel):
    orderId: str
    amountCents: int | None = None
    payTo: Voucher | None = None


class Session:
    def execute(self, name: str, arguments: dict[str, Any], context: object) -> object:
        return RESULT


class AsyncSession:
    async def execute(self, name: str, arguments: dict[str, Any], context: object) -> object:
        return RESULT


def stock_tool(schema: Any) -> StructuredTool:
    async def refund(**arguments: Any) -> object:
        return RESULT

    return StructuredTool(
        name="refund", args_schema=schema, func=lambda **_: RESULT, coroutine=refund
    )


def calling(function: Callable[[Any], object], argument: object) -> Callable[[], float]:
    def microseconds() -> float:
        start = time.perf_counter()
        for _ in range(CALLS):
            function(argument)
        return (time.perf_counter() - start) / CALLS * 1e6

    return microseconds


async def awaiting(tool: BaseTool, call: Any, count: int = CALLS) -> float:
    start = time.perf_counter()
    for _ in range(count):
        assert (await tool.ainvoke(call)).status == "success"
    return (time.perf_counter() - start) / count * 1e6


def local_rows() -> Iterator[Row]:
    ours, ours_async = Toolkit(Session()).refund_order, Toolkit(AsyncSession()).refund_order
    unvalidated = stock_tool(ours.args_schema)
    for label, peer in (
        ("an unvalidated dict schema", unvalidated),
        ("a Pydantic schema", stock_tool(Refund)),
    ):
        pairs = interleaved(ROUNDS, calling(ours.invoke, REFUND), calling(peer.invoke, REFUND))
        yield Row("`invoke`", label, "µs", pairs)
        pairs = [
            (asyncio.run(awaiting(ours_async, REFUND)), asyncio.run(awaiting(peer, REFUND)))
            for _ in range(ROUNDS)
        ]
        yield Row("`ainvoke`", label, "µs", pairs)
    typed = calling(ours.call, RefundOrderArgs.from_wire(ARGS))
    pairs = interleaved(ROUNDS, typed, calling(unvalidated.invoke, REFUND))
    yield Row("Typed `call`", "that unvalidated `invoke`", "µs", pairs)


async def mcp_row() -> Row:
    """Each side has its own stdio server."""
    adapter = importlib.import_module("langchain.mcp").MCPAdapter  # From the bench extra.
    config = {"mcpServers": {"shop": {"command": sys.executable, "args": [SERVER]}}}
    async with McpSession.stdio(sys.executable, [SERVER]) as session, adapter(config) as peer:
        ours = Toolkit(session).get_order
        (theirs,) = [tool for tool in await peer.list_tools() if tool.name == ours.name]
        pairs = [
            (await awaiting(ours, LOOK_UP, 50), await awaiting(theirs, LOOK_UP, 50))
            for _ in range(ROUNDS)
        ]
    return Row("A call to a stdio MCP server", "`langchain.mcp`", "µs", pairs)
