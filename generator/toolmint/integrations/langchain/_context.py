"""Read a call's ids from LangChain's config and LangGraph's runtime."""

from collections.abc import Mapping
from typing import Any

from toolmint.runtime import CallContext, current_context
from toolmint.runtime._internal import NO_ORIGIN

from ._compat import ambient_config
from ._origins import origin_of
from ._tasks import enclosing_graphs, graph_runtime, task_of


def ambient_context(
    call: Mapping[str, Any] | None = None,
    config: Mapping[str, Any] | None = None,
    former_arguments: object = None,
) -> CallContext:
    """What LangChain knows of a `ToolCall`. The executor fills in the rest."""
    config, runtime = config or ambient_config(), graph_runtime()
    configurable, outer, task = (
        config.get("configurable") or {},
        current_context(),
        task_of(runtime),
    )
    run_id, thread_id = configurable.get("run_id"), configurable.get("thread_id")
    call_id, origin = str((call or {}).get("id") or ""), NO_ORIGIN
    if call and call_id and task and (steps := enclosing_graphs()):
        origin = origin_of({**call, "id": call_id}, steps)
    return CallContext(
        call_id=call_id,
        run_id=outer.run_id if outer else "" if run_id is None else str(run_id),
        thread_id=None if thread_id is None else str(thread_id),
        config=config,
        runtime=runtime,
        _task=task,
        _origin=(
            origin
            if former_arguments is None
            else origin._replace(former_arguments=former_arguments)
        ),
    )
