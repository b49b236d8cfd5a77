"""An MCP server for the tools in schemas/shop.json, on standard input and output."""

import json
from pathlib import Path
from typing import Any

import anyio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.types import CallToolRequestParams, CallToolResult, ListToolsResult, TextContent

CATALOG = Path(__file__).parents[1] / "schemas" / "shop.json"
ORDERS: dict[str, dict[str, Any]] = {
    "A-17": {"status": "shipped", "lines": [{"sku": "KETTLE", "priceCents": 4500}]}
}


async def list_tools(context: object, params: object) -> ListToolsResult:
    return ListToolsResult.model_validate_json(CATALOG.read_bytes())


async def call_tool(context: object, params: CallToolRequestParams) -> CallToolResult:
    arguments = params.arguments or {}
    order_id = arguments["orderId"]
    if order_id not in ORDERS:
        reason = TextContent(text=f"There is no order {order_id}.")
        return CallToolResult(content=[reason], is_error=True)
    result = order = ORDERS[order_id]
    if params.name == "set_order_note":
        order["note"] = arguments["note"]
        return CallToolResult(content=[TextContent(text="Noted.")])
    if params.name == "refund_order":
        order["status"] = "refunded"
        total = sum(line["priceCents"] for line in order["lines"])
        result = {"refundId": f"R-{order_id}", "amountCents": arguments.get("amountCents", total)}
    return CallToolResult(content=[TextContent(text=json.dumps(result))], structured_content=result)


async def main() -> None:
    server = Server("shop", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main)
