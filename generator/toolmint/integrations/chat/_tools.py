"""Describe tools to a chat model, and run the calls that it makes."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from toolmint.integrations.langchain import TypedTool, structured_tool, structured_tools
from toolmint.integrations.langchain._export import exportable
from toolmint.runtime import Executor, Registry, ToolSpec
from toolmint.runtime._internal import add_lazily, find

from ._callbacks import notify, require_sync
from ._messages import checked, checked_history
from ._replies import from_langchain_message
from ._types import Msg, Tool, ToolCall

_KEYS = ("name", "description", "parameters", "strict")


def to_langchain_tools(tools: Sequence[Tool]) -> list[dict[str, Any]]:
    """Describe tools as `{name, description, parameters}` dicts for a model's `bind_tools`.

    LangChain passes a dict's schema on as it is, but rewrites that of a tool object. Raises
    `ValueError` for a malformed dict or a repeated name, and `TypeError` for what is not a `Tool`.
    """
    described = [_described(tool) for tool in listed(tools)]
    require_distinct(tool["name"] for tool in described)
    return described


def listed(tools: Iterable[Tool]) -> list[Tool]:
    if isinstance(tools, Registry):  # Not those that are meant for other frameworks.
        return [*exportable(tools)]
    if isinstance(tools, BaseTool | Mapping | str) or not isinstance(tools, Iterable):
        raise TypeError(
            f"tools must be a list, such as toolkit.get_tools(), not a {type(tools).__name__}."
        )
    return list(tools)


def require_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"There are {count} tools named {name!r}. Use a prefix.")


def _described(tool: Tool) -> dict[str, Any]:
    if isinstance(tool, ToolSpec):
        return _function(tool.name, tool.definition.description, tool.json_schema())
    if isinstance(tool, BaseTool):
        if isinstance(tool.args_schema, dict):
            return _function(tool.name, tool.description, deepcopy(tool.args_schema))
        return convert_to_openai_function(tool)
    if isinstance(tool, Mapping):
        return _from_dict(tool)
    raise TypeError(
        f"A tool is a generated tool, a ToolSpec or a dict, not a {type(tool).__name__}."
    )


def _from_dict(tool: Mapping[str, Any]) -> dict[str, Any]:
    name = tool.get("name")
    parameters = tool.get("parameters", {"type": "object", "properties": {}})
    if not name or not isinstance(name, str):
        raise ValueError("A tool dict needs a name: {name, description, parameters}.")
    if ignored := [key for key in tool if key not in _KEYS]:
        raise ValueError(
            f"The tool {name} has the key {ignored[0]!r}, which LangChain would ignore. "
            "Give it a name, a description, and its schema as 'parameters'."
        )
    if not isinstance(parameters, dict):
        raise ValueError(f"The parameters of the tool {name} must be a JSON Schema, as a dict.")
    return {**tool, **_function(name, tool.get("description") or "", deepcopy(parameters))}


def _function(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "description": description, "parameters": parameters}


_NOT_JSON = "The arguments were cut off, or are not valid JSON. Send one complete JSON object."


def run_tool_calls(
    message: Msg | Sequence[Msg],
    tools: Sequence[Tool],
    *,
    run_id: str,
    on_reply: Callable[[Msg], object] | None = None,
    executor: Executor | None = None,
    config: RunnableConfig | None = None,
) -> list[Msg]:
    """Run the tool calls of an assistant message one after another, and return the tool messages.

    - `message` may also be a history, to run those calls of its last turn that have no reply yet.
    - `tools` are generated tools or `ToolSpec`s. No other tool can run.
    - `run_id` names the conversation, and no other. Claims, run limits and approvals are tied to
      it.
    - `on_reply` gets each tool message at once, so that none is lost if a later call raises.
    - `executor` runs the `ToolSpec`s, in place of the one that each is in.
    - `config` is passed to each tool, for callbacks or a `thread_id`.

    An error that the model can act on becomes a tool message. Any other `CallError`, such as
    `ApprovalPending`, is raised, and the later calls do not run.
    """
    require_sync("on_reply", on_reply)
    toolbox, config = _Toolbox(tools, executor), _in_run(config, run_id)
    replies = []
    for call in _unanswered(message):
        reply = _reply(call, toolbox.find(call["name"]).invoke(_request(call), config))
        replies.append(reply)
        if on_reply is not None:
            on_reply(reply)
    return replies


async def arun_tool_calls(
    message: Msg | Sequence[Msg],
    tools: Sequence[Tool],
    *,
    run_id: str,
    on_reply: Callable[[Msg], object] | None = None,
    executor: Executor | None = None,
    config: RunnableConfig | None = None,
) -> list[Msg]:
    """Do the same as `run_tool_calls`, from async code. `on_reply` may be `async def`."""
    toolbox, config = _Toolbox(tools, executor), _in_run(config, run_id)
    replies = []
    for call in _unanswered(message):
        reply = _reply(call, await toolbox.find(call["name"]).ainvoke(_request(call), config))
        replies.append(reply)
        await notify(on_reply, reply)
    return replies


class _Toolbox:
    """The tools that were offered. No other can run, even if their executor knows it."""

    def __init__(self, tools: Sequence[Tool], executor: Executor | None) -> None:
        given = structured_tools(tools, executor=executor) if isinstance(tools, Registry) else tools
        runnable = [_runnable(tool, executor) for tool in listed(given)]
        require_distinct(tool.name for tool in runnable)
        self._tools = {tool.name: tool for tool in runnable}
        self._executor = runnable[0].executor if runnable else executor

    def find(self, name: str) -> TypedTool[Any, Any]:
        if name in self._tools:
            return self._tools[name]
        offered = Registry()
        add_lazily(offered, {known: partial(_spec_of, t) for known, t in self._tools.items()})
        return structured_tool(find(offered, name), executor=self._executor)


def _spec_of(tool: TypedTool[Any, Any]) -> ToolSpec:
    return tool.spec


def _runnable(tool: Tool, executor: Executor | None) -> TypedTool[Any, Any]:
    if isinstance(tool, ToolSpec):
        return structured_tool(tool, executor=executor)
    if not isinstance(tool, TypedTool):
        raise TypeError(
            f"A {type(tool).__name__} cannot run through an executor. Pass generated tools or "
            "ToolSpecs; import_langchain makes a spec of any LangChain tool."
        )
    if executor is not None and tool.executor is not executor:
        raise ValueError(
            f"{tool.name} is bound to another executor, so this one's hooks and limits would not "
            "apply. Give the executor to the tool's Toolkit."
        )
    return tool


def _in_run(config: RunnableConfig | None, run_id: str) -> RunnableConfig:
    if not run_id or not isinstance(run_id, str):
        raise ValueError("run_id must be a string that names this conversation, and no other.")
    config = ensure_config(config)
    return {**config, "configurable": {**config["configurable"], "run_id": run_id}}


def _unanswered(given: Msg | Sequence[Msg]) -> list[ToolCall]:
    if isinstance(given, Mapping) or not isinstance(given, Sequence):
        message = checked(given)
        if message["role"] != "assistant":
            raise ValueError(f"Only an assistant message has calls, not a {message['role']} one.")
        return list(message.get("tool_calls") or ())
    answered = set()
    for message in reversed(checked_history(given)):
        if message["role"] != "tool":
            return [call for call in message.get("tool_calls") or () if call["id"] not in answered]
        answered.add(message["tool_call_id"])
    return []


def _request(call: ToolCall) -> dict[str, Any]:
    return {"type": "tool_call", "id": call["id"], "name": call["name"], "args": call["args"]}


def _reply(call: ToolCall, answer: ToolMessage) -> Msg:
    reply = from_langchain_message(answer)
    if isinstance(call["args"], str) and answer.status == "error":
        reply["content"] = f"{answer.text}\n{_NOT_JSON}"
    return reply
