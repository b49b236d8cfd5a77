"""The orders backend: an MCP server on loopback. schemas/support.json is its tool list."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import AnyHttpUrl, BaseModel, Field

from .tokens import TOKENS


class Order(BaseModel):
    item: str
    refunds: list[int]
    tracking: str


class Refund(BaseModel):
    refund_id: str
    cents: int


class Backend:
    """It pays every refund that it is sent, so only toolmint keeps one from being paid twice."""

    def __init__(self) -> None:
        tracking = "Scanned at a depot. " * 500  # More than a model should read.
        self.orders = {
            ("acme", "A-17"): Order(item="anvil", refunds=[], tracking=tracking),
            ("globex", "A-17"): Order(item="globe", refunds=[], tracking=tracking),
        }
        auth = AuthSettings(issuer_url=AnyHttpUrl("http://127.0.0.1"), resource_server_url=None)
        self.mcp = MCPServer("orders", auth=auth, token_verifier=self, log_level="ERROR")
        self.mcp.add_tool(self.get_order, annotations=ToolAnnotations(read_only_hint=True))
        self.mcp.add_tool(self.refund_order)

    async def verify_token(self, token: str) -> AccessToken | None:
        for tenant, known in TOKENS.items():
            if secrets.compare_digest(token.encode(), known.encode()):
                return AccessToken(token=token, client_id=tenant, scopes=[])
        return None

    async def get_order(self, tenant: str, order_id: str) -> Order:
        """Look up one order."""
        token = get_access_token()
        if token is None or token.client_id != tenant:
            raise ToolError("The token is another tenant's.")
        if (tenant, order_id) not in self.orders:
            raise ToolError(f"There is no order {order_id}.")
        return self.orders[tenant, order_id]

    async def refund_order(
        self, tenant: str, order_id: str, cents: Annotated[int, Field(gt=0)], context: Context
    ) -> Refund:
        """Refund an order."""
        order = await self.get_order(tenant, order_id)
        await context.report_progress(1, 2, "Asking the bank.")
        order.refunds.append(cents)
        await context.report_progress(2, 2, "Paid.")
        return Refund(refund_id=f"{tenant}-R{len(order.refunds)}", cents=cents)

    @contextmanager
    def serving(self) -> Iterator[str]:
        """Serve from a thread, on a free port, and give the URL."""
        config = uvicorn.Config(self.mcp.streamable_http_app(), log_config=None, ws="none")
        server = uvicorn.Server(config)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            try:
                yield url
            finally:
                server.should_exit = True
                thread.join()


if __name__ == "__main__":
    Backend().mcp.run("streamable-http", host="127.0.0.1", port=8000)
