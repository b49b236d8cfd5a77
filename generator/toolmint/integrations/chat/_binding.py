"""Prepare a chat model for one request, leaving the user's own as it is."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langchain_core.runnables.base import RunnableBindingBase

from ._tools import to_langchain_tools
from ._types import Tool

LangChainModel: TypeAlias = Runnable[LanguageModelInput, BaseMessage]


def with_tools(model: LangChainModel, tools: Sequence[Tool]) -> LangChainModel:
    described = to_langchain_tools(tools)
    return _bound(model, described) if described else model


def _bound(model: LangChainModel, tools: list[dict[str, Any]]) -> LangChainModel:
    # A wrapper's own bind_tools would lose what bind, with_config or with_retry added.
    if isinstance(model, RunnableBindingBase):
        kwargs = {key: value for key, value in model.kwargs.items() if key != "tools"}
        return model.model_copy(update={"bound": _bound(model.bound, tools), "kwargs": kwargs})
    unsupported = (
        f"{type(model).__name__} does not support tool calling, as it does not implement "
        "bind_tools. Use a chat model that does, or pass no tools."
    )
    if not hasattr(model, "bind_tools"):
        raise NotImplementedError(unsupported)
    try:
        bound: LangChainModel = model.bind_tools(tools)
    except NotImplementedError as error:
        raise NotImplementedError(f"{unsupported} {error}".strip()) from error
    return bound


def with_stream_usage(model: LangChainModel) -> LangChainModel:
    """ChatOpenAI with a base URL streams no usage unless asked. An explicit `False` stands."""
    if isinstance(model, RunnableBindingBase):
        return model.model_copy(update={"bound": with_stream_usage(model.bound)})
    if isinstance(model, BaseChatModel) and getattr(model, "stream_usage", False) is None:
        return model.model_copy(update={"stream_usage": True})
    return model


def always_streams(model: LangChainModel) -> bool:
    if isinstance(model, RunnableBindingBase):
        return always_streams(model.bound)
    return isinstance(model, BaseChatModel) and getattr(model, "streaming", False) is True
