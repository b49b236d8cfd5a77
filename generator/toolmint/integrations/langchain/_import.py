"""Bring existing LangChain tools under an executor, or write their schemas down."""

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jsonschema_rs
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.utils.function_calling import convert_to_openai_function
from langchain_core.utils.pydantic import get_fields
from pydantic import BaseModel, ValidationError
from pydantic.v1 import ValidationError as ValidationErrorV1
from toolmint._json import Violation
from toolmint._schema.validators import compile_schema
from toolmint._text import cut
from toolmint.runtime import (
    CallContext,
    NotDelivered,
    Policy,
    Registry,
    Schema,
    ToolArgsInvalid,
    ToolDefinition,
    ToolError,
    ToolSpec,
)
from toolmint.runtime._internal import (
    Sharing,
    as_json_or_text,
    narrow_sharing,
    with_artifact,
    with_default_policy,
)

from ._compat import call_id_parameters, injected_parameters, takes_config, with_errors_raised
from ._injection import ask_for_runtime, from_graph, required_beside_schema
from ._replies import NAME

_HINTS = ("readOnlyHint", "idempotentHint", "destructiveHint", "openWorldHint")


def import_langchain(
    registry: Registry,
    tools: Iterable[BaseTool],
    *,
    prefix: str = "",
    kind: str = NAME,
    tags: Sequence[str] | None = None,
    targets: Sequence[str] | None = None,
    **policy: Any,
) -> list[ToolSpec]:
    """Bring existing LangChain tools under an executor, by adding specs of them to its registry.

    It returns the new specs. `structured_tools` makes LangChain tools of them again.

    - `prefix` goes before each name. Anything but ASCII letters, digits and `_` then becomes `_`.
    - `kind`, `tags` and `targets` are those of each `ToolSpec`. `tags` defaults to `"langchain"`
      and the tool's own.
    - Any other keyword, such as `timeout=5`, is a setting of each tool's `Policy`. Given for
      several tools at once, `cache_ttl` applies only to those that are read-only.

    Raises `TypeError` for anything but a `BaseTool`, and `ValueError` if a name is taken or a
    schema cannot be enforced. No tool is added then.
    """
    settings, listed = Policy(**policy), _checked(tools)
    specs = []
    for tool in listed:
        shown = _sent_schema(tool)
        injected = _injected_keys(tool, shown)
        definition: ToolDefinition[Any, Any] = ToolDefinition(
            name=re.sub(r"[^A-Za-z0-9_]", "_", prefix + tool.name),
            source_name=tool.name,
            description=tool.description,
            annotations=_hints(tool) | ({"returnDirect": True} if tool.return_direct else {}),
            input_schema=_enforced(tool, shown),
            shown_schema=json.dumps(shown),
        )
        spec = ToolSpec(
            definition,
            _handler(tool, injected),
            policy=settings if len(listed) == 1 else Policy(),
            kind=kind,
            tags=list(dict.fromkeys([NAME, *(tool.tags or ())])) if tags is None else tags,
            targets=targets,
            _check=partial(_own_violations, tool, injected),
            _backend=tool,
        )
        specs.append(with_default_policy(spec, settings))
    registry.add(*specs)
    return specs


def snapshot_langchain(tools: Iterable[BaseTool], path: str | os.PathLike[str]) -> None:
    """Save the tools' names, descriptions and schemas as a snapshot for `toolmint generate`.

    The file at `path` is JSON, and is overwritten; its folder is made if need be. Raises
    `TypeError` for anything but a `BaseTool`.
    """
    entries = [
        {"name": tool.name, "description": tool.description, "schema": _full_schema(tool)}
        | ({"annotations": _hints(tool)} if _hints(tool) else {})
        for tool in sorted(_checked(tools), key=lambda tool: tool.name)
    ]
    text = json.dumps({"tools": entries}, indent=2, ensure_ascii=False)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(f"{text}\n".encode())


def _checked(tools: Iterable[BaseTool]) -> list[BaseTool]:
    listed = list(tools)
    if not all(isinstance(tool, BaseTool) for tool in listed):
        raise TypeError("Expected a list of LangChain tools. Wrap a plain function with @tool.")
    return listed


def _hints(tool: BaseTool) -> dict[str, Any]:
    return {name: value for name, value in (tool.metadata or {}).items() if name in _HINTS}


def _sent_schema(tool: BaseTool) -> dict[str, Any]:
    schema: dict[str, Any] = convert_to_openai_function(tool)["parameters"]
    return schema


def _full_schema(tool: BaseTool) -> dict[str, Any]:
    """The schema before LangChain inlines its definitions and cuts its cycles."""
    if isinstance(tool.args_schema, dict):
        return tool.args_schema
    model = tool.tool_call_schema
    is_plain_text = isinstance(tool, Tool) and tool.args_schema is None
    if is_plain_text or not (isinstance(model, type) and issubclass(model, BaseModel)):
        return _sent_schema(tool)
    return {k: v for k, v in model.model_json_schema().items() if k not in ("title", "description")}


