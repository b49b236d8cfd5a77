"""Run the same valid and invalid calls through toolmint and through its peers.

Usage: python benchmarks/fidelity.py CASE_FILE...
"""

import asyncio
import importlib
import json
import logging
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from datamodel_code_generator import generate
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel
from toolmint.codegen import generate_tool
from toolmint.integrations.langchain import structured_tool
from toolmint.runtime import ToolSpec

Entry = dict[str, Any]
_folder = tempfile.TemporaryDirectory()
_received: list[Any] = []


def imported(code: str) -> Any:
    name = f"module_{len(sys.modules)}_{abs(hash(code))}"
    Path(_folder.name, f"{name}.py").write_text(code, encoding="utf-8")
    importlib.invalidate_caches()
    return importlib.import_module(name)


def as_sent(value: Any) -> Any:
    """The most that a handler could recover of a nested model."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return json.loads(json.dumps(getattr(value, "value", value), default=str))


def stock(schema: Any) -> BaseTool:
    return StructuredTool(
        name="act", args_schema=schema, func=lambda **given: _received.append(given)
    )


async def with_toolmint(entry: Entry) -> BaseTool:
    definition = imported(generate_tool(entry).code).DEFINITION
    return structured_tool(ToolSpec(definition, lambda given, _: _received.append(given)))


async def with_a_dict(entry: Entry) -> BaseTool:
    return stock(entry["inputSchema"])


async def with_models(entry: Entry) -> BaseTool:
    options: dict[str, Any] = {"input_file_type": "mcp-tools", "formatters": []}
    options |= {"output_model_type": "pydantic_v2.BaseModel", "allow_remote_refs": False}
    return stock(
        imported(
            str(generate(json.dumps({"tools": [entry | {"name": "act"}]}), **options))
        ).ActInput
    )


async def with_langchain_mcp(entry: Entry) -> BaseTool:
    """The server takes whatever reaches it, so only the client is judged."""
    fastmcp, tools = importlib.import_module("fastmcp"), importlib.import_module("fastmcp.tools")

    async def run(self: object, arguments: Any) -> Any:
        _received.append(arguments)
        return tools.ToolResult(content="ok")

    server = fastmcp.FastMCP()
    server.add_tool(
        type("Recorder", (tools.Tool,), {"run": run})(name="act", parameters=entry["inputSchema"])
    )
    found: list[BaseTool] = (
        await importlib.import_module("langchain.mcp").MCPAdapter(server).list_tools()
    )
    return found[0]


PEERS: dict[str, Callable[[Entry], Awaitable[BaseTool]]] = {
    "toolmint": with_toolmint,
    "`StructuredTool` with a dict schema": with_a_dict,
    "datamodel-codegen's models in `StructuredTool`": with_models,
    "`langchain.mcp`": with_langchain_mcp,
}


async def judge(
    make: Callable[[Entry], Awaitable[BaseTool]], entry: Entry, calls: list[Entry]
) -> Counter[str]:
    counts, tool = Counter[str](), None
    with suppress(Exception):
        tool = await make(deepcopy(entry))
    counts["no tool"] += tool is None
    for call in calls:
        _received.clear()
        with suppress(Exception):
            assert tool is not None
            await tool.ainvoke({"type": "tool_call", "id": "a", "args": deepcopy(call["args"])})
        arrived = [json.loads(json.dumps(each, default=as_sent)) for each in _received]
        counts["valid" if call["valid"] else "invalid"] += 1
        counts["intact"] += call["valid"] and arrived == [call["args"]]
        counts["let through"] += not call["valid"] and bool(arrived)
    return counts


async def main(files: list[str]) -> None:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for cases in (json.loads(Path(file).read_bytes()) for file in files):
        for entry in cases["tools"]:
            calls = [call for call in cases["calls"] if call["tool"] == entry["name"]]
            for name, make in PEERS.items():
                totals[name].update(await judge(make, entry, calls))
    print("| | Valid calls that arrive as sent | Invalid calls that run | Tools not built |")
    print("|---|---|---|---|")
    for name, n in totals.items():
        valid, invalid = (
            f"{n['intact']:,} of {n['valid']:,}",
            f"{n['let through']:,} of {n['invalid']:,}",
        )
        print(f"| {name} | {valid} | {invalid} | {n['no tool']} |")


if __name__ == "__main__":
    sys.path.insert(0, _folder.name)
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    asyncio.run(main(sys.argv[1:]))
