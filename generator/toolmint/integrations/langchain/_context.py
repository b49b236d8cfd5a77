"""Read a call's ids from LangChain's config and LangGraph's runtime."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from toolmint.runtime import CallContext, current_context
from toolmint.runtime._internal import Scope

from ._compat import ambient_config, graph_messages

_MAX_TASKS = 10_000


class Task(Scope):
    """One execution of a graph's task. Its `id` is the same when the task is resumed."""

    def __init__(self, execution: Any) -> None:
        super().__init__()
        self.step: str = execution.checkpoint_id
        self.interrupts: Any = None
        self.answers: list[Any] = []
        self.lock = threading.Lock()
        self._execution = execution  # While this lives, no other execution can have its id().

    @property
    def id(self) -> str:
        return str(self._execution.task_id)


_tasks: OrderedDict[int, Task] = OrderedDict()
_tasks_lock = threading.Lock()


def ambient_context(call_id: str | None, config: Mapping[str, Any] | None = None) -> CallContext:
    """What LangChain knows of a call. The executor fills in the rest."""
    config = config or ambient_config()
    configurable, outer, runtime = config.get("configurable") or {}, current_context(), _runtime()
    run_id, thread_id = configurable.get("run_id"), configurable.get("thread_id")
    task = _task(runtime)
    return CallContext(
        call_id=str(call_id or ""),
        run_id=outer.run_id if outer else "" if run_id is None else str(run_id),
        thread_id=None if thread_id is None else str(thread_id),
        config=config,
        runtime=runtime,
        _task=task,
        _origin=_message_id(call_id) if task and call_id else None,
    )


def _message_id(call_id: str) -> str | None:
    """The message that made a call outlasts its task, whose id changes with the checkpoint."""
    for message in reversed(graph_messages()):
        if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
            return None  # It has its reply, so whoever makes it again means a new call.
        if isinstance(message, AIMessage):
            return message.id if any(c["id"] == call_id for c in message.tool_calls) else None
    return None


def current_task() -> Task | None:
    return _task(_runtime())


def _runtime() -> Any:
    module = sys.modules.get("langgraph.runtime")
    has_config = "configurable" in ambient_config()
    return module.get_runtime() if module and has_config else None


def _task(runtime: Any) -> Task | None:
    execution = runtime and runtime.execution_info
    if execution is None:
        return None
    with _tasks_lock:
        task = _tasks.get(id(execution)) or _tasks.setdefault(id(execution), Task(execution))
        _tasks.move_to_end(id(execution))
        if len(_tasks) > _MAX_TASKS:
            _tasks.popitem(last=False)
        return task
