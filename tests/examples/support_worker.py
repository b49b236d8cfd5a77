"""A worker of the support service: it pauses at a refund, and resumes it on a line of input."""

import json
import sys

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.types import Command
from toolmint.integrations.sql import SqlStore

from support_service.agent import Staff, make_agent, make_executor, make_session

url, database, tenant, user, cents = sys.argv[1:]
thread = {"configurable": {"thread_id": f"{tenant}/{user}"}}
options = {"context": Staff(tenant, user), "durability": "sync"}

with make_session(url) as session, PostgresSaver.from_conn_string(database) as saver:
    agent = make_agent(session, make_executor(SqlStore(database)), saver)
    state = agent.invoke({"messages": [f"Refund {cents} cents of A-17."]}, thread, **options)
    (question,) = state["__interrupt__"]
    print("paused", flush=True)
    input()
    answer = {"type": "approve", "question_id": question.value["question_id"]}
    state = agent.invoke(Command(resume=answer | {"by": f"{tenant}/lead-1"}), thread, **options)
print(json.dumps({each.name: each.text for each in state["messages"] if each.type == "tool"}))
