"""Make LangChain tools of specs."""

# Pydantic would build a class for each `TypedTool[...]` in an annotation.
from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from toolmint._text import listing, suggestion
from toolmint.runtime import (
    CallContext,
    Executor,
    Handler,
    Policy,
    Registry,
    ToolDefinition,
    ToolSpec,
)
from toolmint.runtime._internal import (
    ArgsT,
    ResultT,
    executor_for,
    fresh_id,
    fresh_run_id,
    task_of,
    typed_handler,
)

from ._context import ambient_context
from ._replies import NAME
from ._tool import TypedTool


def structured_tool(spec: ToolSpec, *, executor: Executor | None = None) -> TypedTool[Any, Any]:
    """Make a LangChain tool of a spec.

    `executor` defaults to the one whose registry has the spec, or else to `default_executor()`.
    Raises `ValueError` if none is given and the spec is in several.
    """
    return TypedTool(**tool_fields(spec, executor), args_schema=spec.json_schema())


def tool_fields(spec: ToolSpec, executor: Executor | None) -> dict[str, Any]:
    definition = spec.definition
    return {
        "name": definition.name,
        "description": definition.description,
        "tags": list(spec.tags) or None,
        "metadata": {**_hints(spec), "source_name": definition.source_name},
        "return_direct": spec.kind == NAME and definition.annotations.get("returnDirect") is True,
        "handle_tool_error": True,
        "spec": spec,
        "executor": executor_for(spec, executor),
    }


def _hints(spec: ToolSpec) -> dict[str, Any]:
    """Where LangChain's own MCP tools have them. A policy overrules a server here too."""
    given = spec.definition.annotations
    hints = {name: given[name] for name in given if name == "title" or name.endswith("Hint")}
    own = {"readOnlyHint": spec.policy.read_only, "idempotentHint": spec.policy.idempotent}
    return hints | {name: value for name, value in own.items() if value is not None}


def structured_tools(
    registry: Registry, *, executor: Executor | None = None
) -> list[TypedTool[Any, Any]]:
    """Make a LangChain tool of each spec whose `targets` are unset or include `"langchain"`.

    `executor` defaults to the one that has the registry, and otherwise as in `structured_tool`.
    """
    return [
        structured_tool(spec, executor=executor_for(spec, executor, registry))
        for spec in exportable(registry)
    ]


def exportable(registry: Registry) -> list[ToolSpec]:
    return [spec for spec in registry if spec.targets is None or NAME in spec.targets]


def typed_tool(
    definition: ToolDefinition[ArgsT, ResultT],
    handler: Handler[Any, ResultT],
    *,
    bound: Mapping[str, object] | None = None,
    credentials: Mapping[str, object] | None = None,
    executor: Executor | None = None,
    policy: Policy[ArgsT] | None = None,
) -> TypedTool[ArgsT, ResultT]:
    """For generated code only: make a LangChain tool of a definition and a typed handler.

    Call the generated module's `bind`, which calls this. The tool joins the registry of an
    `executor` that is given. Raises `ValueError` unless `bound` and `credentials` have exactly the
    names that the definition has.
    """
    spec = ToolSpec(
        definition,
        typed_handler(definition, handler),
        policy=policy or Policy(),
        kind="generated",
        bound=checked_values("bound", bound, definition.bound),
        credentials=checked_values("credentials", credentials, definition.credentials),
        _backend=handler,
    )
    tool = structured_tool(spec, executor=executor)
    if executor is not None:
        executor.registry.add(spec)
    return tool


def checked_values(
    keyword: str, given: Mapping[str, object] | None, names: Sequence[str]
) -> dict[str, object]:
    """What was passed as `bound=` or `credentials=`."""
    values = dict(given or {})
    for name in values.keys() - names:
        hint = suggestion(str(name), names, f"It takes: {listing(names) or 'nothing'}.")
        raise ValueError(f"{keyword} names {name!r}, but there is no such argument. {hint}")
    if missing := [name for name in names if name not in values]:
        raise ValueError(
            f"{keyword} needs a value, or a function of the context, for {listing(missing)}."
        )
    return values


class _Integration:
    """The two things that a framework needs, for code that serves several."""

    name = NAME
    """The framework's name, as a spec's `targets` spell it."""

    def export_tool(
        self, spec: ToolSpec, *, executor: Executor | None = None
    ) -> TypedTool[Any, Any]:
        """Make a LangChain tool of a spec, as `structured_tool` does."""
        return structured_tool(spec, executor=executor)

    def bind_context(
        self, tool_call: Mapping[str, Any] | None, config: RunnableConfig | None = None
    ) -> CallContext:
        """Return the `CallContext` for a model's `ToolCall`, to pass to `Executor.run`.

        `config` defaults to that of the enclosing runnable. Outside a graph, a missing call id or
        run id is made up.
        """
        is_tool_call = tool_call is not None and tool_call.keys() >= {"id", "args"}
        context = ambient_context(tool_call if is_tool_call else None, config)
        if task_of(context) is not None:  # There, a call with no id is known by its place.
            return context
        run_id = context.run_id or context.thread_id or fresh_run_id()
        return replace(context, call_id=context.call_id or fresh_id(), run_id=run_id)


INTEGRATION = _Integration()
"""LangChain's adapter as one object, for code that exports tools to several frameworks."""
