"""One agent, one toolkit and one session for every tenant."""

from dataclasses import dataclass
from typing import Any

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer
from toolmint.integrations.langchain import import_langchain, structured_tools
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.mcp import McpSession
from toolmint.integrations.otel import tracing_hook
from toolmint.runtime import CallContext, Executor, Policy, Registry, Store
from toolmint.testing import ScriptedModel

from support_tools import Toolkit
from support_tools.refund_order import RefundOrderArgs

from .model import next_turn
from .tokens import TOKENS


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
    refunds = Policy[RefundOrderArgs](
        confirm=lambda call: call.typed.cents > 10_000,
        # The bound tenant is part of the key, so each tenant's A-17 is refunded once.
        once_per=["order_id"],
    )
    orders = Toolkit(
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
