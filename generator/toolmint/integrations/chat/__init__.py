"""Drive tools from any LangChain chat model, with a history that is plain JSON."""

from ._adapter import from_langchain
from ._callbacks import Aborted, Signal
from ._messages import to_langchain_message, to_langchain_messages
from ._replies import from_langchain_message, to_model_result
from ._tools import arun_tool_calls, run_tool_calls, to_langchain_tools
from ._types import ChatModel, ModelResult, Msg, Tool, ToolCall, Usage

__all__ = [
    "Aborted",
    "ChatModel",
    "ModelResult",
    "Msg",
    "Signal",
    "Tool",
    "ToolCall",
    "Usage",
    "arun_tool_calls",
    "from_langchain",
    "from_langchain_message",
    "run_tool_calls",
    "to_langchain_message",
    "to_langchain_messages",
    "to_langchain_tools",
    "to_model_result",
]
