"""Time one call beside a `StructuredTool` that validates nothing.

Usage: PYTHONPATH=generated python benchmarks/calls.py
"""

import asyncio
import statistics
import time
from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool

from shop_tools import Toolkit

ROUNDS, CALLS = 21, 500
ARGS = {"orderId": "A-17", "amountCents": 4500, "payTo": {"kind": "voucher", "validDays": 90}}
RESULT = {"refundId": "R-1", "amountCents": 4500}
CALL = {"type": "tool_call", "id": "call_1", "name": "refund_order", "args": ARGS}


class Session:
    def execute(self, name: str, arguments: dict[str, Any], context: object) -> object:
        return RESULT


def invoking(tool: BaseTool) -> Callable[[], None]:
    def run() -> None:
        for _ in range(CALLS):
            tool.invoke(CALL)

    return run


def ainvoking(tool: BaseTool) -> Callable[[], None]:
    async def run() -> None:
        for _ in range(CALLS):
            await tool.ainvoke(CALL)

    return lambda: asyncio.run(run())


def microseconds(run: Callable[[], None]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) / CALLS * 1e6


def compare(label: str, ours: Callable[[], None], peer: Callable[[], None]) -> None:
    pairs = [(microseconds(ours), microseconds(peer)) for _ in range(ROUNDS)]
    low, middle, high = statistics.quantiles([first / second for first, second in pairs])
    times = " against ".join(f"{statistics.median(each):.0f}" for each in zip(*pairs, strict=True))
    print(f"{label}: {middle:.2f} times ({low:.2f} to {high:.2f}), {times} microseconds")


def main() -> None:
    ours = Toolkit(Session()).refund_order
    peer = StructuredTool(name=ours.name, args_schema=ours.args_schema, func=lambda **_: RESULT)
    compare("invoke", invoking(ours), invoking(peer))
    compare("ainvoke", ainvoking(ours), ainvoking(peer))


if __name__ == "__main__":
    main()
