"""What langgraph.json serves. LangGraph's server brings its own checkpointer."""

import os

from toolmint.integrations.sql import SqlStore

from .agent import make_agent, make_executor, make_session

session = make_session(os.environ.get("ORDERS_URL", "http://127.0.0.1:8000/mcp"))
store = SqlStore(os.environ.get("TOOLMINT_STORE", "toolmint.db"))
graph = make_agent(session, make_executor(store))
