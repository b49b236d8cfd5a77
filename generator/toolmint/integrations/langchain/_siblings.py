"""Let the other calls of a graph's step finish before one call pauses it.

An async graph abandons or cancels them, which would leave them in doubt.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from toolmint.runtime import ApprovalPending, current_context
from toolmint.runtime._internal import is_control_flow, task_of

from ._tasks import GraphTask, current_task

_running: dict[tuple[asyncio.AbstractEventLoop, str], dict[asyncio.Event, GraphTask]] = {}


async def beside_siblings(call: Callable[[], Awaitable[Any]]) -> Any:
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
