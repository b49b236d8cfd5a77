"""A `ChatModel` over one of LangChain's."""

from collections.abc import AsyncGenerator, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs

from ._binding import LangChainModel, with_stream_usage, with_tools
from ._blocks import as_blocks, text_of
from ._callbacks import Signal, cancelled_on, check, discarded_on, notify, require_sync
from ._messages import checked_history, to_langchain_messages
from ._replies import merged, to_model_result
from ._types import ChatModel, ModelResult, Msg, OnChunk, Tool


def from_langchain(chat_model: LangChainModel) -> ChatModel:
    """Wrap a LangChain chat model as a `ChatModel`, which takes and returns plain JSON messages.

    Sampling settings, such as temperature, belong on `chat_model`. Raises `TypeError` if it is not
    a `Runnable`.
    """
    if not isinstance(chat_model, Runnable):
        raise TypeError(
            "from_langchain takes a LangChain chat model, such as ChatOpenAI(...), "
            f"not a {type(chat_model).__name__}."
        )
    return _Adapter(chat_model)


@dataclass(frozen=True, eq=False)
class _Adapter:
    _model: LangChainModel

    def generate(
        self,
        messages: Sequence[Msg],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        signal: Signal | None = None,
    ) -> ModelResult:
        hidden = HiddenStream()
        with discarded_on(signal):
            prompt = to_langchain_messages(history := checked_history(messages), system=system)
            reply = with_tools(self._model, tools).invoke(prompt, hidden.config())
        return replace(to_model_result(hidden.as_sent(reply), history=history), raw=reply)

    async def agenerate(
        self,
        messages: Sequence[Msg],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        signal: Signal | None = None,
    ) -> ModelResult:
        hidden = HiddenStream()
        async with cancelled_on(signal):
            prompt = to_langchain_messages(history := checked_history(messages), system=system)
            reply = await with_tools(self._model, tools).ainvoke(prompt, hidden.config())
        return replace(to_model_result(hidden.as_sent(reply), history=history), raw=reply)

    def stream(
        self,
        messages: Sequence[Msg],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        signal: Signal | None = None,
        on_chunk: OnChunk | None = None,
    ) -> ModelResult:
        require_sync("on_chunk", on_chunk)
        chunks: list[BaseMessage] = []
        with discarded_on(signal):
            prompt = to_langchain_messages(history := checked_history(messages), system=system)
            stream = with_tools(with_stream_usage(self._model), tools).stream(prompt)
            try:
                for chunk in stream:
                    check(signal)
                    chunks.append(chunk)
                    if on_chunk is not None and (text := _text(chunk)):
                        on_chunk(text)
                        check(signal)
            finally:
                if isinstance(stream, Generator):
                    stream.close()
        return to_model_result(merged(chunks), history=history)

    async def astream(
        self,
        messages: Sequence[Msg],
        *,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        signal: Signal | None = None,
        on_chunk: OnChunk | None = None,
    ) -> ModelResult:
        chunks: list[BaseMessage] = []
        async with cancelled_on(signal):
            prompt = to_langchain_messages(history := checked_history(messages), system=system)
            stream = with_tools(with_stream_usage(self._model), tools).astream(prompt)
            try:
                async for chunk in stream:
                    check(signal)
                    chunks.append(chunk)
                    if text := _text(chunk):
                        await notify(on_chunk, text)
                        check(signal)
            finally:
                if isinstance(stream, AsyncGenerator):
                    await stream.aclose()
        return to_model_result(merged(chunks), history=history)


def _text(chunk: object) -> str:
    if not isinstance(chunk, BaseMessage):
        raise TypeError(f"A chat model replies with an AIMessage, not a {type(chunk).__name__}.")
    return text_of(as_blocks(chunk.content))


class HiddenStream(BaseCallbackHandler):
    """Recovers the arguments as they were sent, when `invoke` streams behind the scenes.

    It does so under `streaming=True`, or inside a graph that is streamed, and then returns broken
    JSON completed by guesswork.
    """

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
