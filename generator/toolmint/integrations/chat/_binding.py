"""Prepare a chat model for one request, leaving the user's own as it is."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_function

from ._tools import listed, to_langchain_tools
from ._types import Tool

LangChainModel: TypeAlias = Runnable[LanguageModelInput, BaseMessage]
_Settings: TypeAlias = Mapping[str, Any]
_TOOL_KEYS = ("tools", "toolConfig")


def with_tools(model: LangChainModel, tools: Sequence[Tool]) -> LangChainModel:
    if not (given := listed(tools)):
        return model
    change = partial(_with_tools, described=to_langchain_tools(given), extras=_extras_of(given))
    return _inside_wrappers(model, change, {}, taken=_TOOL_KEYS)


def with_stream_usage(model: LangChainModel) -> LangChainModel:
    return _inside_wrappers(model, lambda inner, _: _reporting_usage(inner), {})


def _inside_wrappers(
    model: LangChainModel,
    change: Callable[[LangChainModel, _Settings], LangChainModel],
    bound: _Settings,
    taken: Sequence[str] = (),
) -> LangChainModel:
    """A wrapper's own `bind_tools` is missing, or loses what `bind` and `with_config` added.

    `change` gets the model and all that was bound to it, and answers for the `taken` keys.
    """
    if isinstance(model, RunnableBindingBase):
        inner = _inside_wrappers(model.bound, change, {**model.kwargs, **bound}, taken)
        kwargs = {key: value for key, value in model.kwargs.items() if key not in taken}
        return model.model_copy(update={"bound": inner, "kwargs": kwargs})
    if isinstance(model, RunnableWithFallbacks):
        first, *others = (_inside_wrappers(each, change, bound, taken) for each in model.runnables)
        return model.model_copy(update={"runnable": first, "fallbacks": others})
    return change(model, bound)


def _with_tools(
    model: LangChainModel,
    bound: _Settings,
    described: list[dict[str, Any]],
    extras: list[BaseTool],
) -> LangChainModel:
    settings = {**(getattr(model, "model_kwargs", None) or {}), **bound}
    if config := settings.get("toolConfig"):  # Bedrock reads this instead of `tools`.
        earlier = BoundTools(config.get("tools") or (), config.get("toolChoice"))
        specs = [_tool_spec(earlier.prepared(each)) for each in described]
        return model.bind(toolConfig={**config, "tools": earlier.joined(specs, BoundTools(()))})
    earlier = BoundTools(settings.get("tools") or (), settings.get("tool_choice"))
    prepared = [earlier.prepared(each) for each in described]
    result = _bound(model, prepared)
    if not (formatted := _tools_of(result)):  # It has them elsewhere, so it must join them itself.
        return _bound(model, [*prepared, *earlier.own]) if earlier.own else result
    from_extras = BoundTools(_tools_of(_bound(model, extras)) if extras else ())
    return result.bind(tools=earlier.joined(formatted, from_extras))


def _extras_of(tools: Sequence[Tool]) -> list[BaseTool]:
    """Stand-ins with no schema to rewrite. Only the provider's package knows which extras count."""
    empty = {"type": "object", "properties": {}}
    return [
        StructuredTool(name=tool.name, description="", args_schema=empty, extras=tool.extras)
        for tool in tools
        if isinstance(tool, BaseTool) and tool.extras
    ]


def _tools_of(model: LangChainModel) -> Sequence[Any]:
    return model.kwargs.get("tools") or () if isinstance(model, RunnableBindingBase) else ()


def _tool_spec(tool: dict[str, Any]) -> dict[str, Any]:
    spec = {key: value for key, value in tool.items() if key != "parameters"}
    spec["description"] = tool.get("description") or tool["name"]  # Bedrock refuses an empty one.
    return {"toolSpec": spec | {"inputSchema": {"json": tool["parameters"]}}}


def _bound(model: LangChainModel, tools: Sequence[Any]) -> LangChainModel:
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


