"""Read a call's ids from LangChain's config and LangGraph's runtime."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from toolmint.runtime import CallContext, current_context
from toolmint.runtime._internal import NO_ORIGIN, task_of

from ._compat import ambient_config
from ._origins import origin_of
from ._tasks import runtime_in, task_in


def ambient_context(
    call: Mapping[str, Any] | None = None,
    config: Mapping[str, Any] | None = None,
    *,
    outer_config: Mapping[str, Any] | None = None,
    older_arguments: object = None,
) -> CallContext:
    """What LangChain knows of a `ToolCall`. The executor fills in the rest.

    A config that is passed to a tool hides that of its node, which is then in `outer_config`.
    """
    config = config or ambient_config()
    graph_config = config if runtime_in(config) else outer_config or ambient_config()
    task, outer = task_in(graph_config), current_context()
    configurable = config.get("configurable") or {}
    if task is not None and graph_config is not config:
        configurable = {**graph_config["configurable"], **configurable}
    run_id, thread_id = configurable.get("run_id"), configurable.get("thread_id")
    call_id, origin = str((call or {}).get("id") or ""), NO_ORIGIN
    if call and call_id and task and task.steps:
        origin = origin_of({**call, "id": call_id}, task.steps)
    if older_arguments is not None:
        origin = origin._replace(older_arguments=older_arguments)
    return CallContext(
        call_id=call_id,
        run_id=outer.run_id if outer else "" if run_id is None else str(run_id),
        thread_id=None if thread_id is None else str(thread_id),
        config=config,
        runtime=runtime_in(graph_config),
        _task=task,
        _origin=origin,
    )


def in_enclosing_graph(given: CallContext) -> CallContext:
    """The executor calls this for a context that names no graph."""
    if "configurable" not in ambient_config() and "configurable" not in given.config:
        return given
    found = ambient_context({"id": given.call_id}, given.config)
    if task_of(found) is None:
        return given
    return replace(
        found,
        run_id=given.run_id or found.run_id,
        thread_id=given.thread_id or found.thread_id,
        principal=given.principal,
        runtime=given.runtime or found.runtime,
    )
