"""Recover the arguments as they were sent, when `invoke` streams behind the scenes.

It does so under `streaming=True`, or inside a graph that is streamed, and then returns broken
JSON completed by guesswork.
"""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs

from ._replies import merged


class HiddenStream(BaseCallbackHandler):
    run_inline = True

    def __init__(self) -> None:
        self._chunks: list[AIMessageChunk] = []

    def config(self) -> RunnableConfig:
        """The enclosing runnable's config, with this listener added."""
        return merge_configs(ensure_config(), {"callbacks": [self]})

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self._chunks.clear()  # A retry or a fallback starts again.

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        if isinstance(message := getattr(chunk, "message", None), AIMessageChunk):
            self._chunks.append(message)

    def as_sent(self, reply: BaseMessage) -> BaseMessage:
        if not isinstance(reply, AIMessage) or not any(c.tool_call_chunks for c in self._chunks):
            return reply
        whole = merged(self._chunks)
        assert isinstance(whole, AIMessageChunk)
        fields: dict[str, Any] = {key: value for key, value in reply if key != "type"}
        fields["tool_call_chunks"] = whole.tool_call_chunks
        return AIMessageChunk(**fields)
