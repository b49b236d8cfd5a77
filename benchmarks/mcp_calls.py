"""Time one MCP call beside the same call through `langchain.mcp`, each on its own stdio server.

Usage: PYTHONPATH=generated python benchmarks/mcp_calls.py    (needs langchain[mcp])
"""

import asyncio
import importlib
import statistics
import sys
import time
from pathlib import Path

from langchain_core.tools import BaseTool
from toolmint.integrations.mcp import McpSession

from shop_tools import Toolkit

ROUNDS, CALLS = 61, 50
SERVER = str(Path(__file__).parents[1] / "examples" / "shop_server.py")
CALL = {"type": "tool_call", "id": "call_1", "name": "get_order", "args": {"orderId": "A-17"}}


async def milliseconds(tool: BaseTool) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        assert "KETTLE" in str((await tool.ainvoke(CALL)).content)
    return (time.perf_counter() - start) / CALLS * 1e3


async def main() -> None:
    adapter = importlib.import_module("langchain.mcp").MCPAdapter  # It is not a dev dependency.
    config = {"mcpServers": {"shop": {"command": sys.executable, "args": [SERVER]}}}
    async with McpSession.stdio(sys.executable, [SERVER]) as session, adapter(config) as peer:
        ours = Toolkit(session).get_order
        (theirs,) = [tool for tool in await peer.list_tools() if tool.name == ours.name]
        pairs = [(await milliseconds(ours), await milliseconds(theirs)) for _ in range(ROUNDS)]
    low, middle, high = statistics.quantiles([first / second for first, second in pairs])
    times = " against ".join(f"{statistics.median(each):.2f}" for each in zip(*pairs, strict=True))
    print(f"ainvoke: {middle:.2f} times ({low:.2f} to {high:.2f}), {times} milliseconds")


if __name__ == "__main__":
    asyncio.run(main())
