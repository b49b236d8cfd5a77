"""The private parts of LangGraph that toolmint reads. Each has a test of its own.

A tool has no public way to see the checkpoint that it runs under, or what resumed its graph.
"""

import asyncio
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from importlib import import_module
from typing import Any

_OF_A_LOOP = (
    "channels checkpoint checkpoint_ns checkpoint_pending_writes checkpointer config durability "
    "checkpoint_metadata input stack status tasks "
    "_addressed_checkpoint_superseded _initial_checkpoint_config"
).split()


class UnknownRelease(Exception):
    """This release of LangGraph keeps one of the parts elsewhere."""


class GraphStep:
    """One graph, as it stands while one of its tasks runs. It keeps neither alive."""

    def __init__(self, loop: Any, task: Any) -> None:
        self._loop, self._task = weakref.ref(loop), weakref.ref(task)
        self.node: str = task.name
        self.task_id: str = task.id
        self.is_sent = bool(task.path[0] == "__pregel_push")
        """Whether the task was made by a `Send`, or is a `@task`."""
        self.path: tuple[Any, ...] = task.path[:2]
        self.node_path = _node_path(task.path)
        """For a `@task`, that of the node which it was called in."""
        self.calls, self.is_retried_call = _calls_to(task, loop)
        """For a `@task`, its number among those of its caller, and so on up to the node."""
        self.is_updated = loop.checkpoint_metadata.get("source") in ("update", "fork")
        self.namespace: tuple[str, ...] = loop.checkpoint_ns
        self.checkpointer: Any = loop.checkpointer
        self.checkpoint_id: str = loop.checkpoint["id"]
        self.versions: Mapping[str, Any] = loop.checkpoint["channel_versions"]
        """Of each channel. They grow with each step, and most checkpointers add a random part."""
        self.input_version = self.versions.get("__start__")
        """Changes with each new input, and not on a resume, a fork or an update."""
        self.seen: dict[str, Mapping[str, Any]] = dict(loop.checkpoint["versions_seen"])
        """For each node, the versions of what triggered its last finished run."""
        self.seen.pop("__interrupt__", None)

    @property
    def graph(self) -> "Graph":
        return Graph(self._loop())

    @property
    def task_input(self) -> Any:
        return getattr(self._task(), "input", None)

    def inputs_sent_before(self) -> list[Any]:
        """Those of the tasks that this step's earlier `Send`s gave to the same node."""
        tasks = [each for each in [*self.graph.loop.tasks.values()] if each.name == self.node]
        sent = (each for each in tasks if isinstance(each.path[1], int))
        return [each.input for each in sent if each.path[1] < self.node_path[1]]

    def state(self) -> dict[str, Any]:
        own = {key: each for key, each in self.graph.channels.items() if not key.startswith("__")}
        return {key: channel.get() for key, channel in own.items() if channel.is_available()}

    def merges_by_id(self, key: str) -> bool:
        reducer = getattr(self.graph.channels.get(key), "operator", None)
        return reducer is import_module("langgraph.graph").add_messages


