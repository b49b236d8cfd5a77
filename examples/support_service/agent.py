"""One agent, one toolkit and one session for every tenant."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer
from toolmint.integrations.langchain import import_langchain, structured_tools
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.mcp import McpSession
from toolmint.integrations.otel import tracing_hook
from toolmint.runtime import (
    Answer,
    Call,
    CallContext,
    Executor,
    NotDelivered,
    Policy,
    Registry,
    Store,
)
from toolmint.testing import ScriptedModel

from support_tools import Toolkit
from support_tools.get_order import GetOrderArgs
from support_tools.refund_order import RefundOrderArgs

from .model import next_turn
from .tokens import TOKENS

LONGEST_REQUEST = timedelta(seconds=5)
"""After this, neither the backend nor a gateway before it is still at work on a request."""


@dataclass
class Staff:
    """Who is asking. Fill it in from your own login, never from what a client or a model says."""

    tenant: str
    user: str


Agent = CompiledStateGraph[Any, Staff, Any, Any]


def tenant_of(context: CallContext) -> str:
    staff: Staff = context.runtime.context
    return staff.tenant


def principal_of(context: CallContext) -> str:
    # Each tenant has an agent-1, and they must not share claims or connections.
    return f"{tenant_of(context)}/{context.runtime.context.user}"


def headers_of(context: CallContext) -> dict[str, str]:
    return {"Authorization": f"Bearer {TOKENS[tenant_of(context)]}"}


@tool
def signature(runtime: ToolRuntime[Staff]) -> str:
    """Get the line that ends a reply to a customer."""
    return f"{runtime.context.user}, {runtime.context.tenant} support"


def make_session(url: str) -> McpSession:
    return McpSession.http(url, headers=headers_of, expect=Toolkit)


def make_executor(store: Store) -> Executor:
    return Executor(
        principal=principal_of,
        store=store,
        approval=InterruptApproval(),
        hooks=[tracing_hook()],
    )


def make_agent(session: McpSession, executor: Executor, checkpointer: Checkpointer = None) -> Agent:
    async def look_up(call: Call[RefundOrderArgs]) -> Answer:
        """The backend takes no key. But an order is refunded once, so its amount will do."""
        assert call.in_doubt_since is not None
        while True:
            can_arrive = datetime.now(UTC) < call.in_doubt_since + LONGEST_REQUEST
            order = await orders.get_order.acall(GetOrderArgs(order_id=call.typed.order_id))
            if (cents := call.typed.cents) in order.refunds:
                refund_id = f"{tenant_of(call.context)}-R{order.refunds.index(cents) + 1}"
                return Answer({"refund_id": refund_id, "cents": cents})
            if not can_arrive:
                raise NotDelivered("The order has no such refund.")
            await asyncio.sleep(1)

    refunds = Policy[RefundOrderArgs](
        confirm=lambda call: call.typed.cents > 10_000,
        # The bound tenant is part of the key, so each tenant's A-17 is refunded once.
        once_per=["order_id"],
        reconcile=look_up,
    )
    orders: Toolkit = Toolkit(
        session,
        executor=executor,
        bound={"tenant": tenant_of},
        default_policy=Policy(max_result_chars=120),
        policies={"refund_order": refunds},
    )
    existing = Registry()
    import_langchain(existing, [signature], read_only=True)
    tools = [*orders.get_tools(), *structured_tools(existing, executor=executor)]
    model = ScriptedModel(next_turn)
    return create_agent(model, tools, context_schema=Staff, checkpointer=checkpointer)