_WRAPPERS = ("function", "toolSpec")
_DEFINITION = {"type", "name", "description", "parameters", "input_schema", "inputSchema"}
_DEFINITION.update(_WRAPPERS)
_GEMINI_FUNCTIONS = ("function_declarations", "functionDeclarations")


class BoundTools:
    """A request's functions replace the bound ones, but take their settings. The rest stays."""

    def __init__(self, entries: Sequence[Any], choice: Any = None) -> None:
        functions = [each for each in entries if _is_function(each)]
        self._functions = {_name(each): each for each in functions if isinstance(each, Mapping)}
        self._chosen = self._functions.get(_chosen_name(choice)) if choice else None
        own = (_without_functions(each) for each in entries if not _is_function(each))
        self.own = [each for each in own if each]
        """The provider's own tools, such as its web search, and marks such as a cache point."""

    def prepared(self, tool: dict[str, Any]) -> dict[str, Any]:
        """Strict mode needs a closed schema, which LangChain makes as `bind_tools` would."""
        is_strict = "strict" not in tool and self._strict(tool["name"])
        return convert_to_openai_function(tool, strict=True) if is_strict else tool

    def joined(self, formatted: Sequence[Any], extras: "BoundTools") -> list[Any]:
        """`extras` has what the provider makes of the `extras` of the request's tools."""
        taken = {_name(each) for each in self.own}
        own = [*self.own, *(each for each in extras.own if _name(each) not in taken)]
        # A provider may define a tool that the application runs, such as Anthropic's memory.
        taken = {_name(each) for each in own} - {None}
        tools = [self._with_settings(t, extras) for t in formatted if _name(t) not in taken]
        if self._chosen and _name(self._chosen) not in map(_name, tools):
            tools.append(self._chosen)
        return [*tools, *own]

    def _strict(self, name: str | None) -> bool | None:
        """A tool that was not bound follows those that were, if they agree."""
        models = [self._functions[name]] if name in self._functions else self._functions.values()
        given = {_inner(each).get("strict") for each in models}
        return given.pop() if len(given) == 1 else None

    def _with_settings(self, entry: Any, extras: "BoundTools") -> Any:
        if not isinstance(entry, Mapping) or (name := _name(entry)) is None:
            return entry
        outer: dict[str, Any] = {}
        inner: dict[str, Any] = {}
        for earlier in filter(None, (self._functions.get(name), extras._functions.get(name))):
            outer |= _settings(earlier)
            inner |= _settings(_inner(earlier)) if _wrapper(earlier) else {}
        if (strict := self._strict(name)) is not None:
            inner["strict"] = strict
        if key := _wrapper(entry):
            return {**outer, **entry, key: {**inner, **entry[key]}}
        return {**outer, **inner, **entry}


def _wrapper(entry: Mapping[str, Any]) -> str | None:
    return next((key for key in _WRAPPERS if isinstance(entry.get(key), Mapping)), None)


def _inner(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    return entry[key] if (key := _wrapper(entry)) else entry


def _name(entry: Any) -> str | None:
    return _inner(entry).get("name") if isinstance(entry, Mapping) else None


def _settings(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in entry.items() if k not in _DEFINITION and k != "strict"}


def _is_function(entry: Any) -> bool:
    if not isinstance(entry, Mapping):
        return isinstance(entry, str | BaseTool) or callable(entry)
    is_plain = entry.get("type", "function") == "function" or "input_schema" in entry
    return is_plain and _name(entry) is not None


def _without_functions(entry: Any) -> Any:
    """Gemini can have functions and its own tools in one entry."""
    if not isinstance(entry, Mapping) or entry.keys().isdisjoint(_GEMINI_FUNCTIONS):
        return entry
    return {k: v for k, v in entry.items() if k not in _GEMINI_FUNCTIONS and v is not None}


def _chosen_name(choice: Any) -> str | None:
    """The one function that a `tool_choice` forces. A request without it would be refused."""
    if isinstance(choice, Mapping):
        return _name(choice.get("tool", choice))
    return choice if isinstance(choice, str) else None
