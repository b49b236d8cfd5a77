"""A server built on the official SDK. With a port as its argument, it serves HTTP."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import anyio
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("bank", log_level="CRITICAL")
arrivals = []


class Receipt(BaseModel):
    cents: int
    pid: int


class Pin(BaseModel):
    pin: str


def ask_for_pin() -> Elicit[Pin]:
    return Elicit("Your PIN?", Pin)


@server.tool()
def pay(cents: int) -> Receipt:
    """Pay."""
    if cents > 100:
        raise ToolError("Over the limit.")
    return Receipt(cents=cents, pid=os.getpid())


@server.tool()
def repeat(text: str, times: int = 1) -> str:
    return text * times


@server.tool()
def echo(config: Any) -> dict[str, Any]:
    return {"config": config}


@server.tool()
async def meet(me: int, size: int) -> int:
    """Return only once `size` calls are here at the same time."""
    arrivals.append(me)
    while len(arrivals) < size:
        await anyio.sleep(0.01)
    return me


@server.tool()
async def wait(file: str) -> str:
    Path(file).write_text("started")
    try:
        await anyio.sleep_forever()
    finally:
        Path(file).write_text("cancelled")


@server.tool()
def unlock(answer: Annotated[Pin, Resolve(ask_for_pin)]) -> str:
    return f"Unlocked with {answer.pin}"


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
