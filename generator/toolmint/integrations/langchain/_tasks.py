"""One run of a graph's task, and what it asks of the calls that it makes."""

import asyncio
import sys
import time
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future
from functools import cached_property
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary, finalize

from toolmint._json import digest
from toolmint.runtime import MemoryStore, WrongCaller
from toolmint.runtime._internal import (
    Invocation,
    Task,
    as_json_or_text,
    fresh_id,
    misconfigured,
    older,
    token_of,
)

from ._compat import ambient_config
from ._resumes import GraphRun, is_answer, is_question
from ._steps import GraphStep, Unreadable, enclosing_loops, read_steps, scratchpad_in

_RUNS: WeakKeyDictionary[Any, GraphRun] = WeakKeyDictionary()
_MEMORIES: dict[int, dict[tuple[str, str], MemoryStore]] = {}
"""For each checkpointer, the store that first served each thread and tool."""


class GraphTask(Task):
    def __init__(
        self, execution: Any, run: GraphRun, steps: list[GraphStep], scratchpad: Any
    ) -> None:
        super().__init__()
        self.run, self.steps, self._scratchpad = run, steps, scratchpad
        self._execution = execution  # While this lives, no other execution can have its id().
        self.step_id: str = execution.checkpoint_id
        self.interrupts: Any = None
        self.started_at, self.replays = time.monotonic(), bool(steps)
        self.run_id, self.doubts = run.id, run.doubts
        self.is_saved = bool(steps) and steps[-1].checkpointer is not None
        self.is_resumed = self.is_saved and steps[-1].graph.is_resumed
        self.older_questions = 0
        """How many a release up to 0.2 has put in this task."""
        self._has_sorted_answers = False

    @cached_property
    def id(self) -> str:
        """A fork or an `update_state` gives a node another task id, but leaves it where it was."""
        steps = self.steps
        has_place = self.is_saved and isinstance(steps[-1].input_version, str)
        if not has_place or any(step.is_sent for step in steps):
            return self.run_key
        subgraphs = [part.partition(":")[0] for part in steps[0].namespace]
        nodes = [(step.node, step.seen.get(step.node)) for step in steps]
        return digest(steps[-1].input_version, subgraphs, nodes)

    @property
    def run_key(self) -> str:
        return str(self._execution.task_id)

    @property
    def owner(self) -> str:
        """Two programs may name a thread alike, but each has its own checkpointer and input."""
        if not self.is_saved:
            return self.run_key
        root = self.steps[-1]
        version = root.input_version  # It has a random part, unless it is a count or is missing.
        return version if isinstance(version, str) else token_of(root.checkpointer)

    def memory_for(self, tool: str, own: MemoryStore) -> MemoryStore:
        """An executor that is made for each request would not know what the last one has run."""
        if not self.is_saved or not _is_in_memory(saver := self.steps[-1].checkpointer):
            return own
        if id(saver) not in _MEMORIES:
            finalize(saver, _MEMORIES.pop, id(saver), None)
        memories = _MEMORIES.setdefault(id(saver), {})
        return memories.setdefault((self._execution.thread_id, tool), own)

    async def enter(self, call: Invocation) -> None:
        if self.is_saved:
            await self._withhold_answers(call)
            await self.run.enter(call, self.steps[-1])

    async def require_same_bound(self, call: Invocation, values: Mapping[str, Any]) -> None:
        """With other bound values it would be another call, and so run again."""
        scope = call.scope
        if not self.is_saved or call.spec.read_only:
            return
        slot = digest(scope.identity, scope.parent and scope.parent.id)
        if call.is_shared and scope.within is not None:
            slot = digest(slot, scope.within.caller(slot, call.spec._backend_token))
        else:
            slot = digest(slot, None)
        mine = {"mark": digest(as_json_or_text(values)), **call.run_ids}
        record = await call.update("bound", slot, lambda old: old or mine)
        if record is not None and record["mark"] != mine["mark"]:
            raise WrongCaller(
                f"{call.spec.name} did not run: its bound arguments have changed since the call "
                "was first made. Resume the graph with the context that it had then."
            )

    async def before_write(self, call: Invocation) -> None:
        name = call.spec.name
        if not self.steps and call.scope.identity.origin is not None:
            raise misconfigured(
                f"{name} did not run: toolmint cannot read this release of LangGraph "
                f"({self.run.fault}), so it could not tell a repeat from a new call. Upgrade "
                "toolmint, or name each call with CallContext(run_id=..., call_id=...)."
            )
        for step in (each for each in self.steps if each.checkpointer is not None):
            is_durable = not _is_in_memory(step.checkpointer)
            if is_durable and not call.services.is_store_chosen:
                raise misconfigured(
                    f"{name} did not run: this graph's checkpoints outlast the process, but its "
                    "executor would forget which calls have run. Pass "
                    "Executor(store=SqlStore(...)), or store=MemoryStore() to accept that."
                )
            obstacle = await _wait_for_checkpoint(call, step)
            if obstacle and is_durable and not isinstance(call.store, MemoryStore):
                raise misconfigured(f"{name} did not run: a crash could repeat it, as {obstacle}.")

    async def _withhold_answers(self, call: Invocation) -> None:
        """LangGraph would hand an answer that is meant for toolmint to the next `interrupt`."""
        if self._has_sorted_answers or not self.is_resumed:
            return
        root, scratchpad = self.steps[-1], self._scratchpad
        if (loose := scratchpad.get_null_resume(False)) is not None:
            shows_ours = any(map(is_question, root.graph.interrupts(root.task_id)))
            is_stale = loose != root.graph.resume
            if shows_ours or is_answer(loose, with_id=not is_stale):
                scratchpad.get_null_resume(True)
        self.older_questions = await older.questions_of_task(call)
        if self.older_questions:
            scratchpad.resume[:] = [each for each in scratchpad.resume if not is_answer(each)]
        self._has_sorted_answers = True