def _enforced(tool: BaseTool, shown: dict[str, Any]) -> Schema:
    schema = tool.args_schema if isinstance(tool.args_schema, dict) else shown
    try:
        compile_schema(schema)
    except (jsonschema_rs.ValidationError, ValueError) as error:
        if isinstance(tool.args_schema, type):  # A pattern only Python reads, say.
            return Schema({"type": "object"})  # The tool's own model still judges every call.
        cause = cut(str(error).splitlines()[0], 200)
        raise ValueError(f"The schema of {tool.name} cannot be enforced: {cause}") from None
    return Schema(schema)


def _injected_keys(tool: BaseTool, shown: dict[str, Any]) -> frozenset[str]:
    """The parameters that a model is not shown, under every name that the tool would accept."""
    keys = injected_parameters(tool)
    if not isinstance(tool.args_schema, dict):
        for name, field in get_fields(tool.get_input_schema()).items():
            spellings = {name, field.alias or name}
            keys |= set() if spellings & shown.get("properties", {}).keys() else spellings
    return frozenset(keys - shown.get("properties", {}).keys())


def _own_violations(
    tool: BaseTool, injected: frozenset[str], arguments: dict[str, Any]
) -> list[Violation]:
    found = _violations(tool, _without(arguments, injected))
    return [each for each in found if not injected.intersection(each.path[:1])]


def _violations(tool: BaseTool, arguments: dict[str, Any]) -> list[Violation]:
    model = tool.args_schema
    if not isinstance(model, type):
        return []
    parse = model.model_validate if issubclass(model, BaseModel) else model.parse_obj
    try:
        parse(arguments)
    except (ValidationError, ValidationErrorV1) as error:
        return [Violation(tuple(each["loc"]), cut(each["msg"], 300)) for each in error.errors()]
    return []


def _handler(tool: BaseTool, injected: frozenset[str]) -> Callable[..., Any]:
    marked = injected & injected_parameters(tool)
    id_keys = marked & call_id_parameters(tool)
    required = required_beside_schema(tool, marked) if marked else set()

    raising = with_errors_raised(tool, lambda content: ToolError(_text_of(content)))
    sharing = Sharing.SAME_PRINCIPAL if takes_config(tool) else Sharing.ANYONE

    def request(arguments: dict[str, Any], context: CallContext) -> Any:
        narrow_sharing(context, Sharing.NOBODY if marked - id_keys else sharing)
        own = _without(arguments, injected)
        if marked:
            own |= {key: each for key, each in from_graph(tool, context).items() if key in injected}
            own |= dict.fromkeys(id_keys, context.call_id)
            _require_complete(tool, own, injected, required)
        if id_keys or own.get("type") == "tool_call":
            return {"type": "tool_call", "id": context.call_id if id_keys else None, "args": own}
        return own

    def outcome(result: Any) -> Any:
        if isinstance(result, ToolMessage) and result.status == "error":
            artifact = as_json_or_text(result.artifact)
            raise with_artifact(
                ToolError(result.text), artifact if isinstance(artifact, dict) else None
            )
        # Given an id, LangChain makes the message, under a name that the model may not know.
        is_made = id_keys and isinstance(result, ToolMessage)
        return result.model_copy(update={"name": None}) if is_made else result

    def run(arguments: dict[str, Any], context: CallContext) -> Any:
        return outcome(raising.invoke(request(arguments, context)))

    async def arun(arguments: dict[str, Any], context: CallContext) -> Any:
        return outcome(await raising.ainvoke(request(arguments, context)))

    handler = arun if _is_async(tool) else run
    if marked:
        ask_for_runtime(handler)
    return handler


def _text_of(content: Any) -> str:
    return ToolMessage(content if isinstance(content, list) else str(content), tool_call_id="").text


def _require_complete(
    tool: BaseTool, arguments: dict[str, Any], injected: frozenset[str], required: set[str]
) -> None:
    """LangChain's own error would quote the injected values, and leave the call in doubt."""
    found = _violations(tool, arguments)
    faulty = {str(each.path[0]) for each in found if injected.intersection(each.path[:1])}
    if names := ", ".join(sorted(faulty | (required - arguments.keys()))):
        raise NotDelivered(
            f"{tool.name} did not run: it has no valid value for its injected {names}. Only a "
            "ToolNode or an agent gives a tool the state, the store and the ToolRuntime, and any "
            "other injected argument needs a default."
        )
    if found:  # A validator of the whole model runs only now that it has every field.
        reasons = "; ".join(map(str, found))
        raise ToolArgsInvalid(f"Invalid arguments. The tool did not run: {reasons}", found)


def _is_async(tool: BaseTool) -> bool:
    """Otherwise `ainvoke` only runs `invoke` in a thread, which the executor does better."""
    stock = (BaseTool, StructuredTool, Tool)
    return getattr(tool, "coroutine", None) is not None or any(
        getattr(type(tool), method) not in [getattr(base, method) for base in stock]
        for method in ("ainvoke", "_arun")
    )


def _without(arguments: dict[str, Any], keys: frozenset[str]) -> dict[str, Any]:
    return {key: value for key, value in arguments.items() if key not in keys}
