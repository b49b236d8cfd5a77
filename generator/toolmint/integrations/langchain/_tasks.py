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
from toolmint.runtime import MemoryStore, Store, ToolFailed, WrongCaller
from toolmint.runtime._internal import (
    Invocation,
    Record,
    Task,
    as_json_or_text,
    backend_token,
    fresh_id,
    misconfigured,
    older,
    token_of,
)

from ._compat import ambient_config
from ._inbox import is_question
from ._origins import calls_in, origin_of, sent_calls
from ._resumes import GraphRun, is_answer
from ._steps import GraphStep, UnknownRelease, enclosing_loops, read_steps, scratchpad_in

_RUNS: WeakKeyDictionary[Any, GraphRun] = WeakKeyDictionary()
_STORES: dict[int, MemoryStore] = {}
"""One for each checkpointer that is itself in memory, and for each run that has none."""
_SECONDS_FOR_A_LOOP = 5


class GraphTask(Task):
    parent: "GraphTask | None"

    def __init__(
        self,
        execution: Any,
        run: GraphRun,
        steps: list[GraphStep],
        scratchpad: Any,
        parent: "GraphTask | None",
    ) -> None:
        root = steps[-1] if steps else None
        super().__init__(run.loose_reads[root.checkpoint_id, root.node_path] if root else {})
        self.run, self.steps, self.parent, self._scratchpad = run, steps, parent, scratchpad
        self._execution = execution  # While this lives, no other execution can have its id().
        self.step_id: str = execution.checkpoint_id
        self.interrupts: Any = None
        self.started_at, self.replays = time.monotonic(), bool(steps)
        self.run_id, self.doubts = run.id, run.doubts
        self.is_saved = root is not None and root.checkpointer is not None
        self.outlasts_process = self.is_saved and not _is_in_memory(steps[-1].checkpointer)
        self.is_resumed = self.is_saved and steps[-1].graph.is_resumed
        self.older_questions = 0
        """How many a release up to 0.2 has put in this task."""
        self._has_sorted_answers, self._token = False, fresh_id()
        if steps:
            step = steps[0]
            self.has_checkpoints = step.checkpointer is not None
            self.takes_over = step.is_updated or step.is_retried_call
            self.is_retry = execution.node_attempt > 1 or bool(parent and parent.is_retry)
            is_first_since = self.takes_over and not step.graph.interrupts(step.task_id)
            self.starts_anew = is_first_since or bool(parent and parent.starts_anew)

    @cached_property
    def id(self) -> str:
        """A retry of an outer node, a fork or an `update_state` changes only LangGraph's own id."""
        if not self.steps:
            return self.run_key
        step = self.steps[0]
        is_sent = step.node_path[0] == "__pregel_push"
        calls = [call for call in sent_calls(step) if "id" in call]
        is_for_one_call = is_sent and not step.calls and len(calls) == 1
        if is_for_one_call and (message := origin_of(calls[0], self.steps).message):
            earlier = [call.get("id") for it in step.inputs_sent_before() for call in calls_in(it)]
            return digest(message, calls[0]["id"], step.node, earlier.count(calls[0]["id"]))
        progress = step.versions["__pregel_tasks"] if is_sent else step.seen.get(step.node_path[1])
        position = step.node, step.node_path, step.calls
        if self.parent is not None:
            return digest(self.parent.id, self.parent._number_of(step), position, _counts(progress))
        if self.is_saved and isinstance(step.input_version, str):
            return digest(step.input_version, position, progress)
        return digest(step.checkpoint_id, position)

    @property
    def place(self) -> str:
        """`update_state` sends a node anew, so that only the state of all says where it stands."""
        step = self.steps[0]
        if self.parent or step.node_path[0] != "__pregel_push" or sent_calls(step):
            return self.id
        seen = {node: versions for node, versions in step.seen.items() if versions}
        start = step.input_version if self.is_saved else self.run_id
        return digest(self._execution.thread_id, start, seen, step.node, step.node_path, step.calls)

    @property
    def run_key(self) -> str:
        return str(self._execution.task_id)

    @property
    def owner(self) -> str:
        """Two programs may name a thread alike, but each has its own checkpointer and input."""
        if not self.is_saved:
            return self.run_id
        root = self.steps[-1]
        version = root.input_version  # It has a random part, unless it is a count or is missing.
        return version if isinstance(version, str) else token_of(root.checkpointer)

    def _number_of(self, inner: GraphStep) -> int:
        """Which of this task's graphs it is. LangGraph's count does not start again on a retry."""
        count = int(last) if (last := "".join(inner.namespace[-1:])).isdecimal() else 0
        reached, attempt = self.run.subgraphs[self.run_key], self._execution.node_attempt
        reached.add((attempt, count + 1))
        # Earlier attempts may have started more, unseen. Then a write is refused, not mistaken.
        return count - max((each for which, each in [*reached] if which < attempt), default=0)

    def thread_store(self, call: Invocation) -> Store:
        """For what is the thread's own, which an executor that is made anew must find too."""
        saver = self.steps[-1].checkpointer
        if call.services.is_store_chosen or not (saver is None or _is_in_memory(saver)):
            return call.store
        saver = saver or self.run
        if id(saver) not in _STORES:
            finalize(saver, _STORES.pop, id(saver), None)
        return _STORES.get(id(saver)) or _STORES.setdefault(id(saver), MemoryStore())

    async def enter(self, call: Invocation) -> None:
        if self.is_saved:
            await self._withhold_answers(call)
            await self.run.enter(call, self.steps[-1], self.thread_store(call))

    async def require_same_bound(self, call: Invocation, values: Mapping[str, Any]) -> None:
        """With other bound values it would be another call, and so run again."""
        scope = call.scope
        if not self.is_saved or call.spec.read_only:
            return
        slot, caller = digest(scope.identity, scope.parent and scope.parent.id), None
        if call.is_shared and scope.within is not None:
            caller = scope.within.caller(slot, backend_token(call.spec))
        mine = {"mark": digest(as_json_or_text(values)), **call.run_ids}
        record = await call.update("bound", digest(slot, caller), lambda old: old or mine)
        if record is not None and record["mark"] != mine["mark"]:
            raise WrongCaller(
                f"{call.spec.name} did not run: its bound arguments have changed since the call "
                "was first made. Resume the graph with the context that it had then."
            )

    async def before_write(self, call: Invocation) -> None:
        name = call.spec.name
        if not self.steps or (_is_under_temporal() and not self.outlasts_process):
            self.require_named(call)
        self.run.has_written = True
        for step in self.steps:
            if step.checkpointer is None or _is_in_memory(step.checkpointer):
                continue
            if not call.services.is_store_chosen:
                raise misconfigured(
                    f"{name} did not run: this graph's checkpoints outlast the process, but its "
                    "executor would forget which calls have run. Pass "
                    "Executor(store=SqlStore(...)), or store=MemoryStore() to accept that."
                )
            obstacle = await _wait_for_checkpoint(call, step)
            if obstacle and not isinstance(call.store, MemoryStore):
                raise misconfigured(f"{name} did not run: a crash could repeat it, as {obstacle}.")
        if self.steps and not call.services.is_store_chosen:
            self._require_same_executor(call, has_started=False)

    def require_named(self, call: Invocation) -> None:
        """Nothing in the graph can tell a repeat from a new call, so the caller must."""
        name, is_named = call.spec.name, call.scope.identity.origin is None
        if _is_under_temporal() and not (is_named and call.services.is_store_chosen):
            raise ToolFailed(  # Temporal shows no notes, so the advice is for a model too.
                f"{name} did not run: Temporal may run this node again on another worker, where "
                "it would look like a new call. Pass context=CallContext(run_id=WORKFLOW_ID, "
                "call_id=...), and give the executor a store=SqlStore(...) that all workers share."
            )
        if not is_named:
            raise misconfigured(
                f"{name} did not run: toolmint cannot read this release of LangGraph "
                f"({self.run.fault}), so it could not tell a repeat from a new call. Upgrade "
                "toolmint, or name each call with CallContext(run_id=..., call_id=...)."
            )

    def note_write(self, call: Invocation) -> None:
        if self.steps and not call.services.is_store_chosen:
            self._require_same_executor(call, has_started=True)

    def _require_same_executor(self, call: Invocation, *, has_started: bool) -> None:
        """One that is made for each request does not know which of this task's writes have run."""
        mine = token_of(call.store)

        def noted(record: Record | None) -> Record:
            # For each store that has started a write, the run of this task that last showed it.
            runs = record["runs"] if record else {}
            if mine not in runs and {*runs.values()} - {None, self._token}:
                raise misconfigured(
                    f"{call.spec.name} did not run: only the executor that first ran this node "
                    "knows whether it has run already. Make the executor once, or give each the "
                    "same store=."
                )
            run = self._token if has_started or runs.get(mine) else None
            return {"runs": {**runs, mine: run}, **call.run_ids}

        self.thread_store(call).update("executors", digest(self.id, call.spec.name), noted)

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
            is_blocked = any(each.blocked_loop is loop for each in (call.scope, *call.scope.outer))
            if is_blocked or not await _has_turned(call, loop):
                return (
                    "a sync call blocks the event loop that must first save its checkpoint. "
                    "In an async node, use ainvoke, acall or run"
                )
            loop.call_soon_threadsafe(saving.add_done_callback, saved.set_result)
        await call.driver.wait(saved)
    if saving.cancelled() or saving.exception() is not None:
        return "its checkpoint could not be saved"
    return None


