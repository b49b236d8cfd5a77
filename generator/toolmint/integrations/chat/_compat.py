"""What LangChain does not promise to keep. Each use has a test of its own."""

from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables.base import RunnableBindingBase

__all__ = ["RunnableBindingBase", "add_ai_message_chunks"]
