"""An agent that refunds three orders with one script. The large one waits for an approval."""

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.scripts import script_tools
from toolmint.runtime import Executor, Policy
from toolmint.testing import ScriptedModel

from refund_agent import Shop
from shop_tools import Toolkit
from shop_tools.get_order import GetOrderResult, Line
from shop_tools.refund_order import RefundOrderArgs

PRICES = {"A-17": 4500, "B-4": 25_000, "C-9": 900}
SCRIPT = """\
refunds = []
for order_id in ["A-17", "B-4", "C-9"]:
    cents = sum(line["priceCents"] for line in get_order(orderId=order_id)["lines"])
    refunds.append(refund_order(orderId=order_id, amountCents=cents)["refundId"])
refunds
"""


def main() -> None:
    shop, executor = Shop(), Executor(approval=InterruptApproval())
    for order_id, cents in PRICES.items():
        line = Line(sku="lamp", price_cents=cents)
        shop.orders[order_id] = GetOrderResult(status="shipped", lines=[line])
    large = Policy[RefundOrderArgs](confirm=lambda call: (call.typed.amount_cents or 0) > 10_000)
    toolkit = Toolkit(shop, executor=executor, policies={"refund_order": large})

    # The model gets a key wrong at first, which the type check finds before anything runs.
    slip = SCRIPT.replace('["refundId"]', '["refund_id"]')
    model = ScriptedModel(
        [("run_script", {"code": slip}), ("run_script", {"code": SCRIPT}), "Done."]
    )
    agent = create_agent(model, script_tools(toolkit), checkpointer=InMemorySaver())
    thread: RunnableConfig = {"configurable": {"thread_id": "support-1"}}

    agent.invoke({"messages": [HumanMessage("Refund A-17, B-4 and C-9.")]}, thread)
    (question,) = executor.pending()
    print(f"paused: {question.name} {question.args}")
    answer = {"type": "approve", "question_id": question.id}
    for message in agent.invoke(Command(resume=answer), thread)["messages"]:
        if message.type == "tool":
            print(f"tool: {message.text}")
    sent = [entry for entry in executor.ledger(tool="refund_order") if entry.attempts]
    print(f"Refunds that were sent: {len(sent)}")


if __name__ == "__main__":
    main()
