"""Report a typed call to LangChain's callbacks, as `invoke` would."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackManager, CallbackManager
from langchain_core.tools import BaseTool
from toolmint.runtime import CallContext, current_context

from ._compat import ambient_config, has_global_callbacks, with_callbacks

T = TypeVar("T")


def has_callbacks(tool: BaseTool, context: CallContext) -> bool:
    """Far cheaper than making a callback manager to see."""
    return bool(
        _watching_config(context) or tool.callbacks or tool.verbose or has_global_callbacks()
    )


def reported(
    tool: BaseTool, inputs: dict[str, Any], run: Callable[[CallContext], T], context: CallContext
) -> T:
    manager = _start(CallbackManager, tool, inputs, context)
    try:
        child = manager.get_child()
        with with_callbacks(child) as variables:
            result = variables.run(run, _under(child, context))
    except BaseException as error:
        manager.on_tool_error(error)
        raise
    manager.on_tool_end(result, name=tool.name)
    return result


async def areported(
    tool: BaseTool,
    inputs: dict[str, Any],
    run: Callable[[CallContext], Coroutine[Any, Any, T]],
    context: CallContext,
) -> T:
    manager = await _start(AsyncCallbackManager, tool, inputs, context)
    try:
        child = manager.get_child()
        with with_callbacks(child) as variables:
            result = await asyncio.create_task(run(_under(child, context)), context=variables)
    except BaseException as error:
        await manager.on_tool_error(error)
        raise
    await manager.on_tool_end(result, name=tool.name)
    return result


def _watching_config(context: CallContext) -> Mapping[str, Any] | None:
    for config in (context.config, ambient_config()):
        # A graph's config always has a manager, which often has no handlers.
        if (callbacks := config.get("callbacks")) and getattr(callbacks, "handlers", True):
            return config
    return None


def _start(
    kind: type[CallbackManager] | type[AsyncCallbackManager],
    tool: BaseTool,
    inputs: dict[str, Any],
    context: CallContext,
) -> Any:
    config = _watching_config(context) or context.config or ambient_config()
    manager = kind.configure(
        config.get("callbacks"),
        tool.callbacks,
        tool.verbose,
        config.get("tags"),
        tool.tags,
        config.get("metadata"),
        tool.metadata,
    )
    described = {"name": tool.name, "description": tool.description}
    return manager.on_tool_start(described, str(inputs), inputs=inputs)


def _under(child: BaseCallbackManager, context: CallContext) -> CallContext:
    """The same call, but a handler that passes its `config` on makes runs below this one."""
    source = context if context.config else current_context() or context
    return replace(context, config={**source.config, "callbacks": child}, runtime=source.runtime)