async def _wait_for_checkpoint(call: Invocation, step: GraphStep) -> str | None:
    """Return what stands in the way, if anything does."""
    if step.graph.saves_only_at_exit:
        return 'durability="exit" saves no checkpoint before it. Leave durability at its default'
    if (saving := step.graph.saving) is None:
        return None
    if not saving.done():
        saved: Future[Any] = saving
        if isinstance(saving, asyncio.Future):
            loop, saved = saving.get_loop(), Future()
            if any(each.blocked_loop is loop for each in (call.scope, *call.scope.outer)):
                return (
                    "a sync call blocks the event loop that must first save its checkpoint. "
                    "In an async node, use ainvoke, acall or run"
                )
            loop.call_soon_threadsafe(saving.add_done_callback, saved.set_result)
        await call.driver.wait(saved)
    if saving.cancelled() or saving.exception() is not None:
        return "its checkpoint could not be saved"
    return None


def _is_in_memory(checkpointer: Any) -> bool:
    """An `InMemorySaver` can be given a dict that writes itself to a file."""
    memory = sys.modules.get("langgraph.checkpoint.memory")
    is_saver = memory is not None and isinstance(checkpointer, memory.InMemorySaver)
    return is_saver and type(checkpointer.storage) is defaultdict


def runtime_in(config: Mapping[str, Any]) -> Any:
    return (config.get("configurable") or {}).get("__pregel_runtime")


def current_task() -> GraphTask | None:
    return task_in(ambient_config())


def task_in(config: Mapping[str, Any]) -> GraphTask | None:
    configurable = config.get("configurable") or {}
    if "checkpoint_map" not in configurable and "__pregel_runtime" not in configurable:
        return None
    execution = getattr(runtime_in(config), "execution_info", None)
    try:
        loops = enclosing_loops(config)
        if any(task is None for _, task in loops):  # This code has outlived its node.
            return None
        if execution is None:
            raise Unreadable("its task is not in the config")
        run = _RUNS.get(root := loops[-1][0]) or _RUNS.setdefault(root, GraphRun())
        if id(execution) not in run.tasks:
            task = GraphTask(execution, run, read_steps(loops, config), scratchpad_in(config))
            run.tasks.setdefault(id(execution), task)
        found: GraphTask = run.tasks[id(execution)]
        return found
    except Unreadable as error:
        if execution is None and "langgraph_node" not in (config.get("metadata") or {}):
            return None
        unknown = SimpleNamespace(task_id=fresh_id(), checkpoint_id="")
        return GraphTask(unknown, GraphRun(fault=str(error)), [], None)