def _plain(path: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(part for part in path if not isinstance(part, bool))


def _is_call(path: Sequence[Any]) -> bool:
    return isinstance(path[1], tuple | list)


def _node_path(path: Sequence[Any]) -> tuple[Any, ...]:
    return _node_path(path[1]) if _is_call(path) else _plain(path)


def _calls_to(task: Any, loop: Any) -> tuple[list[Any], bool]:
    """LangGraph goes on counting when it retries a caller, so such tasks are counted anew."""
    if not _is_call(task.path):
        return [], False
    tasks = [*loop.tasks.values()]
    caller = next(each for each in tasks if _plain(each.path) == _plain(task.path[1]))
    above, is_retried = _calls_to(caller, loop)
    if not (caller.retry_policy and (attempt := _attempt_of_caller(task))):
        return [*above, task.path[2]], is_retried
    alike = (each for each in tasks if (each.name, each.path[1]) == (task.name, task.path[1]))
    earlier = [_attempt_of_caller(each) for each in alike if each.path[2] < task.path[2]]
    is_retried = is_retried or any(each not in (None, attempt) for each in earlier)
    return [*above, (task.name, earlier.count(attempt))], is_retried


def _attempt_of_caller(task: Any) -> object:
    """It shows only in callbacks, and only if the node's own function called the task."""
    callbacks = task.config["callbacks"]
    return callbacks.parent_run_id if "seq:step:1" in callbacks.tags else None


class Graph:
    """One invocation of a graph, as it stands now."""

    def __init__(self, loop: Any) -> None:
        self.loop = loop

    @property
    def channels(self) -> Mapping[str, Any]:
        channels: Mapping[str, Any] = self.loop.channels
        return channels

    @property
    def is_resumed(self) -> bool:
        is_command = isinstance(self.loop.input, import_module("langgraph.types").Command)
        return self.loaded_id is not None and (self.loop.input is None or is_command)

    @property
    def resume(self) -> Any:
        """The value that this invocation brought, unlike those that its checkpoint holds."""
        is_command = isinstance(self.loop.input, import_module("langgraph.types").Command)
        return self.loop.input.resume if is_command else None

    @property
    def loaded_id(self) -> str | None:
        """Of the checkpoint that it started from."""
        loaded: str | None = self.loop._initial_checkpoint_config["configurable"].get(
            "checkpoint_id"
        )
        return loaded

    @property
    def names_checkpoint(self) -> bool:
        return bool(self.loop.config["configurable"].get("checkpoint_id"))

    @property
    def is_superseded(self) -> bool:
        """The thread had moved past the checkpoint that it names."""
        return bool(self.loop._addressed_checkpoint_superseded)

    @property
    def checkpoint_id(self) -> str:
        return str(self.loop.checkpoint["id"])

    @property
    def saves_only_at_exit(self) -> bool:
        return bool(self.loop.durability == "exit")

    @property
    def saving(self) -> Any:
        """The future of the latest checkpoint, of either kind, if this invocation has made one."""
        return getattr(self.loop, "_put_checkpoint_fut", None)

    @property
    def has_finished(self) -> bool:
        return bool(self.loop.status == "done")

    @property
    def is_paused(self) -> bool:
        return self.loop.status.startswith("interrupt") or bool(self.interrupts())

    def interrupts(self, task_id: str | None = None) -> list[Any]:
        """Those that the current checkpoint shows, for one task or for all."""
        return [
            each
            for task, channel, value in [*self.loop.checkpoint_pending_writes]
            if channel == "__interrupt__" and task_id in (None, task)
            for each in (value if isinstance(value, list | tuple) else [value])
        ]

    def paused_nodes(self) -> list[tuple[Any, ...]]:
        tasks = [*self.loop.tasks.values()]
        return [_node_path(task.path) for task in tasks if self.interrupts(task.id)]

    def at_exit(self, action: Callable[[], object], *, blocks: bool = False) -> None:
        stack = self.loop.stack
        if not stack._exit_callbacks:  # A node's thread has outlived its graph.
            action()
        elif blocks and isinstance(stack, AsyncExitStack):
            stack.push_async_callback(asyncio.to_thread, action)
        else:
            stack.callback(action)


def enclosing_loops(config: Mapping[str, Any]) -> list[tuple[Any, Any]]:
    """The loop and the task of each enclosing graph, innermost first."""
    found = []
    try:
        while (call := config.get("configurable", {}).get("__pregel_call")) is not None:
            while not isinstance(call, partial):  # A node's `timeout` wraps it.
                call = call.__closure__[call.__code__.co_freevars.index("call")].cell_contents
            found.append((loop := call.keywords["schedule_task"].__self__, call.args[0]()))
            config = loop.config
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnknownRelease(repr(error)) from None
    if not found:
        raise UnknownRelease("its loop is not in the config")
    return found


def read_steps(loops: list[tuple[Any, Any]], config: Mapping[str, Any]) -> list[GraphStep]:
    """Every part is looked for now, so that none is missed once a write is under way."""
    try:
        steps = [GraphStep(loop, task) for loop, task in loops]
        for graph in (step.graph for step in steps):
            for name in _OF_A_LOOP:
                getattr(graph.loop, name)
            is_unsaved = graph.checkpoint_id != graph.loaded_id and not graph.saves_only_at_exit
            if graph.loop.checkpointer and is_unsaved and graph.saving is None:
                raise UnknownRelease("the saving of its checkpoint cannot be found")
            len(graph.loop.stack._exit_callbacks)
        len(scratchpad_in(config).resume)
        scratchpad_in(config).get_null_resume(False)
    except (AttributeError, LookupError, StopIteration, TypeError, ValueError) as error:
        raise UnknownRelease(repr(error)) from None
    return steps


def scratchpad_in(config: Mapping[str, Any]) -> Any:
    """It has the answers that `interrupt` gives out."""
    return config["configurable"]["__pregel_scratchpad"]