async def _has_turned(call: Invocation, loop: asyncio.AbstractEventLoop) -> bool:
    """The loop may be waiting for this call's thread."""
    if asyncio._get_running_loop() is loop:
        return True
    turned: Future[None] = Future()
    loop.call_soon_threadsafe(turned.set_result, None)
    return await call.driver.wait(turned, _SECONDS_FOR_A_LOOP)


def _is_under_temporal() -> bool:
    activity, workflow = map(sys.modules.get, ("temporalio.activity", "temporalio.workflow"))
    return bool((activity and activity.in_activity()) or (workflow and workflow.in_workflow()))


def _counts(versions: Any) -> Any:
    """Without their random parts, which differ when a subgraph starts anew."""
    if isinstance(versions, Mapping):
        return {channel: _counts(each) for channel, each in versions.items()}
    return str(versions).partition(".")[0]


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
            raise UnknownRelease("its task is not in the config")
        run = _RUNS.get(root := loops[-1][0]) or _RUNS.setdefault(root, GraphRun())
        if id(execution) not in run.tasks:
            steps = read_steps(loops, config)
            parent = task_in(loops[0][0].config) if len(loops) > 1 else None
            task = GraphTask(execution, run, steps, scratchpad_in(config), parent)
            run.tasks.setdefault(id(execution), task)
        found: GraphTask = run.tasks[id(execution)]
        return found
    except UnknownRelease as error:
        if execution is None and "langgraph_node" not in (config.get("metadata") or {}):
            return None
        unknown = SimpleNamespace(task_id=fresh_id(), checkpoint_id="")
        return GraphTask(unknown, GraphRun(fault=str(error)), [], None, None)
