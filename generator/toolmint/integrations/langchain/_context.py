"""A call's place in a graph: its ids, and the calls that run beside it."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from toolmint.runtime import ApprovalPending, CallContext, current_context
from toolmint.runtime._internal import NO_ORIGIN, is_control_flow, task_of

from ._compat import ambient_config
from ._origins import origin_of
from ._tasks import GraphTask, current_task, runtime_in, task_in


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


_running: dict[tuple[asyncio.AbstractEventLoop, str], dict[asyncio.Event, GraphTask]] = {}


async def beside_siblings(call: Callable[[], Awaitable[Any]]) -> Any:
    """Let the other calls of a step finish before one pauses it.

    An async graph abandons or cancels them, which would leave them in doubt.
    """
    task, outer = current_task(), current_context()
    if task is None or (outer is not None and task_of(outer) is task):
        return await call()
    if task.interrupts is not None:  # Too late to start: this call runs when the task resumes.
        raise sys.modules["langgraph.errors"].GraphInterrupt(task.interrupts)
    step, ended = (asyncio.get_running_loop(), task.step_id), asyncio.Event()
    siblings = _running.setdefault(step, {})
    siblings[ended] = task
    try:
        try:
            return await call()
        finally:
            ended.set()
    except ApprovalPending:
        await _until_ended(siblings, None)
        raise
    except Exception as error:
        if is_control_flow(error):
            await _until_ended(siblings, task)
            if isinstance(error, sys.modules["langgraph.errors"].GraphInterrupt):
                task.interrupts = error.args[0]
        raise
    finally:
        del siblings[ended]
        if not siblings:
            del _running[step]


async def _until_ended(siblings: dict[asyncio.Event, GraphTask], only: GraphTask | None) -> None:
    while waiting := [e for e, task in siblings.items() if not e.is_set() and only in (None, task)]:
        await waiting[0].wait()
