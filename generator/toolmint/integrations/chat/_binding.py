"""Prepare a chat model for one request, leaving the user's own as it is."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableWithFallbacks

from ._compat import RunnableBindingBase
from ._tools import to_langchain_tools
from ._types import Tool

LangChainModel: TypeAlias = Runnable[LanguageModelInput, BaseMessage]


def with_tools(model: LangChainModel, tools: Sequence[Tool]) -> LangChainModel:
    if described := to_langchain_tools(tools):
        return _inside_wrappers(model, partial(_bound, tools=described), replacing="tools")
    return model


def with_stream_usage(model: LangChainModel) -> LangChainModel:
    return _inside_wrappers(model, _reporting_usage)


def _inside_wrappers(
    model: LangChainModel, change: Callable[[LangChainModel], LangChainModel], replacing: str = ""
) -> LangChainModel:
    """A wrapper's own `bind_tools` is missing, or loses what `bind` and `with_config` added."""
    changed = partial(_inside_wrappers, change=change, replacing=replacing)
    if isinstance(model, RunnableBindingBase):
        kwargs = {key: value for key, value in model.kwargs.items() if key != replacing}
        return model.model_copy(update={"bound": changed(model.bound), "kwargs": kwargs})
    if isinstance(model, RunnableWithFallbacks):
        first, *others = map(changed, model.runnables)
        return model.model_copy(update={"runnable": first, "fallbacks": others})
    return change(model)


def _bound(model: LangChainModel, tools: list[dict[str, Any]]) -> LangChainModel:
    unsupported = (
        f"{type(model).__name__} does not support tool calling, as it does not implement "
        "bind_tools. Use a chat model that does, or pass no tools."
    )
    if not hasattr(model, "bind_tools"):
        raise NotImplementedError(unsupported)
    try:
        bound: LangChainModel = model.bind_tools(tools)
    except NotImplementedError as error:
        if str(error):
            raise
        raise NotImplementedError(unsupported) from error
    return bound


def _reporting_usage(model: LangChainModel) -> LangChainModel:
    """ChatOpenAI with a base URL streams no usage unless asked. An explicit `False` stands."""
    if isinstance(model, BaseChatModel) and getattr(model, "stream_usage", False) is None:
        return model.model_copy(update={"stream_usage": True})
    return model
