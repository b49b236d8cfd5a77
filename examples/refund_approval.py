"""A refund that waits for a person. Each run is a new process, and only the model is scripted.

Usage: python examples/refund_approval.py FOLDER [approve | reject]
"""

import sys
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from toolmint.integrations.langgraph import InterruptApproval
from toolmint.integrations.sql import SqlStore
from toolmint.runtime import Executor, Policy
from toolmint.testing import ScriptedModel

from refund_agent import Shop
from shop_tools import Toolkit

THREAD: RunnableConfig = {"configurable": {"thread_id": "support-1"}}
REFUND = ("refund_order", {"orderId": "A-17", "reason": "damaged"})


def main(folder: Path, answer: str | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    executor = Executor(approval=InterruptApproval(), store=SqlStore(folder / "toolmint.db"))
    shop = Toolkit(Shop(), executor=executor, default_policy=Policy(confirm="unless_read_only"))
    model = ScriptedModel(lambda seen: "That is dealt with." if seen[-1].type == "tool" else REFUND)
    with SqliteSaver.from_conn_string(str(folder / "checkpoints.db")) as checkpointer:
        agent = create_agent(model, shop.get_tools(), checkpointer=checkpointer)
        waiting = agent.get_state(THREAD).interrupts
        given: Any = {"messages": [HumanMessage("The lamp in order A-17 came broken.")]}
        if bool(answer) != bool(waiting):
            sys.exit("A refund waits: add approve or reject." if waiting else "Nothing waits.")
        if waiting:
            given = Command(resume={"type": answer, "question_id": waiting[0].value["question_id"]})
        state = agent.invoke(given, THREAD)
    if "__interrupt__" in state:
        request = state["__interrupt__"][0].value
        print(f"May {request['name']} run with {request['args']}? Add approve or reject.")
    else:
        print(f"tool: {state['messages'][-2].text}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) == 3 else None)
